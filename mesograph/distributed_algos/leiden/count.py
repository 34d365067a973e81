"""Partitions with a given number of communities, for any number."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mesograph.distributed_algos.arrays import Floats, Ids
from mesograph.distributed_algos.graph.components import joined_by, largest_first
from mesograph.distributed_algos.leiden.contraction import contract
from mesograph.distributed_algos.leiden.level import Level, expected_weight, inner_weight, links_of
from mesograph.distributed_algos.leiden.moves import move
from mesograph.distributed_algos.leiden.optimiser import ENOUGH_BACK, connected, optimise
from mesograph.engine.runner import Held, Runner

MOST_TRIES = 10
CLOSE_ENOUGH = 1.1


def with_count(
    level: Level,
    count: int,
    seed: int,
    runner: Runner,
    resolution: float = 1.0,
    judge: Callable[[Ids], float] | None = None,
) -> Ids:
    """No community spans two components, so there are never fewer communities than components.

    Fewer than `resolution` gives are had by merging. A lower resolution finds uneven groups, but on most real
    graphs only cuts off the fringe, so it is tried only where a `judge` can score the two.
    """
    labels = runner.once(partial(optimise, level, resolution, seed, runner))
    if labels.max() + 1 < count:
        return _by_resolution(level, labels, count, seed, runner, resolution)
    coarse = contract(level, labels, runner)
    groups = settle(coarse, np.arange(coarse.nodes, dtype=np.int32), count, seed, runner, resolution)
    merged = settle(level, groups[labels], count, seed, runner, resolution)
    if judge is None or merged.max() + 1 > count or count in (1, coarse.nodes):
        return merged
    return max(merged, _by_resolution(level, labels, count, seed, runner, resolution), key=judge)


def _by_resolution(
    level: Level, labels: Ids, count: int, seed: int, runner: Runner, resolution: float
) -> Ids:
    """From the `labels` of this resolution, seek one that gives a few too many, and merge those away."""
    above = (math.inf, np.arange(level.nodes, dtype=np.int32))
    below = 0.0
    for attempt in range(MOST_TRIES):
        if attempt:
            labels = runner.once(partial(optimise, level, resolution, seed, runner))
        found = int(labels.max()) + 1
        runner.tell(f"{found:,} communities at resolution {resolution:.3g}")
        if found >= count:
            above = (resolution, labels)
            if found <= CLOSE_ENOUGH * count:
                break
        else:
            below = resolution
        if below and above[0] < math.inf:
            resolution = math.sqrt(below * above[0])
        elif below:
            resolution *= max(2.0, (count / found) ** 1.3)
        else:
            resolution /= 2
    return settle(level, above[1], count, seed, runner, min(above[0], resolution))


def settle(
    level: Level, labels: Ids, count: int, seed: int, runner: Runner, resolution: float | None = None
) -> Ids:
    """Polish by local moves, ending with `count` connected communities if there are that many pieces."""
    if resolution is None:
        resolution = natural_resolution(level, labels, runner)
    labels = merge_down(level, largest_first(labels), count, resolution, runner)
    labels = move(
        level, labels, resolution, seed, runner, enough=ENOUGH_BACK * level.weight, keep_count=True
    ).labels
    return merge_down(level, connected(level, labels, runner), count, resolution, runner)


def natural_resolution(level: Level, labels: Ids, runner: Runner) -> float:
    """The resolution at which modularity is the likelihood of this partition's densities (Newman, 2016)."""
    inner, expected = inner_weight(level, labels, runner), expected_weight(level.mass.get(), labels)
    slack = 1e-6 * level.weight + 1e-300
    inside = (inner + slack) / (expected + slack)
    outside = (max(level.weight - inner, 0) + slack) / (max(level.weight - expected, 0) + slack)
    return float((inside - outside) / math.log(inside / outside)) if inside > 1.01 * outside else 1.0


def merge_down(level: Level, labels: Ids, count: int, resolution: float, runner: Runner) -> Ids:
    """Merge neighbouring communities, those that lose least first, until `count` are left or none touch."""
    groups = labels
    while (found := int(groups.max()) + 1) > count:
        level = contract(level, groups, runner)
        offers = runner.map(partial(_best_partners, level.mass, resolution), level.blocks)
        nodes, partners, gains = map(np.concatenate, zip(*offers, strict=True))
        if not len(nodes):
            break
        # Offers go stale as neighbours merge, so only the best of them are taken in one round.
        # Ties are shuffled, or equal neighbours would merge in one long chain.
        order = np.lexsort((np.random.default_rng(found).random(len(gains)), -gains))
        taken = order[: max(1, min((found - count + 1) // 2, found // 4))]
        partner = np.arange(found, dtype=np.int32)
        partner[nodes[taken]] = partners[taken]
        groups = joined_by(partner)
        labels = groups[labels]
    return largest_first(labels)


def _best_partners(mass: Held[Floats], resolution: float, block: Held[Any]) -> tuple[Ids, Ids, Floats]:
    links = links_of(block)
    proper = links.sources != links.indices
    sources, targets = links.sources[proper], links.indices[proper]
    outgoing, incoming = mass.get()[:, 0], mass.get()[:, -1]
    expected = (outgoing[sources] * incoming[targets] + incoming[sources] * outgoing[targets]) / 2
    gains = links.weights[proper] - resolution * expected
    best = np.full(len(outgoing), -np.inf)
    np.maximum.at(best, sources, gains)
    winners = np.flatnonzero(gains == best[sources])
    winners = winners[np.flatnonzero(np.diff(sources[winners], prepend=-1))]
    return sources[winners], targets[winners], gains[winners]
