"""One level of the optimiser: a symmetric weighted graph and a null model.

The quality of a partition is `Σ_c (W_cc − resolution × out_c × in_c)`, where `W_cc` sums the weights inside
community `c`, and `out_c` and `in_c` sum its nodes' masses. Modularity and F differ only in weights and masses.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Floats, Ids, Singles
from mesograph.distributed_algos.graph import BlockGraph, Rows, block_bounds, spans, strengths
from mesograph.distributed_algos.multilevel import kernels
from mesograph.distributed_algos.runner import Held, Runner, hold

Objective = Literal["modularity", "correlation"]
NO_IDS: Ids = np.empty(0, np.int32)


class Links(NamedTuple):
    first: int
    indptr: Counts
    indices: Ids
    weights: Singles  # empty where all are 1


class Level(NamedTuple):
    blocks: list[Held[Any]]  # of `Links`, or of an unweighted graph's own `Rows`
    bounds: Counts
    entries: int
    mass: Held[Floats]  # a row for each node: outgoing and incoming, or one column for both
    weight: float  # of the whole graph, as the null model sees it: the yardstick for gains

    @property
    def nodes(self) -> int:
        return int(self.bounds[-1])


def links_of(block: Held[Any]) -> Links:
    rows = block.get()
    return Links(rows.first, rows.indptr, rows.indices, rows.weights.astype(np.float32, copy=False))


def first_level(
    graph: BlockGraph, objective: Objective, runner: Runner, component: Ids | None = None
) -> Level:
    """The graph under an objective. With `component`, each component has a null model of its own.

    Weights are scaled to a mean of 1 and rounded to single precision, so their unit changes nothing.
    """
    sums = strengths(graph, runner)
    strength = np.column_stack([sums.outgoing, sums.incoming][: 1 + graph.directed])
    loop_factor = 2.0 if objective == "modularity" and not graph.directed else 1.0  # as NetworkX counts loops
    unit = float(strength[:, 0].sum()) / max(graph.entries, 1) or 1.0
    strength = ((strength + (loop_factor - 1) * sums.loops[:, None]) / unit).astype(np.float32).astype(float)
    total = strength[:, 0].sum() if component is None else np.bincount(component, strength[:, 0])[component]
    total = np.maximum(total, np.finfo(float).tiny).reshape(-1, 1)
    rescale = np.empty((0, 1))
    if objective == "correlation":
        spread = np.sqrt(strength * np.maximum(1 - strength / total, 0))
        rescale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        strength *= rescale
    blocks: list[Held[Any]] = graph.blocks
    if len(rescale) or sums.loops.any() or any(runner.map(_is_weighted, graph.blocks)):
        blocks = runner.map(partial(_symmetrise, unit, loop_factor, runner.share(rescale)), graph.blocks)
    mass = on_grid(strength / np.sqrt(total))
    return Level(blocks, graph.bounds, graph.entries, runner.share(mass), expected_weight(mass, component))


def expected_weight(mass: Floats, labels: Ids | None) -> float:
    """The weight that the null model puts inside these communities, or in the whole graph."""
    totals = mass.sum(axis=0, keepdims=True) if labels is None else group_sums(labels, mass)
    return float((totals[:, 0] * totals[:, -1]).sum())


def on_grid(mass: Floats) -> Floats:
    """Round masses up so that every sum of them is exact, in any order."""
    step = math.ldexp(1.0, math.frexp(float(mass.sum()))[1] - 51)
    return np.ceil(mass / step) * step


def _is_weighted(block: Held[Rows]) -> bool:
    return len(block.get().weights) > 0


def _symmetrise(
    unit: float, loop_factor: float, shared_rescale: Held[Floats], block: Held[Rows]
) -> Held[Links]:
    rows, rescale = block.get(), shared_rescale.get()
    forward = (rows.weights if len(rows.weights) else np.ones(len(rows.indices))) / unit
    backward = rows.reverse / unit if len(rows.reverse) else forward
    sources = np.repeat(np.arange(rows.nodes.start, rows.nodes.stop, dtype=np.int32), np.diff(rows.indptr))
    if len(rescale):
        forward, backward = (
            forward * (rescale[sources, 0] * rescale[rows.indices, -1]),
            backward * (rescale[sources, -1] * rescale[rows.indices, 0]),
        )
    weights = ((forward + backward) / 2).astype(np.float32)
    weights[sources == rows.indices] *= loop_factor
    return hold(Links(rows.first, rows.indptr, rows.indices, weights))


def group_sums(labels: Ids, values: Floats, groups: int = 0) -> Floats:
    """Add up the rows of `values` by label."""
    return np.column_stack([np.bincount(labels, column, groups) for column in values.T])


def inner_weights(level: Level, labels: Ids, runner: Runner) -> Floats:
    """Each node's weight to its own community, its loop included."""
    return np.concatenate(runner.map(partial(_inner_weights, runner.share(labels)), level.blocks))


