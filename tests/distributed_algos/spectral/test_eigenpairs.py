"""The eigensolver and the density, against dense solves of matrices built from their definitions."""

from functools import partial

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from graphs import block_graph

from mesograph.distributed_algos.graph.blocks import spans
from mesograph.distributed_algos.spectral.density import estimate_density
from mesograph.distributed_algos.spectral.eigenpairs import eigenpairs
from mesograph.distributed_algos.spectral.matrices import graph_operator
from mesograph.distributed_algos.spectral.operator import FunctionOperator, recurrence
from mesograph.distributed_algos.spectral.panels import Panel
from mesograph.distributed_algos.spectral.polynomial import Polynomial
from mesograph.distributed_algos.spectral.simd import WIDTH
from mesograph.engine.runner import Runner
from mesograph.errors import RunError

MATRICES = ["correlation", "covariance"]


def defined(graph, matrix):
    adjacency = nx.to_numpy_array(graph, nodelist=sorted(graph))
    outgoing, incoming, total = adjacency.sum(axis=1), adjacency.sum(axis=0), adjacency.sum()
    result = adjacency - np.outer(outgoing, incoming) / total
    if matrix == "correlation":
        spread = np.sqrt(np.outer(outgoing * (1 - outgoing / total), incoming * (1 - incoming / total)))
        result = np.divide(result, spread, out=np.zeros_like(result), where=spread > 0)
    return (result + result.T) / 2


def solved(graph, matrix, top, bottom=0, tol=1e-4, blocks=3, runner=None, **options):
    runner = runner or Runner()
    operator = graph_operator(block_graph(graph, blocks), matrix, runner, tol)
    return eigenpairs(operator, runner, top, bottom, tol, **options)


def vectors_of(pairs):
    return np.vstack([piece.get() for piece in pairs.vectors])


def assert_solves(pairs, dense, tol):
    exact = np.linalg.eigvalsh(dense)[::-1]
    allowed = tol * np.abs(exact).max() + 1e-14
    wanted = np.concatenate([exact[: pairs.top], exact[len(exact) - len(pairs.values) + pairs.top :]])
    np.testing.assert_allclose(pairs.values, wanted, rtol=0, atol=allowed)
    vectors = vectors_of(pairs)
    residuals = np.linalg.norm(dense @ vectors - vectors * pairs.values, axis=0)
    assert pairs.residuals.max() <= allowed
    np.testing.assert_allclose(pairs.residuals, residuals, rtol=0, atol=allowed / 20)
    top = vectors[:, : pairs.top]
    np.testing.assert_allclose(top.T @ top, np.eye(pairs.top), atol=1e-4)


def weighted(graph, unit):
    weights = np.random.default_rng(0).lognormal(0, 2, graph.number_of_edges()) * unit
    nx.set_edge_attributes(graph, dict(zip(graph.edges, weights, strict=True)), "weight")
    return graph


def looped(graph):
    graph.add_edges_from((node, node) for node in range(0, len(graph), 7))
    return graph


def with_pendant_squares():
    """One eigenvalue 39 times over, at the top, and then a crowd of distinct ones."""
    graph = nx.gnm_random_graph(420, 2500, seed=1)
    for first in range(420, 540, 3):
        nx.add_cycle(graph, [0, first, first + 1, first + 2])
    return graph


AWKWARD = {
    "directed": lambda: weighted(looped(nx.gnm_random_graph(520, 1500, seed=1, directed=True)), 1),
    "huge weights": lambda: weighted(nx.barabasi_albert_graph(520, 2, seed=1), 1e40),
    "isolated nodes": lambda: nx.gnm_random_graph(600, 400, seed=2),
    "two long ties": lambda: nx.disjoint_union_all(
        [nx.complete_graph(9)] * 21 + [nx.complete_graph(7)] * 13 + [nx.gnm_random_graph(240, 500, seed=1)]
    ),
    "a tie above a crowd": with_pendant_squares,
    "hypercube": lambda: nx.convert_node_labels_to_integers(nx.hypercube_graph(8)),
    "tree": lambda: nx.balanced_tree(8, 3),
    "star": lambda: nx.star_graph(520),
    "cycle": lambda: nx.cycle_graph(520),
}


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("name", AWKWARD)
def test_lanczos_agrees_with_a_dense_solve(name, matrix):
    graph = AWKWARD[name]()
    for top, bottom, tol in [(30, 3, 1e-4), (19, 9, 1e-9)]:
        pairs = solved(graph, matrix, top, bottom, tol, force_lanczos=True)
        assert pairs.iterations > 0
        assert_solves(pairs, defined(graph, matrix), tol)


@pytest.mark.parametrize("force_lanczos", [False, True])
def test_small_random_graphs(force_lanczos):
    random = np.random.default_rng(0)
    nodes, top = (48, 5) if force_lanczos else (20, 20)
    for seed in range(30 if force_lanczos else 100):
        graph = nx.gnm_random_graph(nodes, int(random.integers(5, 2 * nodes)), seed, directed=seed % 3 == 0)
        matrix = MATRICES[seed % 2]
        pairs = solved(graph, matrix, top, tol=1e-8, force_lanczos=force_lanczos)
        assert (pairs.iterations > 0) == force_lanczos
        assert_solves(pairs, defined(graph, matrix), 1e-8)


