"""Local moves and refinement, in sub-rounds.

A hash of the seed and the node picks each node's sub-round. A block sees its own moves at once and those of
other blocks in the next sub-round, and the driver admits them in block order, so the result does not depend
on who runs which block.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids, Singles
from mesograph.distributed_algos.leiden import kernels
from mesograph.distributed_algos.leiden.level import NO_IDS, Level, Links, links_of
from mesograph.engine.runner import Held, Runner

SUBROUNDS = 2
MOST_SWEEPS = 40
NO_COUNTS: Counts = np.empty(0, np.int64)
NO_TERMS: Singles = np.empty((0, 3), np.float32)

Bits = NDArray[np.uint8]


class MoveRules(NamedTuple):
    resolution: float
    seed: int
    within: Held[Ids]  # the partition to refine, or empty
    keep_count: bool
    terms: Held[Singles]  # a row for each community, or empty


class Moves(NamedTuple):
    nodes: Ids
    communities: Ids  # new ones are numbered on from those that there were, in every block alike
    gains: Singles


class Moved(NamedTuple):
    labels: Ids
    gain: float


def move(
    level: Level,
    labels: Ids,
    resolution: float,
    seed: int,
    runner: Runner,
    *,
    enough: float = 0.0,
    waiting: Flags | None = None,
    keep_count: bool = False,
    terms: Floats | None = None,
) -> Moved:
    """Move nodes until none gains, or a sweep gains under `enough`. A move wakes the node's neighbours.

    Labels come back renumbered, with gaps. With `keep_count`, no community is made or emptied.
    With `terms`, a row `(a, b, c)` for each community, a node scores `a × tie − b × expected tie + c` there.
    """
    waiting = np.ones(level.nodes, bool) if waiting is None else waiting
    shared_terms = runner.share(NO_TERMS if terms is None else terms.astype(np.float32))
    nothing, gain = runner.share(NO_IDS), 0.0
    for sweep in range(MOST_SWEEPS):
        rules = MoveRules(resolution, seed * MOST_SWEEPS + sweep, nothing, keep_count, shared_terms)
        labels, waiting, gained = _sweep(level, labels, waiting, rules, runner)
        gain += gained
        if gained <= enough:
            break
        if terms is None:
            kernels.close_gaps(labels, np.zeros(labels.max() + 1, np.int32))
    return Moved(labels, gain)


def refine(level: Level, labels: Ids, resolution: float, seed: int, runner: Runner) -> Ids:
    """Split each community into connected parts: one sweep in which lone nodes join a neighbour's part."""
    rules = MoveRules(resolution, seed, runner.share(labels), False, runner.share(NO_TERMS))
    alone = np.arange(level.nodes, dtype=np.int32)
    return _sweep(level, alone, np.ones(level.nodes, bool), rules, runner)[0]


def _sweep(
    level: Level, labels: Ids, waiting: Flags, rules: MoveRules, runner: Runner
) -> tuple[Ids, Flags, float]:
    if len(level.blocks) == 1:
        return runner.map(partial(_sweep_whole, level.mass, labels, waiting, rules), level.blocks)[0]
    mass, woken, gained = level.mass.get(), np.zeros_like(waiting), 0.0
    for subround in range(SUBROUNDS):
        task = partial(
            _subround, level.mass, runner.share((labels, np.packbits(waiting | woken))), rules, subround
        )
        moves, wakes = zip(*runner.map(task, runner.per_thread(level.blocks)), strict=True)
        woken |= np.unpackbits(np.bitwise_or.reduce(wakes), count=level.nodes).view(bool)
        before, labels = labels, labels.copy()
        in_order = [each for share in moves for each in share]
        gained += _apply(in_order, mass, rules, labels, woken)
        if rules.keep_count:
            _undo_emptying(before, labels)
    return labels, woken, gained


