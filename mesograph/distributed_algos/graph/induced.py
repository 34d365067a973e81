"""The subgraphs that groups of nodes induce."""

from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Ids
from mesograph.distributed_algos.graph.blocks import BlockGraph, Rows, spans, subgraph
from mesograph.engine.runner import Held, Runner, hold


def induced(graph: BlockGraph, group: Ids, runner: Runner) -> BlockGraph:
    """The nodes whose group is not −1, in their order, with the edges that lie inside a group."""
    kept = group >= 0
    # A block with none of the nodes is not read.
    sources = [
        block if kept[span].any() else None
        for block, span in zip(graph.blocks, spans(graph.bounds), strict=True)
    ]
    cut = runner.map(partial(_inner_rows, runner.share(group)), spans(graph.bounds), sources)
    blocks, entries = zip(*cut, strict=True)
    return subgraph(graph._replace(blocks=list(blocks), entries=sum(entries)), kept, runner)


def _inner_rows(shared: Held[Ids], span: slice, block: Held[Rows] | None) -> tuple[Held[Rows], int]:
    if block is None:
        indptr = np.zeros(span.stop - span.start + 1, np.int64)
        return hold(Rows(span.start, indptr, np.empty(0, np.int32), np.empty(0), np.empty(0))), 0
    rows, group = block.get(), shared.get()
    own = np.repeat(group[span], np.diff(rows.indptr))
    inside = np.flatnonzero((own >= 0) & (own == group[rows.indices]))
    values = [side[inside] if len(side) else side for side in (rows.indices, rows.weights, rows.reverse)]
    return hold(Rows(rows.first, np.searchsorted(inside, rows.indptr), *values)), len(inside)  # type: ignore[arg-type]
