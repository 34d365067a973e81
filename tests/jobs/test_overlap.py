"""The `overlap` job, as users call it."""

from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from graphs import barbell, data_file
from sklearn.metrics import adjusted_mutual_info_score

import mesograph as mg

TABLES = ["nodes", "memberships", "links", "communities", "community_edges", "coupling"]


def table(result, name):
    return result.arrow(name).to_pandas()


def members(result):
    rows = table(result, "memberships").query(f"scale == {result.summary['recommended_scale']}")
    return {frozenset(group) for _, group in rows.groupby("community")["node"]}


def clique_ring(sizes):
    nodes, starts = sum(sizes) - len(sizes), np.cumsum([0, *sizes]) - np.arange(len(sizes) + 1)
    cliques = [
        frozenset((first + np.arange(size)) % nodes) for first, size in zip(starts, sizes, strict=False)
    ]
    return nx.Graph(pair for clique in cliques for pair in combinations(sorted(map(int, clique)), 2)), cliques


def planted(**options):
    return mg.generate("lfr", **{"nodes": 2000, "degree": 20, "max_size": 100, "seed": 7} | options)


def check_tables(result, graph):
    """What holds of every result."""
    nodes, memberships, links, communities, _, coupling = (table(result, name) for name in TABLES)
    assert sorted(nodes["node"]) == sorted(graph)
    assert set(links["scale"]) == set(memberships["scale"])
    if "coarser_memberships" in result.tables:
        memberships = pd.concat([table(result, "coarser_memberships"), memberships], ignore_index=True)
    assert set(memberships["scale"]) == set(communities["scale"])
    for scale, rows in memberships.groupby("scale"):
        np.testing.assert_allclose(rows.groupby("node")["share"].sum(), np.ones(len(graph)))
        listed = communities.query(f"scale == {scale}").set_index("community")
        assert listed["size"].to_dict() == rows["community"].value_counts().to_dict()
        assert listed["size"].is_monotonic_decreasing
    for scale, at_scale in links.groupby("scale"):
        listed = communities.query(f"scale == {scale}").set_index("community")
        assert len(at_scale) == graph.number_of_edges()
        assert all(map(graph.has_edge, at_scale["source"], at_scale["target"], strict=True))
        proper = at_scale.query("source != target")["community"].value_counts()
        assert listed["links"].to_dict() == proper.reindex(listed.index, fill_value=0).to_dict()
    by_node = rows.groupby("node")
    assert nodes.set_index("node")["memberships"].to_dict() == by_node.size().to_dict()
    assert (
        nodes.set_index("node")["community"].to_dict()
        == rows.loc[by_node["share"].idxmax()].set_index("node")["community"].to_dict()
    )
    assert links["probability"].between(0, 1, "right").all()
    for frame in (memberships, links, coupling, communities.drop(columns="parent")):
        assert np.isfinite(frame.select_dtypes("number")).all(axis=None)
    primary = [set(group) for _, group in nodes.groupby("community")["node"]]
    assert result.summary["modularity"] == pytest.approx(nx.community.modularity(graph, primary))
    component = {
        node: index for index, part in enumerate(nx.connected_components(nx.Graph(graph))) for node in part
    }
    assert all(len({component[node] for node in group}) == 1 for group in members(result))
    assert (np.diff(result.summary["em"]["log_likelihood"]) >= 0).all()


