"""A tree of merges, made while the resolution falls, and its best cut."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Flags, Floats, Ids, sum_by
from mesograph.distributed_algos.multilevel.contraction import contract
from mesograph.distributed_algos.multilevel.level import Level, inner_weights
from mesograph.distributed_algos.multilevel.moves import move
from mesograph.distributed_algos.multilevel.optimiser import SMALL_ENTRIES, numbered
from mesograph.distributed_algos.runner import Runner
from mesograph.distributed_algos.scales.description import Fit, Tally, node_groups
from mesograph.distributed_algos.scales.terrain import Terrain

LOWEST_RESOLUTION = 0.2
ENOUGH = 2e-3  # of the total weight: sweeps stop once they gain less
PAST_THE_BEST = 0.9  # of the best saving so far: coarser rungs are not made


class Rung(NamedTuple):
    groups: Ids  # of the rung below
    counts: Tally


class _Climb(NamedTuple):
    level: Level
    resolution: float
    rungs: list[Rung]
    best_saving: float


def ladder(terrain: Terrain, seed: int, runner: Runner) -> list[Rung]:
    """Nested partitions, fine to coarse."""
    level = terrain.level
    # Two neighbours join below about nodes / degree. Starting well under that lets whole groups form at once.
    highest = max(float(np.bincount(terrain.region).max()) * level.nodes / max(level.entries, 1) / 16, 8.0)
    rungs: list[Rung] = runner.iterate(
        lambda: _Climb(level, highest, [], 0.0),
        partial(_climb, terrain, seed, runner),
        lambda climb: climb.resolution < LOWEST_RESOLUTION or climb.level.nodes == len(terrain.weight),
    ).rungs
    if not rungs:
        alone = np.arange(level.nodes, dtype=np.int32)
        return [Rung(alone, node_groups(terrain, alone, np.zeros(level.nodes)))]
    return rungs


def _climb(terrain: Terrain, seed: int, runner: Runner, climb: _Climb) -> _Climb:
    level, resolution, rungs, best_saving = climb
    runner.tell(f"{level.nodes:,} groups at resolution {resolution:.3g}")
    small = terrain.level.entries < SMALL_ENTRIES
    lower = resolution / (2**0.5 if small else 3.0)
    merge = partial(_merged, level, resolution, seed + len(rungs), 0.0 if small else ENOUGH / 10)
    merged = runner.drive(merge, level.entries)
    if merged is None:
        return climb._replace(resolution=lower)
    level, groups, inner = merged
    counts = rungs[-1].counts.merged(groups, inner) if rungs else node_groups(terrain, groups, inner)
    saving = float(np.maximum(Fit(terrain, counts).saving(), 0).sum())
    if not small and len(terrain.weight) == 1 and saving < best_saving:
        # Only a few large communities can still be in pieces, so the steps lengthen.
        lower = 0.0 if saving < PAST_THE_BEST * best_saving else lower / 3
    return _Climb(level, lower, [*rungs, Rung(groups, counts)], max(saving, best_saving))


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


def best_cut(terrain: Terrain, rungs: list[Rung]) -> tuple[Ids, Fit]:
    """Cut the tree of merges, each branch at its own height: no one resolution suits sizes far apart."""
    fits = [Fit(terrain, rung.counts) for rung in rungs]
    savings = np.array([np.where(fit.groups > 1, fit.saving(), -np.inf) for fit in fits])
    level_cut = savings.argmax(axis=0)
    near = _cut(
        terrain, rungs, [level_cut[rung.counts.region] == height for height, rung in enumerate(rungs)]
    )[1]
    best = fits[0].shares(near)
    keep = [np.ones(len(best), bool)]
    for rung, fit in zip(rungs[1:], fits[1:], strict=True):
        own, children = fit.shares(near), sum_by(rung.groups, best)
        keep.append((own >= children) & (fit.groups > 1)[rung.counts.region])
        best = np.where(keep[-1], own, children)
    return _cut(terrain, rungs, keep)


def _cut(terrain: Terrain, rungs: list[Rung], keep: list[Flags]) -> tuple[Ids, Fit]:
    """The partition in which each node has the highest of its groups that `keep` marks."""
    labels = np.full(len(keep[-1]), -1, np.int32)
    kept, count = [], 0
    for rung, marked in zip(reversed(rungs), reversed(keep), strict=True):
        new = np.flatnonzero(marked & (labels < 0))
        labels[new] = count + np.arange(len(new))
        count += len(new)
        kept.append([column[new] for column in rung.counts])
        labels = labels[rung.groups]
    return labels, Fit(terrain, Tally(*map(np.concatenate, zip(*kept, strict=True))))
