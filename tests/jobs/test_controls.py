"""`--max-size`, `--objective cpm` and the `density` column."""

import networkx as nx
import numpy as np
import pytest
from graphs import block_graph

import mesograph as mg
from mesograph.cli.main import main
from mesograph.distributed_algos.scales.bounded import bounded_scales
from mesograph.engine.runner import Runner


def as_set(communities):
    return set(map(frozenset, communities))


@pytest.mark.parametrize("method", ["auto", "multilevel"])
@pytest.mark.parametrize("directed", [False, True])
def test_only_communities_that_are_too_large_are_split(method, directed):
    edges = mg.generate("lfr", nodes=600, min_size=15, max_size=90, mixing=0.15, directed=directed).edges
    graph = mg.read_graph(edges, directed=directed)
    free, bounded = (mg.communities(graph, method=method, max_size=most) for most in (None, 40))
    before, after = as_set(free.to_sets()), as_set(bounded.to_sets())
    assert max(map(len, before)) > 40 >= max(map(len, after)) == bounded.summary["largest_community"]
    assert {each for each in before if len(each) <= 40} <= after
    assert all(any(part <= whole for whole in before) for part in after)
    network = nx.from_pandas_edgelist(edges.to_pandas())
    assert all(nx.is_connected(network.subgraph(part)) for part in after)


def test_a_community_is_split_along_its_own_structure(tmp_path):
    graph = nx.ring_of_cliques(60, 4)  # modularity joins neighbouring cliques
    nx.to_pandas_edgelist(graph).to_parquet(edges := tmp_path / "edges.parquet")
    assert mg.communities(graph, method="multilevel").summary["largest_community"] > 7
    assert (
        main(["communities", str(edges), str(tmp_path / "out"), "--method=multilevel", "--max-size=7"]) == 0
    )
    cliques = as_set(range(first, first + 4) for first in range(0, 240, 4))
    assert as_set(mg.read_result(tmp_path / "out").to_sets()) == cliques


@pytest.mark.parametrize(
    ("graph", "most", "sizes"),
    [
        (nx.complete_graph(30), 8, [8, 8, 7, 7]),
        (nx.complete_graph(5), 1, [1] * 5),
        (nx.star_graph(11), 6, [6] + [1] * 6),
        (nx.complete_bipartite_graph(6, 12), 6, [6, 6, 6]),
    ],
)
def test_a_community_with_no_parts_is_cut_evenly(graph, most, sizes):
    [labels] = bounded_scales(block_graph(graph), [np.zeros(len(graph), np.int32)], most, 0, Runner())
    assert np.bincount(labels).tolist() == sizes


def test_finer_scales_give_the_parts_and_stay_nested(cluster_runner):
    graph = block_graph(nx.ring_of_cliques(8, 6), blocks=3)
    coarse = np.repeat([0, 1, 2], [30, 12, 6]).astype(np.int32)
    fine = np.repeat([0, 1, 2, 3, 4], [18, 12, 6, 6, 6]).astype(np.int32)
    here, there = (bounded_scales(graph, [coarse, fine], 12, 0, each) for each in (Runner(), cluster_runner))
    assert [np.bincount(labels).tolist() for labels in here] == [[12, 12, 6, 6, 6, 6], [12, 6, 6, 6, 6, 6, 6]]
    np.testing.assert_array_equal(here, there)


def test_the_bound_holds_from_one_day_to_the_next(tmp_path):
    graph = nx.ring_of_cliques(5, 8)
    earlier = mg.communities(graph, max_size=8, out=tmp_path)
    graph.add_edges_from((40, node) for node in range(8))
    later = mg.communities(graph, max_size=8, previous=earlier, stability=1)
    assert later.summary["largest_community"] == 8
    assert later.arrow("nodes")["community"][8:40] == earlier.arrow("nodes")["community"][8:40]
    with pytest.raises(mg.InputError, match="--k fixes"):
        mg.communities(graph, max_size=8, k=3)


def partitions(nodes):
    if not nodes:
        yield []
        return
    for rest in partitions(nodes[1:]):
        yield [{nodes[0]}, *rest]
        yield from ([*rest[:at], part | {nodes[0]}, *rest[at + 1 :]] for at, part in enumerate(rest))


@pytest.mark.parametrize("seed", range(6))
def test_cpm_reaches_the_best_of_all_partitions(seed):
    graph, random = nx.gnm_random_graph(7, 11, seed, directed=seed % 2), np.random.default_rng(seed)
    graph.add_edge(0, 0)
    nx.set_edge_attributes(graph, {edge: random.uniform(100, 900) for edge in graph.edges}, "weight")
    found = mg.communities(graph, method="multilevel", objective="cpm", resolution=150).to_sets()
    values = [
        nx.community.constant_potts_model(graph, each, resolution=150)
        for each in [found, *partitions(list(graph))]
    ]
    assert values[0] == pytest.approx(max(values))


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_density_is_that_of_networkx(kind):
    graph = kind(nx.karate_club_graph().edges())
    graph.add_node(34)
    result = mg.communities(graph, method="multilevel")
    expected = [nx.density(graph.subgraph(community)) for community in result.to_sets()]
    assert result.arrow("communities")["density"].to_pylist() == pytest.approx(expected)
