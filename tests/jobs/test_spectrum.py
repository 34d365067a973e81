"""The `spectrum` job, the gaps that it reports, and k-means on its embedding."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from graphs import block_graph, data_file

import mesograph as mg
from mesograph.distributed_algos.partitions.agreement import partition_scores
from mesograph.distributed_algos.scales import methods
from mesograph.distributed_algos.spectral import kmeans
from mesograph.distributed_algos.spectral.eigenpairs import eigenpairs
from mesograph.distributed_algos.spectral.matrices import graph_operator
from mesograph.engine.runner import Runner
from mesograph.errors import InputError, RunError

# Table 1 of Shen, Cheng and Fang, in units of 0.0001.
MOST_POSITIVE = """-3875 -2696 -1319 -2535 -1340 -1457 -1457 -2094 545 479 -1340 -778 -1287 -1350 1394 1394
    -585 -1320 1394 -576 1394 -1320 1394 2167 563 754 1158 1028 683 2063 963 1019 3239 3698"""
MOST_NEGATIVE = """4576 1957 1371 376 -127 18 18 -585 -1490 -906 -127 -594 -438 -1469 -1259 -1259
    442 -720 -1259 -1605 -1259 -720 -1259 -540 862 867 -551 -515 -429 -616 -894 -1414 3346 6200"""


def spectrum(graph, **options):
    return mg.spectrum(graph, threads=1, **options)


def scales(result):
    return result.summary["spectral_scales"]


def by_node(result, table, column):
    return result.arrow(table).sort_by("node")[column].to_numpy()


def test_table_1():
    result = spectrum(nx.karate_club_graph(), unweighted=True, matrix="covariance", top=3, bottom=1)
    np.testing.assert_allclose(result.eigenvalues, [4.9771, 3.0428, 2.3202, -5.5925], atol=5e-5)
    assert result.arrow("spectrum")["rank"].to_pylist() == [1, 2, 3, 34]
    for column, printed in [("v1", MOST_POSITIVE), ("v4", MOST_NEGATIVE)]:
        vector = by_node(result, "embedding", column)
        np.testing.assert_allclose(
            1e4 * vector * np.sign(vector[-1]), np.array(printed.split(), int), atol=0.5
        )
    assert scales(result) == [2]


def test_karate_under_correlation():
    result = spectrum(nx.karate_club_graph(), unweighted=True, bottom=5)
    values = result.eigenvalues
    np.testing.assert_allclose(values[[0, 1, 2, 3, -1]], [0.9044, 0.7370, 0.6319, 0.3981, -0.7568], atol=5e-5)
    assert len(values) == 34
    assert scales(result)[0] == 4
    assert result.summary["cohesive_groups"] == 3


def test_a_gap_that_counts_components_is_no_scale():
    cliques = nx.disjoint_union_all([nx.complete_graph(5)] * 8)
    result = spectrum(cliques, matrix="covariance", all_components=True, top=8)
    np.testing.assert_allclose(result.eigenvalues, [4] * 7 + [0], atol=1e-12)
    assert [(gap["communities"], gap["counts_components"]) for gap in result.summary["gaps"]] == [(8, True)]
    assert not result.summary["significant"]


def test_no_gap_falls_inside_a_tie():
    result = spectrum(nx.cycle_graph(20), matrix="covariance")
    np.testing.assert_allclose(result.eigenvalues[:6], np.repeat([1.90211, 1.61803, 1.17557], 2), atol=5e-6)
    assert sorted(gap["communities"] for gap in result.summary["gaps"]) == [3, 5, 7, 9]


@pytest.mark.parametrize("matrix", ["correlation", "covariance"])
@pytest.mark.parametrize(
    "graph",
    [nx.path_graph(2), nx.complete_graph(10), nx.star_graph(9), nx.Graph([(0, 0)]), nx.DiGraph([(0, 1)])],
)
def test_graphs_of_one_community(graph, matrix):
    result = spectrum(graph, matrix=matrix)
    assert not result.summary["significant"]
    for table in ("spectrum", "embedding", "density"):
        assert all(np.isfinite(column.to_numpy()).all() for column in result.arrow(table).columns)


def one_way(senders, receivers):
    """Each weight is a product of two numbers, so the null model gives the graph itself."""
    random = np.random.default_rng(0)
    weights = np.outer(random.uniform(1, 9, senders), random.uniform(1, 9, receivers))
    return np.pad(weights, [(0, receivers), (senders, 0)])


@pytest.mark.parametrize("matrix", ["correlation", "covariance"])
@pytest.mark.parametrize(
    ("adjacency", "directed", "top"),
    [
        (one_way(1, 2999), True, 6),
        (one_way(20, 580), True, 6),
        (one_way(20, 580), True, 100),
        (one_way(20, 30), True, 6),
        (np.ones((520, 520)), False, 6),
    ],
    ids=["star", "bipartite", "many pairs", "small", "looped clique"],
)
def test_a_matrix_that_cancels_to_zero(adjacency, directed, top, matrix):
    result = spectrum(sp.csr_array(adjacency), directed=directed, matrix=matrix, top=top, bottom=2)
    np.testing.assert_array_equal(result.eigenvalues, np.zeros(top + 2))
    vectors = np.column_stack(result.arrow("embedding").columns[1:])
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(top + 2))
    assert not result.summary["gaps"]


@pytest.mark.parametrize(("matrix", "value"), [("covariance", -1), ("correlation", -520 / 519**2)])
@pytest.mark.parametrize("top", [6, 100])
def test_a_large_clique_is_not_lost_in_rounding(matrix, value, top):
    result = spectrum(sp.csr_array(1 - np.eye(520)), directed=False, matrix=matrix, top=top, tol=2e-5)
    np.testing.assert_allclose(result.eigenvalues / value, [0] + [1] * (top - 1), atol=1e-7)


def test_the_clique_circle_has_a_false_scale_under_covariance_alone():
    edges = mg.generate("clique-circle").edges
    assert scales(spectrum(edges)) == [10]
    assert sorted(scales(spectrum(edges, matrix="covariance"))) == [5, 10]


@pytest.mark.parametrize("matrix", ["correlation", "covariance"])
def test_h13_4_has_its_two_scales(matrix):
    assert scales(spectrum(mg.generate("hierarchical").edges, matrix=matrix)) == [16, 4]


def test_correlation_finds_the_number_of_lfr_communities_more_often():
    runner, right = Runner(), {"correlation": 0, "covariance": 0}
    for seed in range(10):
        planted = mg.generate("lfr", mixing=0.5, seed=seed, threads=1)
        graph = mg.read_graph(planted.edges, threads=1).structure
        for matrix in right:
            values = eigenpairs(graph_operator(graph, matrix, runner), runner, 52).values
            right[matrix] += np.diff(values).argmin() + 2 == planted.summary["communities"]
    assert right["correlation"] >= 9
    assert right["correlation"] > right["covariance"]


@pytest.mark.parametrize(
    "graph",
    [
        nx.gnp_random_graph(500, 0.05, seed=0),
        nx.gnp_random_graph(30, 0.2, seed=0),
        nx.gnp_random_graph(60, 0.5, seed=0, directed=True),
        nx.gnm_random_graph(3000, 4500, seed=0),
    ],
)
def test_a_random_graph_has_no_scale(graph):
    summary = spectrum(graph).summary
    assert not summary["significant"]
    assert not summary["anticommunities"]
    assert any("No scale is significant" in note for note in summary["notes"])


def test_a_heavy_edge_is_no_scale():
    graph = nx.gnm_random_graph(150, 900, seed=0)
    nx.set_edge_attributes(graph, 1.0, "weight")
    graph.add_edge(0, 1, weight=100.0)
    assert not spectrum(graph, matrix="covariance").summary["significant"]


@pytest.mark.parametrize("matrix", ["correlation", "covariance"])
def test_the_unit_of_weight_changes_no_scale(matrix):
    adjacency = nx.to_scipy_sparse_array(nx.les_miserables_graph(), dtype=float)
    plain, scaled = (spectrum(adjacency * unit, matrix=matrix) for unit in (1, 1e-30))
    assert scales(plain) == scales(scaled)
    unit = 1e-30 if matrix == "covariance" else 1
    np.testing.assert_allclose(scaled.eigenvalues[:8], plain.eigenvalues[:8] * unit)


def test_the_density_finds_a_gap_beyond_the_solved_pairs():
    planted = mg.generate("lfr", nodes=6000, mixing=0.2)
    result = spectrum(planted.edges, top=4)
    expected = pytest.approx(planted.summary["communities"], rel=0.1)
    assert scales(result) == [expected]
    assert result.summary["cohesive_groups"] == expected
    counts = result.arrow("density")["count_above"].to_numpy()
    assert (np.diff(counts) <= 0).all()
    assert [counts[0], counts[-1]] == pytest.approx([6000, 0])


@pytest.mark.parametrize(("groups", "size"), [(2, 40), (3, 200)])
def test_anticommunities_are_found_unasked(groups, size):
    result = spectrum(nx.planted_partition_graph(groups, size, 1 / size, 16 / size, seed=0), top=2)
    assert result.summary["anticommunities"] == [size] * groups
    assert (
        partition_scores(by_node(result, "anticommunities", "group"), np.arange(groups * size) // size).ari
        == 1
    )


def test_cliques_are_no_anticommunities():
    result = spectrum(nx.ring_of_cliques(6, 5))
    assert scales(result)[0] == 6
    assert "anticommunities" not in result.tables


def test_the_embedding_names_the_largest_component():
    graph = nx.relabel_nodes(nx.gnm_random_graph(60, 70, seed=3), str)
    result = spectrum(graph, matrix="covariance", top=1)
    embedding = result.arrow("embedding")
    nodes, vector = embedding["node"].to_pylist(), embedding["v1"].to_numpy()
    assert set(nodes) == max(nx.connected_components(graph), key=len)
    matrix = nx.modularity_matrix(graph.subgraph(nodes), nodes)
    np.testing.assert_allclose(matrix @ vector, result.eigenvalues[0] * vector, atol=1e-12)


def test_too_few_iterations_leave_no_result(tmp_path):
    with pytest.raises(RunError, match="residuals"):
        spectrum(nx.gnm_random_graph(700, 3000, seed=0), max_iterations=2, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_too_many_pairs_are_refused():
    with pytest.raises(InputError, match="--top"):
        spectrum(nx.cycle_graph(9000), top=2000)


@pytest.mark.parametrize("rough", [False, True])
def test_k_means_finds_planted_groups_on_any_threads(rough, monkeypatch):
    """Where the sample's centres are rough, dask-ml has to carry on from them."""
    fit = kmeans._fit_sample

    def too_short(*given):
        inertia, centres = fit(*given)
        return inertia, centres * np.float32(0.7)

    monkeypatch.setattr(kmeans, "_fit_sample", too_short if rough else fit)
    refine, refined = kmeans._dask_ml_centres, []
    monkeypatch.setattr(kmeans, "_dask_ml_centres", lambda *given: refined.append(1) or refine(*given))
    graph = block_graph(nx.planted_partition_graph(5, 120, 0.12, 0.011, seed=0), blocks=3)
    pairs = eigenpairs(graph_operator(graph, "correlation", Runner()), Runner(), 4, tol=1e-2)
    alone, together = (kmeans.kmeans_labels(pairs, 5, Runner(threads)) for threads in (1, 2))
    assert bool(refined) == rough
    np.testing.assert_array_equal(alone, together)
    assert partition_scores(alone, np.arange(600) // 120).ari > 0.9


@pytest.mark.parametrize("matrix", ["correlation", "covariance"])
def test_a_small_group_beside_a_large_one(matrix):
    graph = nx.stochastic_block_model([950, 50], [[0.02, 0.004], [0.004, 0.3]], seed=0)
    result = mg.communities(nx.Graph(graph.edges), method="spectral", k=2, matrix=matrix)
    assert partition_scores(by_node(result, "nodes", "community"), np.arange(1000) // 950).ari > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_dangling_groups_do_not_decide_a_split(seed):
    """The cliques hang in one chain, so the leading eigenvector has one sign on both halves."""
    graph = nx.Graph(nx.planted_partition_graph(2, 400, 0.03, 0.005, seed=seed).edges)
    for first in range(800, 840, 8):
        graph.add_edges_from([(first - 1, first), *nx.complete_graph(range(first, first + 8)).edges])
    result = mg.communities(graph, method="spectral", k=2)
    assert partition_scores(by_node(result, "nodes", "community")[:800], np.arange(800) // 400).ari > 0.9
    assert any("eigenvectors sit on" in note for note in result.summary["notes"])


def test_coauthors_are_halved():
    summary = mg.communities(data_file("graphs/cond-mat-2005.parquet"), method="spectral", k=2).summary
    assert summary["modularity"] > 0.4


def test_even_groups_need_no_optimiser(monkeypatch):
    monkeypatch.delattr(methods, "with_count")
    graph = mg.generate("lfr", nodes=2000)
    result = mg.communities(graph.edges, method="spectral", k=graph.summary["communities"])
    assert mg.compare(result, graph.truth).ami > 0.99


def test_residuals_are_relative_whatever_the_weights_unit():
    edges = nx.to_pandas_edgelist(nx.planted_partition_graph(8, 80, 0.2, 0.01, seed=0))
    plain, heavy = (
        mg.spectrum(edges.assign(weight=unit), matrix="covariance", top=6) for unit in (1.0, 2.0**20)
    )
    assert (
        0 < heavy.summary["largest_residual"] == heavy.arrow("spectrum")["residual"].to_numpy().max() <= 1e-4
    )
    assert heavy.summary["largest_residual"] == pytest.approx(plain.summary["largest_residual"], rel=0.1)
