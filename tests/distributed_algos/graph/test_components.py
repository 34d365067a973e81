import networkx as nx
import numpy as np
import pytest
from graphs import block_graph

from mesograph.distributed_algos.graph.blocks import strengths, subgraph
from mesograph.distributed_algos.graph.components import components
from mesograph.engine.runner import Runner


@pytest.mark.parametrize("seed", range(10))
def test_components_and_subgraph_agree_with_networkx(seed):
    source = nx.gnm_random_graph(80, 70, seed=seed, directed=seed % 2 == 1)
    graph, runner = block_graph(source, blocks=7), Runner(threads=1 + seed % 7)
    found = components(graph.blocks, graph.nodes, runner)
    expected = sorted(nx.connected_components(source.to_undirected()), key=lambda c: (-len(c), min(c)))
    assert [set(np.flatnonzero(found == label)) for label in range(found.max() + 1)] == expected

    sums = strengths(subgraph(graph, found == 0, runner), runner)
    matrix = nx.to_numpy_array(source, nodelist=sorted(expected[0]))
    np.testing.assert_array_equal(sums.outgoing, matrix.sum(axis=1))
    np.testing.assert_array_equal(sums.incoming, matrix.sum(axis=0))
