"""The weighted line graph `W` (Eq. 1), stored as one dense square for each node.

Entry `(a, b)` of a node's square is the similarity of the far nodes of its ends `a` and `b`. Squares are
symmetric, and direction is applied when they are used: a leaving end never points to an entering one.
A hub's ends are cut into several squares, as if it were several nodes. That bounds the partners of its links,
and it is a common neighbour only of nodes that share one of its squares.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids, Singles
from mesograph.distributed_algos.compiled import kernel, prefetch, weight_at
from mesograph.distributed_algos.graph.blocks import spans
from mesograph.distributed_algos.overlap.ends import Ends, Links, Piece, Twins, map_and_free
from mesograph.engine.runner import Held, Runner, hold

WIDEST_SQUARE = 512
# Past so many entries, squares narrow until there are ENTRIES_PER_LINK. The paper's own model affords more.
FREE_ENTRIES, PAPERS_FREE_ENTRIES = 1 << 23, 1 << 28
ENTRIES_PER_LINK = 56


class Squares(NamedTuple):
    """The squares of one block of ends."""

    starts: Counts  # square `s` is over the ends starts[s] … starts[s + 1] − 1
    values: Singles  # a row for each end, of its entries with the earlier ends of its square


class LineGraph(NamedTuple):
    links: Links
    squares: list[Held[Squares]]
    width: int  # nodes with more ends than this are hubs
    weight: float  # the sum of all entries of W


def stored_entries(degrees: Ids, width: int) -> int:
    """The size of all squares, if none is wider than `width`."""
    nodes = np.bincount(degrees)
    degree = np.flatnonzero(nodes)
    squares = np.maximum(-(-degree // width), 1)
    side, wider = np.divmod(degree, squares)
    return int(nodes[degree] @ (squares * side**2 + wider * (2 * side + 1)))


def square_width(degrees: Ids, free: int = FREE_ENTRIES) -> int:
    """The most ends in one square. The line graph's size follows from it, before anything is built."""
    allowed = max(free, ENTRIES_PER_LINK * int(degrees.sum()) // 2)
    width = WIDEST_SQUARE
    while stored_entries(degrees, width) > allowed:
        width -= width // 8
    return width


def build_line_graph(links: Links, width: int, runner: Runner) -> LineGraph:
    """All similarities of one node come from one walk of two steps. So each end's row is computed at its far
    node, which is sent the row's partners and sends back their similarities."""
    sent, own = zip(*runner.map(partial(_send_partners, width), links.ends, links.twins), strict=True)
    rows = list(zip(links.ends, links.twins, zip(*sent, strict=True), strict=True))
    del sent
    computed = map_and_free(runner, partial(_send_rows, width, runner.join(own)), rows)
    rows = list(zip(links.ends, links.twins, zip(*computed, strict=True), strict=True))
    del computed, own
    built = map_and_free(runner, partial(_receive_rows, links.directed), rows)
    return LineGraph(links, [squares for squares, _ in built], width, sum(weight for _, weight in built))


def row_spans(starts: Counts) -> tuple[Counts, Counts]:
    """For each end, where its row begins in `values` and how long it is."""
    lengths = np.arange(starts[-1]) - np.repeat(starts[:-1], np.diff(starts))
    return _offsets(lengths), lengths


def _offsets(lengths: Counts) -> Counts:
    return np.cumsum(lengths) - lengths


def _square_starts(indptr: Counts, width: int) -> Counts:
    degrees = np.diff(indptr)
    squares = -(-degrees // width)
    node = np.repeat(np.arange(len(degrees)), squares)
    nth = np.arange(len(node)) - _offsets(squares)[node]
    return np.append(indptr[node] + nth * degrees[node] // squares[node], indptr[-1])


def _ties(ends: Ends) -> Singles:
    """Opposite arcs make one tie, as strong as the stronger, at the first of their ends."""
    ties, seconds = ends.weights.copy(), ends.seconds
    ties[seconds - 1] = np.maximum(ties[seconds - 1], ties[seconds])
    ties[seconds] = 0
    return ties


def _send_partners(
    width: int, block: Held[Ends], held_twins: Held[Twins]
) -> tuple[list[Piece], Held[Floats]]:
    """Also, for each node, its diagonal entry (its mean tie) and its row's squared length."""
    ends, twins = block.get(), held_twins.get()
    ties, (_, lengths) = _ties(ends), row_spans(_square_starts(ends.indptr, width))
    pieces: list[Piece] = []
    for other, span in enumerate(spans(twins.cuts)):
        sent = twins.sent[span] if other != twins.block else twins.sent[:0]
        runs, size = (sent - lengths[sent], _offsets(lengths[sent]), lengths[sent]), lengths[sent].sum()
        partners, their_ties = np.empty(size, np.int32), np.empty(size if len(ties) else 0, np.float32)
        _copy_runs(ends.far, partners, *runs)
        if len(ties):
            _copy_runs(ties.view(np.int32), their_ties.view(np.int32), *runs)
        pieces.append(hold((lengths[sent].astype(np.int16), partners, their_ties)))
    row, count = ends.near - ends.first, len(ends.indptr) - 1
    amounts = ties.astype(float) if len(ties) else ends.amounts
    diagonal = np.bincount(row, amounts, count) / np.bincount(row, amounts > 0, count).clip(min=1)
    return pieces, hold(np.column_stack([diagonal, np.bincount(row, amounts**2, count) + diagonal**2]))


def _send_rows(
    width: int, own: Held[Floats], block: Held[Ends], held_twins: Held[Twins], pieces: Sequence[Piece]
) -> list[Piece]:
    """The rows of this block's twins. Its own piece is its squares, which lack the other blocks' rows."""
    ends, twins = block.get(), held_twins.get()
    starts, ties = _square_starts(ends.indptr, width), _ties(ends)
    places, lengths = row_spans(starts)
    their_lengths, partners, their_ties = zip(*(piece.get() for piece in pieces), strict=True)
    # For each end: where its twin's partners are, where its twin's row goes, and how long both are.
    runs, size = np.empty((len(ends.far), 3), np.int64), int(lengths.sum())
    cuts = np.cumsum([0, *map(len, partners)])
    for other, span in enumerate(spans(twins.cuts)):
        twin, length = twins.sent[span], their_lengths[other].astype(np.int64)
        begin = cuts[other] + _offsets(length)
        runs[twins.received[span]] = np.column_stack(
            [twin - lengths[twin], places[twin], lengths[twin]]
            if other == twins.block
            else [len(ends.far) + begin, size + begin, length]
        )
    far, ties = np.concatenate([ends.far, *partners]), np.concatenate([ties, *their_ties])
    values = np.zeros(size + cuts[-1], np.float32)
    _similarities(ends.first, ends.indptr, far, ties, own.get(), runs, np.zeros(len(own.get())), values)
    rows: list[Piece] = [hold((values[span].copy(),)) for span in spans(size + cuts)]
    values.resize(size, refcheck=False)
    rows[twins.block] = hold((starts, values))
    return rows


def _receive_rows(
    directed: bool, block: Held[Ends], held_twins: Held[Twins], pieces: Sequence[Piece]
) -> tuple[Held[Squares], float]:
    twins = held_twins.get()
    starts, values = pieces[twins.block].get()
    values, (places, lengths) = values.copy(), row_spans(starts)
    for other, (piece, span) in enumerate(zip(pieces, spans(twins.cuts), strict=True)):
        if other != twins.block:
            sent = twins.sent[span]
            runs = _offsets(lengths[sent]), places[sent], lengths[sent]
            _copy_runs(piece.get()[0].view(np.int32), values.view(np.int32), *runs)
    one_way = _one_way_weight(starts, values, block.get().leaves) if directed else 0.0
    return hold(Squares(starts, values)), 2 * float(values.sum(dtype=float)) - one_way


@kernel
def _copy_runs(source: Ids, target: Ids, taken: Counts, placed: Counts, lengths: Counts) -> None:
    for run in range(len(lengths)):
        for step in range(lengths[run]):
            target[np.uint64(placed[run] + step)] = source[np.uint64(taken[run] + step)]


@kernel
def _similarities(
    first: int,
    indptr: Counts,
    far: Ids,
    ties: Singles,
    own: Floats,
    runs: Counts,
    products: Floats,  # of each node's row with the current one; only the partners' are right
    rows: Singles,
) -> None:
    for row in range(len(indptr) - 1):
        node, low, high = first + row, indptr[row], indptr[row + 1]
        for end in range(low, high):
            prefetch(far, runs[min(end + 8, len(runs) - 1), 0])
            for partner in range(runs[end, 0], runs[end, 0] + runs[end, 2]):
                products[np.uint32(far[np.uint64(partner)])] = 0
                prefetch(own, far[np.uint64(partner)])
        for end in range(low, high):
            middle, tie = far[end], weight_at(ties, end)
            if middle < node:  # partners come before their ends
                products[middle] += tie * (own[node, 0] + own[middle, 0])
            for partner in range(runs[end, 0], runs[end, 0] + runs[end, 2]):
                products[np.uint32(far[np.uint64(partner)])] += tie * weight_at(ties, partner)
        products[node] = length = own[node, 1]
        for end in range(low, high):
            shift = runs[end, 1] - runs[end, 0]
            for partner in range(runs[end, 0], runs[end, 0] + runs[end, 2]):
                other = np.uint32(far[np.uint64(partner)])
                rows[np.uint64(shift + partner)] = products[other] / (
                    length + own[other, 1] - products[other]
                )


@kernel
def _one_way_weight(starts: Counts, values: Singles, leaves: Flags) -> float:
    """Of the pairs of an entering and a leaving end."""
    at, weight = 0, 0.0
    for square in range(len(starts) - 1):
        for end in range(starts[square], starts[square + 1]):
            for partner in range(starts[square], end):
                weight += values[at] * (leaves[end] != leaves[partner])
                at += 1
    return weight
