"""The weighted line graph `W` (Eq. 1), stored as one dense square for each node.

Entry `(a, b)` of a node's square is the similarity of the far nodes of its ends `a` and `b`. Squares are
symmetric, and direction is applied when they are used: a leaving end never points to an entering one.
A hub's ends are cut into several squares, which bounds the partners of its links.
"""

import mmap
from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids, Singles
from mesograph.distributed_algos.compiled import inline, kernel, prefetch, weight_at
from mesograph.distributed_algos.overlap.ends import Ends, Links, Twins, search
from mesograph.engine.runner import Held, Runner, hold

WIDEST_SQUARE = 512
FREE_ENTRIES = 1 << 28  # past this size, squares narrow until there are ENTRIES_PER_LINK
ENTRIES_PER_LINK = 56
SEARCH_COST = 16  # of a binary search, in steps of a scan
SPARE_ENTRIES = 16  # after the last square, for vector instructions to read


class Squares(NamedTuple):
    """The squares of one block of ends."""

    starts: Counts  # square `s` is over the ends starts[s] … starts[s + 1] − 1
    values: Singles  # the squares one after another, each by rows


class LineGraph(NamedTuple):
    links: Links
    squares: list[Held[Squares]]
    width: int  # nodes with more ends than this are hubs
    weight: float  # the sum of all entries of W


class _Neighbourhoods(NamedTuple):
    """The rows of the symmetric matrix whose Tanimoto similarities weigh `W`, for the whole graph."""

    offsets: Held[Counts]
    far: Held[Ids]
    ties: Held[Floats]  # for each end; empty where all are 1
    own: Held[Floats]  # for each node, its diagonal entry and its row's squared length


