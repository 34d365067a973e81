"""The partition of a terrain with the shortest description."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Flags, Floats, Ids, sum_by
from mesograph.distributed_algos.components import largest_first
from mesograph.distributed_algos.multilevel.contraction import contract
from mesograph.distributed_algos.multilevel.level import inner_weights
from mesograph.distributed_algos.multilevel.moves import move
from mesograph.distributed_algos.multilevel.optimiser import (
    SMALL_ENTRIES,
    connected,
    cycle,
    first_cycle,
    numbered,
    optimise,
)
from mesograph.distributed_algos.runner import Runner
from mesograph.distributed_algos.scales.description import Fit, Tally, least_saving, lone_nodes, tally
from mesograph.distributed_algos.scales.terrain import Terrain

LOWEST_RESOLUTION = 0.2
ENOUGH = 2e-3


class Split(NamedTuple):
    labels: Ids
    saving: Floats  # for each region: −inf where it was left whole, and negative where it had better be

    merit: Floats

    @property
    def significant(self) -> Flags:
        return self.saving > least_saving(len(self.saving))


class Rung(NamedTuple):
    groups: Ids  # of the rung below
    counts: Tally


def best_split(terrain: Terrain, seed: int, runner: Runner, *, quick: bool = False) -> Split:
    """The best split of each region, whether or not it beats leaving it whole.

    A `quick` search of a large graph gives up where splits are plainly poor, and refines less.
    """
    level = terrain.level
    small = level.entries < SMALL_ENTRIES
    rungs = runner.once(partial(_ladder, terrain, 2**0.5 if small else 3.0, seed, runner))
    labels, rough = _best_cut(terrain, rungs)
    del rungs
    if quick and not small and not _promising(rough):
        whole = np.full(len(terrain.weight), -np.inf)
        return Split(terrain.region, whole, whole)
    best, resolution = polished(terrain, labels, seed, runner)
    if not small:
        # Where moving nodes added next to nothing, the merges were right and a cycle would add nothing.
        if quick or 0 < best.saving.sum() < 1.005 * rough.saving().sum():
            return best
        if best.saving.max() > 0:
            again = cycle(level, best.labels, resolution, seed, runner)
        else:  # merging can lock in noise where a few large communities are barely visible
            again = optimise(level, 1.0, seed, runner)
        return better(terrain, best, polished(terrain, again, seed, runner)[0])
    for factor in 2 ** np.arange(-2, 1.6, 0.5):
        tried = resolution * factor
        labels = cycle(level, first_cycle(level, tried, seed, runner).labels, tried, seed, runner)
        best = better(terrain, best, polished(terrain, labels, seed, runner)[0])
        seed += 1
    return best


def _promising(fit: Fit) -> bool:
    """Whether polishing could make splits worth having in a good part of the graph."""
    close = (fit.groups > 1) & (fit.saving() > -0.05 * fit.edges)
    return bool(fit.nodes[close].sum() > 0.25 * fit.nodes.sum())


def polished(terrain: Terrain, labels: Ids, seed: int, runner: Runner) -> tuple[Split, float]:
    """Move nodes to their most probable community. Also gives the resolution that the outcome amounts to."""
    for _ in range(2):
        labels = likeliest_moves(terrain, labels, seed, runner)
    labels = connected(terrain.level, labels, runner)
    fit = Fit(terrain, tally(terrain, labels, runner))
    saving, merit = (np.where(fit.groups > 1, each, -np.inf) for each in (fit.saving(), fit.merit()))
    return Split(labels, saving, merit), fit.resolution()


def likeliest_moves(
    terrain: Terrain, labels: Ids, seed: int, runner: Runner, waiting: Flags | None = None
) -> Ids:
    """Fit the model to the partition, and move nodes under it."""
    level, labels = terrain.level, largest_first(labels)
    terms = Fit(terrain, tally(terrain, labels, runner)).move_terms()
    return move(
        level, labels, 1.0, seed, runner, enough=ENOUGH * level.weight, waiting=waiting, terms=terms
    ).labels


def better(terrain: Terrain, first: Split, second: Split) -> Split:
    """Region by region: by merit where both are significant, and otherwise by saving."""
    wins = np.where(
        first.significant & second.significant, second.merit > first.merit, second.saving > first.saving
    )
    labels = mixed(wins[terrain.region], second.labels, first.labels)
    return Split(
        labels, np.where(wins, second.saving, first.saving), np.where(wins, second.merit, first.merit)
    )


def mixed(choose: Flags, chosen: Ids, other: Ids) -> Ids:
    """The communities of `chosen` where `choose` is set, and those of `other` elsewhere."""
    return largest_first(np.where(choose, chosen + other.max() + 1, other))


def _ladder(terrain: Terrain, step: float, seed: int, runner: Runner) -> list[Rung]:
    """Nested partitions, fine to coarse: merge communities while the resolution falls."""
    level, counts = terrain.level, lone_nodes(terrain)
    # Two neighbours join below about nodes / degree. Starting well under that lets whole groups form at once.
    resolution = max(float(np.bincount(terrain.region).max()) * level.nodes / max(level.entries, 1) / 16, 8.0)
    rungs = [Rung(np.arange(level.nodes, dtype=np.int32), counts)]
    while resolution >= LOWEST_RESOLUTION and level.nodes > len(terrain.weight):
        runner.tell(f"{level.nodes:,} groups at resolution {resolution:.3g}")
        alone = np.arange(level.nodes, dtype=np.int32)
        labels = move(
            level, alone, resolution, seed + len(rungs), runner, enough=ENOUGH * level.weight
        ).labels
        groups, _ = numbered(labels, labels)
        resolution /= step
        if groups.max() + 1 < level.nodes:
            level = contract(level, groups, runner)
            counts = counts.merged(groups, inner_weights(level, alone[: level.nodes], runner))
            rungs.append(Rung(groups, counts))
    return rungs[1:] or rungs


def _best_cut(terrain: Terrain, rungs: list[Rung]) -> tuple[Ids, Fit]:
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