@pytest.mark.parametrize(
    "sizes",
    [
        [6, 7, 8, 9, 10],
        [5, 10, 20] * 2,
        [4, 8, 16] * 5,
        [5, 6, 7],
        [5, 60, 6, 30],
        [10, 8, 7, 7, 4, 4],
        [24, 9, 23, 20, 5, 5],
        [4] * 50,
    ],
)
def test_cliques_in_a_ring_overlap_in_their_shared_nodes(sizes):
    graph, cliques = clique_ring(sizes)
    result = mg.overlap(graph)
    assert members(result) == set(cliques)
    assert result.summary["overlapping_nodes"] == len(sizes)
    links = table(result, "communities").query("recommended")["links"]
    assert set(links) == {size * (size - 1) // 2 for size in sizes}
    check_tables(result, graph)


def test_the_papers_plain_model_is_an_option():
    graph, cliques = clique_ring([8] * 5)
    result = mg.overlap(graph, model="paper")
    assert members(result) == set(cliques)
    check_tables(result, graph)
    graph, cliques = clique_ring([5, 10, 20] * 2)
    assert members(mg.overlap(graph, model="paper")) != set(cliques)


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({}, 0.98),
        ({"overlap": 0.5}, 0.87),
        ({"overlap": 0.1, "memberships": 4}, 0.8),
        ({"overlap": 0.3, "directed": True}, 0.9),
        ({"overlap": 0.3, "weighted": True}, 0.9),
    ],
)
def test_planted_memberships_are_found(options, least):
    graph = planted(**options)
    result = mg.overlap(graph.edges, directed=options.get("directed", False))
    assert mg.compare(result, graph.truth).overlapping_nmi >= least


@pytest.mark.parametrize(("reverse", "pattern"), [(False, "hub"), (True, "authority")])
def test_the_group_that_sends_arcs_to_three_others(reverse, pattern):
    density = np.full((8, 8), 0.004) + 0.25 * np.eye(8)
    density[0, 1:4] = 0.04
    graph = nx.stochastic_block_model([40] * 8, density.T if reverse else density, directed=True, seed=1)
    result = mg.overlap(graph)
    sender = table(result, "nodes").query("node < 40")["community"].mode()[0]
    patterns = table(result, "communities").query("recommended").set_index("community")["pattern"]
    assert patterns.pop(sender) == pattern
    assert list(patterns) == ["community"] * 7
    check_tables(result, graph)


def with_extras():
    graph = nx.disjoint_union_all([barbell(), nx.empty_graph(2), *[nx.path_graph(2)] * 200])
    graph.add_edges_from([(0, 0), (6, 6)])
    return graph


@pytest.mark.parametrize(
    "options", [{}, {"model": "paper", "k_rule": "mdl"}, {"k_rule": "markov", "levels": 3}]
)
@pytest.mark.parametrize(
    "graph",
    [
        nx.path_graph(2),
        nx.Graph([(0, 0), (1, 1)]),
        nx.complete_graph(10),
        nx.DiGraph([(0, 1), (1, 0)]),
        with_extras(),
    ],
    ids=["one edge", "only loops", "clique", "two arcs", "loops and components"],
)
def test_awkward_graphs(graph, options):
    check_tables(mg.overlap(graph, **options), graph)


def test_a_barbell_among_separate_edges_keeps_its_triangles():
    found = members(mg.overlap(with_extras()))
    assert {frozenset({0, 1, 2}), frozenset({3, 4, 5}), frozenset({6}), frozenset({7})} <= found
    assert len(found) == 204


def test_a_star_of_70000_leaves_is_bounded():
    summary = mg.overlap(pd.DataFrame({"source": 0, "target": np.arange(1, 70_001)})).summary
    assert summary["communities"] == 1
    assert summary["line_graph"]["hubs"] == 1
    assert summary["line_graph"]["entries"] <= 512 * 70_000
    assert any("hub" in sentence for sentence in summary["approximations"])


@pytest.mark.parametrize("k", [1, 3, 9, 34])
def test_exactly_k(k):
    graph = nx.karate_club_graph()
    result = mg.overlap(graph, k=k)
    assert result.summary["communities"] == k
    check_tables(result, graph)


def test_too_many_communities_are_refused():
    with pytest.raises(mg.InputError, match="6 nodes"):
        mg.overlap(barbell(), k=7)


@pytest.mark.parametrize(
    ("name", "rule", "count"),
    [("karate", "markov", 2), ("dolphins", "markov", 2), ("football", "markov", 11), ("karate", "mdl", 4)],
)
def test_the_papers_rules_for_the_count(name, rule, count):
    summary = mg.overlap(data_file(f"graphs/{name}.parquet"), k_rule=rule).summary
    assert (summary["communities"], summary["scales"][0]["evidence"]) == (count, rule)


