"""The one-mode projection of a two-mode graph, with Newman's weights.

A group of `n` members, such as a paper and its authors, adds `1 / (n − 1)` to each of their pairs, so it
gives each member a strength of 1. A larger group than `LARGEST_EXACT` gives the same strength through
`PARTNERS` pairs for each member: they stand round a circle in random order, and each is joined to those at a
few random distances. Such a graph is regular and an expander, so it adds no communities of its own.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.compiled import kernel, scramble
from mesograph.distributed_algos.graph.blocks import BlockGraph, Rows
from mesograph.distributed_algos.graph.entries import Edges
from mesograph.engine.runner import Held, Runner

LARGEST_EXACT = 256
PARTNERS = 64
RUN_PAIRS = 1 << 21
BATCH_PAIRS = 1 << 18


class Projection(NamedTuple):
    rows: int  # of the two-mode table
    groups: int
    bounded_groups: int
    largest_group: int

    @property
    def approximations(self) -> list[str]:
        if not self.bounded_groups:
            return []
        return [
            f"In each group of over {LARGEST_EXACT} nodes, the projection joined a node to {PARTNERS} others "
            f"and not to all (groups: {self.bounded_groups:,}; the largest has {self.largest_group:,} "
            "nodes). Every node keeps its strength."
        ]


class Run(NamedTuple):
    """Consecutive groups of one block."""

    block: Held[Rows]
    start: int
    stop: int
    pairs: int


def plan_runs(graph: BlockGraph, groups: slice, rows: int, runner: Runner) -> tuple[list[Run], Projection]:
    """Cut the nodes `groups` of a bipartite graph into runs with about as many pairs each."""
    blocks = [
        block
        for block, (start, stop) in zip(graph.blocks, pairwise(graph.bounds), strict=True)
        if max(start, groups.start) < min(stop, groups.stop)
    ]
    cuts, bounded, largest = zip(*runner.map(partial(_plan, groups), blocks), strict=True)
    runs = [Run(block, *cut) for block, found in zip(blocks, cuts, strict=True) for cut in found]
    return runs, Projection(rows, groups.stop - groups.start, sum(bounded), max(largest))


def _plan(groups: slice, block: Held[Rows]) -> tuple[list[tuple[int, int, int]], int, int]:
    rows = block.get()
    start = max(groups.start - rows.first, 0)
    indptr = rows.indptr[start : groups.stop - rows.first + 1]
    cuts = [(start + first, start + last, pairs) for first, last, pairs in _cuts(indptr, RUN_PAIRS)]
    sizes = np.diff(indptr)
    return cuts, int((sizes > LARGEST_EXACT).sum()), int(sizes.max())


def _cuts(indptr: Counts, size: int) -> list[tuple[int, int, int]]:
    """Ranges of groups, each with its count of pairs."""
    sizes = np.diff(indptr)
    before = np.concatenate(
        [[0], np.cumsum(sizes * np.where(sizes > LARGEST_EXACT, PARTNERS, sizes - 1) // 2)]
    )
    bounds = np.unique([*np.searchsorted(before, np.arange(0, before[-1], size)), len(sizes)]).tolist()
    ranges = [(first, last, int(before[last] - before[first])) for first, last in pairwise(bounds)]
    return [each for each in ranges if each[2]]


def pairs_of(run: Run, first_member: int) -> Iterator[Edges]:
    """Members are numbered from 0, and the lower comes first."""
    rows = run.block.get()
    indptr = rows.indptr[run.start : run.stop + 1]
    for first, last, count in _cuts(indptr, BATCH_PAIRS):
        edges = Edges(np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count))
        group = rows.first + run.start + first
        _pair_members(indptr[first : last + 1], rows.indices, group, first_member, *edges)
        yield edges


@kernel
def _pair_members(
    indptr: Counts, indices: Ids, first_group: int, offset: int, sources: Ids, targets: Ids, weights: Floats
) -> None:
    at = 0
    for row in range(len(indptr) - 1):
        start, end = indptr[row], indptr[row + 1]
        size = end - start
        if size <= LARGEST_EXACT:
            for one in range(start, end):
                for other in range(one + 1, end):
                    sources[at], targets[at] = indices[one] - offset, indices[other] - offset
                    weights[at] = 1 / (size - 1)
                    at += 1
            continue
        seed, circle = first_group + row, indices[start:end] - offset
        for place in range(size - 1, 0, -1):
            swap = scramble(place, seed) % (place + 1)
            circle[place], circle[swap] = circle[swap], circle[place]
        # One distance from each of equal ranges, so that they differ. The first keeps the group connected.
        width = (size - 1) // 2 // (PARTNERS // 2)
        for step in range(PARTNERS // 2):
            distance = 1 + step * width + (scramble(size + step, seed) % width if step else 0)
            for place in range(size):
                ends = circle[place], circle[(place + distance) % size]
                sources[at], targets[at], weights[at] = min(ends), max(ends), 1 / PARTNERS
                at += 1
