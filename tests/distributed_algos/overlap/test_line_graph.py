"""The line graph and the EM over it, against dense transcriptions of the paper."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from graphs import block_graph
from scipy.linalg import block_diag

from mesograph.distributed_algos.overlap import em, number
from mesograph.distributed_algos.overlap.assignment import Assignment
from mesograph.distributed_algos.overlap.coupling import couple, link_sums, merged
from mesograph.distributed_algos.overlap.em_kernels import CEILING, FLOOR
from mesograph.distributed_algos.overlap.ends import find_links
from mesograph.distributed_algos.overlap.granularity import fit_modules
from mesograph.distributed_algos.overlap.line_graph import build_line_graph, square_width, stored_entries
from mesograph.distributed_algos.overlap.link_matrix import number_links, sparse_rows
from mesograph.engine.runner import InMemory, Runner

KINDS = [(directed, weighted) for directed in (False, True) for weighted in (False, True)]
UNPRUNED = em.Settings(faint=-np.inf, tolerance=0.0, most_sweeps=3)


def random_adjacency(seed, directed, weighted, nodes=24, density=0.17):
    """With loops, arcs in both directions and, now and then, a node alone."""
    random = np.random.default_rng(seed)
    adjacency = (random.random((nodes, nodes)) < density) * (
        random.uniform(0.2, 5, (nodes, nodes)) ** weighted
    )
    return adjacency if directed else np.triu(adjacency) + np.triu(adjacency, 1).T


def brute_force(adjacency, directed):
    """The links in order, and W."""
    adjacency = adjacency * (1 - np.eye(len(adjacency)))
    links = list(zip(*np.nonzero(adjacency if directed else np.triu(adjacency)), strict=True))
    rows = np.maximum(adjacency, adjacency.T)
    rows += np.diag(rows.sum(axis=1) / np.maximum((rows > 0).sum(axis=1), 1))
    matrix = np.zeros((len(links), len(links)))
    for a, one in enumerate(links):
        for b, other in enumerate(links):
            for node in set(one) & set(other) if a != b else ():
                if not (directed and one[0] == node and other[1] == node):
                    i, j = rows[sum(one) - node], rows[sum(other) - node]
                    matrix[a, b] += i @ j / (i @ i + j @ j - i @ j)
    return np.array(links), matrix


def links_of(adjacency, directed=False, blocks=3, order=None):
    graph = block_graph(adjacency, blocks, directed)
    order = np.arange(graph.nodes) if order is None else order
    return find_links(graph, order.astype(np.int32), graph.bounds, Runner())


def build(adjacency, directed=False, blocks=3, width=512, order=None):
    return build_line_graph(links_of(adjacency, directed, blocks, order), width, Runner())


def matrix_of(line):
    blocks = [block.get() for block in sparse_rows(line, *number_links(line.links, Runner()), Runner())]
    return sp.vstack(
        [sp.csr_array(block, (len(block[2]) - 1, line.links.total)) for block in blocks]
    ).toarray()


def at_ends(line, of_links):
    return [of_links[numbers.get()] for numbers in number_links(line.links, Runner())[0]]


def assigned(line, labels):
    return [InMemory(Assignment(part, None, None)) for part in at_ends(line, labels.astype(np.int32))]


def dense_sweep(matrix, shares):
    """Eq. 6, then Eq. 7 for each link and Eq. 5."""
    sizes = shares.sum(axis=0)
    scores = np.log(sizes / len(matrix))
    for side in (matrix, matrix.T):
        chances = (shares.T @ side / sizes[:, None]).clip(FLOOR, CEILING)
        scores = scores + side @ np.log(chances).T + (1 - side) @ np.log(1 - chances).T
    totals = np.logaddexp.reduce(scores, axis=1)
    return np.exp(scores - totals[:, None]), totals.sum()


@pytest.mark.parametrize(("directed", "weighted"), KINDS)
def test_equals_brute_force(directed, weighted):
    for seed in range(4):
        adjacency = random_adjacency(seed, directed, weighted)
        line, expected = build(adjacency, directed, blocks=seed + 1), brute_force(adjacency, directed)[1]
        np.testing.assert_allclose(matrix_of(line), expected, rtol=1e-6)
        assert line.weight == pytest.approx(expected.sum())


@pytest.mark.parametrize(("directed", "weighted"), KINDS)
def test_the_order_of_the_nodes_only_renumbers_the_links(directed, weighted):
    adjacency = random_adjacency(7, directed, weighted)
    line = build(adjacency, directed, blocks=4, order=np.random.default_rng(0).permutation(len(adjacency)))
    links, expected = brute_force(adjacency, directed)
    blocks = [held.get() for held in line.links.ends]
    pairs = line.links.nodes[np.vstack([np.column_stack([e.near, e.far])[e.leaves] for e in blocks])]
    order = np.lexsort(pairs.T[::-1])
    np.testing.assert_array_equal(pairs[order], links)
    np.testing.assert_allclose(matrix_of(line)[order][:, order], expected, rtol=1e-6)


def test_karate():
    matrix = matrix_of(build(nx.Graph(nx.karate_club_graph().edges)))
    assert (len(matrix), np.count_nonzero(matrix)) == (78, 1056)
    assert matrix.sum() == pytest.approx(278.1016, abs=1e-4)


def test_a_link_that_enters_points_to_one_that_leaves():
    line = build(nx.DiGraph([(0, 1), (1, 2), (2, 0), (2, 3), (3, 2)]))
    quarters = [[0, 3, 0, 0, 0], [0, 0, 4, 1, 1], [3, 0, 0, 1, 0], [0, 0, 1, 0, 4], [0, 1, 1, 4, 0]]
    np.testing.assert_array_equal(4 * matrix_of(line), quarters)


def test_equal_weights_of_any_size_give_the_unweighted_line_graph():
    adjacency = random_adjacency(0, True, False)
    for unit in (1e-200, 7.0, 1e200):
        np.testing.assert_array_equal(
            matrix_of(build(adjacency * unit, True)), matrix_of(build(adjacency, True))
        )


@pytest.mark.parametrize(("directed", "weighted"), KINDS)
def test_a_hub_is_a_common_neighbour_only_of_partners(directed, weighted):
    adjacency = random_adjacency(1, directed, weighted, nodes=220, density=0.002)
    adjacency[:2, 2:] = adjacency[2:, :2] = 0
    adjacency[:2, 2:] = 1 + weighted * np.arange(218)
    adjacency = adjacency if directed else np.maximum(adjacency, adjacency.T)
    adjacency[5, 0] = adjacency[0, 5]
    line, (links, exact) = build(adjacency, directed, width=6), brute_force(adjacency, directed)
    matrix = matrix_of(line)
    assert (matrix <= exact * (1 + 1e-6)).all()
    assert np.count_nonzero(matrix, axis=1).max() <= 10
    spokes = np.flatnonzero((links[:, 0] == 0) & (line.links.degrees[links[:, 1]] <= 3))
    kept = matrix[spokes][:, spokes] > 0
    assert kept.sum() > len(spokes)
    if not directed:  # both hubs have the same squares, so two partners at one are partners at the other
        np.testing.assert_allclose(matrix[spokes][:, spokes][kept], exact[spokes][:, spokes][kept], rtol=1e-6)
    stored = sum(int((np.diff(block.get().starts) ** 2).sum()) for block in line.squares)
    assert stored == stored_entries(line.links.degrees, 6)


def test_the_size_grows_no_faster_than_the_links():
    degrees = np.full(100_000, 400, np.int32)
    assert square_width(degrees[:50]) >= 400
    assert 28 * degrees.sum() >= stored_entries(degrees, square_width(degrees)) > 20 * degrees.sum()


@pytest.mark.parametrize(("directed", "weighted"), KINDS)
def test_unpruned_em_equals_the_dense_equations(directed, weighted):
    adjacency = random_adjacency(5, directed, weighted)
    line, matrix = build(adjacency, directed), brute_force(adjacency, directed)[1]
    shares = np.random.default_rng(0).dirichlet(np.ones(4), len(matrix))
    slots = [
        em.Slots(np.tile(np.arange(4, dtype=np.int32), (len(part), 1)), part[:, :, None].astype(np.float32))
        for part in at_ends(line, shares)
    ]
    mixture = em.Mixture(list(map(InMemory, slots)), shares.sum(axis=0), [], False)
    for _ in range(8):
        mixture = em.sweep(line, mixture, UNPRUNED, Runner())
        shares, likelihood = dense_sweep(matrix, shares)
        assert mixture.likelihoods[-1] == pytest.approx(likelihood, rel=1e-5)
        for held, expected in zip(mixture.shares, at_ends(line, shares), strict=True):
            community, values = held.get()
            np.testing.assert_allclose(values[:, :, 0], np.take_along_axis(expected, community, 1), atol=1e-3)
    assert (np.diff(mixture.likelihoods) > -1e-3).all()


@pytest.mark.parametrize("seed", range(6))
def test_the_likelihood_never_falls_with_few_candidates(seed):
    line = build(random_adjacency(seed, seed % 2, True, nodes=60), bool(seed % 2))
    labels = np.arange(60, dtype=np.int32) % 12
    likelihoods = em.fit(line, labels, em.Settings(tolerance=0.0), Runner()).likelihoods
    assert len(likelihoods) > 2
    assert (np.diff(likelihoods) >= 0).all()


def test_modules_share_the_mean_of_their_links():
    adjacency = random_adjacency(2, True, False, nodes=14, density=0.6)
    line, matrix = build(adjacency, True), brute_force(adjacency, True)[1]
    modules, groups = np.arange(len(matrix)) % 6, np.array([0, 0, 1, 1, 2, 2], np.int32)
    found = fit_modules(
        line, assigned(line, modules), np.bincount(modules), groups, UNPRUNED, Runner()
    ).modules
    expected, member = np.eye(3)[groups], np.eye(6)[modules]
    for _ in range(UNPRUNED.most_sweeps):
        expected = member.T @ dense_sweep(matrix, expected[modules])[0] / member.sum(axis=0)[:, None]
    shares = sp.csr_array((found.share, found.community, found.indptr)).toarray()
    np.testing.assert_allclose(shares, expected, atol=1e-3)


@pytest.mark.parametrize("directed", [False, True])
def test_coupling_is_equation_3(directed):
    adjacency = random_adjacency(3, directed, True)
    line, matrix = build(adjacency, directed), brute_force(adjacency, directed)[1]
    labels = np.arange(len(matrix)) * 9 // len(matrix)
    halves = labels * 2 + np.arange(len(matrix)) % 2
    sums = link_sums(line, assigned(line, halves), np.bincount(halves, minlength=18), Runner())
    sums = merged(sums, np.arange(18, dtype=np.int32) // 2, np.bincount(labels), Runner())
    coupling = couple(sums, np.bincount(labels), Runner())
    mean = np.eye(9)[labels] / np.bincount(labels)
    forward, backward = mean.T @ matrix @ mean, mean.T @ matrix.T @ mean
    found = np.zeros((2, 9, 9))
    for pairs in (block.get() for block in coupling.blocks):
        found[:, pairs.source, pairs.target] = pairs.forward, pairs.backward
    np.testing.assert_allclose(found, [forward, backward], rtol=1e-6)
    np.testing.assert_allclose(coupling.importance, (forward + backward).sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize(("directed", "nodes"), [(False, 30), (True, 75)])
def test_the_walks_eigenvalues_are_a_dense_solves(directed, nodes, monkeypatch):
    monkeypatch.setattr(number, "MOST_DENSE", 500)
    adjacency = block_diag(random_adjacency(4, directed, True, nodes, 0.2), np.ones((3, 3)))
    links, matrix = brute_force(adjacency, directed)
    matrix = (matrix + matrix.T)[links[:, 0] < nodes][:, links[:, 0] < nodes]
    scale = matrix.sum(axis=1) ** -0.5
    wanted = np.arange(nodes + 3) < nodes
    values = number.walk_eigenvalues(build(adjacency, directed), wanted.astype(np.int32), wanted, 0, Runner())
    expected = np.linalg.eigvalsh(scale[:, None] * matrix * scale)[::-1]
    np.testing.assert_allclose(values[:20], expected[:20], atol=1e-3)


def test_stability_is_the_time_for_which_a_count_leads():
    values = np.array([1, 0.99, 0.93, 0.92, 0.3, 0.2])
    leaders = [int(np.argmax(-np.diff(values**step))) + 1 for step in range(1, 200)]
    assert number.stabilities(values) == {2: leaders.count(2), 4: leaders.count(4)}
