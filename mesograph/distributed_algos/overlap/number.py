"""The paper's two rules for the number of communities."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
lazy import scipy.sparse as sp
lazy from scipy.sparse.linalg import eigsh

from mesograph.distributed_algos.arrays import Flags, Floats, Ids, Singles
from mesograph.distributed_algos.overlap import em
from mesograph.distributed_algos.overlap.ends import Ends
from mesograph.distributed_algos.overlap.line_graph import LineGraph
from mesograph.distributed_algos.overlap.link_matrix import Csr, number_links, sparse_rows
from mesograph.engine.runner import Held, Runner, hold

MOST_LINKS = 1 << 13  # for a walk from link to link
MOST_DENSE = 1 << 11  # states, for a solve that finds every eigenvalue
FEWEST_EIGENVALUES, BASIS_ENTRIES = 32, 1 << 20  # the latter is states × eigenvalues
LONGEST_WALK, WALK_LENGTHS = 1e6, 4096
RESOLUTIONS = 2 ** np.arange(-2, 16, 0.5)
PATIENCE = 3


class Description(NamedTuple):
    """The search for the count with the shortest description."""

    lengths: list[tuple[int, float]]  # each count that was tried, with its Eq. 11
    labels: Ids  # the start that did best
    tried: int  # resolutions
    misses: int  # new counts in a row that did no better


def walk_eigenvalues(line: LineGraph, labels: Ids, wanted: Flags, seed: int, runner: Runner) -> Floats:
    """The leading eigenvalues of the walk on the links of the `wanted` components.

    A large line graph is taken at the granularity of the link communities that EM makes of `labels`. A walk
    forgets quickly where in a community it is, so the slow modes remain, and the others count as 0.
    """
    links, whole = line.links, line.links.total <= MOST_LINKS
    if whole:
        groups, count = number_links(links, runner)[0], links.total
    else:
        shares = em.one_sweep(line, labels[links.nodes], runner).shares
        groups, count = runner.map(_likeliest, shares), int(labels.max()) + 1
    states = runner.map(partial(_wanted_groups, runner.share(wanted[links.nodes])), links.ends, groups)
    top = max(FEWEST_EIGENVALUES, len(np.unique(labels[wanted])) * 5 // 4 + 8)
    matrix = sparse_rows(line, groups, np.array([0, count]), runner)
    used = np.unique(np.concatenate(states))
    (values,) = runner.map(partial(_leading, used, top, seed), matrix)
    return values if whole or len(values) < len(used) else np.append(values, 0.0)


def _likeliest(shares: Held[em.Slots]) -> Held[Ids]:
    return hold(shares.get().community[:, 0].copy())


def _wanted_groups(wanted: Held[Flags], ends: Held[Ends], groups: Held[Ids]) -> Ids:
    return np.unique(groups.get()[wanted.get()[ends.get().far]])


def _leading(states: Ids, top: int, seed: int, sums: Held[Csr]) -> Floats:
    """Of `D^−½ W̄ D^−½`, where `W̄ = (W + Wᵀ)/2`."""
    count = len(sums.get()[2]) - 1
    matrix = sp.csr_array(sums.get(), (count, count), dtype=float)[states][:, states]
    matrix = matrix + matrix.T
    scale = sp.diags_array(matrix.sum(axis=1).clip(min=1e-300) ** -0.5)
    matrix = scale @ matrix @ scale
    if len(states) <= MOST_DENSE:
        return np.linalg.eigvalsh(matrix.toarray())[::-1][:top].astype(float)
    top = min(top, max(FEWEST_EIGENVALUES, BASIS_ENTRIES // len(states)))
    start = np.random.default_rng(seed).standard_normal(len(states), np.float32)
    values: Singles = eigsh(matrix.astype(np.float32), top, which="LA", v0=start, ncv=4 * top, tol=1e-3)[0]
    return np.sort(values)[::-1].astype(float)


def stabilities(eigenvalues: Floats) -> dict[int, int]:
    """For how many steps `t` each count `c` has the largest gap `λ_c^t − λ_{c+1}^t` (Eq. 17).

    One community always leads in the end, and is left out.
    """
    if len(eigenvalues) < 3:
        return {}
    values = eigenvalues.clip(0, 1 - 1 / LONGEST_WALK)
    values[0] = 1
    steps = np.unique(np.geomspace(1, LONGEST_WALK, WALK_LENGTHS).round())
    leaders = (-np.diff(values ** steps[:, None], axis=1)).argmax(axis=1) + 1
    durations = np.bincount(leaders[:-1], np.diff(steps))
    return {int(count): int(durations[count]) for count in np.flatnonzero(durations) if count > 1}


def description_length(likelihood: float, count: int) -> float:
    """Eq. 11, at granularity 1."""
    return -likelihood + 2 * count**2 * math.log(count**2)


def shortest_description(
    line: LineGraph,
    first: Ids,
    partition_at: Callable[[float], Ids],
    counted: Flags,
    settings: em.Settings,
    runner: Runner,
) -> Description:
    """Fit from `first`, and from partitions at rising resolutions until the description keeps lengthening.

    Only the communities of `counted` nodes count.
    """

    def count_of(labels: Ids) -> int:
        return int(np.count_nonzero(np.bincount(labels[counted])))

    def measured(labels: Ids) -> tuple[int, float]:
        likelihood = em.fit(line, labels[line.links.nodes], settings, runner).likelihoods[-1]
        return count_of(labels), description_length(likelihood, count_of(labels))

    def step(search: Description) -> Description:
        labels = partition_at(float(RESOLUTIONS[search.tried]))
        if count_of(labels) in dict(search.lengths):
            return search._replace(tried=search.tried + 1)
        count, length = measured(labels)
        runner.tell(f"{count:,} communities")
        best_count, shortest = min(search.lengths, key=lambda pair: pair[1])
        misses = search.misses + (count > best_count) if length >= shortest else 0
        best = labels if length < shortest else search.labels
        return Description([*search.lengths, (count, length)], best, search.tried + 1, misses)

    return runner.iterate(
        lambda: Description([measured(first)], first, 0, 0),
        step,
        lambda search: search.misses >= PATIENCE or search.tried == len(RESOLUTIONS),
    )
