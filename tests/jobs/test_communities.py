"""The `communities` job, through the Python interface."""

from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from graphs import barbell, data_file
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import mesograph as mg
from mesograph.cli.summary import digest
from mesograph.errors import InputError

METHODS = ["auto", "spectral", "multilevel"]


def table(result, name="nodes"):
    frame = result.arrow(name).to_pandas()
    return frame.set_index("node").sort_index() if name == "nodes" else frame


def groups(result, column="community"):
    nodes = table(result)
    return {frozenset(members) for members in nodes.groupby(column).groups.values()}


def counts(result):
    return [scale["communities"] for scale in result.summary["scales"]]


def agreement(result, truth, column="community", truth_column="community", score=adjusted_rand_score):
    truth = truth.to_pandas() if hasattr(truth, "to_pandas") else truth
    return score(truth.set_index("node").sort_index()[truth_column], table(result)[column])


@pytest.mark.parametrize(
    ("name", "published"),
    {
        "karate": 0.416,
        "football": 0.602,
        "lesmis": 0.554,
        "jazz": 0.439,
        "dolphins": 0.527,
        "email-urv": 0.568,
        "pgp": 0.883,
    }.items(),
)
def test_multilevel_reaches_the_published_modularity(name, published):
    path = data_file(f"graphs/{name}.parquet")
    result = mg.communities(path, method="multilevel", unweighted=True)
    graph = nx.from_pandas_edgelist(pd.read_parquet(path))
    assert result.summary["modularity"] == pytest.approx(nx.community.modularity(graph, groups(result)))
    assert result.summary["modularity"] >= published


def test_the_default_recovers_known_communities():
    scores = []
    for name in ["karate", "dolphins", "football", "polbooks", "polblogs", "email-Eu-core", "cora"]:
        result = mg.communities(data_file(f"graphs/{name}.parquet"), unweighted=True)
        truth = pd.read_parquet(data_file(f"graphs/{name}.truth.parquet"))
        truth = truth[truth.node.isin(table(result).index)]
        scores.append(agreement(result, truth, score=adjusted_mutual_info_score))
    assert np.mean(scores) >= 0.67


@pytest.mark.parametrize("seed", range(4))
def test_a_sparse_graph_is_not_given_a_trifling_split(seed):
    graph = mg.generate("lfr", nodes=3000, degree=6, max_size=600, min_size=50, mixing=0.35, seed=seed)
    found = mg.communities(graph.edges)
    assert (
        found.summary["modularity"]
        > 0.9 * mg.communities(graph.edges, method="multilevel").summary["modularity"]
    )


def test_clouds_of_points_are_not_cut_into_patches():
    points, cloud = make_blobs(
        1500, centers=[[0, 0, 0, 0], [5, 0, 0, 0], [0, 5, 0, 0], [0, 0, 5, 0]], random_state=0
    )
    found = mg.communities(kneighbors_graph(points, 8))
    assert found.summary["communities"] == 4
    assert adjusted_rand_score(cloud, table(found)["community"]) > 0.9


@pytest.mark.parametrize("distance", [6, 12])
def test_a_gap_marks_clouds_that_are_too_large_for_any_resolution(distance):
    points, cloud = make_blobs(4000, centers=[[0, 0], [distance, 0]], random_state=3)
    found = mg.communities(kneighbors_graph(points, 10))
    assert found.summary["scales"][0]["evidence"] == "eigengap"
    assert adjusted_rand_score(cloud, table(found)["community"]) > 0.98


@pytest.mark.parametrize("size", [60, 250])
def test_a_large_clique_beside_small_groups_is_whole_at_every_scale(size):
    graph = nx.disjoint_union(nx.planted_partition_graph(150, 6, 1, 0.002, seed=0), nx.complete_graph(size))
    graph.add_edges_from((node, 900 + node) for node in range(5))
    result = mg.communities(nx.Graph(graph.edges))
    assert (table(result).filter(like="scale_")[900:].nunique() == 1).all()
    assert frozenset(range(900, 900 + size)) in groups(result)


