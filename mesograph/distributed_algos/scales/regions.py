"""The graph as the search sees it: undirected, without loops, and made of regions that no edge joins.

A region is a component, or the inside of a community. Each has a null model of its own.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids, Singles
from mesograph.distributed_algos.compiled import kernel, prefetch_ahead, weight_at
from mesograph.distributed_algos.graph.blocks import BlockGraph, Rows, spans
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.leiden.kernels import add_up
from mesograph.distributed_algos.leiden.level import (
    NO_IDS,
    Level,
    Links,
    Reader,
    links_of,
    mean_weight,
    round_to_grid,
    symmetric_links,
)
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


def graph_regions(graph: BlockGraph, component: Ids, runner: Runner) -> Regions:
    """The graph with its components as regions. Its weights are those of `first_level`."""
    read = partial(_symmetric, mean_weight(graph, runner))
    return _regions(graph.blocks, graph.bounds, read, component, NO_IDS, runner)


def component_regions(level: Level, component: Ids, runner: Runner) -> Regions:
    """The same from a level."""
    return _regions(level.blocks, level.bounds, links_of, component, NO_IDS, runner)


def insides(regional: Regions, labels: Ids, runner: Runner) -> Regions:
    """Each community as a region of its own."""
    return _regions(regional.level.blocks, regional.level.bounds, links_of, labels, labels, runner)


def _regions(
    blocks: list[Held[Any]], bounds: Counts, read: Reader, region: Ids, within: Ids, runner: Runner
) -> Regions:
    # Blocks add up each run of nodes of one region, which is next to nothing to send where one is giant.
    runs = [np.flatnonzero(np.diff(region[span], prepend=-1)) for span in spans(bounds)]
    found = runner.map(partial(_block_regions, read, runner.share(within)), blocks, runs)
    kept, strengths, sums = zip(*found, strict=True)
    strength, totals = np.concatenate(strengths), np.zeros((int(region.max()) + 1, 3))
    for span, starts, piece in zip(spans(bounds), runs, sums, strict=True):
        add_up(totals, piece, region[span][starts])
    del found, strengths, sums
    moments = Moments(*totals.T.copy())
    mass = np.sqrt(np.maximum(moments.weight, np.finfo(float).tiny)).take(region)
    round_to_grid(np.divide(strength, mass, out=mass))
    entries, weight = round(moments.entries.sum()), float(moments.weight.sum())
    return Regions(
        Level(list(kept), bounds, entries, runner.share(mass[:, None]), weight), region, strength, moments
    )


def label_of_groups(groups: Ids, labels: NDArray[Any]) -> NDArray[Any]:
    """Each group's label, where the labels are constant on groups."""
    result = np.zeros(int(groups.max()) + 1, labels.dtype)
    result[groups] = labels
    return result


def mixed(choose: Flags, chosen: Ids, other: Ids) -> Ids:
    """The communities of `chosen` where `choose` is set, and those of `other` elsewhere."""
    return largest_first(np.where(choose, chosen + other.max() + 1, other))


def _symmetric(unit: float, block: Held[Rows]) -> Links:
    return symmetric_links(block.get(), unit) if len(block.get().weights) else links_of(block)


def _block_regions(
    read: Reader, within: Held[Ids], block: Held[Any], runs: Counts
) -> tuple[Held[Any], Floats, Floats]:
    """The links that are kept, each node's strength, and each run's moments."""
    links = read(block)
    sums, kept = np.empty((len(links.indptr) - 1, 3)), np.empty(len(links.indices), bool)
    _sum_rows(*links, within.get(), kept, sums)
    if not kept.all():
        indptr = np.concatenate([[0], np.cumsum(sums[:, 0], dtype=np.int64)])
        links = Links(links.first, indptr, links.indices[kept], links.weights[kept[: len(links.weights)]])
    # The block itself where it serves, or Dask would count its memory twice.
    same = links.indices is block.get().indices and (read is links_of or not len(links.weights))
    return block if same else hold(links), sums[:, 1].copy(), np.add.reduceat(sums, runs)


@kernel
def _sum_rows(
    first: int, indptr: Counts, indices: Ids, weights: Singles, within: Ids, kept: Flags, sums: Floats
) -> None:
    """Mark the entries that are no loops, and stay `within` if that is given. Add up their 1, w and w²."""
    for row in range(len(indptr) - 1):
        count = total = squares = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            other = indices[np.uint64(entry)]
            keep = other != first + row
            if len(within):
                prefetch_ahead(within, indices, entry)
                keep &= within[np.uint64(other)] == within[first + row]
            kept[np.uint64(entry)] = keep
            weight = weight_at(weights, entry) * keep
            count += keep
            total += weight
            squares += weight * weight
        sums[row, 0], sums[row, 1], sums[row, 2] = count, total, squares
