"""Regions and their tallies, against dense matrices."""

import networkx as nx
import numpy as np
import pytest
from graphs import block_graph

from mesograph.distributed_algos.graph.components import components, largest_first
from mesograph.distributed_algos.leiden.level import first_level, links_of
from mesograph.distributed_algos.partitions.profile import intersection
from mesograph.distributed_algos.scales.description import capped_tallies
from mesograph.distributed_algos.scales.regions import component_regions, graph_regions, insides
from mesograph.engine.runner import Runner

RUNNER = Runner(2)


def drawn(seed):
    """A graph with loops and several components; the seed's bits choose direction and weights."""
    random, source = np.random.default_rng(seed), nx.empty_graph(60, nx.DiGraph if seed & 1 else nx.Graph)
    for one, other in [*random.integers(0, 60, (70, 2)).tolist(), (3, 3)]:
        source.add_edge(one, other, weight=random.exponential() if seed & 2 else 1)
    graph, matrix = block_graph(source, blocks=4), nx.to_numpy_array(source)
    matrix = (matrix + matrix.T) / 2 * graph.entries / matrix.sum()
    np.fill_diagonal(matrix, 0)
    component = components(graph.blocks, 60, RUNNER)
    return graph, component, matrix, largest_first(2 * component + random.integers(0, 2, 60, np.int32))


def assert_are(regional, matrix, region):
    found = np.zeros_like(matrix)
    for links in map(links_of, regional.level.blocks):
        found[links.sources, links.indices] = links.weights if len(links.weights) else 1
    np.testing.assert_allclose(found, matrix, rtol=1e-6)
    np.testing.assert_allclose(regional.strength, matrix.sum(axis=1), rtol=1e-6)
    for moment, values in zip(regional.moments, (matrix > 0, matrix, matrix**2), strict=True):
        np.testing.assert_allclose(moment, np.bincount(region, values.sum(axis=1)), rtol=1e-6)
    assert regional.level.entries == np.count_nonzero(matrix)


@pytest.mark.parametrize("seed", range(8))
def test_regions_have_the_edges_inside_them_and_no_loops(seed):
    graph, component, matrix, labels = drawn(seed)
    regional = graph_regions(graph, component, RUNNER)
    assert_are(regional, matrix, component)
    assert_are(
        component_regions(first_level(graph, "modularity", RUNNER), component, RUNNER), matrix, component
    )
    assert_are(insides(regional, labels, RUNNER), matrix * (labels[:, None] == labels), labels)


@pytest.mark.parametrize("seed", [2, 3, 6, 7])
def test_capped_tallies_count_a_heavy_edge_once(seed):
    graph, component, matrix, labels = drawn(seed)
    views = capped_tallies(graph_regions(graph, component, RUNNER), labels, 1.3, RUNNER)
    for (counts, moments), edges in zip(views, (matrix > 0, np.minimum(matrix / 1.3, 1)), strict=True):
        degree, inner = edges.sum(axis=1), (edges * (labels[:, None] == labels)).sum(axis=1)
        for found, values in zip(counts[1:], (None, inner, degree, degree**2), strict=True):
            np.testing.assert_allclose(found, np.bincount(labels, values), rtol=1e-5)
        np.testing.assert_allclose(moments.weight, np.bincount(component, degree), rtol=1e-5)
        np.testing.assert_array_equal(counts.region[labels], component)


@pytest.mark.parametrize("nodes", [0, 1, 50, 3000])
def test_an_intersection_has_a_number_for_each_pair_of_labels(nodes):
    first, second = np.random.default_rng(nodes).integers(0, 30, (2, nodes)) * [[3], [1]]
    both = intersection(first, second)
    pairs = set(zip(first, second, strict=True))
    assert sorted(set(both)) == list(range(len(pairs)))
    assert len(set(zip(first, second, both, strict=True))) == len(pairs)
