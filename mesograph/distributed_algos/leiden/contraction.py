"""Merging groups of nodes: each block sums its own rows, and hands the sums to their new blocks."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.graph.blocks import block_bounds, spans
from mesograph.distributed_algos.leiden import kernels
from mesograph.distributed_algos.leiden.level import NO_IDS, Level, Links, group_sums, links_of
from mesograph.engine.runner import Held, Runner, hold


class Piece(NamedTuple):
    """What one block adds to some rows of the next level."""

    groups: Ids
    lengths: Counts
    indices: Ids
    weights: NDArray[Any]


def contract(level: Level, groups: Ids, runner: Runner) -> Level:
    """The next level, with a node for each group. Groups are numbered from 0, without gaps."""
    mass = group_sums(groups, level.mass.get())
    merged = merge_groups(level.blocks, links_of, groups, mass.sum(axis=1), runner)
    return Level(*merged, runner.share(mass), level.weight)


def merge_groups(
    blocks: list[Held[Any]], read: Callable[[Held[Any]], Links], groups: Ids, work: Floats, runner: Runner
) -> tuple[list[Held[Links]], Counts, int]:
    """Add up rows and columns by group, into blocks, bounds and entries. `work` sizes each group."""
    if len(blocks) == 1:  # nothing is exchanged, and small graphs spend much of their time here
        [(block, size)] = runner.map(partial(_merge_whole, read, runner.share(groups), len(work)), blocks)
        return [block], np.array([0, len(work)]), size
    done = np.cumsum(work)
    cuts = np.unique(
        [0, *np.searchsorted(done, np.arange(1, len(blocks)) * (done[-1] / len(blocks))), len(work)]
    )
    pieces, sizes = zip(*runner.map(partial(_split, read, runner.share(groups), cuts), blocks), strict=True)
    # Neighbouring slices are joined, since the graph has shrunk.
    joined = block_bounds(np.sum(sizes, axis=0))
    bounds = cuts[joined]
    incoming = [[piece for row in pieces for piece in row[span]] for span in spans(joined)]
    merged, entries = zip(*runner.map(partial(_assemble, len(work)), spans(bounds), incoming), strict=True)
    return list(merged), bounds, sum(entries)


def _merge(links: Links, row_groups: Ids, renumber: Ids, count: int) -> Piece:
    keys = np.sort((row_groups.astype(np.int64) << 32) | np.arange(len(row_groups)))
    ordered = (keys >> 32).astype(np.int32)
    groups = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
    room = min(len(links.indices), len(groups) * count)
    indptr, indices, weights = (
        np.zeros(len(groups) + 1, np.int64),
        np.empty(room, np.int32),
        np.empty(room, links.weights.dtype),
    )
    slot, sums = np.full(count, -1, np.int32), np.zeros(min(room, count))
    kernels.merge_rows(*links[1:], keys, renumber, slot, sums, indptr, indices, weights)
    for array in (indices, weights):
        array.resize(indptr[-1], refcheck=False)
    return Piece(groups, indptr[1:] - indptr[:-1], indices, weights)


def _merge_block(
    read: Callable[[Held[Any]], Links], groups: Held[Ids], count: int, block: Held[Any]
) -> Piece:
    links, labels = read(block), groups.get()
    return _merge(links, labels[links.nodes], labels, count)


def _merge_whole(
    read: Callable[[Held[Any]], Links], groups: Held[Ids], count: int, block: Held[Any]
) -> tuple[Held[Links], int]:
    merged = _merge_block(read, groups, count, block)
    return hold(_as_links(0, merged)), len(merged.indices)


def _split(
    read: Callable[[Held[Any]], Links], groups: Held[Ids], cuts: Counts, block: Held[Any]
) -> tuple[list[Held[Piece]], Counts]:
    merged = _merge_block(read, groups, int(cuts[-1]), block)
    row_cuts = np.searchsorted(merged.groups, cuts)
    entry_cuts = np.concatenate([[0], np.cumsum(merged.lengths)])[row_cuts]
    pieces = [
        hold(
            Piece(merged.groups[rows], merged.lengths[rows], merged.indices[entries], merged.weights[entries])
        )
        for rows, entries in zip(spans(row_cuts), spans(entry_cuts), strict=True)
    ]
    return pieces, np.diff(entry_cuts)


def _assemble(count: int, span: slice, pieces: list[Held[Piece]]) -> tuple[Held[Links], int]:
    whole = Piece(*map(np.concatenate, zip(*(piece.get() for piece in pieces), strict=True)))
    if len(pieces) > 1:
        whole = _merge(_as_links(0, whole), whole.groups, NO_IDS, count)
    return hold(_as_links(span.start, whole)), len(whole.indices)


def _as_links(first: int, piece: Piece) -> Links:
    return Links(first, np.concatenate([[0], np.cumsum(piece.lengths)]), piece.indices, piece.weights)
