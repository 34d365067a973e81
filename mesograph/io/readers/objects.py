"""Inputs that are already in memory: tables, Dask DataFrames, SciPy matrices and NetworkX graphs."""

import sys
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
lazy from dask import delayed

from mesograph.distributed_algos.arrow import as_table
from mesograph.distributed_algos.graph.dictionary import check_node_count
from mesograph.distributed_algos.graph.ids import value_type
from mesograph.engine.runner import Held, Runner
from mesograph.errors import InputError
from mesograph.io.readers.columns import LABEL_NAMES, EdgeColumns, labels_of, unused
from mesograph.io.readers.source import Reading, Source, held_parts, staged_parts

ENDS = ("source", "target")


def open_object(edges: Any, options: Reading, runner: Runner) -> Source:
    if _is_a(edges, "networkx", "Graph"):
        return open_networkx(edges, "the NetworkX graph", "NetworkX", options, runner)
    if _is_a(edges, "scipy.sparse", "sparray") or _is_a(edges, "scipy.sparse", "spmatrix"):
        return open_matrix(edges, "the sparse matrix", "SciPy", options, runner)
    if _is_a(edges, "dask.dataframe", "DataFrame"):
        return _open_dask(edges, options, runner)
    if _is_a(edges, "pandas", "DataFrame"):
        names = [str(name) for name in edges.columns]
        picks = EdgeColumns(options).pick(names, "the DataFrame")
        return _open_picked(_from_pandas(picks, edges), names, picks, "the DataFrame", "pandas", runner)
    if hasattr(edges, "__arrow_c_stream__") or isinstance(edges, pa.RecordBatch):
        table = edges if isinstance(edges, pa.Table) else pa.table(edges)
        picks = EdgeColumns(options).pick(table.column_names, "the table")
        picked = table.select(list(picks.values())).rename_columns(list(picks))
        return _open_picked(picked, table.column_names, picks, "the table", "Arrow", runner)
    raise InputError(
        f"Cannot read edges from a {type(edges).__name__}. Give a path or URL, a NetworkX graph, a SciPy "
        "sparse matrix, or a pandas, Dask or Arrow table with the columns source and target."
    )


