# A scheduler and two workers that share the folder $DATA, which user 1000 must be able to write.
#   export DATA=$PWD
#   docker compose -f deploy/compose.yaml up --build --detach
#   docker compose -f deploy/compose.yaml run --rm job \
#       mesograph communities /data/edges.parquet /data/result --scheduler tcp://scheduler:8786
# No port is published: whoever can reach a Dask scheduler can run code on its workers.
x-mesograph: &mesograph
  image: mesograph
  pull_policy: never
  init: true
  volumes:
    - type: bind
      source: ${DATA:?the folder of inputs and results}
      target: /data

services:
  scheduler:
    <<: *mesograph
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [dask, scheduler, --dashboard-address, "127.0.0.1:8787"]

  worker:
    <<: *mesograph
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "2", --memory-limit, 4GiB, --no-dashboard]
    depends_on: [scheduler]
    deploy:
      replicas: 2

  job:
    <<: *mesograph
    profiles: [job]
    depends_on: [worker]
