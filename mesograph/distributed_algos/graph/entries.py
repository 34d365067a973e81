"""Rows of the input become entries of the matrix, which are split into buckets of nodes, sorted and merged.

An edge `i → j` makes an entry in row `i` and a backward one in row `j`; a loop makes one. An entry is
packed as `row << 32 | column << 1 | backward`, so that sorting brings all that concerns a pair together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.compiled import kernel, weight_at
from mesograph.distributed_algos.graph.blocks import Rows, spans
from mesograph.distributed_algos.graph.sorting import in_runs, sorting_order

CELL_BITS = 16
ROUNDING = 1e-6  # of a weight: what single precision can leave between the two directions of one edge


class Edges(NamedTuple):
    sources: Ids
    targets: Ids
    weights: Floats  # empty if the input has none


class Entries(NamedTuple):
    packed: Counts
    weights: Floats  # likewise


class MergeCounts(NamedTuple):
    """What merging found. Pairs are ordered where the graph is directed."""

    pairs: int  # of distinct nodes, with a row between them
    loops: int
    lopsided_pairs: int  # whose two directions weigh differently
    lopsided_loops: int  # whose rows do not come in twos


def cell_shift(nodes: int) -> int:
    """Buckets are made of whole cells of `1 << shift` nodes, so that a small table finds a node's bucket."""
    return max(nodes.bit_length() - CELL_BITS, 0)


def _bucket_of_cells(bounds: Counts) -> tuple[Ids, int]:
    shift = cell_shift(int(bounds[-1]))
    cells = np.arange(0, bounds[-1], 1 << shift)
    return (np.searchsorted(bounds, cells, side="right") - 1).astype(np.int32), shift


def rows_by_bucket(nodes: Ids, bounds: Counts) -> list[Counts]:
    """For each bucket, where its nodes stand in `nodes`."""
    bucket_of, shift = _bucket_of_cells(bounds)
    buckets = bucket_of.astype(np.uint16).take(nodes >> shift)  # which NumPy sorts by radix
    ends = np.cumsum(np.bincount(buckets, minlength=len(bounds) - 1))
    return np.split(np.argsort(buckets, kind="stable"), ends[:-1])


def split_entries(batches: Sequence[Edges], bounds: Counts) -> list[Entries]:
    """The entries of each bucket."""
    bucket_of, shift = _bucket_of_cells(bounds)
    counts = np.zeros(len(bounds), np.int64)
    for edges in batches:
        _count_entries(edges.sources, edges.targets, bucket_of, shift, counts[1:])
    starts = np.cumsum(counts)
    packed = np.empty(starts[-1], np.int64)
    weights = np.empty(len(packed) if any(len(edges.weights) for edges in batches) else 0)
    cursors = starts.copy()
    for edges in batches:
        _place_entries(*edges, bucket_of, shift, cursors, packed, weights)
    return [Entries(packed[run], weights[run]) for run in spans(starts)]


def join_entries(pieces: Sequence[Entries]) -> Entries:
    packed = np.concatenate([np.empty(0, np.int64), *(piece.packed for piece in pieces)])
    return Entries(packed, np.concatenate([np.empty(0), *(piece.weights for piece in pieces)]))


def merge_entries(
    pieces: Sequence[Entries], span: slice, directed: bool, largest: bool
) -> tuple[Rows, MergeCounts]:
    """The rows of one bucket. Where the graph is undirected, a pair's two directions merge as repeats do."""
    packed, given = _sorted(join_entries(pieces), in_order=not largest)
    indptr = np.zeros(span.stop - span.start + 1, np.int64)
    indices, weights = np.empty(len(packed), np.int32), np.empty(len(packed))
    reverse = np.empty(len(packed) if directed else 0)
    tally = MergeCounts(*_merge_runs(packed, given, span.start, largest, indptr, indices, weights, reverse))
    np.cumsum(indptr, out=indptr)
    stored = indptr[-1]
    plain = not directed and (weights[:stored] == 1).all()
    values = (_compact(side[: 0 if plain else stored]) for side in (weights, reverse))
    return Rows(span.start, indptr, indices[:stored].copy(), *values), tally


