"""A tree of merges, made while the resolution falls, and its best cut."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Flags, Floats, Ids, sum_by
from mesograph.distributed_algos.leiden.contraction import contract
from mesograph.distributed_algos.leiden.level import Level, inner_weights
from mesograph.distributed_algos.leiden.moves import move
from mesograph.distributed_algos.leiden.optimiser import SMALL_ENTRIES, numbered
from mesograph.distributed_algos.scales.description import Fit, Totals, node_groups
from mesograph.distributed_algos.scales.regions import Regions
from mesograph.engine.runner import Runner

LOWEST_RESOLUTION = 0.2
ENOUGH = 2e-3  # of the total weight: sweeps stop once they gain less
PAST_THE_BEST = 0.9  # of the best saving so far: coarser steps_down are not made


class Step(NamedTuple):
    groups: Ids  # of the step_down below
    counts: Totals


class _Descent(NamedTuple):
    level: Level
    resolution: float
    steps_down: list[Step]
    best_saving: float


def ladder(regional: Regions, seed: int, runner: Runner) -> list[Step]:
    """Nested partitions, fine to coarse."""
    level = regional.level
    # Two neighbours join below about nodes / degree. Starting well under that lets whole groups form at once.
    highest = max(float(np.bincount(regional.region).max()) * level.nodes / max(level.entries, 1) / 16, 8.0)
    steps_down: list[Step] = runner.iterate(
        lambda: _Descent(level, highest, [], 0.0),
        partial(_descend, regional, seed, runner),
        lambda descent: descent.resolution < LOWEST_RESOLUTION or descent.level.nodes == len(regional.weight),
    ).steps_down
    if not steps_down:
        alone = np.arange(level.nodes, dtype=np.int32)
        return [Step(alone, node_groups(regional, alone, np.zeros(level.nodes)))]
    return steps_down


def _descend(regional: Regions, seed: int, runner: Runner, descent: _Descent) -> _Descent:
    level, resolution, steps_down, best_saving = descent
    runner.tell(f"{level.nodes:,} groups at resolution {resolution:.3g}")
    small = regional.level.entries < SMALL_ENTRIES
    lower = resolution / (2**0.5 if small else 3.0)
    merge = partial(_merged, level, resolution, seed + len(steps_down), 0.0 if small else ENOUGH / 10)
    merged = runner.drive(merge, level.entries)
    if merged is None:
        return descent._replace(resolution=lower)
    level, groups, inner = merged
    counts = (
        steps_down[-1].counts.merged(groups, inner) if steps_down else node_groups(regional, groups, inner)
    )
    saving = float(np.maximum(Fit(regional, counts).saving(), 0).sum())
    if not small and len(regional.weight) == 1 and saving < best_saving:
        # Only a few large communities can still be in pieces, so the steps lengthen.
        lower = 0.0 if saving < PAST_THE_BEST * best_saving else lower / 3
    return _Descent(level, lower, [*steps_down, Step(groups, counts)], max(saving, best_saving))


def _merged(
    level: Level, resolution: float, seed: int, least_gain: float, runner: Runner
) -> tuple[Level, Ids, Floats] | None:
    """The next level, each node's place in it, and its nodes' inner weights. None if little merges."""
    alone = np.arange(level.nodes, dtype=np.int32)
    labels, gain = move(level, alone, resolution, seed, runner, enough=ENOUGH * level.weight)
    groups, _ = numbered(labels, labels)
    if gain <= least_gain * level.weight or groups.max() + 1 == level.nodes:
        return None
    level = contract(level, groups, runner)
    return level, groups, inner_weights(level, alone[: level.nodes], runner)


def best_cut(regional: Regions, steps_down: list[Step]) -> tuple[Ids, Fit]:
    """Cut the tree of merges, each branch at its own height: no one resolution suits sizes far apart."""
    fits = [Fit(regional, step_down.counts) for step_down in steps_down]
    savings = np.array([np.where(fit.groups > 1, fit.saving(), -np.inf) for fit in fits])
    level_cut = savings.argmax(axis=0)
    near = _cut(
        regional,
        steps_down,
        [level_cut[step_down.counts.region] == height for height, step_down in enumerate(steps_down)],
    )[1]
    best = fits[0].shares(near)
    keep = [np.ones(len(best), bool)]
    for step_down, fit in zip(steps_down[1:], fits[1:], strict=True):
        own, children = fit.shares(near), sum_by(step_down.groups, best)
        keep.append((own >= children) & (fit.groups > 1)[step_down.counts.region])
        best = np.where(keep[-1], own, children)
    return _cut(regional, steps_down, keep)


def _cut(regional: Regions, steps_down: list[Step], keep: list[Flags]) -> tuple[Ids, Fit]:
    """The partition in which each node has the highest of its groups that `keep` marks."""
    labels = np.full(len(keep[-1]), -1, np.int32)
    kept, count = [], 0
    for step_down, marked in zip(reversed(steps_down), reversed(keep), strict=True):
        new = np.flatnonzero(marked & (labels < 0))
        labels[new] = count + np.arange(len(new))
        count += len(new)
        kept.append([column[new] for column in step_down.counts])
        labels = labels[step_down.groups]
    return labels, Fit(regional, Totals(*map(np.concatenate, zip(*kept, strict=True))))
