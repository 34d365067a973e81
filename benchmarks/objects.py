"""The whole way from an object in memory to `labels()`, beside igraph's Leiden on its own graph.

As a script it times the calls, in turns and in one process: `python objects.py EDGES OUT`.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

import igraph as ig
import numpy as np
import polars as pl
import scipy.sparse as sp
from harness import CORES, HERE, REPEATS
from table import Line

import mesograph as mg

# For each method, the share of Leiden's time that it may take.
SHARES = {"multilevel": 0.5, "auto": 1.0}
KINDS = ("igraph", "SciPy", "Polars")
SMALL_NODES, SMALL_SECONDS = 1000, 0.1


def from_objects(harness, graphs):
    graph = graphs.planted(1)
    seconds = harness.once(lambda out: [sys.executable, HERE / "objects.py", graph.edges, out]).summary
    leiden = seconds["Leiden"]["call"]
    for method, share in SHARES.items():
        for kind in KINDS:
            ours = seconds[f"{method} {kind}"]
            yield Line(
                f"From {kind} to `labels()`, `{method}`, {graph.name}",
                f"{ours['call']:.2f} s, of which {ours['read']:.2f} s reading",
                f"igraph Leiden: {leiden:.2f} s",
                f"{ours['call'] / leiden:.2f} of its time",
                f"at most {share:g}",
                ours["call"] <= share * leiden,
            )
    small = seconds["small"]["call"]
    yield Line(
        f"A warm default call, {SMALL_NODES:,} nodes",
        measured=f"{small:.3f} s",
        target=f"under {SMALL_SECONDS} s",
        met=small < SMALL_SECONDS,
    )


def ours(edges, method):
    result = mg.communities(edges, method=method, threads=CORES)
    result.labels()
    return result.summary["seconds"]


def leiden(network):
    _ = network.community_leiden("modularity").membership
    return {}


def timed(call):
    began = time.perf_counter()
    stages = call()
    return {**stages, "call": time.perf_counter() - began}


def measure(edges):
    """Each call's fastest time, with that of its stages. The first turn also loads our kernels."""
    frame = pl.read_parquet(edges)
    pairs = frame.to_numpy()
    network = ig.Graph(edges=pairs)
    half = sp.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(network.vcount(),) * 2)
    inputs = dict(zip(KINDS, (network, (half + half.T).tocsr(), frame), strict=True))
    calls = {f"{method} {kind}": partial(ours, inputs[kind], method) for method in SHARES for kind in KINDS}
    calls["Leiden"] = partial(leiden, network)
    calls["small"] = partial(ours, mg.generate("lfr", nodes=SMALL_NODES).edges, "auto")
    turns = [{name: timed(call) for name, call in calls.items()} for _ in range(REPEATS)]
    return {name: min((turn[name] for turn in turns), key=lambda each: each["call"]) for name in calls}


if __name__ == "__main__":
    out = Path(sys.argv[2])
    out.mkdir()
    (out / "summary.json").write_text(json.dumps(measure(sys.argv[1]), indent=1))
