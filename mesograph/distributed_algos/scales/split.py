"""The partition of some regions with the shortest description."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Flags, Floats, Ids
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.leiden.moves import Moved, move
from mesograph.distributed_algos.leiden.optimiser import (
    SMALL_ENTRIES,
    connected,
    cycle,
    first_cycle,
    optimise,
)
from mesograph.distributed_algos.scales.description import Fit, least_saving, tally
from mesograph.distributed_algos.scales.ladder import ENOUGH, best_cut, ladder
from mesograph.distributed_algos.scales.regions import Regions
from mesograph.engine.runner import Runner

NEAR_BEST = 0.85  # of the best saving: other things may decide among partitions that reach this


class Split(NamedTuple):
    labels: Ids
    saving: Floats  # for each region: −inf where it was left whole, and negative where it had better be
    merit: Floats

    @property
    def significant(self) -> Flags:
        return self.saving > least_saving(len(self.saving))


def best_split(regional: Regions, seed: int, runner: Runner, *, quick: bool = False) -> Split:
    """The best split of each region, whether or not it beats leaving it whole.

    A `quick` search of a large graph gives up where splits are plainly poor, and refines less.
    """
    return runner.drive(partial(_best_split, regional, seed, quick), regional.level.entries)


def _best_split(regional: Regions, seed: int, quick: bool, runner: Runner) -> Split:
    level = regional.level
    small = level.entries < SMALL_ENTRIES
    labels, rough = best_cut(regional, ladder(regional, seed, runner))
    if quick and not small and not _promising(rough):
        whole = np.full(len(regional.weight), -np.inf)
        return Split(regional.region, whole, whole)
    best, resolution = polished(regional, labels, seed, runner)
    if not small:
        # Where moving nodes added next to nothing, the merges were right and a cycle would add nothing.
        if quick or 0 < best.saving.sum() < 1.005 * rough.saving().sum():
            return best
        if best.saving.max() > 0:
            again = cycle(level, best.labels, resolution, seed, runner)
        else:  # merging can lock in noise where a few large communities are barely visible
            again = optimise(level, 1.0, seed, runner)
        return best_of(regional, [best, polished(regional, again, seed, runner)[0]])
    splits = [best]
    for factor in 2 ** np.arange(-2, 1.6, 0.5):
        tried = resolution * factor
        labels = cycle(level, first_cycle(level, tried, seed, runner).labels, tried, seed, runner)
        splits.append(polished(regional, labels, seed, runner)[0])
        seed += 1
    return best_of(regional, splits)


def _promising(fit: Fit) -> bool:
    """Whether polishing could make splits worth having in a good part of the graph."""
    close = (fit.groups > 1) & (fit.saving() > -0.05 * fit.edges)
    return bool(fit.nodes[close].sum() > 0.25 * fit.nodes.sum())


def polished(regional: Regions, labels: Ids, seed: int, runner: Runner) -> tuple[Split, float]:
    """Move nodes to their most probable community. Also gives the resolution that the outcome amounts to."""
    enough = 0.0 if regional.level.entries < SMALL_ENTRIES else ENOUGH * regional.level.weight
    for _ in range(2):
        labels, gain = likeliest_moves(regional, labels, seed, runner)
        if gain <= enough:
            break
    labels = connected(regional.level, labels, runner)
    fit = Fit(regional, tally(regional, labels, runner))
    saving, merit = (np.where(fit.groups > 1, each, -np.inf) for each in (fit.saving(), fit.merit()))
    return Split(labels, saving, merit), fit.resolution()


def likeliest_moves(
    regional: Regions, labels: Ids, seed: int, runner: Runner, waiting: Flags | None = None
) -> Moved:
    """Fit the model to the partition, and move nodes under it."""
    level, labels = regional.level, largest_first(labels)
    terms = Fit(regional, tally(regional, labels, runner)).move_terms()
    return move(level, labels, 1.0, seed, runner, enough=ENOUGH * level.weight, waiting=waiting, terms=terms)


def best_of(regional: Regions, splits: list[Split]) -> Split:
    """Region by region: by merit among significant splits that come near the best saving, else by saving."""
    savings, merits = np.array([each.saving for each in splits]), np.array([each.merit for each in splits])
    near = np.array([each.significant for each in splits]) & (savings >= NEAR_BEST * savings.max(axis=0))
    winner = np.where(near.any(axis=0), np.where(near, merits, -np.inf), savings).argmax(axis=0)
    labels = splits[0].labels
    for index in np.unique(winner[winner > 0]):
        labels = mixed((winner == index)[regional.region], splits[index].labels, labels)
    regions = np.arange(len(winner))
    return Split(labels, savings[winner, regions], merits[winner, regions])


def mixed(choose: Flags, chosen: Ids, other: Ids) -> Ids:
    """The communities of `chosen` where `choose` is set, and those of `other` elsewhere."""
    return largest_first(np.where(choose, chosen + other.max() + 1, other))
