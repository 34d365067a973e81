"""One search for each resolution, each independent of those at the resolutions next to it.

A small graph is searched from scratch each time, side by side. A large one would cost too much, so two
descents take the resolutions in turn, and merge communities until what is left is small.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Floats, Ids
from mesograph.distributed_algos.leiden.contraction import contract_with_loops
from mesograph.distributed_algos.leiden.level import NO_IDS, Level, inner_weights
from mesograph.distributed_algos.leiden.moves import move
from mesograph.distributed_algos.leiden.optimiser import ENOUGH_FIRST, connected, cycle, first_cycle, numbered
from mesograph.distributed_algos.scales.chance import only_chance_ties
from mesograph.distributed_algos.scales.description import Totals, totals_of
from mesograph.distributed_algos.scales.judging import ENOUGH
from mesograph.distributed_algos.scales.regions import Regions
from mesograph.distributed_algos.scales.scale import DISTINCT
from mesograph.engine.runner import Held, Runner

SMALL_ENTRIES = 1 << 17
# Resolutions halve down to the first of these, and then fall by √2 to the second. Both are powers of 2.
CLOSER_FROM, LOWEST = 3, -4
WARM_UP = (8.0, 2.0)
SLIGHT = 2.5e-3  # a gain of a descent's step, as a share of the weight


class Candidate(NamedTuple):
    base: int  # which of `Candidates.bases` has the groups that it labels
    labels: Ids
    totals: Totals


class Candidates(NamedTuple):
    partitions: list[Candidate]  # fine to coarse
    bases: list[Ids]  # each gives a group for every node


class _Descent(NamedTuple):
    level: Level
    top: Candidate  # the level's nodes
    found: list[Candidate]
    exhausted: bool = False  # only chance ties are left


def resolutions(regional: Regions) -> list[float]:
    """Two neighbours join below about nodes / degree. The ladder starts at half of that."""
    level, (_, weight, squares) = regional.level, regional.moments
    degree = max(weight.sum() ** 2 / (squares.sum() or 1.0) / level.nodes, 1.0)
    highest = np.log2(np.bincount(regional.region).max() / degree / 2)
    powers = [*np.arange(highest, CLOSER_FROM + 0.25, -1), *np.arange(CLOSER_FROM, LOWEST - 0.25, -0.5)]
    return [float(2**power) for power in powers]


def find_candidates(regional: Regions, seed: int, runner: Runner) -> Candidates:
    ladder = resolutions(regional)
    seeds = [100 * (100 * seed + index) for index in range(len(ladder))]
    bases, descents = _descents(regional, ladder, seeds, runner)
    if descents[1].exhausted:
        ladder = ladder[: 2 * len(descents[1].found)]
    made = {2 * step + side: each for side in range(2) for step, each in enumerate(descents[side].found)}
    left = [index for index in range(len(ladder)) if index not in made]

    def search_the_rest() -> list[Candidate]:
        runner.tell(f"{len(left)} resolutions")
        tops = [runner.share(descent.top) for descent in descents]
        rows = [(descents[at % 2].level, tops[at % 2], ladder[at], seeds[at]) for at in left]
        return runner.map(_search, *zip(*rows, strict=True)) if rows else []

    made.update(zip(left, runner.once(search_the_rest), strict=True))
    return Candidates([made[index] for index in range(len(ladder))], bases)


def _search(level: Level, top: Held[Candidate], resolution: float, seed: int) -> Candidate:
    runner = Runner()
    labels = first_cycle(level, resolution, seed, runner, WARM_UP).labels
    labels = connected(level, cycle(level, labels, resolution, seed, runner), runner)
    base, groups, totals = top.get()
    return Candidate(
        base, labels[groups], totals._replace(inner=inner_weights(level, labels, runner)).merged(labels)
    )


def _descents(
    regional: Regions, ladder: list[float], seeds: list[int], runner: Runner
) -> tuple[list[Ids], list[_Descent]]:
    """The bases, and the descents through the even and the odd resolutions.

    A base is made a few steps down, where whole groups form at once. If a quarter of that resolution gives
    much the same groups, they need no second opinion.
    """
    bases: list[Ids] = []
    starts: dict[int, _Descent] = {}  # each is taken out, so that its level is freed after one step

    def descend(side: int, steps: int | None = None) -> _Descent:
        return _descend(partial(starts.pop, side), ladder[side::2][:steps], seeds[side::2], side == 1, runner)

    def begin(side: int, at: int) -> None:
        base, starts[side] = _base(regional, len(bases), ladder[at], seeds[at], runner)
        bases.append(base)

    begin(1, 3)
    starts[1] = descend(1, 3)
    counts = [len(each.totals.size) for each in starts[1].found]
    confirmed = len(counts) == 3 and counts[1] < DISTINCT * counts[2]
    if confirmed or regional.level.entries <= SMALL_ENTRIES:
        starts[0] = starts[1]
    odd = descend(1)
    if 0 not in starts:
        begin(0, 2)
    return bases, [descend(0, len(odd.found) if odd.exhausted else None), odd]


def _base(regional: Regions, base: int, resolution: float, seed: int, runner: Runner) -> tuple[Ids, _Descent]:
    """The one step that works on single nodes, and so costs most. A small graph does without it."""
    level, groups = regional.level, np.arange(regional.level.nodes, dtype=np.int32)
    inner = np.zeros(level.nodes)
    if level.entries > SMALL_ENTRIES:
        runner.tell(f"{level.nodes:,} nodes at resolution {resolution:.3g}")
        merge = partial(_merge, level, resolution, seed + 1, -np.inf, ENOUGH_FIRST)
        _, (level, groups, inner) = runner.once(partial(runner.drive, merge, level.entries))
    totals = totals_of(regional.region, groups, regional.strength)._replace(inner=inner)
    return groups, _Descent(level, Candidate(base, np.arange(level.nodes, dtype=np.int32), totals), [])


def _descend(
    start: Callable[[], _Descent], ladder: list[float], seeds: list[int], leading: bool, runner: Runner
) -> _Descent:
    """The `leading` descent ends where only chance ties are left."""

    def step(descent: _Descent) -> _Descent:
        level, top, found, _ = descent
        resolution = ladder[len(found)]
        runner.tell(f"{level.nodes:,} groups at resolution {resolution:.3g}")
        merge = partial(_merge, level, resolution, seeds[len(found)], 0.0, ENOUGH)
        gain, (level, groups, inner) = runner.drive(merge, level.entries)
        if len(groups):
            top = Candidate(top.base, groups[top.labels], top.totals.merged(groups)._replace(inner=inner))
        # Chance ties gain little, and the next resolution would only add more of them.
        steps = 2 if len(found) > 1 and gain < SLIGHT else 1
        descent = _Descent(level, top, [*found, *[top] * steps][: len(ladder)])
        if steps == 1 or not leading or done(descent):
            return descent
        test = partial(only_chance_ties, level, top.totals, seeds[len(found)])
        return descent._replace(exhausted=runner.drive(test, level.entries))

    def done(descent: _Descent) -> bool:
        return (
            descent.exhausted or descent.level.entries <= SMALL_ENTRIES or len(descent.found) == len(ladder)
        )

    return runner.iterate(start, step, done)


def _merge(
    level: Level, resolution: float, seed: int, least_gain: float, enough: float, runner: Runner
) -> tuple[float, tuple[Level, Ids, Floats]]:
    """The gain; the next level, each node's place in it, and its nodes' inner weights."""
    alone = np.arange(level.nodes, dtype=np.int32)
    labels, gain = move(level, alone, resolution, seed, runner, enough=enough * level.weight)
    gain /= level.weight
    if gain <= least_gain:
        return gain, (level, NO_IDS, np.empty(0))
    groups, _ = numbered(labels, labels)
    level, inner = contract_with_loops(level, groups, runner)
    return gain, (level, groups, inner)
