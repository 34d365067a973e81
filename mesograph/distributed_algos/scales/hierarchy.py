"""Making scales nest exactly."""

import math
from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Flags, Ids
from mesograph.distributed_algos.leiden.contraction import contract
from mesograph.distributed_algos.leiden.count import natural_resolution
from mesograph.distributed_algos.leiden.moves import move
from mesograph.distributed_algos.leiden.optimiser import connected, cycle
from mesograph.distributed_algos.partitions.profile import intersection, parents
from mesograph.distributed_algos.scales.description import Fit, tally
from mesograph.distributed_algos.scales.judging import ODDS, polished
from mesograph.distributed_algos.scales.regions import (
    Regions,
    component_regions,
    insides,
    label_of_groups,
    mixed,
)
from mesograph.engine.runner import Runner

FINER_REFITS = 2  # a finer scale can go on gaining a little for many more, at several times the cost


def nested(
    regional: Regions, scales: list[Ids], anchor: int, seed: int, runner: Runner, *, fresh: bool
) -> list[Ids]:
    """Scales from coarse to fine, made to nest. The one at `anchor` stays as it is.

    Of `fresh` scales, a finer one is polished, and a coarser one is made only if it is significant: otherwise
    it repeats the one below. Other scales change as little as may be.
    """
    scales, entries = list(scales), regional.level.entries
    if anchor:
        above = partial(_made_of, regional, scales[anchor], scales[:anchor], fresh, seed)
        scales[:anchor] = runner.once(partial(runner.drive, above, entries))
    for index in range(anchor + 1, len(scales)):
        below = partial(_inside, regional, scales[index - 1], scales[index], fresh, seed)
        scales[index] = runner.once(partial(runner.drive, below, entries))
    return scales


def broken_off(pieces: Ids, labels: Ids) -> Flags:
    """Marks the nodes whose piece is under half of their community."""
    minor: Flags = 2 * np.bincount(pieces)[pieces] < np.bincount(labels)[labels]
    return minor


def _inside(regional: Regions, coarse: Ids, fine: Ids, fresh: bool, seed: int, runner: Runner) -> Ids:
    """`fine`, inside `coarse`. Nodes that this cuts off move, and a split that gains nothing is not made."""
    inner = insides(regional, coarse, runner)
    strays = None if fresh else parents(fine, coarse)[fine] != coarse
    labels = polished(inner, intersection(coarse, fine), seed, runner, strays, refits=FINER_REFITS)
    fit = Fit(tally(inner, labels, runner), inner.moments)
    if fresh and fit.saving().sum() > 0:  # then the model holds, and says which resolution suits
        resolution = natural_resolution(inner.level, labels, runner)
        labels = connected(inner.level, cycle(inner.level, labels, resolution, seed, runner), runner)
    return mixed((fit.inner > fit.expected)[coarse], labels, coarse)


def _made_of(
    regional: Regions, fine: Ids, scales: list[Ids], fresh: bool, seed: int, runner: Runner
) -> list[Ids]:
    """Coarser scales, of whole communities of `fine`. Those that this cuts off join a neighbour."""
    made: list[Ids] = []
    level = contract(regional.level, fine, runner)
    for coarse in reversed(scales):
        merged = parents(fine, coarse)
        pieces = connected(level, merged, runner)
        cut_off = label_of_groups(fine, broken_off(pieces[fine], merged[fine]))
        resolution = natural_resolution(level, pieces, runner)
        moved = move(level, pieces, resolution, seed, runner, enough=np.inf, waiting=cut_off).labels
        groups, region = connected(level, moved, runner), label_of_groups(fine, regional.region)
        if not fresh or _explains_ties(regional, component_regions(level, region, runner), groups, runner):
            level, fine = contract(level, groups, runner), groups[fine]
        made.append(fine)
    return made[::-1]


def _explains_ties(regional: Regions, between: Regions, groups: Ids, runner: Runner) -> bool:
    """By the edges between communities alone: a scale gets no credit for what a finer one explains."""
    unit = regional.moments.weight / np.maximum(regional.moments.entries, 1)
    counts = tally(between, groups, runner)
    are_components = len(counts.size) == len(unit) > 1
    return are_components or bool(Fit(counts, between.moments, unit).saving().max() > math.log(ODDS))