def _inner_weights(labels: Held[Ids], block: Held[Any]) -> Floats:
    links = links_of(block)
    inner = np.empty(len(links.indptr) - 1)
    kernels.inner_weights(*links, labels.get(), inner)
    return inner


def quality(level: Level, labels: Ids, resolution: float, runner: Runner) -> float:
    inner = float(inner_weights(level, labels, runner).sum())
    return inner - resolution * expected_weight(level.mass.get(), labels)


class Piece(NamedTuple):
    """What one block adds to some rows of the next level."""

    groups: Ids
    lengths: Counts
    indices: Ids
    weights: Singles


def contract(level: Level, groups: Ids, runner: Runner) -> Level:
    """The next level, with a node for each group. Groups are numbered from 0, without gaps."""
    mass = group_sums(groups, level.mass.get())
    count = len(mass)
    work = np.cumsum(mass.sum(axis=1))
    shares = np.arange(1, len(level.blocks)) * (work[-1] / len(level.blocks))
    cuts = np.unique([0, *np.searchsorted(work, shares), count])
    pieces, sizes = zip(*runner.map(partial(_split, runner.share(groups), cuts), level.blocks), strict=True)
    # Neighbouring slices are joined, since the level has shrunk.
    joined = block_bounds(np.sum(sizes, axis=0))
    bounds = cuts[joined]
    incoming = [[piece for row in pieces for piece in row[span]] for span in spans(joined)]
    del pieces
    blocks, entries = zip(*runner.map(partial(_assemble, count), spans(bounds), incoming), strict=True)
    return Level(list(blocks), bounds, sum(entries), runner.share(mass), level.weight)


def _merge(links: Links, row_groups: Ids, renumber: Ids, count: int) -> Piece:
    keys = np.sort((row_groups.astype(np.int64) << 32) | np.arange(len(row_groups)))
    ordered = (keys >> 32).astype(np.int32)
    groups = ordered[np.flatnonzero(np.diff(ordered, prepend=-1))]
    room = min(len(links.indices), len(groups) * count)
    indptr, indices, weights = (
        np.zeros(len(groups) + 1, np.int64),
        np.empty(room, np.int32),
        np.empty(room, "f"),
    )
    slot, sums = np.full(count, -1, np.int32), np.zeros(min(room, count))
    kernels.merge_rows(*links[1:], keys, renumber, slot, sums, indptr, indices, weights)
    for array in (indices, weights):
        array.resize(indptr[-1], refcheck=False)
    return Piece(groups, np.diff(indptr), indices, weights)


def _split(groups: Held[Ids], cuts: Counts, block: Held[Any]) -> tuple[list[Held[Piece]], Counts]:
    links, labels = links_of(block), groups.get()
    merged = _merge(links, labels[links.first : links.first + len(links.indptr) - 1], labels, int(cuts[-1]))
    row_cuts = np.searchsorted(merged.groups, cuts)
    entry_cuts = np.concatenate([[0], np.cumsum(merged.lengths)])[row_cuts]
    pieces = [
        hold(
            Piece(merged.groups[rows], merged.lengths[rows], merged.indices[entries], merged.weights[entries])
        )
        for rows, entries in zip(spans(row_cuts), spans(entry_cuts), strict=True)
    ]
    return pieces, np.diff(entry_cuts)


def _assemble(count: int, span: slice, pieces: list[Held[Piece]]) -> tuple[Held[Links], int]:
    whole = Piece(*map(np.concatenate, zip(*(piece.get() for piece in pieces), strict=True)))
    if len(pieces) > 1:
        whole = _merge(_as_links(0, whole), whole.groups, NO_IDS, count)
    return hold(_as_links(span.start, whole)), len(whole.indices)


def _as_links(first: int, piece: Piece) -> Links:
    return Links(first, np.concatenate([[0], np.cumsum(piece.lengths)]), piece.indices, piece.weights)
