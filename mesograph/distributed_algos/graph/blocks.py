"""A numbered graph, cut into blocks of rows."""

import math
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids
from mesograph.distributed_algos.compiled import kernel, weight_at
from mesograph.engine.runner import Held, Runner, hold

ONE_BLOCK_ENTRIES = 1 << 17
LARGEST_BLOCK_ENTRIES = 1 << 22
ROW_WORK = 8  # to start and end a row takes kernels about as long as so many entries


class Rows(NamedTuple):
    """Consecutive rows of the adjacency matrix `A`, in CSR form, with ascending columns.

    The pattern is symmetric: row `i` lists every `j` with an arc in either direction, and a loop once.
    """

    first: int
    indptr: Counts
    indices: Ids
    weights: Floats  # A[i, j]. Empty where the graph is undirected and every edge weighs 1.
    reverse: Floats  # A[j, i]. Empty where the graph is undirected. One of the two may be 0, never both.

    @property
    def nodes(self) -> slice:
        return slice(self.first, self.first + len(self.indptr) - 1)


class BlockGraph(NamedTuple):
    """Nodes are 0 … n − 1. Their order and the blocks' bounds depend on the graph alone."""

    blocks: list[Held[Rows]]
    bounds: Counts  # block `b` has the rows bounds[b] … bounds[b + 1] − 1
    directed: bool
    entries: int  # stored entries, in all blocks

    @property
    def nodes(self) -> int:
        return int(self.bounds[-1])


class Strengths(NamedTuple):
    """Sums along the rows and columns of `A`, in which a loop counts once."""

    outgoing: Floats
    incoming: Floats
    loops: Floats


def block_bounds(row_entries: NDArray[Any]) -> Counts:
    """Cut rows into blocks of about equal work. The count is a power of two, which shares out evenly."""
    total = int(row_entries.sum()) + len(row_entries)
    wanted = max(math.sqrt(total / ONE_BLOCK_ENTRIES), total / LARGEST_BLOCK_ENTRIES, 1)
    count = 1 << math.ceil(math.log2(wanted))
    if count == 1:
        return np.array([0, len(row_entries)])
    work = np.cumsum(row_entries + ROW_WORK, dtype=np.int64)
    return np.unique([0, *np.searchsorted(work, np.arange(1, count) * (work[-1] / count)), len(work)])


def spans(bounds: Counts) -> list[slice]:
    """The nodes of each block."""
    return [slice(first, last) for first, last in pairwise(bounds.tolist())]


def row_lengths(graph: BlockGraph, runner: Runner) -> Ids:
    """Each node's neighbours in either direction, itself among them if it has a loop."""
    return np.concatenate(runner.map(_row_lengths, graph.blocks))


def _row_lengths(block: Held[Rows]) -> Ids:
    return np.diff(block.get().indptr).astype(np.int32)


def strengths(graph: BlockGraph, runner: Runner) -> Strengths:
    outgoing, incoming, loops = zip(
        *runner.map(partial(_sent_strengths, graph.directed), graph.blocks), strict=True
    )
    sums = np.concatenate(outgoing)
    all_loops = np.zeros(graph.nodes)  # its pages cost nothing until they are written
    for piece, span in zip(loops, spans(graph.bounds), strict=True):
        if piece is not None:
            all_loops[span] = piece
    return Strengths(sums, np.concatenate(incoming) if graph.directed else sums, all_loops)


def _sent_strengths(directed: bool, block: Held[Rows]) -> tuple[Floats | None, ...]:
    outgoing, incoming, loops = block_strengths(block.get())
    return outgoing.copy(), incoming if directed else None, loops if loops.any() else None


def block_strengths(rows: Rows) -> Strengths:
    sums = np.zeros((3, len(rows.indptr) - 1))
    _sum_rows(*rows, sums)
    return Strengths(sums[0], sums[1 if len(rows.reverse) else 0], sums[2])


@kernel
def _sum_rows(
    first: int, indptr: Counts, indices: Ids, weights: Floats, reverse: Floats, sums: Floats
) -> None:
    for row in range(len(indptr) - 1):
        outgoing = incoming = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            outgoing += weight_at(weights, entry)
            if len(reverse):
                incoming += reverse[entry]
            if indices[entry] == first + row:
                sums[2, row] = weight_at(weights, entry)
        sums[0, row] = outgoing
        sums[1, row] = incoming


def subgraph(graph: BlockGraph, keep: Flags, runner: Runner) -> BlockGraph:
    """The whole components that `keep` marks, in the blocks that they would have as a graph of their own."""
    if keep.all():
        return graph
    lengths = row_lengths(graph, runner)[keep]
    bounds = block_bounds(lengths)
    kept_before = np.concatenate([[0], np.cumsum(keep)])[graph.bounds]
    number = runner.share(np.where(keep, np.cumsum(keep, dtype=np.int32) - 1, -1).astype(np.int32))
    sources = [
        [
            block
            for block, kept in zip(graph.blocks, spans(kept_before), strict=True)
            if max(kept.start, span.start) < min(kept.stop, span.stop)
        ]
        for span in spans(bounds)
    ]
    blocks = runner.map(partial(_gather_rows, number), spans(bounds), sources)
    return BlockGraph(blocks, bounds, graph.directed, int(lengths.sum()))


def _gather_rows(shared_number: Held[Ids], span: slice, sources: list[Held[Rows]]) -> Held[Rows]:
    number = shared_number.get()
    pieces = []
    for source in sources:
        rows = source.get()
        wanted = (number[rows.nodes] >= span.start) & (number[rows.nodes] < span.stop)
        lengths = np.diff(rows.indptr)
        entries = np.repeat(wanted, lengths)
        values = [side[entries] if len(side) else side for side in rows[3:]]
        pieces.append((lengths[wanted], number[rows.indices[entries]], *values))
    lengths, *columns = map(np.concatenate, zip(*pieces, strict=True))
    return hold(type(rows)(span.start, np.concatenate([[0], np.cumsum(lengths)]), *columns))
