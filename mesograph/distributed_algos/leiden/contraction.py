"""Merging groups of nodes: each block sums its own rows, and hands the sums to their new blocks."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.graph.blocks import block_bounds, spans
from mesograph.distributed_algos.leiden import kernels
from mesograph.distributed_algos.leiden.level import NO_IDS, Level, Links, Reader, group_sums, links_of
from mesograph.engine.runner import Held, Runner, hold


class Piece(NamedTuple):
    """What one block adds to some rows of the next level."""

    groups: Ids
    lengths: Counts
    loops: NDArray[Any]
    indices: Ids
    weights: NDArray[Any]


type Made = tuple[Held[Links], int, NDArray[Any]]  # a block, its entries and its loops


class Merged(NamedTuple):
    blocks: list[Held[Links]]
    bounds: Counts
    entries: int
    loops: NDArray[Any]  # the weight inside each group


def contract(level: Level, groups: Ids, runner: Runner) -> Level:
    """The next level, with a node for each group. Groups are numbered from 0, without gaps."""
    return contract_with_loops(level, groups, runner)[0]


def contract_with_loops(level: Level, groups: Ids, runner: Runner) -> tuple[Level, Floats]:
    mass = group_sums(groups, level.mass.get())
    blocks, bounds, entries, loops = merge_groups(level.blocks, links_of, groups, mass.sum(axis=1), runner)
    return Level(blocks, bounds, entries, runner.share(mass), level.weight), loops.astype(float)


def merge_groups(blocks: list[Held[Any]], read: Reader, groups: Ids, work: Floats, runner: Runner) -> Merged:
    """Add up rows and columns by group. `work` sizes each group."""
    if len(blocks) == 1:  # nothing is exchanged, and small graphs spend much of their time here
        bounds = np.array([0, len(work)])
        made = runner.map(partial(_merge_whole, read, runner.share(groups), len(work)), blocks)
    else:
        done = np.cumsum(work)
        even = np.arange(1, len(blocks)) * (done[-1] / len(blocks))
        cuts = np.unique([0, *np.searchsorted(done, even), len(work)])
        split = partial(_split, read, runner.share(groups), cuts)
        pieces, sizes = zip(*runner.map(split, blocks), strict=True)
        # Neighbouring slices are joined, since the graph has shrunk.
        joined = block_bounds(np.sum(sizes, axis=0))
        bounds = cuts[joined]
        incoming = [[piece for row in pieces for piece in row[span]] for span in spans(joined)]
        made = runner.map(partial(_assemble, len(work)), spans(bounds), incoming)
    merged, entries, loops = zip(*made, strict=True)
    return Merged(list(merged), bounds, sum(entries), np.concatenate(loops))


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
    loops = np.empty_like(weights, shape=len(groups))
    kernels.merge_rows(*links[1:], keys, renumber, slot, sums, indptr, indices, weights, loops)
    for array in (indices, weights):
        array.resize(indptr[-1], refcheck=False)
    return Piece(groups, indptr[1:] - indptr[:-1], loops, indices, weights)


def _merge_block(read: Reader, groups: Held[Ids], count: int, block: Held[Any]) -> Piece:
    links, labels = read(block), groups.get()
    return _merge(links, labels[links.nodes], labels, count)


def _merge_whole(read: Reader, groups: Held[Ids], count: int, block: Held[Any]) -> Made:
    return _made(0, _merge_block(read, groups, count, block))


def _split(
    read: Reader, groups: Held[Ids], cuts: Counts, block: Held[Any]
) -> tuple[list[Held[Piece]], Counts]:
    merged = _merge_block(read, groups, int(cuts[-1]), block)
    row_cuts = np.searchsorted(merged.groups, cuts)
    entry_cuts = np.concatenate([[0], np.cumsum(merged.lengths)])[row_cuts]
    pieces = [
        hold(Piece._make([*(each[rows] for each in merged[:3]), *(each[entries] for each in merged[3:])]))
        for rows, entries in zip(spans(row_cuts), spans(entry_cuts), strict=True)
    ]
    return pieces, np.diff(entry_cuts)


def _assemble(count: int, span: slice, pieces: list[Held[Piece]]) -> Made:
    whole = Piece(*map(np.concatenate, zip(*(piece.get() for piece in pieces), strict=True)))
    if len(pieces) > 1:
        whole = _merge(_as_links(0, whole), whole.groups, NO_IDS, count)
    return _made(span.start, whole)


def _made(first: int, piece: Piece) -> Made:
    return hold(_as_links(first, piece)), len(piece.indices), piece.loops


def _as_links(first: int, piece: Piece) -> Links:
    return Links(first, np.concatenate([[0], np.cumsum(piece.lengths)]), piece.indices, piece.weights)
