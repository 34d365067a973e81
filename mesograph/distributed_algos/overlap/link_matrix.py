"""Sums of the line graph over groups of links: `ZᵀWZ`. Where each link is a group, that is `W` itself."""

from collections.abc import Sequence
from functools import partial

import numpy as np
lazy import scipy.sparse as sp

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids, Singles
from mesograph.distributed_algos.compiled import kernel
from mesograph.distributed_algos.graph.blocks import spans
from mesograph.distributed_algos.overlap.ends import Ends, Links, Piece, Twins, from_twins, to_twins
from mesograph.distributed_algos.overlap.line_graph import LineGraph, Squares
from mesograph.engine.runner import Held, Runner, hold

Csr = tuple[Singles, Ids, Counts]


def number_links(links: Links, runner: Runner) -> tuple[list[Held[Ids]], Counts]:
    """The link of each end, in the order of the leaving ends; and the bounds of each block's links."""
    bounds = np.cumsum([0, *runner.map(_count_leaving, links.ends)])
    sent = runner.map(_number_leaving, links.ends, links.twins, bounds[:-1].tolist())
    return runner.map(_number_entering, links.twins, zip(*sent, strict=True)), bounds


def sparse_rows(line: LineGraph, groups: list[Held[Ids]], bounds: Counts, runner: Runner) -> list[Held[Csr]]:
    """`ZᵀWZ` in blocks of rows with these bounds, given the group of each end's link."""
    sent = runner.map(partial(_send_sums, line.links.directed, bounds), line.links.ends, line.squares, groups)
    return runner.map(partial(_gather_sums, int(bounds[-1])), spans(bounds), zip(*sent, strict=True))


def block_sums(squares: Squares, leaves: Flags, groups: Ids, count: int) -> sp.coo_array:
    """One block's part of `ZᵀWZ`, with an entry for each pair that meets. No `leaves` means no direction."""
    sums, rows, columns = _sum_squares(*squares, leaves, groups, np.full(count, -1, np.int32))
    return sp.coo_array((sums, (rows, columns)), (count, count))


def _count_leaving(ends: Held[Ends]) -> int:
    return int(np.count_nonzero(ends.get().leaves))


def _number_leaving(ends: Held[Ends], twins: Held[Twins], first: int) -> list[Piece]:
    leaves = ends.get().leaves
    return to_twins(twins.get(), np.where(leaves, first + np.cumsum(leaves) - 1, -1).astype(np.int32))


def _number_entering(twins: Held[Twins], pieces: Sequence[Piece]) -> Held[Ids]:
    (mine,), (theirs,) = from_twins(twins.get(), pieces)
    return hold(np.maximum(mine, theirs))


def _send_sums(
    directed: bool, bounds: Counts, ends: Held[Ends], squares: Held[Squares], groups: Held[Ids]
) -> list[Piece]:
    # Only the block's own groups are numbered, as there may be one for each link of the graph.
    met, local = np.unique(groups.get(), return_inverse=True)
    leaves = ends.get().leaves[: None if directed else 0]
    sums = block_sums(squares.get(), leaves, local.astype(np.int32), len(met)).tocsr()
    sums.eliminate_zeros()
    parts = [(sums[span].tocoo(), met[span]) for span in spans(np.searchsorted(met, bounds))]
    return [hold((part.data.astype(np.float32), rows[part.row], met[part.col])) for part, rows in parts]


def _gather_sums(count: int, span: slice, pieces: Sequence[Piece]) -> Held[Csr]:
    sums, rows, columns = map(np.concatenate, zip(*(piece.get() for piece in pieces), strict=True))
    matrix = sp.csr_array((sums, (rows - span.start, columns)), (span.stop - span.start, count))
    return hold((matrix.data, matrix.indices, matrix.indptr))


@kernel
def _sum_squares(
    starts: Counts, values: Singles, leaves: Flags, groups: Ids, seen: Ids
) -> tuple[Floats, Ids, Ids]:
    """Each square gives a small table, with a row and a column for each group that meets there."""
    local, widths, place = np.empty_like(groups), np.zeros(len(starts) - 1, np.int64), np.empty_like(seen)
    for square in range(len(widths)):
        for end in range(starts[square], starts[square + 1]):
            group = groups[end]
            if seen[group] != square:
                seen[group], place[group] = square, widths[square]
                widths[square] += 1
            local[end] = place[group]
    size = (widths * widths).sum()
    sums, rows, columns = np.zeros(size), np.empty(size, np.int32), np.empty(size, np.int32)
    at = table = 0
    for square, width in enumerate(widths):
        for end in range(starts[square], starts[square + 1]):
            place[local[end]] = groups[end]
            for partner in range(starts[square], end):
                value, mine, theirs = values[np.uint64(at)], local[end], local[np.uint64(partner)]
                if not len(leaves) or leaves[partner] or not leaves[end]:
                    sums[np.uint64(table + mine * width + theirs)] += value
                if not len(leaves) or leaves[end] or not leaves[partner]:
                    sums[np.uint64(table + theirs * width + mine)] += value
                at += 1
        for row in range(width):
            for column in range(width):
                rows[table], columns[table] = place[row], place[column]
                table += 1
    return sums, rows, columns
