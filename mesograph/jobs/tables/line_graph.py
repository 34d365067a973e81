"""The line graph that users hold."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
lazy import dask.array as da
lazy import dask.dataframe as dd

from mesograph.distributed_algos.arrays import Counts, Ids
from mesograph.distributed_algos.arrow import as_table
from mesograph.distributed_algos.overlap import line_graph as squares
from mesograph.distributed_algos.overlap.ends import Ends, find_links
from mesograph.distributed_algos.overlap.link_matrix import Csr, number_links, sparse_rows
from mesograph.engine.runner import Held, Runner, hold
from mesograph.io.graph import Graph, take_names
lazy from mesograph.io.frames import lazy_frame
lazy from mesograph.io.sparse_array import sparse_row_blocks


class LineGraph(NamedTuple):
    """What `line_graph` returns: a weighted graph that has a node for each link of the input."""

    blocks: list[Held[Csr]]
    bounds: Counts  # of the blocks' rows
    names: list[Held[pa.Table]]
    summary: dict[str, Any]

    @property
    def matrix(self) -> da.Array:
        """`W`, in sparse blocks of rows. Entry `(a, b)` is how strongly link `a` points to link `b`."""
        return sparse_row_blocks(self.blocks, self.bounds, int(self.bounds[-1]), tuple)

    @property
    def links(self) -> dd.DataFrame:
        """The `source` and `target` of each row of `matrix`, in order."""
        return lazy_frame(self.names, np.diff(self.bounds).tolist())


def line_graph(graph: Graph, runner: Runner) -> LineGraph:
    with runner.stage("line graph"):
        structure = graph.structure
        links = find_links(structure, np.arange(structure.nodes, dtype=np.int32), structure.bounds, runner)
        width = squares.square_width(links.degrees, squares.PAPERS_FREE_ENTRIES)
        line = squares.build_line_graph(links, width, runner)
        numbers, bounds = number_links(links, runner)
        blocks = sparse_rows(line, numbers, bounds, runner)
        names = runner.map(partial(_block_names, graph.names, structure.bounds), links.ends)
    facts, approximations = describe(line)
    return LineGraph(blocks, bounds, names, facts | {"approximations": approximations})


def describe(line: squares.LineGraph) -> tuple[dict[str, int], list[str]]:
    """The line graph's figures for a summary, and a sentence on its hubs if it has any."""
    degrees = line.links.degrees.astype(np.int64)
    hubs = int(np.count_nonzero(degrees > line.width))
    pairs, unbounded = (
        squares.stored_entries(line.links.degrees, line.width) - int(degrees.sum()),
        int(degrees @ (degrees - 1)),
    )
    facts = {
        "links": line.links.total,
        "entries": pairs,
        "unbounded_entries": unbounded,
        "partners": line.width - 1,
        "hubs": hubs,
    }
    sentence = (
        f"At {hubs:,} {'hub' if hubs == 1 else 'hubs'} of more than {line.width} links, each link has at "
        f"most {line.width - 1} partners: the line graph keeps {pairs:,} of {unbounded:,} pairs of links, "
        "and counts such a hub as a common neighbour only of partners."
    )
    return facts, [sentence] if hubs else []


def link_names(names: list[Held[pa.Table]], bounds: Counts, source: Ids, target: Ids) -> dict[str, Any]:
    """Inside a task: the ids of links' nodes."""
    ends = {"source": source, "target": target}
    return {column: take_names(names, bounds, numbers)["node"] for column, numbers in ends.items()}


def _block_names(names: list[Held[pa.Table]], bounds: Counts, block: Held[Ends]) -> Held[pa.Table]:
    ends = block.get()
    return hold(as_table(link_names(names, bounds, ends.near[ends.leaves], ends.far[ends.leaves])))
