"""Columns that are shared among workers give the bits that the whole panel gives."""

import networkx as nx
import numpy as np
import pytest
from graphs import block_graph

from mesograph.distributed_algos.graph.blocks import spans
from mesograph.distributed_algos.spectral.density import quadrature
from mesograph.distributed_algos.spectral.matrices import graph_operator
from mesograph.distributed_algos.spectral.polynomial import Polynomial
from mesograph.engine.cluster import runner as cluster
from mesograph.engine.runner import Runner, hold

# The hub's row is too long for one sum.
GRAPH = block_graph(nx.compose(nx.gnm_random_graph(700, 4000, seed=1), nx.star_graph(600)), 3)
VECTORS = np.random.default_rng(0).standard_normal((700, 8)).astype(np.float32)
FILTER = Polynomial(7, -0.1, 0.5)


class Replicating(Runner):
    def replicate(self, values):
        return hold([each.get() for each in values])


def filtered(runner):
    operator = graph_operator(GRAPH, "correlation", runner)
    pieces = [runner.share(VECTORS[span]) for span in spans(GRAPH.bounds)]
    return operator, runner.join(FILTER.apply(operator, pieces, runner)).get()


@pytest.mark.parametrize("threads", [3, 4, 16])
def test_any_number_of_groups_gives_the_same_bits(threads):
    runner = Replicating(threads)
    (shared, found), (whole, expected) = filtered(runner), filtered(Runner())
    values, axes = np.linalg.eigh(whole.dense(Runner()))
    exact = axes @ (FILTER.at(values)[:, None] * (axes.T @ VECTORS))
    assert np.allclose(found, exact, atol=1e-4 * np.abs(exact).max())
    assert np.array_equal(found, expected)
    for ours, theirs in zip(
        quadrature(shared, runner, 12, 5), quadrature(whole, Runner(), 12, 5), strict=True
    ):
        assert np.array_equal(ours, theirs)


@pytest.mark.parametrize(("share", "rounds"), [(cluster.REPLICA_SHARE, 2), (0, 1 + FILTER.degree)])
def test_workers_exchange_no_product_unless_the_matrix_is_too_large(
    cluster_runner, monkeypatch, share, rounds
):
    monkeypatch.setattr(cluster, "REPLICA_SHARE", share)
    operator, found = filtered(cluster_runner)
    assert np.array_equal(found, filtered(Runner())[1])
    with cluster_runner.stage("filter"):
        FILTER.apply(operator, [hold(VECTORS[span]) for span in spans(GRAPH.bounds)], cluster_runner)
    assert cluster_runner.traffic["filter"]["rounds"] == rounds
