"""The graph that users hold: numbered blocks, and the ids behind the numbers."""

import html
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Ids
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, as_table, one_chunk
from mesograph.distributed_algos.graph.blocks import BlockGraph, Rows, spans
from mesograph.distributed_algos.graph.ids import Unfit, as_ids, comparable
from mesograph.engine.machine import cpu_count
from mesograph.engine.runner import Derived, Held, Runner, hold
from mesograph.io.frames import lazy_frame
from mesograph.io.input_nodes import InputNodes
lazy from mesograph.io.sparse_array import sparse_row_blocks
lazy from mesograph.io.subgraph import cut_fields, kept_nodes, wanted_nodes


class Graph(NamedTuple):
    """What `read_graph` returns, for any job to run on. Its `summary` has the counts of nodes and edges."""

    structure: BlockGraph
    names: list[Held[pa.Table]]  # for each block, a row for each node: `node`, and maybe `side` and `label`
    component: Ids  # each node's weak component, largest first
    summary: dict[str, Any]  # the `input` part of summary.json
    input_nodes: InputNodes | None = None  # None for a table of edges, which puts its nodes in no order
    # For each block, a row for each node: the further columns of `--nodes`, and the node attributes of a
    # graph object or file. What is not given is null. None where there are no such columns.
    attributes: list[Held[pa.Table]] | None = None

    @property
    def adjacency(self) -> Any:
        """The matrix `A`, as a Dask array of sparse row blocks. Its rows are in the order of `nodes`."""
        return sparse_row_blocks(self.structure.blocks, self.structure.bounds, self.structure.nodes, _csr)

    @property
    def nodes(self) -> Any:
        """The id of each row of `adjacency`, as a Dask DataFrame."""
        return lazy_frame(self.names, np.diff(self.structure.bounds).tolist())

    def subgraph(self, nodes: Any) -> Graph:
        """The graph of these nodes and the edges among them, to run any job on one community.

        It is made in this process, which reads only the blocks that hold those nodes.

        Parameters
        ----------
        nodes : collection of ids, or table
            Such as a set from `Result.to_sets`, or the table from `Result.members`.

        Returns
        -------
        Graph
            It keeps the nodes' ids, labels, attributes and order.

        Examples
        --------
        >>> import mesograph as mg, networkx as nx
        >>> graph = mg.read_graph(nx.barbell_graph(4, 0))
        >>> graph.subgraph(mg.communities(graph).members(0))
        <Graph: 4 nodes, 6 edges, undirected, unweighted>
        """
        runner, wanted = Runner(cpu_count()), wanted_nodes(nodes, self.input_nodes, self.summary["bipartite"])
        row = align(self, [runner.share(wanted)], ["row"], runner)["row"]
        return self._replace(**cut_fields(self, kept_nodes(wanted, row), runner))

    def __repr__(self) -> str:
        kind = "directed" if self.structure.directed else "undirected"
        weights = "weighted" if self.summary["weighted"] else "unweighted"
        return f"<Graph: {self.summary['nodes']:,} nodes, {self.summary['edges']:,} edges, {kind}, {weights}>"

    def _repr_html_(self) -> str:
        counts = {
            key.replace("_", " "): f"{self.summary[key]:,}"
            for key in ("nodes", "edges", "components", "self_loops")
        }
        flags = {key: "yes" if self.summary[key] else "no" for key in ("directed", "weighted")}
        rows = "".join(f"<tr><th>{key}</th><td>{value}</td></tr>" for key, value in (counts | flags).items())
        return (
            f"<table><caption>Graph</caption>{rows}</table><p>{html.escape(self.summary['description'])}</p>"
        )


def _csr(rows: Rows) -> tuple[NDArray[Any], ...]:
    return rows.weights if len(rows.weights) else np.ones(len(rows.indices)), rows.indices, rows.indptr


type Columns = dict[str, NDArray[Any]]


class Coded(NamedTuple):
    """A column given as a label for each node and a value for each label."""

    labels: Ids
    values: NDArray[Any]


def node_table(
    graph: Graph,
    columns: Mapping[str, NDArray[Any] | Coded],
    runner: Runner,
    more: Sequence[Held[Columns]] = (),
) -> list[Held[pa.Table]]:
    """Each node's id, with `side` and `label` where there are any, and its value in each column.

    `more` has further columns for each block, which are with the workers already.
    """

    plain = {name: column.labels if isinstance(column, Coded) else column for name, column in columns.items()}
    codes = runner.share({name: each.values for name, each in columns.items() if isinstance(each, Coded)})
    values = [
        [runner.share({name: column[span] for name, column in plain.items()}), *more[block : block + 1]]
        for block, span in enumerate(spans(graph.structure.bounds))
    ]
    return [Derived(_beside_names, codes, *block) for block in zip(graph.names, values, strict=True)]


