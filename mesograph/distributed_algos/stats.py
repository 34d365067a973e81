"""Degrees, and the statistics that follow from them. A loop counts twice, as in NetworkX."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.distributed_algos.graph import BlockGraph, Rows, strengths
from mesograph.distributed_algos.runner import Held, Runner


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
    outgoing, incoming, loops = strengths(graph, runner)
    out_degree, in_degree = _arcs(graph, runner)
    if graph.directed:
        return Degrees(out_degree + in_degree, outgoing + incoming, in_degree, out_degree, incoming, outgoing)
    degree, strength = out_degree + (loops > 0), outgoing + loops
    return Degrees(degree, strength, degree, degree, strength, strength)


def _arcs(graph: BlockGraph, runner: Runner) -> tuple[Counts, Counts]:
    counts = np.concatenate(runner.map(_block_arcs, graph.blocks), axis=1, dtype=np.int64)
    return counts[0], counts[-1]


def _block_arcs(block: Held[Rows]) -> Counts:
    rows = block.get()
    if not len(rows.reverse):
        return np.diff(rows.indptr).astype(np.int32)[None].repeat(2, axis=0)
    starts = [np.searchsorted(np.flatnonzero(side), rows.indptr) for side in (rows.weights, rows.reverse)]
    return np.diff(starts).astype(np.int32)


def line_graph_size(graph: BlockGraph, runner: Runner) -> LineGraphSize:
    """Without loops. Links that meet point to each other, except one that leaves to one that enters."""
    links, entries = map(
        sum, zip(*runner.map(partial(_block_line_graph, graph.directed), graph.blocks), strict=True)
    )
    return LineGraphSize(links if graph.directed else links // 2, entries)


def _block_line_graph(directed: bool, block: Held[Rows]) -> tuple[int, int]:
    rows = block.get()
    row = np.repeat(np.arange(len(rows.indptr) - 1), np.diff(rows.indptr))
    link = rows.indices != row + rows.first
    count = partial(np.bincount, minlength=len(rows.indptr) - 1)
    if not directed:
        degree = count(row[link])
        return int(degree.sum()), int(degree @ (degree - 1))
    leaves, enters = link & (rows.weights > 0), link & (rows.reverse > 0)
    leaving, entering = count(row[leaves]), count(row[enters])
    return int(leaving.sum()), int(leaving @ (leaving - 1) + entering @ (entering - 1) + entering @ leaving)


def assortativity(graph: BlockGraph, known: Degrees, runner: Runner) -> float | None:
    """Pearson's correlation of degrees over edges, out-degree against in-degree if they are directed.

    None where the degrees at one end do not vary.
    """
    outgoing, incoming = _arcs(graph, runner)
    ends = [(known.out_degree, outgoing), (known.in_degree, incoming)]
    if any(np.ptp(degree[arcs > 0]) == 0 for degree, arcs in ends):
        return None
    centred = [degree - np.average(degree, weights=arcs) for degree, arcs in ends]
    spread = math.prod(float((side**2 * arcs).sum()) for side, (_, arcs) in zip(centred, ends, strict=True))
    products = runner.map(partial(_block_products, *map(runner.share, centred)), graph.blocks)
    return min(max(sum(products) / math.sqrt(spread), -1.0), 1.0)


def _block_products(tails: Held[Floats], heads: Held[Floats], block: Held[Rows]) -> float:
    rows = block.get()
    products = np.repeat(tails.get()[rows.nodes], np.diff(rows.indptr)) * heads.get()[rows.indices]
    return float((products[rows.weights > 0] if len(rows.reverse) else products).sum())
