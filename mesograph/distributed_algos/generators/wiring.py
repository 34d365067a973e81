"""Draws a simple graph with planned degrees, in parts that know nothing of each other.

A plan is made of pools: sets of nodes, each with a number of stubs to be paired inside the pool. A community
is a pool, and so is the whole graph, for the edges between communities. A pool too large for one part is
cut into slices, and each pair of slices is a cell of its own. A smaller pool is one cell.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.generators.kernels import wire
from mesograph.distributed_algos.graph.blocks import spans
from mesograph.engine.runner import Held, Runner

PART_STUBS = 1 << 21
WEIGHT_SHAPE = 4  # of the gamma distribution: weights spread by half their mean


class Stubs(NamedTuple):
    bounds: Counts  # pool `p` has the members bounds[p] … bounds[p + 1] − 1
    members: Ids  # within a pool, by falling stubs
    stubs: Ids
    labels: Ids  # a row for each node: its communities, or −1. They are the first pools, finest first
    mean_weights: Floats | None = None  # of each pool's edges
    pull: Floats | None = None  # of each node: an edge points to either end in proportion to it


class Cells(NamedTuple):
    pool: Counts
    slices: Counts  # how many slices the pool is cut into: 1 or a prime
    one: Counts
    other: Counts


class Edges(NamedTuple):
    source: Ids
    target: Ids
    weight: Floats | None


class EdgeCounts(NamedTuple):
    edges: int
    outer: int  # those of the last pool


def draw_edges[T](
    plan: Stubs, seed: int, keep: Callable[[int, Edges], T], runner: Runner
) -> tuple[list[T], EdgeCounts]:
    """Hand each part to `keep`, with its number, on the worker that drew it."""
    parts = _parts(plan)
    drawn = runner.map(partial(_draw_part, runner.share(plan), seed, keep), range(len(parts)), parts)
    return [kept for kept, _ in drawn], EdgeCounts(*np.sum([tally for _, tally in drawn], axis=0).tolist())


def _parts(plan: Stubs) -> list[Cells]:
    """Runs of cells with about `PART_STUBS` stubs. They depend on the plan alone."""
    totals = np.add.reduceat(plan.stubs, plan.bounds[:-1], dtype=np.int64)
    whole = np.flatnonzero((totals > 0) & (totals <= PART_STUBS))
    cuts = np.flatnonzero(np.diff(np.cumsum(totals[whole]) // PART_STUBS, prepend=-1, append=-1))
    parts = [Cells(*np.broadcast_arrays(whole[span], 1, 0, 0)) for span in spans(cuts)]
    for pool in np.flatnonzero(totals > PART_STUBS):
        slices = _next_prime(int(np.ceil(np.sqrt(2 * totals[pool] / PART_STUBS))))
        pairs = zip(*np.triu_indices(slices), strict=True)
        parts += [Cells(*np.array([[pool], [slices], [one], [other]])) for one, other in pairs]
    return parts


def _next_prime(least: int) -> int:
    return next(number for number in count(least) if all(number % factor for factor in range(2, number)))


def _draw_part[T](
    shared: Held[Stubs], seed: int, keep: Callable[[int, Edges], T], part: int, cells: Cells
) -> tuple[T, EdgeCounts]:
    plan = shared.get()
    random = np.random.default_rng([seed, part, 1])
    bounds, members, need, half = (
        _whole_pools(plan, cells) if cells.slices[0] == 1 else _slices(plan, cells, seed)
    )
    stubs = int(need.sum())
    edges, counts = np.empty((stubs // 2, 2), np.int32), np.empty(len(cells.pool), np.int64)
    scratch = np.empty(len(need) + stubs, np.int32)
    pools = np.array(cells.pool)
    wire(
        bounds, pools, plan.labels[members], half, need, int(random.integers(1 << 62)), scratch, edges, counts
    )

    # Neither the order of the rows nor that of an edge's ends may tell how the edge was made.
    cell = np.repeat(np.arange(len(pools), dtype=np.int32), counts)
    pairs = members[edges[: len(cell)] + bounds[cell, None]]
    order = random.permutation(len(cell))
    pulls = np.ones((1, 2)) if plan.pull is None else plan.pull[pairs[order]]
    flip = (random.random(len(cell)) * pulls.sum(axis=1) < pulls[:, 0]).view(np.int8)
    weight = plan.mean_weights
    if weight is not None:
        weight = weight[pools][cell[order]] * random.gamma(WEIGHT_SHAPE, 1 / WEIGHT_SHAPE, len(cell))
    tally = EdgeCounts(len(cell), int(counts[pools == len(plan.bounds) - 2].sum()))
    return keep(part, Edges(pairs[order, flip], pairs[order, 1 - flip], weight)), tally


def _whole_pools(plan: Stubs, cells: Cells) -> tuple[Counts, Ids, Ids, Ids]:
    sizes = plan.bounds[cells.pool + 1] - plan.bounds[cells.pool]
    bounds = np.concatenate([[0], np.cumsum(sizes)])
    places = np.arange(bounds[-1]) + np.repeat(plan.bounds[cells.pool] - bounds[:-1], sizes)
    return bounds, plan.members[places], plan.stubs[places], np.zeros(len(places), np.int32)


def _slices(plan: Stubs, cells: Cells, seed: int) -> tuple[Counts, Ids, Ids, Ids]:
    """The members of two slices, each with the stubs that it has for the other slice."""
    pool, slices, one, other = (int(column[0]) for column in cells)
    pieces = []
    for piece, facing, half in [(one, one, 0)] if one == other else [(one, other, 1), (other, one, -1)]:
        places = slice(plan.bounds[pool] + piece, plan.bounds[pool + 1], slices)
        each, spare = np.divmod(plan.stubs[places], np.int32(slices))
        # Each node deals its spare stubs in its own order. A prime count makes any two independent.
        random = np.random.default_rng([seed, pool, piece, slices])
        turn = (
            random.integers(1, slices, len(each)) * facing + random.integers(slices, size=len(each))
        ) % slices
        pieces.append((plan.members[places], each + (turn < spare), np.full(len(each), half, np.int32)))
    members, need, halves = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(-need, kind="stable")[: np.count_nonzero(need)]
    return np.array([0, len(order)]), members[order], need[order], halves[order]