def test_light_ties_do_not_outvote_heavy_ones():
    graph = nx.complete_graph(range(0, 240, 2))
    nx.set_edge_attributes(graph, 1 / 120, "weight")
    graph.add_edges_from(nx.ring_of_cliques(60, 4).edges, weight=1)
    assert groups(mg.communities(graph)) == {frozenset(range(first, first + 4)) for first in range(0, 240, 4)}


def test_small_random_components_stay_whole():
    parts = [nx.connected_watts_strogatz_graph(9 + seed % 8, 4, 1, seed=seed) for seed in range(40)]
    graph = nx.disjoint_union_all(parts)
    assert groups(mg.communities(graph)) == set(map(frozenset, nx.connected_components(graph)))


def test_a_tree_is_divided_but_not_significant():
    summary = mg.communities(nx.random_labeled_tree(1500, seed=0)).summary
    assert not summary["significant"]
    assert summary["modularity"] > 0.8


def test_a_co_authorship_graph_has_groups_and_the_fields_above_them():
    result = mg.communities(data_file("graphs/cond-mat-2005.parquet"))
    nodes, summary = table(result), result.summary
    assert summary["modularity"] > 0.6
    assert summary["largest_community"] < len(nodes) / 4
    assert summary["recommended_scale"] > 1
    for coarse, fine in pairwise(nodes.filter(like="scale_")):
        assert nodes.groupby(fine)[coarse].nunique().max() == 1


@pytest.mark.parametrize("method", ["auto", "spectral"])
def test_both_levels_of_h13_4_are_found_as_planted(method):
    planted = mg.generate("hierarchical", seed=5)
    result = mg.communities(planted.edges, method=method)
    assert counts(result) == [4, 16]
    for scale in ("scale_1", "scale_2"):
        assert agreement(result, planted.truth, scale, scale) == 1
    communities, nodes = table(result, "communities"), table(result)
    fine = communities[communities.scale == 2].set_index("community")
    assert (fine.parent[nodes.scale_2].to_numpy() == nodes.scale_1).all()


@pytest.mark.parametrize(("matrix", "expected"), [("correlation", [10]), ("covariance", [5, 10])])
def test_only_covariance_sees_a_false_scale_in_the_clique_circle(matrix, expected):
    assert (
        counts(mg.communities(mg.generate("clique-circle").edges, method="spectral", matrix=matrix))
        == expected
    )


@pytest.mark.parametrize(("matrix", "expected"), [("correlation", 4), ("covariance", 2)])
def test_karate_splits_as_in_the_paper(matrix, expected):
    result = mg.communities(nx.karate_club_graph(), unweighted=True, method="spectral", matrix=matrix)
    assert result.summary["communities"] == expected


@pytest.mark.parametrize(
    "options", [{}, {"weighted": True}, {"directed": True}, {"min_size": 10, "max_size": 1500}]
)
def test_planted_communities_are_found_on_several_blocks(options):
    planted = mg.generate("lfr", nodes=12_000, degree=20, mixing=0.45, seed=2, **options)
    result = mg.communities(planted.edges, directed=options.get("directed"))
    assert len(counts(result)) == 1
    assert agreement(result, planted.truth) > 0.98


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("spread", [0, 2])
def test_a_random_graph_has_no_significant_scale(method, spread):
    edges = nx.to_pandas_edgelist(nx.gnp_random_graph(500, 0.05, seed=1))
    edges["weight"] = np.random.default_rng(0).lognormal(0, spread, len(edges))
    assert not mg.communities(edges, method=method).summary["significant"]


def test_weights_alone_can_make_communities():
    graph = nx.complete_graph(60)
    nx.set_edge_attributes(graph, {(a, b): 2 if a % 3 == b % 3 else 1 for a, b in graph.edges}, "weight")
    result = mg.communities(graph)
    assert result.summary["significant"]
    assert groups(result) == {frozenset(range(first, 60, 3)) for first in range(3)}


