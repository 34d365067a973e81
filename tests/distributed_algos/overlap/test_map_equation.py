"""The map equation and its search, against the definition and against every partition."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from graphs import barbell, block_graph
from scipy.stats import entropy

from mesograph.distributed_algos.overlap import map_equation
from mesograph.distributed_algos.overlap.description import totals
from mesograph.distributed_algos.overlap.ends import find_links
from mesograph.distributed_algos.overlap.start import lay_out
from mesograph.engine.runner import Runner


def by_definition(adjacency, labels):
    """The index codebook's entropy and each module's, weighted by their use."""
    flow = adjacency / adjacency.sum()
    inside = [labels == label for label in np.unique(labels)]
    exits = [flow[nodes][:, ~nodes].sum() for nodes in inside]
    books = [exits, *([out, *flow[nodes].sum(axis=1)] for out, nodes in zip(exits, inside, strict=True))]
    return sum(sum(book) * entropy(book) for book in books if sum(book) > 0)


def partitions(nodes):
    if nodes == 1:
        return [[0]]
    return [[*labels, last] for labels in partitions(nodes - 1) for last in range(max(labels) + 2)]


def weighted(seed, nodes):
    random = np.random.default_rng(seed)
    upper = np.triu(random.lognormal(size=(nodes, nodes)) * (random.random((nodes, nodes)) < 4 / nodes), 1)
    upper += np.eye(nodes, k=1)
    return upper + upper.T


@pytest.mark.parametrize("seed", range(3))
def test_the_code_length_is_the_definitions(seed):
    adjacency, labels = weighted(seed, 30), np.arange(30, dtype=np.int32) % (seed + 2)
    graph = block_graph(adjacency, 3)
    links = find_links(graph, np.arange(30, dtype=np.int32), graph.bounds, Runner())
    volumes, exits = totals(links, labels, Runner())
    length = map_equation.code_length(volumes[0], exits[0]) + entropy(adjacency.sum(axis=1))
    assert length == pytest.approx(by_definition(adjacency, labels), rel=1e-6)


def test_the_search_finds_the_best_of_all_partitions_of_a_barbell():
    adjacency = nx.to_numpy_array(barbell())
    found = map_equation.modules(
        sp.csr_array(adjacency), adjacency.sum(axis=1), 1.0, np.random.default_rng(0)
    )
    best = min(by_definition(adjacency, np.array(labels)) for labels in partitions(6))
    assert by_definition(adjacency, found) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(3))
def test_no_move_to_a_neighbour_shortens_a_settled_code(seed):
    adjacency, random = weighted(seed, 20), np.random.default_rng(seed)
    labels = np.arange(20)
    for _ in range(4):
        labels = map_equation.moved(sp.csr_array(adjacency), adjacency.sum(axis=1), labels, 1.0, random)
    settled = by_definition(adjacency, labels)
    for node, other in zip(*adjacency.nonzero(), strict=True):
        assert (
            by_definition(adjacency, np.where(np.arange(20) == node, labels[other], labels)) > settled - 1e-7
        )


@pytest.mark.parametrize("groups", [2, 40])
def test_few_links_cross_between_blocks_whatever_the_ids(groups):
    cliques = nx.ring_of_cliques(1200, 14)
    if groups == 2:  # regions larger than a block
        cliques.add_edges_from(np.random.default_rng(0).integers(8400, size=(60_000, 2)).tolist())
    shuffled = np.random.default_rng(0).permutation(len(cliques))
    adjacency = nx.to_scipy_sparse_array(cliques, nodelist=shuffled).tocoo()
    layout = lay_out(block_graph(adjacency), 0, Runner())
    block = np.searchsorted(layout.bounds, np.argsort(layout.nodes), "right")
    assert len(layout.bounds) > 2
    assert np.diff(layout.bounds).max() < 0.7 * len(cliques)
    assert (block[adjacency.row] != block[adjacency.col]).mean() < 0.2
