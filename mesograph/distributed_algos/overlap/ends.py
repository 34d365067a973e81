"""Links, seen from their nodes. Each link has two ends, one at each node, which are each other's twin."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids
from mesograph.distributed_algos.compiled import inline, kernel, prefetch
from mesograph.distributed_algos.graph.blocks import BlockGraph, Rows
from mesograph.engine.runner import Held, Runner, hold


class Ends(NamedTuple):
    """The ends at a block's nodes, by node, then by far node, an entering end before a leaving one.

    Loops are no links. An undirected link leaves its lower node. A link is counted where it leaves.
    """

    first: int
    indptr: Counts
    far: Ids
    leaves: Flags
    weights: Floats  # empty where every link weighs 1

    @property
    def nodes(self) -> slice:
        return slice(self.first, self.first + len(self.indptr) - 1)

    @property
    def near(self) -> Ids:
        return np.repeat(np.arange(self.nodes.start, self.nodes.stop, dtype=np.int32), np.diff(self.indptr))

    @property
    def portions(self) -> Floats:
        """Each end's part of its node's weight."""
        row = self.near - self.first
        weights = self.weights if len(self.weights) else np.ones(len(row))
        return weights / np.bincount(row, weights)[row]


class Twins(NamedTuple):
    """End `mine[x]` has its twin at `theirs[x]` of block `b`, for `x` from `cuts[b]` to `cuts[b + 1]`."""

    mine: Ids
    theirs: Ids  # ascending within each block
    cuts: Counts


class Links(NamedTuple):
    ends: list[Held[Ends]]
    twins: list[Held[Twins]]
    bounds: Counts  # of the blocks' nodes
    degrees: Ids  # the number of ends at each node
    directed: bool

    @property
    def total(self) -> int:
        return int(self.degrees.sum()) // 2

    @property
    def offsets(self) -> Counts:
        """Where each node's ends begin among those of all blocks."""
        return np.concatenate([[0], np.cumsum(self.degrees, dtype=np.int64)])


def find_links(graph: BlockGraph, runner: Runner) -> Links:
    ends, degrees = zip(*runner.map(partial(_block_ends, graph.directed), graph.blocks), strict=True)
    links = Links(list(ends), [], graph.bounds, np.concatenate(degrees), graph.directed)
    offsets = links.offsets
    far = runner.join(runner.map(_far_nodes, ends))
    twins = runner.map(partial(_block_twins, runner.share(offsets), far, offsets[graph.bounds]), ends)
    return links._replace(twins=twins)


def from_twins[Word: (np.int32, np.float32)](twins: Twins, blocks: Sequence[NDArray[Word]]) -> NDArray[Word]:
    """Given an array with a row for each end of every block, the rows of one block's twins."""
    shape = blocks[0].shape[1:]
    width = int(np.prod(shape))
    rows = np.empty((len(twins.mine), width), np.int32)
    for block, start, stop in zip(blocks, twins.cuts[:-1], twins.cuts[1:], strict=True):
        words = block.reshape(len(block), width).view(np.int32)
        _copy_rows(words, twins.theirs[start:stop], rows, twins.mine[start:stop])
    return rows.view(blocks[0].dtype).reshape(len(rows), *shape)


def _block_ends(directed: bool, block: Held[Rows]) -> tuple[Held[Ends], Ids]:
    rows = block.get()
    count = len(rows.indptr) - 1
    row = np.repeat(np.arange(count, dtype=np.int32), np.diff(rows.indptr))
    apart = rows.indices != row + rows.first
    if directed:
        both = np.column_stack([rows.reverse, rows.weights]) * apart[:, None]
        entry, side = np.nonzero(both)
        leaves, weights = side.astype(bool), both[entry, side]
    else:
        entry = np.flatnonzero(apart)
        leaves = (rows.indices > row + rows.first)[entry]
        weights = rows.weights[entry] if len(rows.weights) else rows.weights.copy()
    degrees = np.bincount(row[entry], minlength=count)
    indptr = np.concatenate([[0], np.cumsum(degrees)])
    return hold(Ends(rows.first, indptr, rows.indices[entry], leaves, weights)), degrees.astype(np.int32)


def _far_nodes(ends: Held[Ends]) -> Held[Ids]:
    return hold(ends.get().far)


def _block_twins(offsets: Held[Counts], far: Held[Ids], firsts: Counts, block: Held[Ends]) -> Held[Twins]:
    ends = block.get()
    twin = np.empty(len(ends.far), np.int64)
    _find_twins(ends.near, ends.far, ends.leaves, offsets.get(), far.get(), twin)
    mine = np.argsort(twin)
    theirs = twin[mine]
    cuts = np.searchsorted(theirs, firsts)
    theirs -= np.repeat(firsts[:-1], np.diff(cuts))
    return hold(Twins(mine.astype(np.int32), theirs.astype(np.int32), cuts))


@inline
def search(ascending: NDArray[Any], start: int, stop: int, value: int) -> int:
    """The first place from `start` whose entry is not below `value`, or else `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        if ascending[np.uint64(middle)] < value:
            start = middle + 1
        else:
            stop = middle
    return start


@kernel
def _find_twins(near: Ids, far: Ids, leaves: Flags, offsets: Counts, all_far: Ids, twin: Counts) -> None:
    for end in range(len(near)):
        stop = offsets[far[end] + 1]
        place = search(all_far, offsets[far[end]], stop, near[end])
        both_ways = place + 1 < stop and all_far[place + 1] == near[end]
        twin[end] = place + 1 if both_ways and not leaves[end] else place


@kernel
def _copy_rows(source: Ids, taken: Ids, target: Ids, placed: Ids) -> None:
    for index in range(len(taken)):
        ahead = min(index + 24, len(taken) - 1)
        prefetch(source, taken[ahead])
        prefetch(target, placed[ahead])
        row, place = np.uint32(taken[index]), np.uint32(placed[index])
        for column in range(source.shape[1]):
            target[place, column] = source[row, column]