@pytest.mark.parametrize("method", METHODS)
def test_the_unit_of_the_weights_changes_nothing(method):
    edges = nx.to_pandas_edgelist(nx.les_miserables_graph())
    first, *others = (
        table(mg.communities(edges.assign(weight=edges.weight * unit), method=method))
        for unit in (1, 1e-7, 3.3e11)
    )
    for other in others:
        pd.testing.assert_frame_equal(first.filter(like="scale_"), other.filter(like="scale_"))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "graph", [nx.path_graph(2), nx.complete_graph(10), nx.star_graph(12), nx.Graph([(0, 0)])]
)
def test_a_graph_without_parts_is_one_community(graph, method):
    result = mg.communities(graph, method=method)
    assert counts(result) == [1]
    assert np.isfinite(table(result).to_numpy(float)).all()
    assert np.isfinite(table(result, "communities")[["internal_weight", "conductance"]].to_numpy()).all()


@pytest.mark.parametrize("method", METHODS)
def test_separate_cliques_are_the_communities(method):
    result = mg.communities(nx.disjoint_union_all([nx.complete_graph(5)] * 8), method=method)
    assert counts(result) == [8]
    assert result.summary["modularity"] == pytest.approx(7 / 8)


def test_separate_edges_do_not_hide_the_barbells_triangles():
    found = groups(mg.communities(nx.disjoint_union_all([barbell(), *[nx.path_graph(2)] * 200])))
    assert found == {
        frozenset({0, 1, 2}),
        frozenset({3, 4, 5}),
        *(frozenset({n, n + 1}) for n in range(6, 406, 2)),
    }


@pytest.mark.parametrize("method", METHODS)
def test_a_loop_and_a_weightless_edge(method):
    graph = barbell()
    graph.add_edge(0, 0)
    graph.add_edge(5, 6, weight=0)
    result = mg.communities(graph, method=method)
    assert groups(result) == {frozenset({0, 1, 2}), frozenset({3, 4, 5}), frozenset({6})}
    assert result.summary["modularity"] == pytest.approx(47 / 128)
    assert np.isfinite(table(result).to_numpy(float)).all()


@pytest.mark.parametrize("options", [{}, {"method": "spectral"}, {"k": 7}])
def test_tiny_components_change_nothing_else(options):
    large = nx.connected_watts_strogatz_graph(400, 6, 0.1, seed=0)
    alone = groups(mg.communities(large, **options))
    large.add_edges_from((-node, -node - 1) for node in range(1, 60, 2))
    result = mg.communities(large, **options)
    assert {group for group in groups(result) if min(group) >= 0} == alone
    assert result.summary["tiny_components"] == {"components": 30, "nodes": 60, "communities": 30}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("k", [1, 3, 40, 200])
def test_k_is_exact(method, k):
    assert counts(
        mg.communities(nx.connected_watts_strogatz_graph(200, 6, 0.1, seed=0), method=method, k=k)
    ) == [k]


def test_a_k_that_cannot_be_had_is_reported_or_refused():
    cliques = nx.disjoint_union_all([nx.complete_graph(4)] * 3)
    summary = mg.communities(cliques, k=2).summary
    assert summary["communities"] == 3
    assert "Exactly 2 communities could not be had" in " ".join(summary["notes"])
    with pytest.raises(InputError, match="12 nodes"):
        mg.communities(cliques, k=13)


