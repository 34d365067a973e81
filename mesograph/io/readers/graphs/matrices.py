"""Matrix Market, and the files of SciPy and NumPy."""

import io
import re
import zipfile

import numpy as np
import scipy.io
import scipy.sparse
from numpy.typing import NDArray

from mesograph.io.readers.files import File, check_expansion
from mesograph.io.readers.graphs.parsing import declared_nodes
from mesograph.io.readers.network import Network, from_matrix
from mesograph.options import InputOptions

BANNER = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*%+MatrixMarket([^\r\n]*)\s*(?:%[^\r\n]*\s*)*+")


def parse_matrix_market(file: File, options: InputOptions) -> Network:
    content = file.content()
    if not (banner := BANNER.match(content)):
        raise ValueError("its first line must start with %%MatrixMarket.")
    # SciPy stops a number at the first character that it does not expect, and keeps what it has.
    body = content[banner.end() :]
    if stray := body.translate(None, b"0123456789+-.dDeE \t\r\n"):
        line = body[body.rfind(b"\n", 0, body.index(stray[:1])) + 1 :][:80].splitlines()[0]
        raise ValueError(f"the line {line.decode(errors='replace')!r} holds more than numbers.")
    body = body.translate(bytes.maketrans(b"dD\r", b"ee\n"))  # Fortran's exponents, and any line ends
    kind = banner[1].lower().replace(b"integer", b"real")
    content = b"%%MatrixMarket" + kind + b"\n" + body + b"\n"
    height, width, entries, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(content))
    declared_nodes(max(height, width), len(content))
    if entries > len(content) or (symmetry != "general" and height != width):
        raise ValueError(
            f"it cannot hold the {height} by {width} matrix of {entries} entries that it declares."
        )
    if field == "pattern" and layout == "array":
        raise ValueError("an array needs values.")
    matrix = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(content), spmatrix=False))
    if field == "pattern":
        matrix.data = matrix.data != 0
    network = from_matrix(matrix, file.name, options, first=1)
    # Many programs write a symmetric matrix as `general`.
    return network._replace(
        directed=symmetry == "general" and network.directed is None and not options.bipartite
    )


def parse_npz(file: File, options: InputOptions) -> Network:
    with file.open(seekable=True) as stream:
        members = zipfile.ZipFile(stream).infolist()
        size = sum(member.file_size for member in members)
        check_expansion(size, sum(member.compress_size for member in members), file.name)
        stream.seek(0)
        matrix = scipy.sparse.load_npz(stream)
    declared_nodes(max(matrix.shape), size)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return from_matrix(matrix, file.name, options)


def parse_npy(file: File, _: InputOptions) -> NDArray[np.generic]:
    return np.asarray(np.load(io.BytesIO(file.content()), allow_pickle=False))
