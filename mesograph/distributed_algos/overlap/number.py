"""The paper's two rules for the number of communities."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Flags, Floats, Ids
from mesograph.distributed_algos.overlap import em
from mesograph.distributed_algos.overlap.line_graph import LineGraph
from mesograph.distributed_algos.overlap.link_matrix import walk_operator
from mesograph.distributed_algos.spectral.eigenpairs import eigenpairs
from mesograph.engine.runner import Runner

FEWEST_EIGENVALUES, MOST_EIGENVALUES = 32, 512
BASIS_ENTRIES = 1 << 26  # links × eigenvalues
LONGEST_WALK, WALK_LENGTHS = 1e6, 4096
RESOLUTIONS = 2 ** np.arange(-2, 16, 0.5)
PATIENCE = 3


class Description(NamedTuple):
    """The search for the count with the shortest description."""

    lengths: list[tuple[int, float]]  # each count that was tried, with its Eq. 11
    labels: Ids  # the start that did best
    tried: int  # resolutions
    misses: int  # new counts in a row that did no better


def walk_eigenvalues(line: LineGraph, wanted: Flags, expected: int, seed: int, runner: Runner) -> Floats:
    """The leading eigenvalues of the walk on the line graph: well past `expected` many, if memory allows."""
    affordable = min(MOST_EIGENVALUES, BASIS_ENTRIES // max(line.links.total, 1))
    top = max(FEWEST_EIGENVALUES, min(expected * 5 // 4 + 8, affordable))
    return eigenpairs(walk_operator(line, wanted, runner), runner, top, tol=1e-3, seed=seed).values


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
        likelihood = em.fit(line, labels, settings, runner).likelihoods[-1]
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
