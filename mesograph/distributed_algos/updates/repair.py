"""Updating a partition: move the nodes whose edges changed, and search afresh where much has changed."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Flags, Floats, Ids, sum_by
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.leiden.count import natural_resolution
from mesograph.distributed_algos.leiden.level import Level, inner_weights
from mesograph.distributed_algos.leiden.moves import move
from mesograph.distributed_algos.scales.hierarchy import broken_off
from mesograph.distributed_algos.scales.regions import label_of_groups
from mesograph.distributed_algos.updates.regrouping import Resolutions, Stakes, lifts, move_terms, regrouped
from mesograph.distributed_algos.updates.resolution import own_resolutions
from mesograph.distributed_algos.updates.views import holding, reconnected, rows_of, strengthened
from mesograph.engine.runner import Runner

# The modularity that a split or a merge must gain, for each share of the graph that it moves: in a community
# that has hardly changed, in one that has changed much, and in one whose change stands out.
CALM_PRICE, WORN_PRICE, LOW_PRICE = 0.08, 0.04, 0.02
COARSE = 3.0  # times those prices, where whole communities are the nodes
# A community is searched once in the time that this share of it changes, on average, and at once if it has
# changed so many times more than the graph has.
WEAR, STANDING_OUT = 0.12, 4.0
FREE_ENTRIES = 1 << 17  # so many can be searched in no time
MANY_NEW = 0.05  # of the nodes
HOLDING_LIFT = 0.75  # of a community's lift: at a higher resolution, even a clique would drive its nodes away
ENOUGH = 1e-4  # of the total weight: sweeps stop once they gain less


class Change(NamedTuple):
    """For each node of a level."""

    share: Floats  # of its weight that is known to have changed, from 0 to 1
    size: Floats  # the graph's nodes in it


class Updated(NamedTuple):
    labels: Ids
    resolutions: Resolutions


def with_new_alone(earlier: Ids) -> Ids:
    """Each node that has −1 becomes a community."""
    labels, new = earlier.copy(), np.flatnonzero(earlier < 0)
    labels[new] = earlier.max() + 1 + np.arange(len(new))
    return largest_first(labels)


def updated(
    level: Level,
    earlier: Ids,
    change: Change,
    resolutions: Resolutions | None,
    seed: int,
    runner: Runner,
    *,
    inner: Floats | None = None,
    most: float = np.inf,
    spread: bool = True,
) -> Updated:
    """`earlier` has −1 for a node without a community. Without `resolutions`, the partition's own are found.

    `inner` is each node's weight to its earlier community. Without `spread`, only the nodes that have none
    move singly: the others are large, and must gain their stake.
    """
    new, labels = earlier < 0, with_new_alone(earlier)
    mass = level.mass.get().sum(axis=1)
    if inner is None:
        inner = inner_weights(level, labels, runner)
    if new.mean() > MANY_NEW or (new.any() and not spread):
        placing = resolutions.merging if resolutions else natural_resolution(level, labels, runner) / 2
        labels = _moved(rows_of(level, new, runner), labels, inner, placing, new, seed, runner)
        inner = inner_weights(level, labels, runner)
    if resolutions is None:
        worn = _mean_by(labels, change.share, mass)
        resolutions = runner.once(partial(own_resolutions, level, labels, worn, seed, runner))

    # Where no one resolution gave the partition, many nodes would move with no change at all. So they count
    # their ties to their community up to twice, and less so as more has changed.
    loyalty = min(float(np.log(resolutions.merging / resolutions.splitting)), 1.0) if spread else 0.0
    loyalty *= 1 - float(change.share.mean())
    loyal = strengthened(level, labels, 1 + loyalty, runner) if loyalty else level

    def settled(before: Ids, labels: Ids, inner: Floats, waiting: Flags, seed: int) -> tuple[Ids, Flags]:
        """After moves, and connected. Also marks the nodes that this cut off."""
        if spread:
            labels = _moved(loyal, labels, inner, resolutions.merging, waiting, seed, runner)
        pieces = reconnected(level, labels, waiting | _differing(before, labels), runner)
        return pieces, broken_off(pieces, labels)

    labels, cut_off = runner.once(partial(settled, labels, labels, inner, change.share > 0, seed + 1))
    due, price = _due(level, labels, np.where(cut_off, 1.0, change.share), mass, seed)
    if not due.any():
        return Updated(labels, resolutions)
    price = np.where(new | cut_off, 0.0, price) * (1 if spread else COARSE)
    stake = price * mass * (level.weight / (2 * mass.sum() or 1.0))
    search = partial(regrouped, level, labels, due, Stakes(stake, change.size), resolutions, most, seed + 2)
    found = runner.once(partial(search, runner))
    if (altered := _differing(labels, found)).any():
        inner = inner_weights(rows_of(level, altered, runner), found, runner) + np.where(altered, 0, inner)
        found, _ = runner.once(partial(settled, labels, found, inner, altered, seed + 3))
    return Updated(found, resolutions)


def _moved(
    level: Level, labels: Ids, inner: Floats, resolution: float, waiting: Flags, seed: int, runner: Runner
) -> Ids:
    terms = move_terms(np.minimum(resolution, np.maximum(HOLDING_LIFT * lifts(level, labels, inner), 1.0)))
    moves = partial(
        move, level, labels, 1.0, seed, enough=ENOUGH * level.weight, waiting=waiting, terms=terms
    )
    return largest_first(runner.drive(moves, level.entries).labels)


def _differing(before: Ids, after: Ids) -> Flags:
    """Marks the nodes whose community has gained or lost a node."""
    lost = holding(before, label_of_groups(before, after)[before] != after)
    return lost | holding(after, label_of_groups(after, before)[after] != before)


def _mean_by(labels: Ids, values: Floats, mass: Floats) -> Floats:
    return sum_by(labels, values * mass) / np.maximum(sum_by(labels, mass), np.finfo(float).tiny)


def _due(level: Level, labels: Ids, share: Floats, mass: Floats, seed: int) -> tuple[Flags, Floats]:
    """The nodes of the communities to search, and each node's price.

    Drawing lots spares a record of each one's changes so far.
    """
    worn, usual = _mean_by(labels, share, mass), float(share @ mass / (mass.sum() or 1.0))
    lots = np.random.default_rng([seed, level.entries, int(np.count_nonzero(share))]).random(len(worn))
    wear = min(WEAR, usual * level.entries / FREE_ENTRIES) if level.entries > FREE_ENTRIES else 0.0
    stands_out = worn > max(STANDING_OUT * usual, WEAR / STANDING_OUT)
    price = np.where(stands_out, LOW_PRICE, np.interp(worn, [0, WEAR], [CALM_PRICE, WORN_PRICE]))
    return (stands_out | (worn > lots * wear))[labels], price[labels]