def _apply(moves: list[Moves], mass: Floats, rules: MoveRules, labels: Ids, woken: Flags) -> float:
    """Make the blocks' moves in `labels`, and return their gain."""
    if len(rules.within.get()):  # a part is connected only if all of its moves are made
        for each in moves:
            labels[each.nodes] = each.communities
        return 0.0
    known = count = int(labels.max()) + 1
    renumbered = []
    for nodes, communities, gains in moves:
        if (made := int(communities.max(initial=0)) + 1 - known) > 0:
            communities = np.where(communities < known, communities, communities + np.int32(count - known))
            count += made
        renumbered.append(Moves(nodes, communities, gains))
    prices, unseen = rules.terms.get()[:, 1].copy(), np.zeros((count, mass.shape[1]))
    return sum(
        kernels.admit_moves(*each, mass, rules.resolution, prices, labels, unseen, woken)
        for each in renumbered
    )


def _undo_emptying(before: Ids, labels: Ids) -> None:
    """Blocks may each take part of a community's last nodes. Those nodes go back."""
    while (emptied := np.bincount(labels, minlength=before.max() + 1)[before] == 0).any():
        labels[emptied] = before[emptied]


class _Scratch:
    """A thread's own copy of the labels and of the communities' totals."""

    def __init__(self, mass: Floats, labels: Ids, rules: MoveRules, rows: int) -> None:
        """Each of a block's `rows` may leave for a new community."""
        self.mass, self.labels, self.rules = mass, labels.copy(), rules
        self.known = int(labels.max()) + 1
        self.totals: Floats = np.zeros((self.known + rows, mass.shape[1]))
        kernels.add_up(self.totals, mass, labels)
        self.ties: Singles = np.zeros(len(self.totals), np.float32)
        self.woken: Flags = np.zeros(len(labels), bool)
        self.spare: Counts = np.bincount(labels) - 1 if rules.keep_count else NO_COUNTS
        self.candidates: Ids = np.empty(len(labels), np.int32)

    def move(self, links: Links, rows: Ids, subround: int) -> Floats:
        """What each of `rows` gained by moving."""
        gains = np.zeros(len(rows))
        resolution, seed, within, _, terms = self.rules
        state = (
            self.labels,
            self.totals,
            self.ties,
            self.candidates,
            self.woken,
            within.get(),
            self.spare.copy(),
        )
        kernels.move_nodes(
            links.first,
            links.indptr,
            links.indices,
            links.weights,
            rows,
            self.mass,
            resolution,
            *state,
            terms.get(),
            self.known,
            seed,
            subround,
            SUBROUNDS,
            gains,
        )
        return gains


def _sweep_whole(
    mass: Held[Floats], labels: Ids, waiting: Flags, rules: MoveRules, block: Held[Any]
) -> tuple[Ids, Flags, float]:
    scratch = _Scratch(mass.get(), labels, rules, len(labels))
    rows = waiting.nonzero()[0]
    np.random.default_rng(rules.seed).shuffle(rows)  # which is quickest on 64 bits
    gained = float(scratch.move(links_of(block), rows.astype(np.int32), 0).sum())
    return scratch.labels, scratch.woken, gained


def _subround(
    mass: Held[Floats],
    state: Held[tuple[Ids, Bits]],
    rules: MoveRules,
    subround: int,
    blocks: Sequence[Held[Any]],
) -> tuple[list[Moves], Bits]:
    frozen, due = state.get()
    waiting = np.unpackbits(due, count=len(frozen)).view(bool)
    scratch = _Scratch(mass.get(), frozen, rules, max(len(block.get().indptr) for block in blocks))
    moves = []
    for block in blocks:
        links = links_of(block)
        first, last = links.first, links.first + len(links.indptr) - 1
        rows = np.empty(last - first, np.int32)
        count = kernels.due_rows(first, waiting[first:last], rules.seed, subround, SUBROUNDS, rows)
        gains = scratch.move(links, rows[:count], subround)
        positions = np.flatnonzero(gains)
        moved = rows[positions] + np.int32(first)
        moves.append(Moves(moved, scratch.labels[moved], gains[positions].astype(np.float32)))
        if block is not blocks[-1]:
            kernels.relabel(scratch.totals, scratch.mass, scratch.labels, moved, frozen[moved])
    return moves, np.packbits(scratch.woken)