def test_levels_nest_and_find_both_planted_scales():
    graph = mg.generate("hierarchical")
    result = mg.overlap(graph.edges, levels=2)
    nodes = table(result, "nodes").merge(graph.truth.to_pandas(), on="node", suffixes=("", "_true"))
    for scale, count in (("scale_1", 4), ("scale_2", 16)):
        assert nodes[scale].nunique() == len(nodes.groupby([scale, f"{scale}_true"])) == count
    parent = table(result, "communities").query("scale == 2").set_index("community")["parent"]
    assert list(parent[nodes["scale_2"]]) == list(nodes["scale_1"])
    check_tables(result, nx.from_pandas_edgelist(graph.edges.to_pandas()))


@pytest.mark.parametrize("copies", [1, 2])
def test_no_level_is_only_the_components(copies):
    rings = [nx.ring_of_cliques(24, 6)] * copies
    graph = nx.disjoint_union_all([*rings, nx.empty_graph(1)])
    result = mg.overlap(graph, levels=12)
    counts = [scale["communities"] for scale in result.summary["scales"]]
    assert len(counts) > 2
    assert counts[0] > nx.number_connected_components(graph)
    assert counts[-1] == 24 * copies + 1
    assert any(f"Only {len(counts)} of 12 levels" in note for note in result.summary["notes"])
    check_tables(result, graph)


def test_coarser_scales_are_listed_unasked():
    graph = mg.generate("hierarchical", seed=1)
    result = mg.overlap(graph.edges)
    assert [scale["communities"] for scale in result.summary["scales"]] == [4, 16]
    assert set(table(result, "memberships")["scale"]) == {result.summary["recommended_scale"]} == {2}
    truth = graph.truth.to_pandas()
    planted_sets = {frozenset(group) for _, group in truth.groupby("scale_1")["node"]}
    assert set(map(frozenset, result.to_sets(scale=1, primary=True))) == planted_sets
    assert sum(map(len, result.to_sets(scale=1))) == len(table(result, "coarser_memberships"))
    assert len(result.members(0, scale=1)) >= 64
    assert mg.compare(result, list(planted_sets), scale_a=1).overlapping_nmi > 0.9
    check_tables(result, nx.from_pandas_edgelist(graph.edges.to_pandas()))
    assert len(mg.overlap(graph.edges, levels=1).summary["scales"]) == 1


