"""Times a Python call on a graph that is already loaded: `python calls.py CALL EDGES OUT OPTIONS`."""

import json
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from peers import THREADS, TOLERANCE

import mesograph as mg
from mesograph.distributed_algos.graph.blocks import subgraph
from mesograph.distributed_algos.overlap import em
from mesograph.distributed_algos.spectral.eigenpairs import eigenpairs
from mesograph.distributed_algos.spectral.matrices import graph_operator
from mesograph.engine.cluster.clients import open_client
from mesograph.engine.cluster.workers import Needs
from mesograph.io.graph import names_of
from mesograph.jobs.placement import open_runner
from mesograph.options import RunOptions


def timed(function, *arguments):
    began = time.perf_counter()
    answer = function(*arguments)
    return answer, time.perf_counter() - began


def small_edges():
    """A peer's imports are not timed, and so a first call on these loads our compiled kernels."""
    return mg.generate("lfr", nodes=12_000, min_size=200, max_size=400).edges


def job(name, edges, out, **options):
    call = partial(getattr(mg, name), threads=THREADS, **options)
    call(small_edges())
    result, seconds = timed(call, mg.read_graph(edges))
    return {**result.summary, "seconds": {**result.summary["seconds"], "call": seconds}}


def on_running_workers(edges, out, workers):
    """From Parquet to Parquet, on one-thread workers that have started, or with none on two threads."""
    with ExitStack() as stack:
        where = {"threads": THREADS}
        if workers:
            where = {
                "client": stack.enter_context(open_client(RunOptions(workers=workers, threads=1), Needs()))
            }
            where["client"].run(load_kernels, "communities")
        load_kernels("communities")
        _, seconds = timed(partial(mg.communities, edges, out=out / "result", **where))
    return {"seconds": {"call": seconds}}


def load_kernels(job):
    getattr(mg, job)(small_edges(), threads=1)


def eigensolve(edges, out, top):
    """What the peer's solver is timed on: scaling the largest component's matrix, and solving it."""

    def solve(component):
        return eigenpairs(
            graph_operator(component, "correlation", runner, TOLERANCE), runner, top, tol=TOLERANCE
        )

    with open_runner(RunOptions(threads=THREADS, quiet=True)) as runner:
        solve(mg.read_graph(small_edges()).structure)
        graph = mg.read_graph(edges)
        pairs, seconds = timed(solve, subgraph(graph.structure, graph.component == 0, runner))
        nodes = names_of(graph, np.flatnonzero(graph.component == 0), runner)["node"]
    vectors = np.concatenate([block.get() for block in pairs.vectors])
    columns = {f"v{rank}": vector for rank, vector in enumerate(vectors.T, 1)}
    pq.write_table(pa.table({"node": nodes, **columns}), out / "embedding.parquet", use_dictionary=False)
    return {"seconds": {"call": seconds}}


def reading(edges, out):
    mg.read_graph(small_edges())
    return {"seconds": {"call": timed(partial(mg.read_graph, threads=THREADS), edges)[1]}}


def sweep_and_product(edges, out):
    """In turns, so that both meet the same load on the machine. The sweep bears EM's start."""

    def timed_sweep(*arguments):
        mixture, seconds = timed(one_sweep, *arguments)
        sweeps.append(seconds)
        return mixture

    one_sweep, em.one_sweep = em.one_sweep, timed_sweep
    graph = mg.read_graph(edges)
    matrix = mg.line_graph(graph).matrix.compute().tocsr()
    vector = np.ones(matrix.shape[1], matrix.dtype)
    sweeps, products = [], []
    for _ in range(3):
        mg.overlap(graph, threads=THREADS)
        products += [timed(matrix.dot, vector)[1] for _ in range(3)]
    return {"seconds": {"sweep": min(sweeps), "product": min(products)}}


CALLS = {
    "communities": partial(job, "communities"),
    "overlap": partial(job, "overlap"),
    "on_running_workers": on_running_workers,
    "eigensolve": eigensolve,
    "read_graph": reading,
    "sweep_and_product": sweep_and_product,
}

if __name__ == "__main__":
    name, edges, out, options = sys.argv[1:]
    Path(out).mkdir()
    summary = CALLS[name](edges, Path(out), **json.loads(options))
    Path(out, "summary.json").write_text(json.dumps(summary))
