"""Links, seen from their nodes. Each link has two ends, one at each node, which are each other's twin.

Nodes take new places, so that neighbours can share a block. Only the ends whose twins lie in another block
are ever exchanged.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids, Singles
from mesograph.distributed_algos.compiled import kernel, prefetch
from mesograph.distributed_algos.graph.blocks import BlockGraph, Rows, spans
from mesograph.engine.heap import release
from mesograph.engine.runner import Held, Runner, hold

MOST_WAVES = 8
LOW_HALF = 0xFFFFFFFF

Piece = Held[tuple[NDArray[Any], ...]]  # what one block sends to another


class Ends(NamedTuple):
    """The ends at a block's nodes, by node, then by far node, an entering end before a leaving one.

    Loops are no links. An undirected link leaves the node that the graph numbers lower. A link is counted
    where it leaves.
    """

    first: int
    indptr: Counts
    far: Ids
    leaves: Flags
    weights: Singles  # as parts of the graph's largest; empty where all are 1

    @property
    def nodes(self) -> slice:
        return slice(self.first, self.first + len(self.indptr) - 1)

    @property
    def near(self) -> Ids:
        return np.repeat(np.arange(self.nodes.start, self.nodes.stop, dtype=np.int32), np.diff(self.indptr))

    @property
    def amounts(self) -> Floats:
        """The weight at each end."""
        return self.weights.astype(float) if len(self.weights) else np.ones(len(self.far))

    @property
    def portions(self) -> Floats:
        """Each end's part of its node's weight."""
        row = self.near - self.first
        return self.amounts / np.bincount(row, self.amounts)[row]

    @property
    def seconds(self) -> Counts:
        """The ends that join the same two nodes as the end before them, as opposite arcs do."""
        repeats = np.flatnonzero(self.far[1:] == self.far[:-1]) + 1
        seconds: Counts = repeats[self.indptr[np.searchsorted(self.indptr, repeats)] != repeats]
        return seconds


class Twins(NamedTuple):
    """The ends with twins in block `b`, from `cuts[b]` to `cuts[b + 1]`: in order, and in the twins'."""

    block: int
    sent: Ids
    received: Ids
    cuts: Counts


class Links(NamedTuple):
    """Blocks, and the arrays here, go by the nodes' places."""

    ends: list[Held[Ends]]
    twins: list[Held[Twins]]
    bounds: Counts  # of the blocks' places
    nodes: Ids  # the graph's number for the node at each place
    places: Ids  # and the reverse
    degrees: Ids  # the number of ends at each place
    strengths: Floats
    total: int
    effective: float  # so many equal links of a sparse graph hold as much evidence as these weights
    directed: bool


def find_links(graph: BlockGraph, nodes: Ids, bounds: Counts, runner: Runner) -> Links:
    """The links, with the graph's `nodes` in this order, in blocks with these bounds."""
    places = np.empty_like(nodes)
    places[nodes] = np.arange(len(nodes))
    send = partial(_send_ends, graph.directed, runner.share(places), bounds)
    sent, largest = zip(*runner.map(send, graph.blocks), strict=True)
    gathered = runner.map(
        partial(_gather_ends, bounds, max(largest)), range(len(bounds) - 1), zip(*sent, strict=True)
    )
    ends, twins, degrees, strengths, squares = zip(*gathered, strict=True)
    degree, strength = np.concatenate(degrees), np.concatenate(strengths)
    weight, pairs = float(strength.sum()) / 2, max(len(nodes) * (len(nodes) - 1) / (2 - graph.directed), 1)
    variation = sum(squares) / 2 - 0.99 * weight**2 / pairs  # of the weight among all pairs; never quite 0
    counts = int(degree.sum()) // 2, weight**2 / (variation or 1)
    return Links(list(ends), list(twins), bounds, nodes, places, degree, strength, *counts, graph.directed)


def to_twins(twins: Twins, *arrays: NDArray[Any]) -> list[Piece]:
    """For each block, the rows of `arrays` at the ends with twins there. This block's piece has all rows."""
    return [
        hold(arrays if block == twins.block else tuple(each.take(twins.sent[span], 0) for each in arrays))
        for block, span in enumerate(spans(twins.cuts))
    ]