def agreement(result, size, nodes):
    found = table(result, "nodes").query(f"node < {nodes}")
    return adjusted_mutual_info_score(found["node"] // size, found["community"])


@pytest.mark.parametrize(("sectors", "size"), [(3, 15), (6, 30)])
def test_sectors_among_all_correlations(sectors, size):
    random, nodes = np.random.default_rng(1), sectors * size
    series = random.normal(size=(sectors, 300)).repeat(size, 0) + random.normal(size=(nodes, 300))
    result = mg.overlap(nx.Graph(abs(np.corrcoef(series + random.normal(size=300))) * (1 - np.eye(nodes))))
    assert agreement(result, size, nodes) == 1
    assert result.summary["significant"]


@pytest.mark.parametrize("hubs", [1, 12])
def test_groups_under_hubs_that_reach_every_node(hubs):
    graph = nx.planted_partition_graph(12, 30, 0.2, 0.002, seed=2)
    graph.add_edges_from((node, 360 + hub) for node in range(360) for hub in range(hubs))
    assert agreement(mg.overlap(graph), 30, 360) > 0.85


def test_weights_that_vary_widely_at_random_do_not_shatter_groups():
    edges = nx.to_pandas_edgelist(nx.planted_partition_graph(6, 100, 0.3, 0.01, seed=3))
    edges["weight"] = np.random.default_rng(3).lognormal(0, 1.5, len(edges))
    assert agreement(mg.overlap(edges), 100, 600) > 0.8


def test_small_groups_that_overlap_are_told_apart():
    random = np.random.default_rng(4)
    groups = [set(random.choice(600, size, replace=False).tolist()) for size in random.integers(4, 9, 100)]
    found = members(mg.overlap(nx.Graph(pair for group in groups for pair in combinations(group, 2))))
    matches = np.array([[2 * len(a & b) / (len(a) + len(b)) for a in found] for b in groups])
    assert matches.max(axis=0).mean() > 0.9
    assert matches.max(axis=1).mean() > 0.75


@pytest.mark.parametrize("degree", [2, 5, 20])
def test_a_random_graph_is_not_significant(degree):
    summary = mg.overlap(nx.gnm_random_graph(600, 300 * degree, seed=degree)).summary
    assert not summary["significant"]
    assert len(summary["scales"]) == 1


def test_a_clique_larger_than_a_block_stays_whole():
    graph = nx.disjoint_union(nx.complete_graph(420), nx.ring_of_cliques(300, 6))
    graph.add_edge(0, 420)
    edges = nx.to_pandas_edgelist(graph)
    assert len(mg.read_graph(edges).structure.blocks) > 1
    found = members(mg.overlap(edges))
    assert frozenset(range(420)) in found
    assert len(found) == 301


def test_the_walk_of_a_large_line_graph_goes_between_its_communities():
    graph = nx.planted_partition_graph(9, 100, 0.25, 0.003, seed=5)
    summary = mg.overlap(graph, k_rule="markov").summary
    assert (summary["communities"], summary["scales"][0]["evidence"]) == (9, "markov")
    assert any("markov" in sentence for sentence in summary["approximations"])


def test_the_unit_of_weight_changes_nothing():
    edges = planted(overlap=0.3, weighted=True, nodes=600).edges.to_pandas()
    assert members(mg.overlap(edges)) == members(mg.overlap(edges.assign(weight=edges["weight"] * 1e-9)))


def test_previous_keeps_ids(tmp_path):
    graph, _ = clique_ring([8] * 6)
    before = mg.overlap(graph, out=tmp_path / "before")
    graph.add_edges_from([*combinations([3, *range(100, 111)], 2)])
    after = mg.overlap(graph, previous=tmp_path / "before")
    old, new = (
        set(table(r, "memberships")[["node", "community"]].itertuples(index=False)) for r in (before, after)
    )
    assert old < new
    assert {community for _, community in new - old} == {6}
    assert table(after, "changes")["event"].value_counts().to_dict() == {"continued": 6, "born": 1}


def test_the_line_graph_is_a_dask_array_with_named_rows():
    line = mg.line_graph(nx.DiGraph([("a", "b"), ("b", "c"), ("c", "c")]))
    links = list(line.links.compute().itertuples(index=False, name=None))
    order = [links.index(("a", "b")), links.index(("b", "c"))]
    np.testing.assert_allclose(line.matrix.compute().toarray()[order][:, order], [[0, 1 / 3], [0, 0]])


def test_threads_and_a_cluster_agree(client, tmp_path):
    edges = planted(nodes=7000, overlap=0.3, directed=True).edges
    assert len(mg.read_graph(edges, directed=True).structure.blocks) > 1
    alone, *others = (
        mg.overlap(edges, directed=True, **place)
        for place in ({"threads": 1}, {"threads": 2}, {"client": client, "out": tmp_path / "out"})
    )
    for other in others:
        assert other.summary["scales"] == alone.summary["scales"]
        assert all(other.arrow(name).equals(alone.arrow(name)) for name in TABLES)


def test_previous_on_an_unchanged_graph_changes_nothing(tmp_path):
    edges = data_file("graphs/email-urv.parquet")
    before = mg.overlap(edges, out=tmp_path / "before")
    after = mg.overlap(edges, previous=tmp_path / "before")
    assert after.arrow("memberships").equals(before.arrow("memberships"))
