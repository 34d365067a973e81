import json

import fsspec
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh

import mesograph as mg
from mesograph.cli.main import main
from mesograph.distributed_algos.generators import wiring


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(wiring, "PART_STUBS", 4000)


def adjacency(benchmark):
    """The symmetric matrix, of a graph checked to be simple."""
    edges, nodes = benchmark.edges.to_pandas(), benchmark.summary["nodes"]
    matrix = sp.csr_array(
        (edges.get("weight", np.ones(len(edges))), (edges.source, edges.target)), (nodes,) * 2
    )
    matrix += matrix.T
    assert matrix.nnz == 2 * len(edges) == 2 * benchmark.summary["edges"]
    return matrix


def inner_strength(benchmark, column="community"):
    truth = benchmark.truth.to_pandas()
    member = sp.csr_array((np.ones(len(truth)), (truth.node, truth[column])))
    return (adjacency(benchmark) * (member @ member.T > 0)).sum(axis=1)


@pytest.mark.parametrize("mixing", [0, 0.1, 0.5, 0.8])
@pytest.mark.parametrize("exponents", [(2, 1), (3, 2)])
def test_each_lfr_node_has_its_share_of_inner_edges(mixing, exponents):
    graph = mg.generate("lfr", mixing=mixing, degree_exponent=exponents[0], size_exponent=exponents[1])
    degree = adjacency(graph).sum(axis=1)
    sizes = np.bincount(graph.truth["community"])
    assert (sizes.sum(), sizes.min() >= 20, sizes.max() <= 50) == (1000, True, True)
    assert degree.mean() == pytest.approx(15, rel=0.05)
    assert degree.max() <= 50
    assert np.mean(abs(inner_strength(graph) - (1 - mixing) * degree) < 1.5) > 0.99


def test_degrees_follow_the_power_law_up_to_heavy_hubs():
    graph = mg.generate("lfr", nodes=20_000, degree=12, max_degree=3000, degree_exponent=2.2, max_size=500)
    degree = adjacency(graph).sum(axis=1)
    assert degree.max() > 1500
    assert graph.summary["mixing"] == pytest.approx(1 - inner_strength(graph).sum() / degree.sum())
    assert 1 + 1 / np.log(degree[degree > 10] / 10.5).mean() == pytest.approx(2.2, abs=0.06)


def test_overlapping_nodes_divide_their_inner_edges():
    graph = mg.generate("lfr", overlap=0.3, memberships=3, degree=24)
    truth = graph.truth.to_pandas()
    counts = truth.groupby("node").size()
    assert not truth.duplicated().any()
    assert (counts > 1).sum() == 300
    assert (counts == 3).sum() >= 297
    matrix = adjacency(graph)
    inside = (matrix @ sp.csr_array((np.ones(len(truth)), (truth.node, truth.community))))[
        truth.node, truth.community
    ]
    share = inside / matrix.sum(axis=1)[truth.node]
    assert np.quantile(share[counts[truth.node] == 3], [0.1, 0.9]) == pytest.approx([0.7 / 3] * 2, abs=0.08)


def test_edges_that_find_no_partner_are_counted(tmp_path, capsys):
    assert (
        main(["generate", "hierarchical", str(tmp_path), "--groups", "2", "--size", "3", "--degrees", "0,1"])
        == 0
    )
    assert "2 edges.\nThe degrees call for 3 edges" in capsys.readouterr().out


def test_weights_have_their_own_mixing():
    graph = mg.generate("lfr", mixing=0.5, weight_mixing=0.2)
    assert inner_strength(graph).sum() / adjacency(graph).sum() == pytest.approx(0.8, abs=0.01)


def test_arcs_point_to_the_hubs():
    edges = mg.generate("lfr", nodes=5000, max_degree=500, max_size=500, directed=True).edges
    assert np.bincount(edges["target"]).max() > 4 * np.bincount(edges["source"]).max()


def test_neither_ids_nor_rows_give_the_truth_away():
    graph = mg.generate("lfr")
    label, source = graph.truth["community"].to_numpy(), graph.edges["source"].to_numpy()
    assert np.mean(np.diff(label) == 0) < 0.08
    assert np.mean(np.diff(label[source]) == 0) < 0.08


