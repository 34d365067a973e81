"""The NetworkX back end. NetworkX imports this module only when a call asks for `backend="mesograph"`.

Each argument means what it means in NetworkX. A call that cannot be honoured raises `NotImplementedError`, on
which NetworkX runs the next back end of its `backend_priority`, or its own code.
"""

import math
from numbers import Real
from random import Random
from typing import Any

import numpy as np
lazy import pytest
lazy import scipy.sparse as sp

from mesograph.errors import InputError
lazy from mesograph.api import communities

THRESHOLD, THETA = 1e-7, 0.01  # NetworkX's defaults
BETTER = "It expects the partition that NetworkX reaches from one seed, and Mesograph's scores higher."
# Of NetworkX's own tests, those that Mesograph does not pass, by file and name.
EXPECTED_TO_DIFFER = {
    "test_louvain.py::test_karate_club_partition": BETTER,
    "test_louvain.py::test_undirected_selfloops": BETTER,
    "test_louvain.py::test_none_weight_param": BETTER,
    "test_louvain.py::test_directed_partition": "The communities are the same, in another order.",
    "test_louvain.py::test_multigraph": "Its graphs differ in one weight, and so do their best partitions.",
    "test_leiden.py::test_expected_stable_across_code_changes_cpm": BETTER,
    "test_leiden.py::test_resolution_kwarg_cpm[Graph]": "Better partitions need not grow in number.",
    "test_leiden.py::test_undirected_selfloops[cpm]": "It expects loops to matter, and in CPM they do not.",
}


def louvain_communities(
    G: Any,
    weight: Any = "weight",
    resolution: float = 1,
    threshold: float = THRESHOLD,
    max_level: int | None = None,
    seed: Random | None = None,
) -> list[set[Any]]:
    _uncache(G)
    if threshold != THRESHOLD:
        raise NotImplementedError("Mesograph decides for itself when to stop, so it takes no `threshold`.")
    return _optimised(G, weight, "modularity", resolution, max_level, seed)


def leiden_communities(
    G: Any,
    *,
    weight: Any = "weight",
    resolution: float = 1.0,
    max_level: int | None = None,
    seed: Random | None = None,
    metric: str = "cpm",
    theta: float = THETA,
) -> list[set[Any]]:
    _uncache(G)
    if theta != THETA:
        raise NotImplementedError("Mesograph's refinement makes the best move, so it takes no `theta`.")
    if metric not in ("cpm", "modularity"):
        raise NotImplementedError(f"Mesograph maximises 'cpm' or 'modularity', and not {metric!r}.")
    return _optimised(G, weight, metric, resolution, max_level, seed)


def convert_from_nx(graph: Any, **_: Any) -> Any:
    """The graph is read at each call, so a weight that was changed in place is never missed."""
    return graph


def convert_to_nx(value: Any, **_: Any) -> Any:
    return value


def on_start_tests(items: list[Any]) -> None:
    """Called by NetworkX's test suite, under NETWORKX_TEST_BACKEND."""
    for item in items:
        if reason := EXPECTED_TO_DIFFER.get(f"{item.path.name}::{item.name}"):
            item.add_marker(pytest.mark.xfail(reason=reason, raises=AssertionError))


def _uncache(graph: Any) -> None:
    """Otherwise the next call warns that it uses a cached copy, which may be stale."""
    (getattr(graph, "__networkx_cache__", None) or {}).get("backends", {}).pop("mesograph", None)


def _optimised(
    graph: Any, weight: Any, objective: Any, resolution: float, max_level: int | None, seed: Random | None
) -> list[set[Any]]:
    if max_level is not None:
        raise NotImplementedError("Mesograph's levels are not NetworkX's, so it takes no `max_level`.")
    if not (isinstance(resolution, Real) and 0 < resolution < math.inf):
        raise NotImplementedError("Mesograph needs a positive, finite `resolution`.")
    if not graph.number_of_edges():
        return [{node} for node in graph]
    try:
        result = communities(
            _matrix(graph, weight),
            directed=graph.is_directed(),
            method="multilevel",
            objective=objective,
            resolution=float(resolution),
            seed=(seed or Random()).randrange(2**31),
        )
    except InputError as error:  # such as a negative weight, which NetworkX takes
        raise NotImplementedError(str(error)) from error
    found: dict[int, set[Any]] = {}
    for node, label in zip(graph, result.arrow("nodes", ["community"])[0].to_pylist(), strict=True):
        found.setdefault(label, set()).add(node)
    return list(found.values())


def _matrix(graph: Any, weight: Any) -> Any:
    """Each edge once, between the nodes' positions. An edge without the attribute `weight` weighs 1."""
    position = {node: at for at, node in enumerate(graph)}
    edges = ((position[u], position[v], value) for u, v, value in graph.edges(data=weight, default=1))
    try:
        rows = np.fromiter(edges, [("source", np.int32), ("target", np.int32), ("weight", float)])
    except (TypeError, ValueError) as error:
        raise NotImplementedError(f"Mesograph needs weights that are numbers: {error}") from error
    return sp.coo_array((rows["weight"], (rows["source"], rows["target"])), shape=(len(graph),) * 2)
