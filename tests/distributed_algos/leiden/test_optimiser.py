from itertools import product

import networkx as nx
import numpy as np
import pytest
from graphs import block_graph

from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.leiden.contraction import contract, contract_with_loops
from mesograph.distributed_algos.leiden.count import with_count
from mesograph.distributed_algos.leiden.level import first_level, quality
from mesograph.distributed_algos.leiden.moves import move, refine
from mesograph.distributed_algos.leiden.optimiser import connected, cycle, first_cycle, optimise
from mesograph.distributed_algos.partitions.profile import profile_scales
from mesograph.engine.runner import Runner

RUNNER = Runner()


def awkward_graph(seed, nodes=40, edges=110):
    """Random, with loops and lone nodes. The seed's bits choose direction and weights."""
    random = np.random.default_rng(seed)
    graph = nx.empty_graph(nodes, nx.DiGraph if seed & 1 else nx.Graph)
    for source, target in random.integers(0, nodes, (edges, 2)).tolist():
        graph.add_edge(source, target, weight=random.exponential() if seed & 2 else 1)
    return graph


def as_sets(labels):
    return [set(np.flatnonzero(labels == label).tolist()) for label in np.unique(labels)]


def all_connected(graph, labels):
    return all(nx.is_connected(graph.to_undirected().subgraph(nodes)) for nodes in as_sets(labels))


def correlation_matrix(graph):
    matrix = nx.to_numpy_array(graph, nodelist=sorted(graph))
    outgoing, incoming, total = matrix.sum(axis=1), matrix.sum(axis=0), matrix.sum()
    spread = np.sqrt(np.outer(outgoing * (1 - outgoing / total), incoming * (1 - incoming / total)))
    covariance = matrix - np.outer(outgoing, incoming) / total
    return np.divide(covariance, spread, out=np.zeros_like(spread), where=spread > 0)


