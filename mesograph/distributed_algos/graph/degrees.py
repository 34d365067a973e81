"""Degrees, and the statistics that follow from them. A loop counts twice, as in NetworkX."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Floats, Ids, sum_by
from mesograph.distributed_algos.graph.blocks import BlockGraph, Rows, Strengths, block_strengths, strengths
from mesograph.engine.runner import Held, Runner


class Degrees(NamedTuple):
    """Where the graph is undirected, `in_` and `out_` are the same as the whole."""

    degree: Counts
    strength: Floats
    in_degree: Counts
    out_degree: Counts
    in_strength: Floats
    out_strength: Floats


class LineGraphSize(NamedTuple):
    links: int
    entries: int  # with no bound at hubs


def degrees(graph: BlockGraph, runner: Runner) -> Degrees:
    return _degrees(strengths(graph, runner), *_arcs(graph, runner), graph.directed)


def block_degrees(directed: bool, block: Held[Rows]) -> Degrees:
    """Inside a round, those of one block's nodes."""
    leaving, entering = _block_arcs(block).astype(np.int64)
    return _degrees(block_strengths(block.get()), leaving, entering, directed)


def _degrees(sums: Strengths, out_degree: Counts, in_degree: Counts, directed: bool) -> Degrees:
    outgoing, incoming, loops = sums
    if directed:
        return Degrees(out_degree + in_degree, outgoing + incoming, in_degree, out_degree, incoming, outgoing)
    degree, strength = out_degree + (loops > 0), outgoing + loops
    return Degrees(degree, strength, degree, degree, strength, strength)


def degree_counts(graph: BlockGraph, runner: Runner) -> tuple[Counts, Counts]:
    """The degrees that occur, and how many nodes have each."""
    found, counts = map(
        np.concatenate, zip(*runner.map(partial(_degree_counts, graph.directed), graph.blocks), strict=True)
    )
    degree, which = np.unique(found, return_inverse=True)
    return degree, sum_by(which, counts).astype(np.int64)


def _degree_counts(directed: bool, block: Held[Rows]) -> tuple[Counts, Counts]:
    nodes = np.bincount(block_degrees(directed, block).degree)
    return np.flatnonzero(nodes), nodes[nodes > 0]


def _arcs(graph: BlockGraph, runner: Runner) -> tuple[Counts, Counts]:
    counts = np.concatenate(runner.map(_block_arcs, graph.blocks), axis=1, dtype=np.int64)
    return counts[0], counts[1]


def _block_arcs(block: Held[Rows]) -> Ids:
    rows = block.get()
    starts = [
        np.searchsorted(np.flatnonzero(side), rows.indptr)
        for side in (rows.weights, rows.reverse)
        if len(rows.reverse)
    ]
    return np.diff(starts or [rows.indptr, rows.indptr]).astype(np.int32)


def line_graph_size(graph: BlockGraph, runner: Runner) -> LineGraphSize:
    """Without loops. Links that meet point to each other, except one that leaves to one that enters."""
    loops = strengths(graph, runner).loops > 0
    leaving, entering = (arcs - loops for arcs in _arcs(graph, runner))
    links, entries = int(leaving.sum()), int(leaving @ (leaving - 1))
    if graph.directed:
        return LineGraphSize(links, entries + int(entering @ (entering - 1 + leaving)))
    return LineGraphSize(links // 2, entries)


def assortativity(graph: BlockGraph, known: Degrees, runner: Runner) -> float | None:
    """Pearson's correlation of degrees over edges, out-degree against in-degree if they are directed.

    None where the degrees at one end do not vary.
    """
    outgoing, incoming = _arcs(graph, runner)
    if np.ptp(known.out_degree[outgoing > 0]) == 0 or np.ptp(known.in_degree[incoming > 0]) == 0:
        return None
    tails = known.out_degree - np.average(known.out_degree, weights=outgoing)
    head_mean = np.average(known.in_degree, weights=incoming)
    shared = runner.share(known.in_degree.astype(np.uint32))
    head_sums = np.concatenate(runner.map(partial(_sum_at_heads, shared), graph.blocks))
    covariance = (tails * (head_sums - outgoing * head_mean)).sum()
    variances = (tails**2 * outgoing).sum() * ((known.in_degree - head_mean) ** 2 * incoming).sum()
    return float(np.clip(covariance / np.sqrt(variances), -1, 1))


def _sum_at_heads(degree: Held[NDArray[np.uint32]], block: Held[Rows]) -> Counts:
    """For each node, the degrees of the nodes that it points to."""
    rows = block.get()
    heads = degree.get().take(rows.indices)
    if len(rows.reverse):
        heads[rows.weights == 0] = 0
    running = np.zeros(len(heads) + 1, np.int64)
    np.cumsum(heads, out=running[1:])
    return np.diff(running[rows.indptr])
