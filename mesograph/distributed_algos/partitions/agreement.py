"""How far two partitions or covers agree. Only pairs of communities that meet are visited."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import scipy.sparse as sp

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.distributed_algos.compiled import kernel

NEGLIGIBLE = 1e-18  # a probability, relative to that of the likeliest overlap


class Cover(NamedTuple):
    """A row for each membership, none repeated. Nodes and communities are numbers from 0."""

    node: NDArray[Any]
    community: NDArray[Any]


class PartitionScores(NamedTuple):
    nmi: float
    ami: float
    ari: float


def partition_scores(one: NDArray[Any], other: NDArray[Any]) -> PartitionScores:
    """Scores of two labellings of the same nodes. NMI and AMI are normalised by the mean entropy."""
    nodes = len(one)
    sizes, other_sizes = (counts[counts > 0] for counts in map(np.bincount, (one, other)))
    shared = np.unique(one.astype(np.int64) * (int(other.max()) + 1) + other, return_counts=True)[1]
    if len(shared) == len(sizes) == len(other_sizes):
        return PartitionScores(1.0, 1.0, 1.0)

    entropy = float(_surprise(sizes, nodes).sum() + _surprise(other_sizes, nodes).sum()) / 2
    mutual = max(2 * entropy - float(_surprise(shared, nodes).sum()), 0.0)
    chance = _expected_information(
        *np.unique(sizes, return_counts=True), *np.unique(other_sizes, return_counts=True), nodes
    )
    both, first, second = (int(counts @ (counts - 1)) for counts in (shared, sizes, other_sizes))
    pairs = nodes * (nodes - 1)
    ari = 2 * (both * pairs - first * second) / ((first + second) * pairs - 2 * first * second)
    return PartitionScores(mutual / entropy, (mutual - chance) / (entropy - chance), ari)


def overlapping_nmi(one: Cover, other: Cover, nodes: int) -> float:
    """McDaid, Greene and Hurley's NMI of two covers of `nodes` nodes, normalised by the larger entropy."""
    left, right = (
        sp.csr_array((np.ones(len(node), np.int64), (node, community)), (nodes, int(community.max()) + 1))
        for node, community in (one, other)
    )
    sizes, other_sizes = np.bincount(one.community), np.bincount(other.community)
    shared = sp.csr_array(left.T @ right)
    entropy, known = _explained(shared, sizes, other_sizes, nodes)
    other_entropy, other_known = _explained(sp.csr_array(shared.T), other_sizes, sizes, nodes)
    larger = max(entropy, other_entropy)
    return (known + other_known) / 2 / larger if larger else 1.0


def _explained(shared: Any, sizes: Counts, other_sizes: Counts, nodes: int) -> tuple[float, float]:
    """A cover's entropy, and how much of it each community's best match in the other cover explains."""
    met = shared.tocoo()
    best = np.zeros(len(sizes))
    np.maximum.at(best, met.row, _information(met.data, sizes[met.row], other_sizes[met.col], nodes))
    # Disjoint communities match only if together they hold half of the nodes, so one holds a quarter.
    for column in np.flatnonzero(4 * other_sizes >= nodes):
        counts = shared[:, [column]].toarray().ravel()
        best = np.maximum(best, _information(counts, sizes, other_sizes[column], nodes))
    for row in np.flatnonzero(4 * sizes >= nodes):
        best[row] = _information(shared[[row]].toarray().ravel(), sizes[row], other_sizes, nodes).max()
    return float(_binary_entropy(sizes, nodes).sum()), float(best.sum())


def _information(shared: Counts, size: Counts, other_size: Counts, nodes: int) -> Floats:
    """The mutual information of two communities, or 0 where one is more like the other's complement."""
    alike = _surprise(shared, nodes) + _surprise(nodes - size - other_size + shared, nodes)
    unlike = _surprise(size - shared, nodes) + _surprise(other_size - shared, nodes)
    apart = _binary_entropy(size, nodes) + _binary_entropy(other_size, nodes)
    return np.where(alike >= unlike, apart - alike - unlike, 0.0)


def _binary_entropy(sizes: Counts, nodes: int) -> Floats:
    return _surprise(sizes, nodes) + _surprise(nodes - sizes, nodes)


def _surprise(counts: Counts, nodes: int) -> Floats:
    """−p ln p."""
    terms: Floats = counts / nodes * np.log(nodes / np.maximum(counts, 1))
    return terms


@kernel
def _expected_information(
    sizes: Counts, repeats: Counts, other_sizes: Counts, other_repeats: Counts, nodes: int
) -> float:
    """The mutual information expected by chance, from the distinct sizes, of which there are under √(2n).

    An overlap is hypergeometric. Its probabilities are found by ratios, outwards from the likeliest one.
    """
    expected = 0.0
    for row in range(len(sizes)):
        for column in range(len(other_sizes)):
            a, b = float(sizes[row]), float(other_sizes[column])
            rest = nodes - a - b
            mode = np.floor((a + 1) * (b + 1) / (nodes + 2))
            mass = information = 0.0
            for step in (1.0, -1.0):
                shared, chance = mode, 1.0
                while chance > NEGLIGIBLE:
                    if step > 0 or shared < mode:
                        mass += chance
                        if shared:
                            information += chance * shared * np.log(nodes * shared / (a * b))
                    if step > 0:
                        chance *= (a - shared) * (b - shared) / ((shared + 1) * (rest + shared + 1))
                    else:
                        chance *= shared * (rest + shared) / ((a - shared + 1) * (b - shared + 1))
                    shared += step
            expected += repeats[row] * other_repeats[column] * information / (mass * nodes)
    return expected