@pytest.mark.parametrize("seed", range(8))
def test_quality_is_modularity_or_the_benefit_at_every_level(seed):
    source = awkward_graph(seed)
    graph = block_graph(source, blocks=3)
    groups = largest_first(np.random.default_rng(seed).integers(0, 12, graph.nodes))
    labels = groups % 3

    level = first_level(graph, "modularity", RUNNER)
    expected = nx.community.modularity(source, as_sets(labels), resolution=1.5)
    assert quality(level, labels, 1.5, RUNNER) / level.weight == pytest.approx(expected, abs=1e-6)
    coarse = contract(level, groups, RUNNER)
    homes = np.arange(coarse.nodes, dtype=np.int32) % 3
    assert quality(coarse, homes, 1.5, RUNNER) / level.weight == pytest.approx(expected, abs=1e-6)

    benefit = correlation_matrix(source)[labels[:, None] == labels].sum()
    assert quality(first_level(graph, "correlation", RUNNER), labels, 1, RUNNER) == pytest.approx(
        benefit, abs=1e-4
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_optimiser_finds_the_brute_force_optimum_of_the_benefit(seed):
    source = awkward_graph(seed, nodes=7, edges=12)
    matrix = correlation_matrix(source)
    every = np.array(list(product(*(range(node + 1) for node in range(7)))))
    best = ((every[:, :, None] == every[:, None, :]) * matrix).sum(axis=(1, 2)).max()
    labels = optimise(first_level(block_graph(source), "correlation", RUNNER), 1.0, 0, RUNNER)
    assert matrix[labels[:, None] == labels].sum() == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_refined_parts_are_connected_across_blocks(seed):
    source = awkward_graph(seed, nodes=200, edges=500)
    level = first_level(block_graph(source, blocks=7), "modularity", RUNNER)
    labels = move(level, np.arange(200, dtype=np.int32), 0.5, seed, RUNNER).labels
    parts = refine(level, labels, 0.5, seed, RUNNER)
    assert len(set(parts)) < 150
    assert len(set(zip(parts, labels, strict=True))) == len(set(parts))
    assert all_connected(source, parts)


@pytest.mark.parametrize("seed", range(4))
def test_labels_are_connected_good_and_the_same_on_any_number_of_lanes(seed):
    source = awkward_graph(seed, nodes=300, edges=800)
    graph = block_graph(source, blocks=5)
    first, *others = (
        optimise(first_level(graph, "modularity", Runner(n)), 1.0, 3, Runner(n)) for n in (1, 2, 3)
    )
    for other in others:
        np.testing.assert_array_equal(first, other)
    assert all_connected(source, first)
    louvain = nx.community.louvain_communities(source, seed=0)
    assert nx.community.modularity(source, as_sets(first)) >= nx.community.modularity(source, louvain)


@pytest.mark.parametrize("count", [1, 2, 7, 30, 59, 60])
@pytest.mark.parametrize(
    "source",
    [nx.connected_watts_strogatz_graph(60, 4, 0.2, seed=1), nx.star_graph(59), nx.complete_graph(60)],
)
def test_any_count_can_be_had(source, count):
    labels = with_count(first_level(block_graph(source), "modularity", RUNNER), count, 0, RUNNER)
    assert len(set(labels)) == count
    assert all_connected(source, labels)


@pytest.mark.parametrize("seed", range(8))
def test_the_profile_agrees_with_networkx(seed):
    source = awkward_graph(seed)
    labels = largest_first(np.random.default_rng(seed).integers(0, 4, 40))
    found = profile_scales(
        block_graph(source, blocks=3), [labels, np.arange(len(labels), dtype=np.int32)], 0, RUNNER
    )[0]
    assert found.modularity == pytest.approx(nx.community.modularity(source, as_sets(labels)), abs=1e-12)
    internal, participation = (
        np.concatenate([block.get()[name] for block in found.node_columns])
        for name in ("internal_strength", "participation")
    )
    both_ways = nx.MultiGraph()
    both_ways.add_nodes_from(source)
    both_ways.add_weighted_edges_from(source.edges(data="weight"))
    for label, nodes in enumerate(as_sets(labels)):
        inside = source.subgraph(nodes)
        assert found.internal_weight[label] == pytest.approx(inside.size("weight"))
        assert found.conductance[label] == pytest.approx(nx.conductance(both_ways, nodes, weight="weight"))
        strength = dict(inside.degree(weight="weight"))
        assert internal[list(strength)] == pytest.approx(list(strength.values()))
        received = dict((inside.in_degree if seed & 1 else inside.degree)(weight="weight"))
        top = [received[node] for node in found.top_nodes[label] if node >= 0]
        assert top == pytest.approx(sorted(received.values(), reverse=True)[:5])
    matrix = nx.to_numpy_array(source)
    ties = (matrix + matrix.T if seed & 1 else matrix + np.diag(matrix.diagonal())) @ np.eye(4)[labels]
    linked = ties.sum(axis=1) > 0
    shares = ties[linked] / ties[linked].sum(axis=1, keepdims=True)
    assert participation[linked] == pytest.approx(1 - (shares**2).sum(axis=1))


def test_rounds_on_a_cluster_give_the_labels_that_one_thread_gives(cluster_runner):
    graph = block_graph(awkward_graph(3, nodes=300, edges=800), blocks=4)

    def labels(runner):
        level = first_level(graph, "modularity", runner)
        return connected(
            level, cycle(level, first_cycle(level, 1.0, 0, runner).labels, 1.0, 0, runner), runner
        )

    np.testing.assert_array_equal(labels(cluster_runner), labels(RUNNER))


@pytest.mark.parametrize("seed", range(4))
def test_blocks_do_not_crowd_into_a_light_community(seed):
    """Each leaf is tied to all three hubs, so masses decide its move, and each block sees stale ones."""
    level = first_level(block_graph(nx.complete_bipartite_graph(3, 600), blocks=16), "modularity", RUNNER)
    start = np.array([0, 1, 2, *[0] * 210, *[1] * 210, *[2] * 180], np.int32)
    labels, gain = move(level, start, 1.5, seed, RUNNER, keep_count=True)
    assert np.unique(labels, return_counts=True)[1].tolist() == [201] * 3
    assert gain == pytest.approx(
        quality(level, labels, 1.5, RUNNER) - quality(level, start, 1.5, RUNNER), rel=1e-3
    )


@pytest.mark.parametrize("seed", range(4))
def test_lone_nodes_in_two_blocks_merge_in_one_sweep_and_do_not_swap(seed):
    pairs = nx.Graph((node, node + 100) for node in range(100))
    level, alone = (
        first_level(block_graph(pairs, blocks=2), "modularity", RUNNER),
        np.arange(200, dtype=np.int32),
    )
    labels, gain = move(level, alone, 1.0, seed, RUNNER, enough=np.inf)
    assert sorted(map(sorted, as_sets(labels))) == sorted(map(sorted, pairs.edges))
    assert gain == pytest.approx(quality(level, labels, 1, RUNNER) - quality(level, alone, 1, RUNNER))


@pytest.mark.parametrize("blocks", [1, 4])
def test_nodes_that_leave_get_a_community_each_in_any_block(blocks):
    level = first_level(block_graph(nx.cycle_graph(64), blocks), "modularity", RUNNER)
    labels = move(level, np.zeros(64, np.int32), 1000.0, 0, Runner(2)).labels
    assert len(set(labels)) == 64


@pytest.mark.parametrize("blocks", [1, 5])
def test_a_contraction_gives_the_weight_inside_each_group(blocks):
    source = nx.gnm_random_graph(60, 300, seed=blocks)
    groups = np.arange(60, dtype=np.int32) % 25
    level = first_level(block_graph(source, blocks), "modularity", RUNNER)
    inside = [2 * source.subgraph(nodes).number_of_edges() for nodes in as_sets(groups)]
    assert contract_with_loops(level, groups, RUNNER)[1].tolist() == inside