def test_a_product_across_tiles_strips_and_a_hub():
    nodes, random = 70_001, np.random.default_rng(0)
    tails = np.concatenate([np.zeros(nodes - 1, int), random.integers(1, nodes, 50_000)])
    heads = np.concatenate([np.arange(1, nodes), random.integers(1, nodes, 50_000)])
    adjacency = sp.csr_array((np.full(len(tails), 0.1), (tails, heads)), (nodes, nodes))
    adjacency += adjacency.T
    runner, graph = Runner(), block_graph(adjacency, 2)
    operator = graph_operator(graph, "covariance", runner)
    vectors = random.random((nodes, WIDTH), np.float32)
    vectors[:, 0] = 0.1  # equal terms round the same way, which one long sum would let pile up
    panel = Panel([runner.share(vectors[span]) for span in spans(graph.bounds)])
    product = runner.join(operator.recur(panel, panel, recurrence(1), runner).pieces).get() * operator.unit
    strength, sparse_part = adjacency.sum(axis=1), adjacency @ vectors.astype(float)
    expected = sparse_part - np.outer(strength, strength @ vectors) / strength.sum()
    assert (np.abs(product - expected) <= 1e-5 * (sparse_part + 1)).all()


def test_an_operator_given_as_a_function():
    matrix, bounds, runner = (
        defined(nx.les_miserables_graph(), "correlation"),
        np.array([0, 30, 77]),
        Runner(),
    )

    def multiply(pieces):
        product = (matrix @ runner.join(pieces).get()).astype(np.float32)
        return [runner.share(product[span]) for span in spans(bounds)]

    for force_lanczos in (False, True):
        pairs = eigenpairs(FunctionOperator(multiply, bounds), runner, 6, 2, force_lanczos=force_lanczos)
        assert_solves(pairs, matrix, 1e-4)


@pytest.mark.parametrize("options", [{"max_iterations": 2}, {"tol": 1e-19}])
def test_not_converging_is_an_error_with_the_residuals(options):
    with pytest.raises(RunError, match=r"did not converge.*residuals.*\de-\d"):
        solved(nx.gnm_random_graph(600, 2000, seed=0), "correlation", 8, **options)


def test_threads_and_workers_give_the_same_bits(cluster_runner):
    solve = partial(
        solved, nx.planted_partition_graph(4, 140, 0.2, 0.005, seed=0), "correlation", 3, tol=1e-2
    )
    alone = solve()
    for runner in (Runner(threads=2), cluster_runner):
        pairs = solve(runner=runner)
        np.testing.assert_array_equal(pairs.values, alone.values)
        np.testing.assert_array_equal(vectors_of(pairs), vectors_of(alone))


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("name", ["directed", "two long ties", "star"])
def test_the_density_counts_eigenvalues(name, matrix):
    graph, runner = AWKWARD[name](), Runner()
    exact = np.linalg.eigvalsh(defined(graph, matrix))
    density = estimate_density(graph_operator(block_graph(graph, 3), matrix, runner), runner)
    levels = np.abs(exact).max() * np.array([-1.1, -0.6, -0.3, 0.3, 0.6, 1.1])
    counts = (exact > levels[:, None]).sum(axis=1)
    error = 4 * np.sqrt(2 * np.minimum(counts, len(exact) - counts) / WIDTH) + 0.1
    assert not density.exact
    assert (np.abs(density.count_above(levels) - counts) <= error).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_long_rings_crowded_eigenvalues_take_few_steps(sign):
    """Its covariance matrix has the eigenvalues 2 cos(2πj / n), twice each, but for j = 0."""
    nodes, counts = 12_000, (20, 0)[::sign]
    operator = graph_operator(block_graph(nx.cycle_graph(nodes)), "covariance", Runner())
    pairs = eigenpairs(operator, Runner(), *counts, tol=2e-4)
    exact = np.sort(2 * np.cos(2 * np.pi * np.arange(1, nodes) / nodes))[::-1]
    np.testing.assert_allclose(pairs.values, exact[:20] if sign > 0 else exact[-20:], atol=4e-4)
    vectors = np.concatenate([piece.get() for piece in pairs.vectors]).astype(float)
    product = np.roll(vectors, 1, axis=0) + np.roll(vectors, -1, axis=0) - 2 * vectors.mean(axis=0)
    assert np.linalg.norm(product - vectors * pairs.values, axis=0).max() < 4.1e-4
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(20), atol=1e-4)
    assert pairs.iterations < 40


@pytest.mark.parametrize("tol", [1e-4, 1e-7])
@pytest.mark.parametrize(("groups", "top"), [(4, 6), (12, 30)])
def test_pairs_in_the_bulk_get_a_steeper_polynomial_once_the_outliers_are_locked(
    monkeypatch, groups, top, tol
):
    degrees, apply = [], Polynomial.apply
    monkeypatch.setattr(Polynomial, "apply", lambda *each: degrees.append(each[0].degree) or apply(*each))
    size = 1800 // groups
    graph = nx.planted_partition_graph(groups, size, 50 / size, 8 / 1800, seed=groups)
    assert_solves(solved(graph, "correlation", top, tol=tol), defined(graph, "correlation"), tol)
    assert degrees[-1] >= 1.5 * degrees[0]


def test_outliers_that_repeat_more_often_than_a_panel_is_wide_are_all_found():
    piece = nx.random_regular_graph(40, 120, seed=1)
    graph = nx.disjoint_union_all([piece] * 13)
    assert_solves(solved(graph, "correlation", 20), defined(graph, "correlation"), 1e-4)