def _beside_names(codes: Held[Columns], names: Held[pa.Table], values: list[Held[Columns]]) -> pa.Table:
    table, coded = names.get(), codes.get()
    for held in values:
        for name, column in held.get().items():
            table = table.append_column(name, as_arrow(coded[name][column] if name in coded else column))
    return table


def names_of(graph: Graph, numbers: NDArray[Any], runner: Runner) -> pa.Table:
    """The rows of `graph.names` for these node numbers, in their order."""
    order, runs = _by_block(graph.structure.bounds, numbers)
    wanted = [runner.share(rows) for _, rows in runs]
    pieces = runner.map(_take, [graph.names[block] for block, _ in runs], wanted)
    return pa.concat_tables(pieces).take(as_arrow(order))


def take_names(names: Sequence[Held[pa.Table]], bounds: Counts, numbers: NDArray[Any]) -> pa.Table:
    """`names_of`, inside a task."""
    order, runs = _by_block(bounds, numbers)
    return pa.concat_tables([names[block].get().take(as_arrow(rows)) for block, rows in runs]).take(
        as_arrow(order)
    )


def _by_block(bounds: Counts, numbers: NDArray[Any]) -> tuple[Counts, list[tuple[int, Counts]]]:
    """The rows to take from each block, and the order that then puts them as `numbers` has them."""
    numbers = np.asarray(numbers, np.int64)
    blocks = (np.searchsorted(bounds, numbers, side="right") - 1).astype(np.min_scalar_type(len(bounds)))
    grouped = np.argsort(blocks, kind="stable")
    order = np.empty_like(grouped)
    order[grouped] = np.arange(len(grouped))
    ends = np.cumsum(np.bincount(blocks, minlength=1))
    runs = [(block, numbers[run] - bounds[block]) for block, run in enumerate(np.split(grouped, ends[:-1]))]
    return order, [run for run in runs if len(run[1])] or runs


def _take(names: Held[pa.Table], rows: Held[Counts]) -> pa.Table:
    return names.get().take(as_arrow(rows.get()))


def align(
    graph: Graph, parts: Sequence[Held[pa.Table]], columns: Sequence[str], runner: Runner
) -> dict[str, NDArray[Any]]:
    """Numeric columns of a table keyed by `node` (and `side`), in the order of this graph's numbers.

    A node with no row, or a null, gets -1 in a column of integers and NaN in one of floats.
    """
    runs = runner.map(partial(_aligned, parts, columns), _runs_of(graph.names, runner))
    return {name: np.concatenate([run.get()[at] for run in runs]) for at, name in enumerate(columns)}


def _aligned(
    parts: Sequence[Held[pa.Table]], columns: Sequence[str], names: Sequence[Held[pa.Table]]
) -> Held[list[NDArray[Any]]]:
    aligned = []
    for column in look_up(names, [part.get() for part in parts], columns).columns:
        floats = pa.types.is_floating(column.type)
        values = as_numpy(column.cast(pa.float64() if floats else pa.int64()))
        aligned.append(np.where(as_numpy(column.is_null()), np.nan if floats else -1, values))
    return hold(aligned)


def _runs_of(names: Sequence[Held[pa.Table]], runner: Runner) -> list[Sequence[Held[pa.Table]]]:
    """Consecutive blocks for each thread."""
    size = -(-len(names) // runner.threads)
    return [names[start : start + size] for start in range(0, len(names), size)]


def look_up(names: Sequence[Held[pa.Table]], tables: Sequence[pa.Table], columns: Sequence[str]) -> pa.Table:
    """For each of these nodes, `columns` of the first row that has its id, or nulls."""
    own = pa.concat_tables([held.get() for held in names])
    try:
        ids, theirs = own["node"], [as_ids(table["node"], own["node"].type) for table in tables]
    except Unfit:  # ids of different types are the same where they are spelt the same
        ids = as_ids(own["node"], pa.large_string())
        theirs = [as_ids(table["node"], pa.large_string()) for table in tables]
    ids, asked = comparable(ids), comparable(pa.chunked_array(theirs, ids.type))
    sided = "side" in own.column_names and all("side" in table.column_names for table in tables)
    own_side = as_numpy(own["side"]) if sided else np.zeros(len(ids), np.int8)
    their_side = (
        np.concatenate([as_numpy(t["side"].cast(pa.int8())) for t in tables]) if sided else np.int8(0)
    )
    rows = np.full(len(ids), len(asked))
    for side in np.unique(own_side):
        nodes = np.flatnonzero(own_side == side)
        places = pc.index_in(asked, value_set=one_chunk(ids.take(as_arrow(nodes))))
        matches = np.flatnonzero(as_numpy(places.is_valid()) & (their_side == side))
        np.minimum.at(rows, nodes[as_numpy(places)[matches]], matches)
    values = pa.concat_tables([table.select(columns) for table in tables], promote_options="permissive")
    blank = as_table({field.name: pa.nulls(1, field.type) for field in values.schema})
    return pa.concat_tables([values, blank], promote_options="permissive").take(as_arrow(rows))