@pytest.mark.parametrize("directed", [False, True])
def test_community_edges_sum_the_edges_and_their_expectation(directed):
    edges = nx.to_pandas_edgelist(nx.les_miserables_graph())
    edges.loc[len(edges)] = ["Valjean", "Valjean", 3]
    result = mg.communities(edges, directed=directed, method="multilevel")
    ends = np.column_stack([table(result).community[edges[end]] for end in ("source", "target")])
    ends = ends if directed else np.sort(ends, axis=1)
    found = table(result, "community_edges").set_index(["from_community", "to_community"])
    assert found.weight.to_dict() == edges.weight.groupby(list(ends.T)).sum().to_dict()
    inside = found.query("from_community == to_community")
    assert (inside.weight - inside.expected).sum() / edges.weight.sum() == pytest.approx(
        result.summary["modularity"]
    )


def test_stability_tells_firm_communities_from_arbitrary_ones():
    graph = nx.disjoint_union(nx.ring_of_cliques(4, 8), nx.cycle_graph(300))
    result = mg.communities(graph, method="multilevel", stability=3)
    stability = table(result).stability
    assert (stability[:32] == 1).all()
    assert stability[32:].mean() < 0.9
    by_community = table(result).groupby("community").stability.mean()
    assert table(result, "communities").stability.to_numpy() == pytest.approx(by_community.to_numpy())


@pytest.mark.parametrize("options", [{}, {"method": "multilevel"}])
def test_previous_keeps_nodes_in_place_at_the_quality_of_a_fresh_run(tmp_path, options):
    edges = pd.read_parquet(data_file("graphs/cond-mat-2005.parquet"))
    earlier = mg.communities(edges.sample(frac=0.99, random_state=0), **options)
    earlier.write(tmp_path / "earlier")
    later = mg.communities(edges, previous=str(tmp_path / "earlier"), seed=1, **options)
    before = table(earlier).community
    assert (table(later).community[before.index] == before).mean() >= 0.95
    assert (
        later.summary["modularity"] >= mg.communities(edges, seed=1, **options).summary["modularity"] - 0.005
    )


@pytest.mark.parametrize("unweighted", [False, True])
def test_a_small_change_keeps_every_scale_in_its_column(tmp_path, unweighted):
    edges, random = pd.read_parquet(data_file("graphs/cond-mat-2005.parquet")), np.random.default_rng(0)
    before = table(mg.communities(edges, out=tmp_path / "before", unweighted=unweighted)).filter(
        like="scale_"
    )
    rewired = random.choice(len(edges), len(edges) // 100, replace=False)
    edges.loc[rewired, "target"] = random.choice(edges["target"], len(rewired))
    after = table(mg.communities(edges, previous=tmp_path / "before", unweighted=unweighted)).filter(
        like="scale_"
    )
    assert list(after) == list(before)
    assert ((after == before.loc[after.index]).mean() > 0.95).all()


def test_previous_sees_a_community_split(tmp_path):
    graph = nx.ring_of_cliques(30, 20)
    mg.communities(graph).write(tmp_path / "earlier")
    graph.remove_edges_from((a, b) for a in range(10) for b in range(10, 20) if (a, b) != (9, 10))
    later = groups(mg.communities(graph, previous=str(tmp_path / "earlier")))
    assert {frozenset(range(10)), frozenset(range(10, 20))} <= later
    assert len(later) == 31


@pytest.mark.parametrize("options", [{}, {"method": "multilevel", "directed": True}])
def test_a_cluster_gives_the_labels_that_threads_give(client, options):
    edges = mg.generate("lfr", nodes=10_000, degree=16, mixing=0.6, weighted=True, seed=1).edges
    shuffled = edges.take(np.random.default_rng(0).permutation(len(edges)))
    on_threads = table(mg.communities(edges, threads=1, **options))
    pd.testing.assert_frame_equal(table(mg.communities(shuffled, client=client, **options)), on_threads)


@pytest.mark.parametrize("method", ["auto", "multilevel"])
def test_a_small_k_divides_the_graph_and_not_its_fringe(method):
    graph = nx.ring_of_cliques(12, 8)
    graph.add_edges_from(nx.random_regular_graph(4, 96, seed=1).edges)
    for first in range(100, 112, 4):
        graph.add_edges_from([(0, first), *nx.complete_graph(range(first, first + 4)).edges])
    summary = mg.communities(graph, method=method, k=3).summary
    assert summary["communities"] == 3
    assert summary["largest_community"] < len(graph) / 2


def test_a_small_k_finds_groups_of_uneven_size():
    group, chance = np.arange(12) < 2, np.zeros((12, 12))
    chance += np.where(group[:, None] == group, 0.06, 0.0005) + 0.6 * np.eye(12)
    graph = nx.stochastic_block_model([25] * 12, chance.tolist(), seed=1)
    assert frozenset(range(50)) in groups(mg.communities(nx.Graph(graph.edges), k=2))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "graph", [nx.complete_bipartite_graph(10, 30), nx.DiGraph([(0, leaf) for leaf in range(1, 20)])]
)
def test_a_split_that_gains_nothing_is_not_made(graph, method):
    assert mg.communities(graph, method=method).summary["communities"] == 1


