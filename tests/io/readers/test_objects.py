"""The objects of other libraries."""

from types import SimpleNamespace

import duckdb
import igraph
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from reading import arcs, attributes, both_ways, ids, names, read, refusal, table

import mesograph as mg

ROWS = [(0, 1, 0.5), (0, 2, 2.0), (1, 2, 3.0), (2, 3, 1.5)]


def by_object(graph):
    """The entries, under the input's own nodes."""
    own = graph.input_nodes
    assert [ids(graph)[number] for number in own.numbers] == own.ids["node"].to_pylist()
    node = dict(zip(own.ids["node"].to_pylist(), own.objects(), strict=True))
    return {(node[one], node[other]): weight for (one, other), weight in arcs(graph).items()}


def test_tables_arrays_and_lists():
    frame = pl.from_arrow(table(ROWS))
    relation = duckdb.connect(config={"enable_external_access": False}).from_arrow(table(ROWS))
    records = np.array(ROWS, [("source", ">i4"), ("target", "i8"), ("weight", "f4")])
    views = nx.Graph((a, b, {"weight": w}) for a, b, w in ROWS).edges(data=True)
    for edges in (
        frame,
        frame.lazy(),
        relation,
        np.array(ROWS),
        records,
        ROWS,
        iter(ROWS),
        frame.to_dicts(),
        views,
    ):
        assert arcs(read(edges)) == both_ways(ROWS)
    pairs = [("a", "b"), ("b", "c")]
    categories = pl.DataFrame(pairs, dict.fromkeys("uv", pl.Categorical), orient="row")
    for edges in (
        pairs,
        set(pairs),
        np.array(pairs),
        np.array(pairs, object),
        categories,
        nx.Graph(pairs).edges,
    ):
        assert arcs(read(edges)) == both_ways(pairs)
    assert "missing id" in refusal([(1, 2), (None, 3)])
    assert "missing id" in refusal([("a", "b"), (np.nan, "b")])
    assert "pair" in refusal([(1, 2), (1, 2, 3)])
    assert "no edges" in refusal([])


@pytest.mark.parametrize(
    "nodes",
    [
        [(1, 0), (0, "a"), (0, 0)],
        [1, "1", 2.5],
        [frozenset("ab"), frozenset("bc"), frozenset()],
        [object(), object(), object()],
        [2**70, 3, -1],
        ["z", "a", "\udc80"],
        [9, 2, 5],
    ],
)
def test_any_hashable_nodes(nodes):
    rows = [(nodes[0], nodes[1], 2), (nodes[1], nodes[2], 3)]
    graph = nx.Graph((one, other, {"weight": weight}) for one, other, weight in rows)
    assert read(graph).input_nodes.objects() == nodes
    assert by_object(read(graph)) == both_ways(rows)
    pairs = read(rows)
    assert (by_object(pairs) if pairs.input_nodes else arcs(pairs)) == both_ways(rows)


def test_nodes_that_cannot_be_pickled_stay_with_the_client(client):
    graph = nx.relabel_nodes(nx.karate_club_graph(), lambda node: (node for _ in ()))
    assert mg.stats(graph, client=client).summary["input"]["edges"] == 78


def test_weight_none_counts_edges():
    graph = nx.MultiGraph([(0, 1, {"weight": 5}), (0, 1, {"weight": 5}), (1, 2, {"weight": 5})])
    assert arcs(read(graph, weight=None)) == both_ways([(0, 1, 2), (1, 2, 1)])
    assert arcs(read(graph)) == both_ways([(0, 1, 10), (1, 2, 5)])


def test_igraph_graphs():
    graph = igraph.Graph(5, [row[:2] for row in ROWS], edge_attrs={"weight": [0.5, 2, 3, None]})
    expected = [*ROWS[:3], (2, 3, 1)]
    assert (by_object(read(graph)), ids(read(graph))) == (both_ways(expected), [*range(5)])
    graph.vs["name"], graph.vs["field"], graph.vs["place"] = list("edcba"), [1, "x", None, 1, 1], [[0, 1]] * 5
    assert by_object(read(graph)) == both_ways([("edcba"[a], "edcba"[b], w) for a, b, w in expected])
    assert attributes(read(graph))["d"] == {"field": "x"}
    graph.vs["name"] = list("aabbc")
    assert names(read(graph)).to_pydict() == {"node": [*range(5)], "label": list("aabbc")}
    assert arcs(read(igraph.Graph([(1, 0)], directed=True))) == {(1, 0): 1}


def test_anndata():
    matrix = sp.csr_matrix(np.array([[0, 2, 0], [2, 0, 1], [0, 1, 0]], np.float32))
    obs = pd.DataFrame({"kind": pd.Categorical(["T", "B", None]), "genes": [5, 6, 7]}, list("zyx"))
    data = SimpleNamespace(obsp={"connectivities": matrix}, obs_names=obs.index, obs=obs)
    assert by_object(read(data)) == both_ways([("z", "y", 2), ("y", "x", 1)])
    assert attributes(read(data))["y"] == {"kind": "B", "genes": 6}
    assert "unique" in refusal(SimpleNamespace(obsp=data.obsp, obs_names=list("aab")))
    assert "neighbors" in refusal(SimpleNamespace(obsp={}, obs_names=obs.index))


def test_listed_nodes_come_before_the_graphs_own_attributes(saved):
    graph = nx.path_graph(3)
    nx.set_node_attributes(graph, {0: {"label": "own", "club": "a"}, 1: {"label": "kept"}})
    found = read(graph, nodes=str(saved("node,label,age\n0,given,31\n7,more,8\n")))
    assert names(found)["label"].to_pylist() == ["given", "kept", None, "more"]
    assert attributes(found)[0] == {"age": 31, "club": "a"}
    assert found.input_nodes.objects() == [0, 1, 2]


def test_a_matrix_that_is_symmetric_but_for_rounding():
    entries = [2.0, np.nextafter(2, 3), 0.0], ([0, 1, 2], [1, 0, 0])
    assert read(sp.coo_array(entries, (3, 3))).summary["total_weight"] == pytest.approx(2)
    assert read(sp.coo_array(([2.0, 3.0], ([0, 1], [1, 0])))).summary["total_weight"] == 5


def test_features_and_dense_matrices_are_refused():
    counts = np.random.default_rng(0).poisson(3, (50, 6))
    points = np.random.default_rng(0).random((50, 2))
    named = pd.DataFrame(counts).add_prefix("x")
    for features in (counts, pd.DataFrame(counts), counts.tolist(), named, pl.DataFrame(counts), points):
        assert "kneighbors_graph" in refusal(features)
    for graph in (nx.karate_club_graph(), nx.path_graph(3), nx.path_graph("abc"), nx.path_graph([1, 2, 3])):
        assert "adjacency" in refusal(nx.to_pandas_adjacency(graph))
    assert "transpose" in refusal(counts[:, :2].T)
    assert read(counts, source=0, target=1).summary["rows"] == 50
