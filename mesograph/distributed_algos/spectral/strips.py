"""Sparse rows laid out for products.

A strip's entries are in order of column, not of row. So the long vectors are read from end to end, the
scattered accesses go to the strip's own sums, which fit the cache, and no branch hangs on a row's length.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.compiled import inline, kernel, prefetch, weight_at
from mesograph.distributed_algos.graph.blocks import Rows
from mesograph.distributed_algos.spectral.panels import Reals, aligned
from mesograph.distributed_algos.spectral.simd import RUN, Width, add_product, load, store, width_of

Places = NDArray[np.uint32]

TILE_BITS = 16  # an entry's place has this many bits for its column in a tile, and the rest for its sum
TILE_MASK = (1 << TILE_BITS) - 1
LEAST_ROWS, MOST_ROWS = 1 << 13, 1 << 15
BUCKET_BITS = 11  # columns are sorted by this many leading bits
AHEAD = 64  # entries, or groups of them, between a prefetch and its use
GROUP = 16  # entries, and also the numbers of single precision in a cache line


class Strip(NamedTuple):
    """Consecutive rows. Single precision cannot add up a hub's row in one sum, so it gets spare ones."""

    first: int
    rows: int
    starts: Counts  # the first entry of each tile of columns
    places: Places
    values: Reals
    spares: Ids  # the row that each sum after the first `rows` belongs to

    def product(self, vectors: Reals) -> Reals:
        sums = aligned(self.rows + len(self.spares), vectors.shape[1], vectors.dtype)
        sums.fill(0)
        _multiply(self.starts, self.places, self.values, self.spares, vectors, sums, width_of(vectors))
        return sums[: self.rows]

    def coordinates(self) -> tuple[Counts, Counts]:
        """Each entry's row and column."""
        row_of_sum = self.first + np.concatenate([np.arange(self.rows), self.spares])
        tiles = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        return row_of_sum[self.places >> TILE_BITS], (tiles << TILE_BITS) + (self.places & TILE_MASK)


def scaled_strips(rows: Rows, tail_scales: Floats, head_scales: Floats, precision: str) -> list[Strip]:
    """These rows of the symmetric part of `diag(tail_scales) A diag(head_scales)`."""
    nodes, count = len(tail_scales), len(rows.indptr) - 1
    height = LEAST_ROWS if nodes < 32 * LEAST_ROWS else MOST_ROWS
    shift = int(np.clip(nodes.bit_length() - BUCKET_BITS, 0, TILE_BITS))
    strips = []
    for low, high in pairwise(np.linspace(0, count, -(-count // height) + 1).astype(np.int64).tolist()):
        indptr = rows.indptr[low : high + 1]
        entries = int(indptr[-1] - indptr[0])
        run = max(RUN, -(-entries // MOST_ROWS))
        spares = np.repeat(np.arange(high - low, dtype=np.int32), np.maximum(np.diff(indptr) - 1, 0) // run)
        sizes = np.bincount(rows.indices[indptr[0] : indptr[-1]] >> shift, minlength=(nodes >> shift) + 1)
        cursors = np.cumsum(sizes) - sizes
        starts = np.append(cursors[:: 1 << (TILE_BITS - shift)], entries)
        places, values = np.empty(entries, np.uint32), np.empty(entries)
        source = rows.first + low, indptr, rows.indices, rows.weights, rows.reverse
        _place(*source, tail_scales, head_scales, run, shift, cursors, places, values)
        strips.append(Strip(rows.first + low, high - low, starts, places, values.astype(precision), spares))
    return strips


@kernel
def _place(
    first: int,
    indptr: Counts,
    indices: Ids,
    weights: Floats,
    reverse: Floats,
    tail_scales: Floats,
    head_scales: Floats,
    run: int,
    shift: int,
    cursors: Counts,
    places: Places,
    values: Floats,
) -> None:
    spare = len(indptr) - 1
    for row in range(len(indptr) - 1):
        target, room = row, run
        for entry in range(indptr[row], indptr[row + 1]):
            if not room:
                target, room = spare, run
                spare += 1
            room -= 1
            other = indices[entry]
            prefetch(head_scales, indices[min(entry + AHEAD, len(indices) - 1)])
            value = weight_at(weights, entry) * tail_scales[first + row] * head_scales[other]
            if len(reverse):
                value = (value + reverse[entry] * tail_scales[other] * head_scales[first + row]) / 2
            at = cursors[other >> shift]
            cursors[other >> shift] += 1
            places[at], values[at] = (target << TILE_BITS) | (other & TILE_MASK), value


@inline
def _add_entry(
    places: Places, values: Reals, entry: int, vectors: Reals, offset: int, sums: Reals, width: Width
) -> None:
    place = places[np.uint64(entry)]
    target, neighbour = place >> TILE_BITS, load(vectors, offset + (place & TILE_MASK), width)
    store(sums, target, add_product(load(sums, target, width), values[np.uint64(entry)], neighbour))


@kernel
def _multiply(
    starts: Counts, places: Places, values: Reals, spares: Ids, vectors: Reals, sums: Reals, width: Width
) -> None:
    last = len(places) - 1
    for tile in range(len(starts) - 1):
        offset, start, end = tile << TILE_BITS, starts[tile], starts[tile + 1]
        # Where many entries read each cache line of a lone column, it is cheaper to prefetch it in order.
        stride = min(len(vectors) - offset, TILE_MASK) * GROUP / max(end - start, 1)
        groups = (end - start) // GROUP if len(width) == 1 and stride <= 2 * GROUP else 0
        for group in range(groups):
            ahead = offset + int((group + AHEAD) * stride)
            prefetch(vectors, ahead)
            prefetch(vectors, ahead + GROUP)
            for entry in range(GROUP):
                _add_entry(places, values, start + group * GROUP + entry, vectors, offset, sums, width)
        for entry in range(start + groups * GROUP, end):
            prefetch(vectors, offset + (places[np.uint64(min(entry + AHEAD, last))] & TILE_MASK))
            _add_entry(places, values, entry, vectors, offset, sums, width)
    for spare in range(len(spares)):
        part = load(sums, len(sums) - len(spares) + spare, width)
        store(sums, spares[spare], add_product(load(sums, spares[spare], width), 1, part))
