"""How much memory each job needs, from the size of its graph."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts
from mesograph.distributed_algos.graph.blocks import LARGEST_BLOCK_ENTRIES
from mesograph.distributed_algos.graph.ids import comparable, value_type
from mesograph.io.graph import Graph
from mesograph.io.readers import input_size
from mesograph.io.readers.ingest import CHUNK_ROWS
from mesograph.io.readers.source import BATCH_ROWS, PART_ROWS
from mesograph.options import InputOptions
lazy from mesograph.distributed_algos.overlap.line_graph import square_width, stored_entries

MB = 1 << 20
USUAL_ROWS_PER_NODE = 10  # assumed before the input is read
USUAL_PARTNERS = 60  # of a link in the line graph, likewise


class GraphSize(NamedTuple):
    rows: int
    nodes: int
    entries: int  # two for each pair of neighbours
    line_entries: int  # of the line graph, bounded at hubs
    weighted: bool  # as it is after merging repeats too
    directed: bool
    text_ids: bool
    guessed: bool  # the input has not been read, so the nodes and the line graph are assumed
    weight_column: bool = False
    id_bytes: float = 0  # the mean length of text ids, once they are read
    decoded: bool = False  # the input is decoded a batch of rows at a time, however long they are


class Cost(NamedTuple):
    """Bytes that a job needs beyond its graph."""

    fixed: float  # the interpreter, libraries and compiled kernels
    node: float
    entry: float
    line_entry: float
    worker_node: float  # of `node`, what every worker holds for all the nodes and cannot spill


JOBS = {
    "stats": Cost(fixed=230 * MB, node=90, entry=0, line_entry=0, worker_node=16),
    "spectrum": Cost(fixed=260 * MB, node=900, entry=8, line_entry=0, worker_node=64),
    "communities": Cost(fixed=230 * MB, node=115, entry=9, line_entry=0, worker_node=40),
    "overlap": Cost(fixed=260 * MB, node=300, entry=40, line_entry=2, worker_node=60),
}
GRAPH_NODE_BYTES = 20
GRAPH_ENTRY_BYTES = 4
WEIGHT_BYTES = 8
TEXT_ID_BYTES = 16
SHORT_ID_BYTES = 8  # the costs of text ids allow for this length
DECODED_COPIES = 2.25  # of a batch's ids, while a thread decodes and hashes them
READ_ROW_BYTES = 22
READ_WEIGHT_BYTES = 20
READ_NODE_BYTES = 40
READ_TEXT_COPY_BYTES = 28  # each chunk of rows keeps the text ids that it has met
READ_TEXT_NODE_BYTES = 110
READ_TASK_ROW_BYTES = 28  # while a thread splits one chunk of rows
TASK_ENTRY_BYTES = 24  # while a thread works on one block


class Estimate(NamedTuple):
    peak: int  # bytes, when the job runs in one process
    least_worker: int  # bytes that each worker needs even though blocks spill to disk


def size_of(graph: Graph, degree: Counts | None = None) -> GraphSize:
    """Without each node's degree, the size of the line graph is assumed."""
    structure, summary = graph.structure, graph.summary
    line_entries = USUAL_PARTNERS * summary["edges"]
    if degree is not None:
        ends = degree.astype(np.int32)
        line_entries = stored_entries(ends, square_width(ends))
    counts = summary["rows"], structure.nodes, structure.entries, line_entries
    traits = summary["weighted"], structure.directed, summary["text_ids"]
    return GraphSize(
        *counts,
        *traits,
        guessed=False,
        weight_column="weight" in summary["columns"],
        id_bytes=_mean_id_bytes(graph) if summary["text_ids"] else 0,
        decoded=summary["format"] == "Parquet",
    )


def _mean_id_bytes(graph: Graph) -> float:
    """Text ids are in order of their hash, so a block is a fair sample: of each side, if there are two."""
    blocks = graph.names[:1] + graph.names[1:][-1:] if graph.summary["bipartite"] else graph.names[:1]
    return float(
        np.mean([pc.mean(pc.binary_length(comparable(_ids(block.get())))).as_py() or 0 for block in blocks])
    )


def _ids(names: pa.Table) -> pa.ChunkedArray:
    return names["node"].cast(value_type(names["node"].type))


def guess_size(edges: Any, options: InputOptions) -> GraphSize | None:
    """Before the input is read. None where its size cannot be told that cheaply."""
    if isinstance(edges, Graph):
        return size_of(edges)
    size = input_size(edges, options)
    if size is None:
        return None
    counts = size.rows, size.rows // USUAL_ROWS_PER_NODE + 2, 2 * size.rows, USUAL_PARTNERS * size.rows
    return GraphSize(
        *counts, size.weighted, size.directed, size.text_ids, guessed=True, weight_column=size.weighted
    )


def estimate(job: str, size: GraphSize, threads: int = 1) -> Estimate:
    """With default options. `threads` counts those of the one process, or of one worker."""
    cost = JOBS["communities" if job in ("score", "track") else job]  # which make the same tables
    weights = 2 if size.directed else int(size.weighted)
    graph = size.entries * (GRAPH_ENTRY_BYTES + weights * WEIGHT_BYTES)
    longer = max(size.id_bytes - SHORT_ID_BYTES, 0)
    graph += size.nodes * (GRAPH_NODE_BYTES + size.text_ids * TEXT_ID_BYTES)
    row_bytes = READ_ROW_BYTES + size.weight_column * READ_WEIGHT_BYTES
    chunk_rows = min(size.rows, threads * CHUNK_ROWS)
    reading = max(size.rows * row_bytes, graph) + chunk_rows * READ_TASK_ROW_BYTES
    reading += size.nodes * (READ_TEXT_NODE_BYTES if size.text_ids else READ_NODE_BYTES)
    if size.text_ids:
        copies = min(size.nodes * max(threads, size.rows / CHUNK_ROWS), size.rows)
        reading += int(copies * READ_TEXT_COPY_BYTES + (copies + size.nodes) * longer)
    batch_rows = min(size.rows, min(threads, -(-size.rows // PART_ROWS)) * BATCH_ROWS)
    decoding = int(size.decoded * 2 * batch_rows * longer * DECODED_COPIES)
    reading += decoding
    blocks = min(size.entries, threads * LARGEST_BLOCK_ENTRIES) * TASK_ENTRY_BYTES
    working = graph + cost.node * size.nodes + cost.entry * size.entries + cost.line_entry * size.line_entries
    working += blocks + size.nodes * longer
    worker = max(chunk_rows * row_bytes + decoding, blocks + cost.worker_node * size.nodes)
    return Estimate(int(cost.fixed + max(reading, working)), int(cost.fixed + worker))
