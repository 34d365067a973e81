# From the checkout's root: docker build -f deploy/Dockerfile -t mesograph .
FROM python:3.15-slim

COPY pyproject.toml README.md /source/
COPY mesograph /source/mesograph
RUN pip install --no-cache-dir "/source[s3]" && useradd --create-home --uid 1000 mesograph \
    && install --directory --owner 1000 /var/cache/numba

USER 1000
WORKDIR /home/mesograph
# Any user can load kernels from here, under a read-only root too.
ENV NUMBA_CACHE_DIR=/var/cache/numba
# Compile the main job's kernels into the image, so that containers on the same kind of processor need not.
RUN mesograph generate lfr /tmp/graph \
    && mesograph communities /tmp/graph/edges.parquet /tmp/result \
    && rm -r /tmp/graph /tmp/result

CMD ["mesograph", "--help"]
