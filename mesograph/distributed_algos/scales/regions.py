"""The graph as the search sees it: undirected, without loops, and made of regions that no edge joins.

A region is a component, or the inside of a community. Each has a null model of its own.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids, Singles
from mesograph.distributed_algos.compiled import kernel, weight_at
from mesograph.distributed_algos.graph.blocks import spans
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.leiden.level import Level, Links, links_of, round_to_grid
from mesograph.engine.runner import Held, Runner, hold


class Moments(NamedTuple):
    """Sums over each region's edges, counting each from both ends."""

    entries: Floats
    weight: Floats
    squares: Floats  # of the weights


class Regions(NamedTuple):
    level: Level
    region: Ids
    strength: Floats
    moments: Moments


def component_regions(level: Level, component: Ids, runner: Runner) -> Regions:
    """The graph with its components as regions."""
    sums, loops = zip(*runner.map(_row_moments, level.blocks), strict=True)
    if any(loops):
        nodes = np.arange(level.nodes, dtype=np.int32)
        return component_regions(_select(level, nodes, runner, inside=False), component, runner)
    strength, moments = np.empty(level.nodes), Moments(*np.zeros((3, int(component.max()) + 1)))
    for span, piece in zip(spans(level.bounds), sums, strict=True):
        by_node = np.broadcast_to(piece, (3, piece.shape[1]))
        strength[span] = by_node[1]
        for total, values in zip(moments, by_node, strict=True):
            np.add.at(total, component[span], values.astype(float, copy=False))
    del sums
    mass = strength / np.sqrt(np.maximum(moments.weight, np.finfo(float).tiny))[component]
    round_to_grid(mass)
    level = level._replace(mass=runner.share(mass[:, None]), weight=float(moments.weight.sum()))
    return Regions(level, component, strength, moments)


def insides(regional: Regions, labels: Ids, runner: Runner) -> Regions:
    """Each community as a region of its own."""
    return component_regions(_select(regional.level, labels, runner, inside=True), labels, runner)


def capped(regional: Regions, most: float, runner: Runner) -> Regions:
    """The graph with each weight of `most` or more as one edge, and a lighter one as a part of one.

    With 0, that is the pattern of edges alone.
    """
    blocks = runner.map(partial(_cap, most), regional.level.blocks)
    view = component_regions(regional.level._replace(blocks=blocks), regional.region, runner)
    weight = view.moments.weight
    return view._replace(moments=Moments(weight, weight, weight))


def label_of_groups(groups: Ids, labels: NDArray[Any]) -> NDArray[Any]:
    """Each group's label, where the labels are constant on groups."""
    result = np.zeros(int(groups.max()) + 1, labels.dtype)
    result[groups] = labels
    return result


def mixed(choose: Flags, chosen: Ids, other: Ids) -> Ids:
    """The communities of `chosen` where `choose` is set, and those of `other` elsewhere."""
    return largest_first(np.where(choose, chosen + other.max() + 1, other))


def _cap(most: float, block: Held[Any]) -> Held[Links]:
    links = links_of(block)
    return hold(links._replace(weights=np.minimum(links.weights / most, 1) if most else links.weights[:0]))


def _row_moments(block: Held[Any]) -> tuple[NDArray[Any], bool]:
    """Without weights the three sums are alike, and the driver is sent only one."""
    links = links_of(block)
    sums = np.zeros((3, len(links.indptr) - 1))
    looped = _sum_rows(*links, sums)
    return (sums if len(links.weights) else sums[:1].astype(np.int32)), looped


@kernel
def _sum_rows(first: int, indptr: Counts, indices: Ids, weights: Singles, sums: Floats) -> bool:
    """Each row's sums of 1, w and w². Returns whether there is a loop."""
    looped = False
    for row in range(len(indptr) - 1):
        total = squares = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            weight = weight_at(weights, entry)
            total += weight
            squares += weight * weight
            looped |= indices[np.uint64(entry)] == first + row
        sums[0, row], sums[1, row], sums[2, row] = indptr[row + 1] - indptr[row], total, squares
    return looped


def _select(level: Level, labels: Ids, runner: Runner, *, inside: bool) -> Level:
    task = partial(_select_links, runner.share(labels), inside)
    blocks, entries = zip(*runner.map(task, level.blocks), strict=True)
    return level._replace(blocks=list(blocks), entries=sum(entries))


def _select_links(labels: Held[Ids], inside: bool, block: Held[Any]) -> tuple[Held[Links], int]:
    links = links_of(block)
    own = np.repeat(labels.get()[links.nodes], np.diff(links.indptr))
    kept = np.flatnonzero((labels.get()[links.indices] == own) == inside)
    weights = links.weights[kept] if len(links.weights) else links.weights
    return hold(Links(links.first, np.searchsorted(kept, links.indptr), links.indices[kept], weights)), len(
        kept
    )
