"""The last round of ingest: merged buckets are cut into the graph's blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.distributed_algos.arrow import as_table, one_chunk
from mesograph.distributed_algos.graph.blocks import Rows
from mesograph.engine.runner import Held, hold

Merged = tuple[Held[Rows], Held[pa.Table]]  # a bucket's rows and ids


class Cutting(NamedTuple):
    kind: pa.DataType  # of the ids
    sizes: list[int]  # the nodes of each side
    directed: bool
    link_scale: float  # what merged weights are multiplied by
    loop_scale: float
    has_loops: bool
    stores_weights: bool  # False where an undirected graph's weights all come to 1


class CutBlock(NamedTuple):
    rows: Held[Rows]
    names: Held[pa.Table]
    edges: float  # an undirected link has two entries, maybe in two blocks, so each counts for half
    loops: int
    weight: float
    all_ones: bool


def cut_block(plan: Cutting, work: tuple[slice, Sequence[Merged]]) -> CutBlock:
    span, buckets = work
    pieces, ids = [], []
    for held_rows, held_names in buckets:
        rows = held_rows.get()
        first, last = max(span.start - rows.first, 0), min(span.stop, rows.nodes.stop) - rows.first
        entries = slice(rows.indptr[first], rows.indptr[last])
        lengths = np.diff(rows.indptr[first : last + 1])
        weights = every_weight(rows)[entries] if plan.stores_weights else np.empty(0)
        pieces.append((lengths, rows.indices[entries], weights, rows.reverse[entries]))
        ids.append(one_chunk(held_names.get()["node"])[first:last])
    row_lengths, columns, forward, backward = zip(*pieces, strict=True)
    indptr = np.cumsum(np.concatenate([[0], *row_lengths]))
    values = [np.concatenate(side, dtype=np.float64) for side in (forward, backward)]
    block = Rows(span.start, indptr, np.concatenate(columns), *values)
    names = {"node": pa.concat_arrays(ids).cast(plan.kind)}
    if len(plan.sizes) > 1:
        names["side"] = (np.arange(span.start, span.stop) >= plan.sizes[0]).astype(np.int8)
    totals = _rescale_and_count(block, plan)
    return CutBlock(hold(block), hold(as_table(names)), *totals)


def _rescale_and_count(block: Rows, plan: Cutting) -> tuple[float, int, float, bool]:
    loops = loop_entries(block) if plan.has_loops else np.empty(0, np.int64)
    weights = block.weights
    edges = float(np.count_nonzero(weights)) if plan.directed else (len(block.indices) + len(loops)) / 2
    if not plan.stores_weights:
        return edges, len(loops), edges, True
    if plan.link_scale != 1:
        loop_weights = weights[loops] * plan.loop_scale
        weights *= plan.link_scale
        weights[loops] = loop_weights
    with np.errstate(over="ignore"):
        total = float(weights.sum() if plan.directed else (weights.sum() + weights[loops].sum()) / 2)
    return edges, len(loops), total, plan.directed and bool(((weights == 1) | (weights == 0)).all())


def every_weight(rows: Rows) -> Floats:
    return rows.weights if len(rows.weights) else np.broadcast_to(1.0, len(rows.indices))


def loop_entries(rows: Rows) -> Counts:
    nodes = np.arange(rows.nodes.start, rows.nodes.stop, dtype=np.int32)
    return np.flatnonzero(np.repeat(nodes, np.diff(rows.indptr)) == rows.indices)