def test_separate_complete_bipartite_graphs_stay_whole():
    graph = nx.disjoint_union_all([nx.complete_bipartite_graph(3, 3)] * 2)
    assert groups(mg.communities(graph)) == set(map(frozenset, nx.connected_components(graph)))


@pytest.mark.parametrize("method", METHODS)
def test_many_separate_cliques_are_significant_and_need_no_embedding(method):
    result = mg.communities(nx.disjoint_union_all([nx.complete_graph(4)] * 500), method=method)
    assert (result.summary["communities"], result.summary["significant"]) == (500, True)
    assert "spectrum" not in result.tables or len(table(result, "spectrum")) < 100


@pytest.mark.parametrize("weight", [30, 1000])
def test_one_heavy_edge_makes_no_scale_and_the_digest_says_so(weight):
    graph = nx.gnp_random_graph(500, 0.03, seed=0)
    graph.add_edge(0, 1, weight=weight)
    result = mg.communities(graph)
    assert not result.summary["significant"]
    assert "No scale is significant" in digest(result, repeated=False, drew_report=False)


def test_a_ring_of_triangles_is_recommended_at_its_gap():
    assert groups(mg.communities(nx.ring_of_cliques(60, 3))) == {
        frozenset(range(at, at + 3)) for at in range(0, 180, 3)
    }


@pytest.mark.parametrize("method", ["auto", "spectral"])
def test_a_long_ring_of_cliques_has_no_resolution_limit(method):
    result = mg.communities(nx.ring_of_cliques(1500, 5), method=method)
    assert groups(result) == {frozenset(range(first, first + 5)) for first in range(0, 7500, 5)}


def test_equal_neighbours_do_not_merge_in_a_chain():
    assert mg.communities(nx.ring_of_cliques(1000, 5), k=750).summary["largest_community"] <= 40


def test_k_leaves_a_component_without_structure_whole():
    parts = [nx.random_regular_graph(10, 500, 1), nx.planted_partition_graph(5, 20, 0.6, 0.02, seed=1)]
    assert sorted(map(len, groups(mg.communities(nx.disjoint_union_all(parts), k=6)))) == [20] * 5 + [500]


def test_previous_refuses_a_result_with_other_id_spaces(tmp_path):
    edges = pd.DataFrame({"source": [0, 0, 1, 2], "target": [1, 2, 2, 3]})
    mg.communities(edges, bipartite=True).write(tmp_path / "earlier")
    with pytest.raises(InputError, match="--bipartite"):
        mg.communities(edges, previous=str(tmp_path / "earlier"))


@pytest.mark.parametrize(("degrees", "expected"), [((0.2, 6, 12), [200, 800]), ((0.2, 14, 4), [200])])
def test_a_finer_scale_is_listed_only_where_there_is_one(degrees, expected):
    planted = mg.generate("hierarchical", groups=(200, 4), size=30, degrees=degrees)
    assert counts(mg.communities(planted.edges)) == expected