def stored_entries(degrees: Ids, width: int) -> int:
    """The size of all squares, if none is wider than `width`."""
    nodes = np.bincount(degrees)
    degree = np.flatnonzero(nodes)
    squares = np.maximum(-(-degree // width), 1)
    side, wider = np.divmod(degree, squares)
    return int(nodes[degree] @ (squares * side**2 + wider * (2 * side + 1)))


def square_width(degrees: Ids) -> int:
    """The most ends in one square. The line graph's size follows from it, before anything is built."""
    allowed = max(FREE_ENTRIES, ENTRIES_PER_LINK * int(degrees.sum()) // 2)
    width = WIDEST_SQUARE
    while stored_entries(degrees, width) > allowed:
        width -= width // 8
    return width


def build_line_graph(links: Links, runner: Runner, width: int | None = None) -> LineGraph:
    """All similarities of one node come from one walk of two steps, so each row of a square is computed
    at its end's far node and then sent over."""
    width = width or square_width(links.degrees)
    largest = max(runner.map(_largest_weight, links.ends))
    parts = zip(*runner.map(partial(_block_neighbourhoods, largest), links.ends), strict=True)
    around = _Neighbourhoods(runner.share(links.offsets), *(runner.join(part) for part in parts))
    firsts = links.offsets[links.bounds]
    sent = runner.map(partial(_send_rows, around, firsts, width), links.ends, links.twins)
    waiting = list(zip(links.ends, links.twins, zip(*sent, strict=True), strict=True))
    del sent, around
    built: list[tuple[Held[Squares], float]] = []
    wave = max(runner.threads, len(waiting) // 8)
    while waiting:  # in waves, so that the rows are never all held twice
        built += runner.map(partial(_receive_rows, links.directed, width), *zip(*waiting[:wave], strict=True))
        del waiting[:wave]
    return LineGraph(links, [squares for squares, _ in built], width, sum(weight for _, weight in built))


def row_spans(starts: Counts) -> tuple[Counts, Counts]:
    """For each end, where its row begins in `values` and how long it is."""
    sides = np.diff(starts)
    lengths = np.repeat(sides, sides)
    return np.cumsum(lengths) - lengths, lengths


def mean_similarities(line: LineGraph, runner: Runner) -> Floats:
    """For each node, how alike its neighbours are: the mean entry of its squares, off their diagonals."""
    return np.concatenate(runner.map(_mean_similarities, line.links.ends, line.squares))


def _mean_similarities(held_ends: Held[Ends], block: Held[Squares]) -> Floats:
    ends, (starts, values) = held_ends.get(), block.get()
    sides, count = np.diff(starts), len(ends.indptr) - 1
    node, sums = ends.near[starts[:-1]] - ends.first, np.add.reduceat(values, np.cumsum(sides**2) - sides**2)
    return np.bincount(node, sums, count) / np.maximum(np.bincount(node, sides * (sides - 1), count), 1)


def _largest_weight(ends: Held[Ends]) -> float:
    return float(ends.get().weights.max(initial=0.0))


def _block_neighbourhoods(largest: float, block: Held[Ends]) -> tuple[Held[Ids], Held[Floats], Held[Floats]]:
    """Opposite arcs make one tie, as strong as the stronger. A node's tie to itself is its mean tie."""
    ends = block.get()
    row, count = ends.near - ends.first, len(ends.indptr) - 1
    ties = ends.weights / largest if len(ends.weights) else np.ones(len(row))
    second = np.flatnonzero((row[1:] == row[:-1]) & (ends.far[1:] == ends.far[:-1])) + 1
    ties[second - 1] = np.maximum(ties[second - 1], ties[second])
    ties[second] = 0
    neighbours = np.diff(ends.indptr) - np.bincount(row[second], minlength=count)
    diagonal = np.bincount(row, ties, count) / np.maximum(neighbours, 1)
    own = np.column_stack([diagonal, np.bincount(row, ties**2, count) + diagonal**2])
    return hold(ends.far), hold(ties if len(ends.weights) else ends.weights), hold(own)


def _square_of(offsets: Counts, node: Ids, end: Counts, width: int) -> tuple[Counts, Counts]:
    """The first and past-the-last ends of the square that holds each `end` of a `node`."""
    first = offsets[node]
    degree = offsets[node + 1] - first
    start, stop = first.copy(), first + degree
    hub = np.flatnonzero(degree > width)
    first, degree = first[hub], degree[hub]
    squares = -(-degree // width)
    square = (end[hub] - first) * squares // degree
    start[hub] = first - (-square * degree // squares)
    stop[hub] = first - (-(square + 1) * degree // squares)
    return start, stop


def _send_rows(
    around: _Neighbourhoods, firsts: Counts, width: int, block: Held[Ends], held_twins: Held[Twins]
) -> list[Held[Singles]]:
    """The rows of this block's twins, in one piece for each block."""
    ends, twins, offsets = block.get(), held_twins.get(), around.offsets.get()
    twin = np.empty(len(ends.far), np.int64)
    twin[twins.mine] = twins.theirs + np.repeat(firsts[:-1], np.diff(twins.cuts))
    start, stop = _square_of(offsets, ends.far, twin, width)
    passed = np.concatenate([[0], np.cumsum((stop - start)[twins.mine])])
    place = np.empty_like(twin)
    place[twins.mine] = passed[:-1]
    rows = np.empty(passed[-1], np.float32)
    own = around.own.get()
    graph = offsets, around.far.get(), around.ties.get(), own
    scratch = np.zeros(len(own)), np.empty(len(twin), np.int64)
    _similarities(ends.nodes.start, ends.nodes.stop, *graph, start, stop, place, *scratch, rows)
    rows[place + twin - start] = 0  # a link is not its own partner
    return [hold(_on_own_pages(piece)) for piece in np.split(rows, passed[twins.cuts[1:-1]])]


def _on_own_pages(piece: Singles) -> Singles:
    """A copy whose memory goes back to the system with it. The allocator would keep it."""
    if piece.nbytes < 1 << 20:
        return piece.copy()
    copy = np.frombuffer(mmap.mmap(-1, piece.nbytes, access=mmap.ACCESS_COPY), np.float32)
    copy[:] = piece
    return copy


def _receive_rows(
    directed: bool, width: int, block: Held[Ends], held_twins: Held[Twins], pieces: tuple[Held[Singles], ...]
) -> tuple[Held[Squares], float]:
    ends, twins = block.get(), held_twins.get()
    end = np.arange(len(ends.far))
    start, _ = _square_of(ends.indptr, ends.near - ends.first, end, width)
    starts = np.append(end[start == end], len(end))
    places, lengths = row_spans(starts)
    values = np.zeros(lengths.sum() + SPARE_ENTRIES, np.float32)
    one_way = ends.leaves if directed else ends.leaves[:0]
    weight = 0.0
    for piece, low, high in zip(pieces, twins.cuts[:-1], twins.cuts[1:], strict=True):
        arriving = np.sort(twins.mine[low:high])
        weight += _place_rows(piece.get(), arriving, places, lengths, start, one_way, values)
    return hold(Squares(starts, values)), weight


@inline
def _tie_between(offsets: Counts, far: Ids, ties: Floats, node: int, other: int) -> float:
    end = search(far, offsets[node], offsets[node + 1], other)
    return weight_at(ties, end) if end < offsets[node + 1] and far[end] == other else 0.0


@kernel
def _similarities(
    first: int,
    last: int,
    offsets: Counts,
    far: Ids,
    ties: Floats,
    own: Floats,
    start: Counts,
    stop: Counts,
    place: Counts,
    products: Floats,  # of each node's row with the current one; only the partners' are right
    searched: Counts,
    rows: Singles,
) -> None:
    base = offsets[first]
    for node in range(first, last):
        partners = hubs = 0
        for end in range(offsets[node], offsets[node + 1]):
            partners += stop[end - base] - start[end - base]
            prefetch(far, start[min(end - base + 8, len(start) - 1)])
            for partner in range(start[end - base], stop[end - base]):
                products[np.uint32(far[np.uint64(partner)])] = 0
                prefetch(own, far[np.uint64(partner)])
        for end in range(offsets[node], offsets[node + 1]):
            middle, tie = far[end], weight_at(ties, end)
            products[middle] += tie * (own[node, 0] + own[middle, 0])
            if offsets[middle + 1] - offsets[middle] > SEARCH_COST * partners:
                searched[hubs] = end  # too long a row to scan for so few partners
                hubs += 1
                continue
            for onward in range(offsets[middle], offsets[middle + 1]):
                products[np.uint32(far[np.uint64(onward)])] += tie * weight_at(ties, onward)
        products[node] += own[node, 0] ** 2
        length = own[node, 1]
        for end in range(offsets[node], offsets[node + 1]):
            shift = place[end - base] - start[end - base]
            for partner in range(start[end - base], stop[end - base]):
                other = np.uint32(far[np.uint64(partner)])
                common = products[other]
                for index in range(hubs):
                    hub = searched[index]
                    if hub == end and weight_at(ties, partner) > 0:
                        common += weight_at(ties, hub) * weight_at(ties, partner)
                    else:
                        common += weight_at(ties, hub) * _tie_between(
                            offsets, far, ties, far[hub], far[partner]
                        )
                union = length + own[other, 1] - common
                rows[np.uint64(shift + partner)] = common / union if union > 0 else 0.0


@kernel
def _place_rows(
    piece: Singles, ends: Ids, places: Counts, lengths: Counts, start: Counts, leaves: Flags, values: Singles
) -> float:
    """Copies rows into their squares, and sums those of their entries that `W` has."""
    taken, weight = 0, 0.0
    for end in ends:
        for column in range(lengths[end]):
            value = piece[np.uint64(taken + column)]
            values[np.uint64(places[end] + column)] = value
            if not len(leaves) or leaves[start[end] + column] or not leaves[end]:
                weight += value
        taken += lengths[end]
    return weight