def _compact(weights: Floats) -> Floats:
    """Single precision where it loses nothing, until the blocks are cut."""
    with np.errstate(over="ignore"):
        singles = weights.astype(np.float32)
    return singles if (singles == weights).all() else weights.copy()  # type: ignore[return-value]


def _sorted(entries: Entries, in_order: bool) -> Entries:
    """With `in_order`, repeats go by weight, so that their sum does not depend on the order of the rows."""
    packed, weights = entries
    if not len(weights):
        packed.sort()
        return entries
    columns = packed & 0xFFFFFFFF
    order = sorting_order((packed >> 32) << int(columns.max()).bit_length() | columns)  # with no idle bits
    packed, weights = packed.take(order), weights.take(order)
    repeats = packed[1:] == packed[:-1]
    if in_order and (repeats & (weights[1:] != weights[:-1])).any():
        repeated = in_runs(repeats)
        runs, values = np.cumsum(np.diff(packed[repeated], prepend=-1) != 0), weights[repeated]
        by_weight = np.argsort(values)
        by_run = np.sort(runs[by_weight] << 32 | np.arange(len(runs))) & 0xFFFFFFFF
        weights[repeated] = values[by_weight[by_run]]
    return Entries(packed, weights)


@kernel
def _count_entries(sources: Ids, targets: Ids, bucket_of: Ids, shift: int, counts: Counts) -> None:
    for edge in range(len(sources)):
        counts[np.uint32(bucket_of[np.uint32(sources[edge] >> shift)])] += 1
        counts[np.uint32(bucket_of[np.uint32(targets[edge] >> shift)])] += sources[edge] != targets[edge]


@kernel
def _place_entries(
    sources: Ids,
    targets: Ids,
    given: Floats,
    bucket_of: Ids,
    shift: int,
    cursors: Counts,
    packed: Counts,
    weights: Floats,
) -> None:
    for edge in range(len(sources)):
        row, column = np.int64(sources[edge]), np.int64(targets[edge])
        for backward in range(1 + (row != column)):
            bucket = np.uint32(bucket_of[np.uint64(row >> shift)])
            at = np.uint64(cursors[bucket])
            cursors[bucket] += 1
            packed[at] = row << 32 | column << 1 | backward
            if len(given):
                weights[at] = given[edge]
            row, column = column, row


@kernel
def _merge_runs(
    packed: Counts,
    given: Floats,
    first: int,
    largest: bool,
    indptr: Counts,
    indices: Ids,
    weights: Floats,
    reverse: Floats,
) -> tuple[int, int, int, int]:
    """Leaves each row's length in `indptr`, one place on. Returns the fields of a `MergeCounts`."""
    pairs = loops = lopsided_pairs = lopsided_loops = stored = at = 0
    while at < len(packed):
        start, pair = at, packed[at] >> 1
        row, column = pair >> 31, pair & 0x7FFFFFFF
        forward = backward = 0.0
        directions = 0
        while at < len(packed) and packed[at] >> 1 == pair:
            # A loop's rows count for the two directions in turn, which shows whether they come in twos.
            back = (at - start if row == column else packed[at]) & 1
            ahead, behind = weight_at(given, at) * (1 - back), weight_at(given, at) * back
            forward = max(forward, ahead) if largest else forward + ahead
            backward = max(backward, behind) if largest else backward + behind
            directions |= 1 << back
            at += 1
        both = max(forward, backward) if largest else forward + backward
        if row == column:
            loops += 1
            lopsided_loops += forward != backward
            forward = backward = both
        else:
            pairs += directions & 1 if len(reverse) else row < column
            lopsided_pairs += (abs(forward - backward) > ROUNDING * both) | (directions != 3)
        if both > 0:
            indptr[row - first + 1] += 1
            indices[stored] = column
            weights[stored] = forward if len(reverse) else both
            if len(reverse):
                reverse[stored] = backward
            stored += 1
    return pairs, loops, lopsided_pairs, lopsided_loops