def _is_a(value: Any, module: str, name: str) -> bool:
    """Without importing the module: whoever made the value has done that."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def _open_picked(
    table: pa.Table, names: Sequence[str], picks: dict[str, int], name: str, kind: str, runner: Runner
) -> Source:
    labels = labels_of(names, picks)
    id_types = [value_type(table[end].type) for end in ENDS]
    return Source(
        name, kind, staged_parts(table, name, labels, runner), labels, id_types, unused(names, picks)
    )


def _from_pandas(picks: dict[str, int], frame: Any) -> pa.Table:
    columns = {role: frame.iloc[:, at] for role, at in picks.items()}
    return as_table(
        {role: _column(values, f"the column `{values.name}`") for role, values in columns.items()}
    )


def _column(values: Any, where: str) -> pa.Array:
    try:
        try:
            return pa.array(values, from_pandas=not isinstance(values, list))
        except OverflowError:
            return pa.array(values, pa.uint64())
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError) as error:
        raise InputError(
            f"The values of {where} must be all numbers of 64 bits, or all text. {error}"
        ) from None


def _open_dask(frame: Any, options: Reading, runner: Runner) -> Source:
    name = "the Dask DataFrame"
    names = [str(column) for column in frame.columns]
    picks = EdgeColumns(options).pick(names, name)
    picked = frame[[frame.columns[at] for at in picks.values()]]
    convert = delayed(partial(_from_pandas, {role: at for at, role in enumerate(picks)}))
    tables = runner.adopt([convert(part) for part in picked.to_delayed()])
    rows, types = zip(*runner.map(_length_and_types, tables), strict=True)
    labels = labels_of(names, picks)
    parts = held_parts(zip(tables, rows, strict=True), name, labels)
    return Source(name, "Dask", parts, labels, list(set().union(*types)), unused(names, picks))


def _length_and_types(held: Held[pa.Table]) -> tuple[int, set[pa.DataType]]:
    table = held.get()
    return table.num_rows, {value_type(table[end].type) for end in ENDS if table.num_rows}


def open_matrix(
    matrix: Any, name: str, kind: str, options: Reading, runner: Runner, first: int = 0
) -> Source:
    """Row `i` is the node `first + i`, with or without edges. A matrix of flags has no weights."""
    _refuse_columns(options, name, "source", "target", "weight", "time")
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise InputError(f"{name} must have two dimensions and real entries.")
    if matrix.shape[0] != matrix.shape[1] and not options.bipartite:
        raise InputError(
            f"{name} has {matrix.shape[0]:,} rows and {matrix.shape[1]:,} columns. "
            "If they are different kinds of thing, give --bipartite."
        )
    check_node_count(sum(matrix.shape) if options.bipartite else matrix.shape[0])
    entries = matrix.tocoo()
    columns = {"source": entries.row + np.int64(first), "target": entries.col + np.int64(first)}
    if matrix.dtype != bool and not options.unweighted:
        columns["weight"] = entries.data.astype(np.float64, copy=False)
    else:
        columns = {role: column[entries.data != 0] for role, column in columns.items()}
    labels = dict(zip(columns, ("row", "column", "value"), strict=False))
    sizes = matrix.shape if options.bipartite else matrix.shape[:1]
    nodes = {"node": np.concatenate([np.arange(first, first + size) for size in sizes])}
    if options.bipartite:
        nodes["side"] = np.repeat(np.arange(2, dtype=np.int8), sizes)
    parts = staged_parts(as_table(columns), name, labels, runner)
    return Source(
        name,
        kind,
        parts,
        labels,
        [pa.int64()],
        nodes=staged_parts(as_table(nodes), name, {role: role for role in nodes}, runner),
    )


def open_networkx(
    graph: Any, name: str, kind: str, options: Reading, runner: Runner, directed: bool | None = None
) -> Source:
    """`directed` is what a file declares, where the graph was parsed with its edges as they were written."""
    _refuse_columns(options, name, "source", "target")
    if not any(all(isinstance(node, allowed) for node in graph) for allowed in (Integral, str, float, bytes)):
        raise InputError(
            f"The nodes of {name} must be all integers or all strings. Relabel them with "
            "networkx.convert_node_labels_to_integers(graph), or networkx.relabel_nodes(graph, str)."
        )
    nodes = {"node": _column(list(graph), f"the nodes of {name}")}
    edges = list(graph.edges(data=True))
    if options.bipartite:
        edges, nodes["side"] = _oriented(graph, edges, name)
    elif options.directed and not graph.is_directed():
        edges += [(target, source, facts) for source, target, facts in edges if source != target]
    attributes = list(dict.fromkeys(key for _, _, facts in edges for key in facts))
    names = [*ENDS, *map(str, attributes)]
    picks = EdgeColumns(options).pick(names, name) if edges else dict(zip(ENDS, range(2), strict=True))
    columns = {end: pa.array([edge[at] for edge in edges], nodes["node"].type) for at, end in enumerate(ENDS)}
    for role in [role for role in picks if role not in ENDS]:
        key, absent = attributes[picks[role] - 2], graph.graph.get("edge_default", {})
        values = [facts.get(key, absent.get(key, 1 if role == "weight" else None)) for _, _, facts in edges]
        columns[role] = _column(values, f"the edge attribute `{key}`")
    for key in (*LABEL_NAMES, *map(str.title, LABEL_NAMES)):
        labels = [facts.get(key) for _, facts in graph.nodes(data=True)]
        if "label" not in nodes and any(label is not None for label in labels):
            nodes["label"] = pa.array(
                [None if label is None else str(label) for label in labels], pa.string()
            )
    source = _open_picked(as_table(columns), names, picks, name, kind, runner)
    listed = staged_parts(as_table(nodes), name, {role: role for role in nodes}, runner)
    return source._replace(directed=graph.is_directed() if directed is None else directed, nodes=listed)


def _oriented(graph: Any, edges: list[Any], name: str) -> tuple[list[Any], Any]:
    """Each edge from side 0 to side 1, and each node's side."""
    side = dict(graph.nodes(data="bipartite"))
    if not set(side.values()) <= {0, 1} or any(side[source] == side[target] for source, target, _ in edges):
        raise InputError(
            f"--bipartite needs each node of {name} to have the attribute `bipartite`, 0 or 1, and each "
            "edge to join the two kinds. Its nodes are distinct as they are, so you can leave the option out."
        )
    edges = [(one, other, facts) if side[other] else (other, one, facts) for one, other, facts in edges]
    return edges, np.fromiter(side.values(), np.int8)


def _refuse_columns(options: Reading, name: str, *roles: str) -> None:
    for role in roles:
        if getattr(options, role) is not None:
            raise InputError(f"--{role} names a column, and {name} has none to choose from. Leave it out.")
