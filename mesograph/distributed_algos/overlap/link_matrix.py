"""The line graph with a row for each link, in the order of the links' leaving ends."""

from functools import partial
from typing import NamedTuple

import numpy as np
lazy import scipy.sparse as sp

from mesograph.distributed_algos.arrays import Counts, Flags, Ids, Singles
from mesograph.distributed_algos.compiled import kernel
from mesograph.distributed_algos.graph.blocks import spans
from mesograph.distributed_algos.overlap.ends import Ends, Links, Twins, from_twins
from mesograph.distributed_algos.overlap.line_graph import LineGraph, Squares, row_spans
from mesograph.distributed_algos.spectral.operator import FunctionOperator
from mesograph.distributed_algos.spectral.panels import Pieces, Reals
from mesograph.distributed_algos.spectral.simd import WIDTH, add_product, load, store, zeros
from mesograph.engine.runner import Held, Runner, hold

Csr = tuple[Singles, Ids, Counts]
Entries = tuple[Singles, Ids, Ids]


class Numbering(NamedTuple):
    numbers: list[Held[Ids]]  # the link of each end
    bounds: Counts  # of the links that leave each block


def number_links(links: Links, runner: Runner) -> Numbering:
    bounds = np.cumsum([0, *runner.map(_count_leaving, links.ends)])
    own = runner.map(_number_leaving, links.ends, bounds[:-1].tolist())
    return Numbering(runner.map(partial(_number_entering, own), links.twins, own), bounds)


def sparse_rows(line: LineGraph, numbering: Numbering, runner: Runner) -> list[Held[Csr]]:
    """`W` in blocks of rows. A link's row is its two ends' rows, which two blocks may hold."""
    send = partial(_send_entries, line.links.directed, numbering.bounds)
    sent = runner.map(send, line.links.ends, line.squares, numbering.numbers)
    return runner.map(
        partial(_gather_entries, line.links.total), spans(numbering.bounds), zip(*sent, strict=True)
    )


def walk_operator(line: LineGraph, wanted: Flags, runner: Runner) -> FunctionOperator:
    """`D^−½ W̄ D^−½`, where `W̄ = (W + Wᵀ)/2`, on the links of the components that `wanted` marks."""
    links, numbering = line.links, number_links(line.links, runner)

    def multiply(scales: Pieces, vectors: Pieces) -> Pieces:
        whole = runner.join(runner.map(_scaled, scales, vectors))
        halves = runner.map(
            partial(_multiply_squares, links.directed, whole), links.ends, line.squares, numbering.numbers
        )
        return runner.map(partial(_add_halves, halves), links.ends, links.twins, halves, scales)

    marks = runner.map(partial(_mark_links, runner.share(wanted)), links.ends)
    scales = runner.map(_inverse_roots, multiply(marks, marks))
    return FunctionOperator(partial(multiply, scales), numbering.bounds)


def _count_leaving(ends: Held[Ends]) -> int:
    return int(np.count_nonzero(ends.get().leaves))


def _number_leaving(ends: Held[Ends], first: int) -> Held[Ids]:
    leaves = ends.get().leaves
    return hold(np.where(leaves, first + np.cumsum(leaves) - 1, -1).astype(np.int32))


def _number_entering(numbers: list[Held[Ids]], twins: Held[Twins], mine: Held[Ids]) -> Held[Ids]:
    return hold(np.maximum(mine.get(), from_twins(twins.get(), [held.get() for held in numbers])))


def _send_entries(
    directed: bool, bounds: Counts, ends: Held[Ends], block: Held[Squares], numbers: Held[Ids]
) -> list[Held[Entries]]:
    (starts, values), leaves, link = block.get(), ends.get().leaves, numbers.get()
    places, lengths = row_spans(starts)
    firsts = np.repeat(starts[:-1], np.diff(starts))
    pieces = []
    for span in spans(bounds):
        chosen = np.flatnonzero((link >= span.start) & (link < span.stop))
        widths = lengths[chosen]
        end = np.repeat(chosen, widths)
        column = np.arange(len(end)) - np.repeat(np.cumsum(widths) - widths, widths)
        partner, weights = firsts[end] + column, values[places[end] + column]
        kept = (weights > 0) & (leaves[partner] | ~leaves[end] | (not directed))
        pieces.append(hold((weights[kept], link[end[kept]] - span.start, link[partner[kept]])))
    return pieces


def _gather_entries(links: int, span: slice, pieces: tuple[Held[Entries], ...]) -> Held[Csr]:
    weights, rows, columns = map(np.concatenate, zip(*(piece.get() for piece in pieces), strict=True))
    matrix = sp.csr_array((weights, (rows, columns)), (span.stop - span.start, links))
    return hold((matrix.data, matrix.indices, matrix.indptr))


def _mark_links(wanted: Held[Flags], block: Held[Ends]) -> Held[Reals]:
    ends = block.get()
    return hold(np.repeat(wanted.get()[ends.far[ends.leaves], None], WIDTH, axis=1).astype(np.float32))


def _inverse_roots(held: Held[Reals]) -> Held[Reals]:
    degrees = held.get()[:, :1]
    return hold(np.divide(1, np.sqrt(degrees), out=np.zeros_like(degrees), where=degrees > 0))


def _scaled(scales: Held[Reals], vectors: Held[Reals]) -> Held[Reals]:
    return hold(np.ascontiguousarray(scales.get() * vectors.get(), np.float32))


def _multiply_squares(
    directed: bool, vectors: Held[Reals], ends: Held[Ends], squares: Held[Squares], numbers: Held[Ids]
) -> Held[Singles]:
    at_ends = vectors.get().take(numbers.get(), axis=0)
    product = np.empty(at_ends.shape, np.float32)
    _symmetric_product(*squares.get(), ends.get().leaves, 0.5 if directed else 1.0, at_ends, product)
    return hold(product)


def _add_halves(
    halves: list[Held[Singles]],
    ends: Held[Ends],
    twins: Held[Twins],
    mine: Held[Singles],
    scales: Held[Reals],
) -> Held[Reals]:
    both = mine.get() + from_twins(twins.get(), [held.get() for held in halves])
    return hold(both.compress(ends.get().leaves, axis=0) * scales.get())


@kernel
def _symmetric_product(
    starts: Counts, values: Singles, leaves: Flags, across: float, vectors: Reals, product: Singles
) -> None:
    """Entries between an entering and a leaving end count `across` times."""
    at = 0
    for square in range(len(starts) - 1):
        for end in range(starts[square], starts[square + 1]):
            total = zeros(product)
            for partner in range(starts[square], starts[square + 1]):
                factor = 1.0 if leaves[np.uint64(partner)] == leaves[end] else across
                total = add_product(total, factor * values[np.uint64(at)], load(vectors, partner))
                at += 1
            store(product, end, total)