def from_twins(twins: Twins, pieces: Sequence[Piece]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Given each block's piece for this one: its own arrays, and the like with each end's twin's row."""
    mine = pieces[twins.block].get()
    theirs = tuple(map(np.empty_like, mine))
    for block, (piece, span) in enumerate(zip(pieces, spans(twins.cuts), strict=True)):
        taken = (
            twins.sent[span] if block == twins.block else np.arange(span.stop - span.start, dtype=np.int32)
        )
        for source, target in zip(piece.get(), theirs, strict=True):
            _copy_rows(_words(source), taken, _words(target), twins.received[span])
    return mine, theirs


def map_and_free[T](runner: Runner, function: Callable[..., T], rows: list[tuple[Any, ...]]) -> list[T]:
    """A round that uses up `rows`. One process takes them in waves, so as never to hold them all twice."""
    results: list[T] = []
    wave = max(runner.threads, len(rows) // MOST_WAVES) if runner.shares_memory else len(rows)
    while rows:
        if wave < len(results) + len(rows):
            release()
        results += runner.map(function, *zip(*rows[:wave], strict=True))
        del rows[:wave]
    return results


def _sorted(keys: Counts, weights: Floats) -> tuple[Counts, Floats]:
    if not len(weights):
        return np.sort(keys), weights
    order = np.argsort(keys)
    return keys[order], weights[order]


def _send_ends(
    directed: bool, places: Held[Ids], bounds: Counts, block: Held[Rows]
) -> tuple[list[Piece], float]:
    """An end travels as a key of its place, its far place and its direction."""
    rows, place = block.get(), places.get()
    near = np.repeat(np.arange(rows.nodes.start, rows.nodes.stop, dtype=np.int32), np.diff(rows.indptr))
    keys, apart = (
        place[near].astype(np.int64) << 32 | place[rows.indices].astype(np.int64) << 1,
        near != rows.indices,
    )
    if directed:
        both = np.column_stack([rows.reverse, rows.weights]) * apart[:, None]
        entry, leaves = np.nonzero(both)
        keys, weights = _sorted(keys[entry] | leaves, both[entry, leaves])
    else:
        weights = rows.weights[apart] if len(rows.weights) else np.empty(0)
        keys, weights = _sorted((keys | (rows.indices > near))[apart], weights)
    pieces = spans(np.searchsorted(keys, bounds << 32))
    return [hold((keys[span], weights[span])) for span in pieces], float(weights.max(initial=0))


def _gather_ends(
    bounds: Counts, largest: float, block: int, pieces: Sequence[Piece]
) -> tuple[Held[Ends], Held[Twins], Ids, Floats, float]:
    keys, weights = _sorted(*map(np.concatenate, zip(*(piece.get() for piece in pieces), strict=True)))
    indptr = np.searchsorted(keys, np.arange(bounds[block], bounds[block + 1] + 1) << 32)
    scaled = (weights / largest).astype(np.float32).clip(min=np.finfo(np.float32).tiny)
    far, leaves = ((keys & LOW_HALF) >> 1).astype(np.int32), (keys & 1).astype(bool)
    ends = Ends(int(bounds[block]), indptr, far, leaves, scaled)

    # The twins' order is by far node, then by node, with opposite arcs the other way round.
    swapped, seconds = np.arange(len(far), dtype=np.int32), ends.seconds
    swapped[seconds], swapped[seconds - 1] = seconds - 1, seconds
    keys = np.sort(far.astype(np.int64) << 32 | np.arange(len(far)))
    received, cuts = swapped[keys & LOW_HALF], np.searchsorted(keys, bounds << 32)
    twins = Twins(block, np.concatenate([np.sort(received[span]) for span in spans(cuts)]), received, cuts)
    degrees, amounts = np.diff(indptr).astype(np.int32), ends.amounts
    strengths = np.bincount(ends.near - ends.first, amounts, len(degrees)).astype(float)
    return hold(ends), hold(twins), degrees, strengths, float((amounts**2).sum())


def _words(rows: NDArray[Any]) -> Ids:
    return rows.reshape(len(rows), int(np.prod(rows.shape[1:]))).view(np.int32)


@kernel
def _copy_rows(source: Ids, taken: Ids, target: Ids, placed: Ids) -> None:
    for index in range(len(taken)):
        prefetch(target, placed[min(index + 24, len(taken) - 1)])
        row, place = np.uint32(taken[index]), np.uint32(placed[index])
        for column in range(source.shape[1]):
            target[place, column] = source[row, column]
