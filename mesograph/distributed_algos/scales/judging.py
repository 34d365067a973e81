"""What can be said of any given partition, and done for it, at its own scale."""

import math
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Flags, Floats, Ids
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.leiden.moves import Moved, move
from mesograph.distributed_algos.leiden.optimiser import connected
from mesograph.distributed_algos.scales.description import Fit, capped_tallies, tally
from mesograph.distributed_algos.scales.regions import Regions, mixed
from mesograph.engine.runner import Runner

ODDS = 20
REFITS = 10  # at most, for the recommended scale: faint communities firm up slowly
ENOUGH = 2e-3  # of the total weight: sweeps stop once they gain less


class Verdict(NamedTuple):
    saving: float  # nats, over the whole graph
    by_region: Floats

    @property
    def significant(self) -> bool:
        return self.saving > math.log(ODDS)

    @property
    def significant_regions(self) -> Flags:
        """The odds are longer where many regions each get a chance."""
        return self.by_region > math.log(ODDS * len(self.by_region))


def judge(regional: Regions, labels: Ids, runner: Runner) -> Verdict:
    """How far a partition stands out from chance. No community may span two regions.

    In a weighted graph either of two things may show it: which pairs are joined, or how heavily. An edge is
    one observation however heavy it is, so for the second, weights are cut off at what counts as one edge.
    """
    entries, weight, squares = (float(each.sum()) for each in regional.moments)
    labels = largest_first(labels)
    if entries == weight == squares:
        views = [(tally(regional, labels, runner), regional.moments)]
    else:
        views = capped_tallies(regional, labels, squares / weight, runner)
    saving = max(Fit.as_one_region(*view).saving()[0] for view in views)
    by_region = np.array([Fit(*view).saving() for view in views])
    return Verdict(float(saving), by_region.max(axis=0))


def polished(
    regional: Regions, labels: Ids, seed: int, runner: Runner, waiting: Flags | None = None, *, refits: int
) -> Ids:
    """Move nodes to their most probable community, starting with those `waiting`, or with all.

    No resolution is needed, since the model is fitted to the partition. Communities come back connected.
    """
    for _ in range(refits):
        labels, gain = likeliest_moves(regional, labels, seed, runner, waiting)
        if gain <= ENOUGH * regional.level.weight:
            break
    return connected(regional.level, labels, runner)


def settled(regional: Regions, labels: Ids, seed: int, runner: Runner) -> tuple[Ids, Verdict]:
    """Polished and judged. A component is split only on its own evidence, unless it is most of the graph."""
    labels = polished(regional, labels, seed, runner, refits=REFITS)
    verdict = judge(regional, labels, runner)
    split = verdict.significant_regions | (2 * np.bincount(regional.region) > regional.level.nodes)
    if split.all():
        return labels, verdict
    labels = mixed(split[regional.region], labels, regional.region)
    return labels, judge(regional, labels, runner)


def likeliest_moves(
    regional: Regions, labels: Ids, seed: int, runner: Runner, waiting: Flags | None = None
) -> Moved:
    """Fit the model to the partition, and move nodes under it."""
    level, labels = regional.level, largest_first(labels)
    terms = Fit(tally(regional, labels, runner), regional.moments).move_terms()
    return move(level, labels, 1.0, seed, runner, enough=ENOUGH * level.weight, waiting=waiting, terms=terms)