@pytest.mark.parametrize("seed", range(3))
def test_the_default_hierarchy_is_h13_4(seed):
    graph = mg.generate("hierarchical", seed=seed)
    assert np.bincount(graph.truth["scale_1"]).tolist() == [64] * 4
    assert np.bincount(graph.truth["scale_2"]).tolist() == [16] * 16
    assert np.mean(inner_strength(graph) == 13) > 0.98
    assert np.mean(inner_strength(graph, "scale_1") == 17) > 0.98
    assert np.mean(adjacency(graph).sum(axis=1) == 18) > 0.98


def test_the_clique_circle_alternates_its_cliques():
    graph = nx.Graph(adjacency(mg.generate("clique-circle")))
    cliques = [clique for clique in nx.find_cliques(graph) if len(clique) > 2]
    assert sorted(map(len, cliques)) == [10] * 5 + [20] * 5
    assert graph.number_of_edges() == 5 * 190 + 5 * 45 + 10
    circle = nx.quotient_graph(graph, list(map(set, cliques)))
    assert nx.is_isomorphic(circle, nx.cycle_graph(10))
    assert all(len(one) != len(other) for one, other in circle.edges)


def test_pools_cut_into_parts_leave_no_trace(small_parts):
    graph = mg.generate("hierarchical", groups=[2], size=2500, degrees=[0, 10])
    matrix = adjacency(graph)
    assert np.mean(matrix.sum(axis=1) == 10) > 0.9
    values = np.sort(abs(eigsh(matrix, 3, tol=1e-3, v0=np.arange(5000.0), return_eigenvectors=False)))
    assert values == pytest.approx([2 * np.sqrt(9), 10, 10], rel=0.03)  # as two random regular graphs have


def test_the_graph_depends_on_the_seed_alone(small_parts, client):
    one = mg.generate("lfr", weighted=True, threads=1)
    assert one.edges["source"].num_chunks > 3
    assert (
        one
        == mg.generate("lfr", weighted=True, threads=2)
        == mg.generate("lfr", weighted=True, client=client)
    )
    assert one.edges != mg.generate("lfr", weighted=True, seed=1).edges


def test_the_command_writes_what_the_call_returns(tmp_path, small_parts, capsys):
    assert main(["generate", "lfr", str(tmp_path)]) == 0
    arguments = ["generate", "hierarchical", str(tmp_path), "--groups", "3", "--degrees", "1,5"]
    assert main(arguments) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert main([*arguments, "--overwrite"]) == 0
    graph = mg.generate("hierarchical", groups=[3], degrees=[1, 5])
    assert pd.read_parquet(tmp_path / "edges.parquet").equals(graph.edges.to_pandas())
    assert pd.read_parquet(tmp_path / "truth.parquet").equals(graph.truth.to_pandas())
    assert json.loads((tmp_path / "benchmark.json").read_text())["edges"] == graph.edges.num_rows


def test_a_graph_at_a_url_is_replaced_whole(small_parts):
    for nodes in (1000, 100):
        graph = mg.generate("lfr", "memory://generated", nodes=nodes, overwrite=True)
    assert len(pd.read_parquet(graph.edges)) == graph.summary["edges"]
    assert fsspec.filesystem("memory").find("generated/edges.parquet") == [
        "/generated/edges.parquet/part-00000.parquet"
    ]


def test_edges_that_were_not_generated_are_never_replaced(tmp_path):
    (tmp_path / "edges.parquet").write_text("mine")
    with pytest.raises(mg.InputError, match="other files"):
        mg.generate("lfr", tmp_path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("sbm", "clique-circle"),
        ("lfr --degree 80", "--max-degree"),
        ("lfr --degree 2", "--degree-exponent"),
        ("lfr --min-size 300 --max-size 300", "cannot add up to 1000"),
        ("lfr --min-size 1000 --max-size 1000", "too few communities"),
        ("lfr --mixing 1.5", "--mixing"),
        ("lfr --cliques 10", "cliques"),
        ("hierarchical --groups 4,4,4", "--degrees"),
        ("hierarchical --size 10", "13 partners"),
        ("clique-circle --sizes 20,x", "--sizes"),
    ],
)
def test_impossible_graphs_are_refused(arguments, named, tmp_path, capsys):
    kind, *options = arguments.split()
    assert main(["generate", kind, str(tmp_path / "graph"), *options]) == 2
    assert named in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
