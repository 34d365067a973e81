"""The multilevel search: move nodes, merge them, recurse, and move again on the way back."""

from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Ids
from mesograph.distributed_algos.graph.components import components
from mesograph.distributed_algos.leiden.contraction import contract
from mesograph.distributed_algos.leiden.level import Level, quality
from mesograph.distributed_algos.leiden.moves import Moved, move, refine
from mesograph.engine.runner import Held, Runner

# The first descent starts above the wanted resolution. Nodes then gather in small, sound groups before
# large ones form, which reaches a higher quality than refinement does, for less work.
WARM_UP = (32.0, 8.0, 2.0)
# Sweeps stop once they gain less than this share of the total weight.
ENOUGH_FIRST, ENOUGH_DOWN, ENOUGH_BACK = 1e-2, 1e-3, 1e-4
WORTH_A_CYCLE, WORTH_A_COARSE_CYCLE, NEGLIGIBLE = 2e-2, 1e-3, 1e-5
LAST_LEVEL = 2e-4  # a level whose moves gain less than this share is not merged any further
SMALL_ENTRIES = 1 << 17
MOST_STARTS, MOST_CYCLES = 12, 8


def optimise(level: Level, resolution: float, seed: int, runner: Runner) -> Ids:
    """A partition of high quality. Its communities are connected, and numbered largest first."""
    driver = _best_of_several if level.entries < SMALL_ENTRIES else _large
    return runner.drive(partial(driver, level, resolution, seed), level.entries)


def _large(level: Level, resolution: float, seed: int, runner: Runner) -> Ids:
    # Where the null model expects as much as an edge weighs, no two nodes would join.
    warm_up = tuple(each for each in WARM_UP if each * resolution * level.entries < level.nodes**2)
    labels, slack = runner.once(partial(first_cycle, level, resolution, seed, runner, warm_up, refining=True))
    # Leiden's step on the first groups finds nearly all that it would on nodes, unless many left those.
    if slack > WORTH_A_CYCLE * level.weight:
        runner.tell("refining", 0.6)
        labels = runner.once(partial(cycle, level, labels, resolution, seed + 1, runner))
    return connected(level, labels, runner)


def _best_of_several(level: Level, resolution: float, seed: int, runner: Runner) -> Ids:
    """A small graph has few nodes to average luck over, and can afford several starts and more cycles."""
    starts = min(MOST_STARTS, SMALL_ENTRIES // max(level.entries, 1))
    found = []
    for attempt in range(starts):
        base = (seed * MOST_STARTS + attempt) * MOST_CYCLES
        warm_up = WARM_UP[attempt % (len(WARM_UP) + 1) :]
        labels = first_cycle(level, resolution, base, runner, warm_up).labels
        score = quality(level, labels, resolution, runner)
        for number in range(1, MOST_CYCLES):
            labels = cycle(level, labels, resolution, base + number, runner)
            before, score = score, quality(level, labels, resolution, runner)
            if score - before <= NEGLIGIBLE * level.weight:
                break
        found.append((score, labels))
    return connected(level, max(found, key=lambda pair: pair[0])[1], runner)


def connected(level: Level, labels: Ids, runner: Runner) -> Ids:
    """Split communities into their connected pieces, which never lowers the quality."""
    return components(level.blocks, level.nodes, runner, within=labels)


def first_cycle(
    level: Level,
    resolution: float,
    seed: int,
    runner: Runner,
    warm_up: tuple[float, ...] = WARM_UP,
    enough: float = ENOUGH_FIRST,
    refining: bool = False,
) -> Moved:
    """From lone nodes: merge whole communities while the resolution falls to the one wanted.

    The gain is that of this level's moves on the way back. With `refining`, the next level takes
    Leiden's step before that, if its own moves gained enough to promise more.
    """
    alone = np.arange(level.nodes, dtype=np.int32)
    raised = resolution * (warm_up[0] if warm_up else 1.0)
    labels, gain = runner.once(
        partial(move, level, alone, raised, seed, runner, enough=enough * level.weight)
    )
    groups, _ = numbered(labels, labels)
    count = int(groups.max()) + 1
    if warm_up and count > 0.9 * level.nodes:
        return first_cycle(level, resolution, seed, runner, warm_up[1:], enough, refining)
    if count == level.nodes or (not warm_up and _is_settled(level, gain)):
        return Moved(labels, 0.0)
    coarse = contract(level, groups, runner)
    deeper = partial(first_cycle, coarse, resolution, seed + 1, warm_up=warm_up[1:], enough=ENOUGH_DOWN)
    labels, slack = runner.drive(deeper, coarse.entries)
    if refining and slack > WORTH_A_COARSE_CYCLE * level.weight:
        again = partial(cycle, coarse, labels, resolution, seed + 3)
        labels = runner.drive(again, coarse.entries)
        del again
    del coarse, deeper
    return move(level, labels[groups], resolution, seed + 2, runner, enough=ENOUGH_BACK * level.weight)


def _is_settled(level: Level, gain: float) -> bool:
    """Whether a further level would cost about as much as this one, for next to nothing."""
    return level.entries >= SMALL_ENTRIES and gain < LAST_LEVEL * level.weight


def cycle(level: Level, labels: Ids, resolution: float, seed: int, runner: Runner) -> Ids:
    """Leiden's step: split communities into connected parts, so that whole parts can change community."""
    groups, homes = numbered(refine(level, labels, resolution, seed, runner), labels)
    if len(homes) > 0.95 * level.nodes:
        groups, homes = numbered(labels, labels)
    if len(homes) == level.nodes:
        return move(level, labels, resolution, seed, runner).labels
    coarse = contract(level, groups, runner)
    labels = runner.drive(partial(_descend, coarse, runner.share(homes), resolution, seed), coarse.entries)
    del coarse
    return move(level, labels[groups], resolution, seed + 1, runner, enough=ENOUGH_BACK * level.weight).labels


def _descend(level: Level, homes: Held[Ids], resolution: float, seed: int, runner: Runner) -> Ids:
    labels, gain = move(level, homes.get(), resolution, seed + 2, runner, enough=ENOUGH_BACK * level.weight)
    if _is_settled(level, gain) and np.count_nonzero(np.bincount(labels)) > 0.95 * level.nodes:
        return labels
    return cycle(level, labels, resolution, seed + 3, runner)


def numbered(parts: Ids, labels: Ids) -> tuple[Ids, Ids]:
    """Number the parts so that those of one community share a block. Also gives each part's community."""
    home = np.full(int(parts.max()) + 1, -1, np.int32)
    home[parts] = labels
    used = np.flatnonzero(home >= 0)
    keys = np.sort(home[used].astype(np.int64) << 32 | used)
    number = np.empty(len(home), np.int32)
    number[keys & 0xFFFFFFFF] = np.arange(len(used))
    return number[parts], (keys >> 32).astype(np.int32)
