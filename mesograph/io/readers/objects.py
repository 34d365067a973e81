"""Inputs that are already in memory. None of their libraries is imported here: whoever made one has."""

import gc
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
lazy import scipy.sparse
lazy from dask import delayed

from mesograph.distributed_algos.arrow import as_arrow, as_table
from mesograph.engine.runner import Held, Runner
from mesograph.errors import InputError
from mesograph.io.readers.columns import FEATURES_REMEDY, Columns, EdgeColumns, is_unnamed, numbered
from mesograph.io.readers.lookalikes import JUDGED_ROWS, refuse_lookalikes, refuse_times
from mesograph.io.readers.network import (
    UNCONVERTIBLE,
    Network,
    as_column,
    from_matrix,
    from_networkx,
    from_records,
    named,
    open_network,
    plain_ids,
)
from mesograph.io.readers.source import Source, open_held, open_picked
from mesograph.io.readers.tables.arrow import open_stream
from mesograph.options import InputOptions

WIDEST_UNNAMED = 3


def open_object(edges: Any, options: InputOptions, runner: Runner) -> Source:
    if _is_a(edges, "networkx", "Graph"):
        return _open_graph(from_networkx(edges), "NetworkX", options, runner)
    if _is_a(edges, "igraph", "Graph"):
        return _open_graph(_from_igraph(edges), "igraph", options, runner)
    if hasattr(edges, "obsp") and hasattr(edges, "obs_names"):
        return open_network(_from_anndata(edges, options), "the AnnData", "AnnData", options, runner)
    if _is_a(edges, "scipy.sparse", "sparray") or _is_a(edges, "scipy.sparse", "spmatrix"):
        name = "the sparse matrix"
        return open_network(from_matrix(edges, name, options), name, "SciPy", options, runner)
    if _is_a(edges, "dask.dataframe", "DataFrame"):
        return _open_dask(edges, options, runner)
    if _is_a(edges, "pandas", "DataFrame"):
        return _open_pandas(edges, options, runner)
    if isinstance(edges, np.ndarray):
        return open_rows(edges, "the array", "NumPy", EdgeColumns(options), options, runner)
    if _is_a(edges, "polars", "LazyFrame"):
        edges = edges.collect()
    if hasattr(edges, "__arrow_c_stream__"):
        return open_stream(edges, "the table", "Arrow", EdgeColumns(options), runner)
    if _is_a(edges, "networkx.classes.reportviews", "OutEdgeView"):  # which passes for a mapping
        edges = list(edges())
    if isinstance(edges, Iterable) and not isinstance(edges, Mapping | bytes):
        return open_rows(list(edges), "the list", "Python", EdgeColumns(options), options, runner)
    raise InputError(
        f"Cannot read edges from a {type(edges).__name__}. Give a path or URL, a NetworkX or igraph graph, "
        "an AnnData, a SciPy sparse matrix, a list or array of pairs, or a table of source and target."
    )


def _is_a(value: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def _open_graph(network: Network, kind: str, options: InputOptions, runner: Runner) -> Source:
    if options.weight is None and "weight" in options.model_fields_set:  # as `weight=None` means to NetworkX
        network = network._replace(
            edge_values={k: v for k, v in network.edge_values.items() if k == options.time}
        )
    if options.directed and not network.directed and not options.bipartite:
        network = network._replace(directed=np.zeros(len(network.sources), bool))
    return open_network(network, f"the {kind} graph", kind, options, runner)


def _from_igraph(graph: Any) -> Network:
    """Vertices are known by their `name` where each has its own, and otherwise by their index."""
    collecting = gc.isenabled()
    gc.disable()  # igraph gives its edges only as tuples, and the collector would double their cost
    try:
        ends = np.fromiter(chain.from_iterable(graph.get_edgelist()), np.int32, 2 * graph.ecount())
    finally:
        if collecting:
            gc.enable()

    def values(key: str, absent: Any) -> pa.Array:
        column = as_column(graph.es[key])
        if absent is None or not column.null_count:
            return column
        return as_column([absent if value is None else value for value in graph.es[key]])

    network = Network(
        np.arange(graph.vcount()),
        ends[::2],
        ends[1::2],
        graph.is_directed(),
        {key: partial(values, key) for key in graph.es.attributes()},
        {key: graph.vs[key] for key in graph.vs.attributes()},
    )
    return named(network, "name")


def _from_anndata(data: Any, options: InputOptions) -> Network:
    if "connectivities" not in data.obsp:
        raise InputError('The AnnData has no obsp["connectivities"]. Run scanpy.pp.neighbors on it first.')
    names, matrix = list(data.obs_names), scipy.sparse.csr_array(data.obsp["connectivities"])
    if not len(names) == len(set(names)) == matrix.shape[0] or options.bipartite:
        raise InputError(
            "The AnnData must be one kind of node, with a name of its own for each. "
            "Call its obs_names_make_unique(), and leave out `bipartite` and `project`."
        )
    observed = {str(key): column for key, column in getattr(data, "obs", {}).items()}
    return from_matrix(matrix, "the AnnData", options)._replace(nodes=names, node_values=observed)


def _pick(names: list[str], first_rows: Any, name: str, options: InputOptions) -> dict[str, int]:
    """`first_rows` gives the cells by which a table with no names for its columns is judged."""
    unnamed = is_unnamed(names)
    cells = [list(map(str, row)) for row in first_rows()] if unnamed else []
    if cells and options.source is None:
        refuse_lookalikes(cells, name, WIDEST_UNNAMED)
    picks = EdgeColumns(options).pick(names, name)
    if cells and "weight" in picks and options.weight is None:
        refuse_times([row[picks["weight"]] for row in cells], name)
    return picks


def _first_rows(frame: Any) -> Any:
    return frame.head(JUDGED_ROWS).itertuples(index=False)


def _open_pandas(frame: Any, options: InputOptions, runner: Runner) -> Source:
    name, names = "the DataFrame", [str(column) for column in frame.columns]
    if options.source is None and not is_unnamed(names) and frame.index.equals(frame.columns):
        raise InputError(
            "The DataFrame is an adjacency matrix. Pass networkx.from_pandas_adjacency(frame) instead."
        )
    picks = _pick(names, partial(_first_rows, frame), name, options)
    return open_picked(_from_pandas(picks, frame), names, picks, name, "pandas", runner)


def _from_pandas(picks: dict[str, int], frame: Any) -> pa.Table:
    return as_table({role: _column(frame.iloc[:, at], frame.columns[at]) for role, at in picks.items()})


def _column(values: Any, name: Any) -> pa.Array:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return as_arrow(values.astype(values.dtype.newbyteorder("="), copy=False))
    try:
        try:
            return pa.array(values, from_pandas=True)
        except OverflowError:
            return pa.array(values, pa.uint64())
    except UNCONVERTIBLE as error:
        raise InputError(
            f"The values of the column `{name}` must be all numbers of 64 bits, or all text. {error}"
        ) from None


def _open_dask(frame: Any, options: InputOptions, runner: Runner) -> Source:
    name, names = "the Dask DataFrame", [str(column) for column in frame.columns]
    with runner.scheduler():
        picks = _pick(names, lambda: _first_rows(frame.partitions[0].compute()), name, options)
    picked = frame[[frame.columns[at] for at in picks.values()]]
    convert = delayed(partial(_from_pandas, {role: at for at, role in enumerate(picks)}))
    tables = runner.adopt([convert(part) for part in picked.to_delayed()])
    shapes = runner.map(_length_and_schema, tables)
    return open_held(
        [(held, *shape) for held, shape in zip(tables, shapes, strict=True)], names, picks, name, "Dask"
    )


def _length_and_schema(held: Held[pa.Table]) -> tuple[int, pa.Schema]:
    table = held.get()
    return table.num_rows, table.schema


def _open_array(array: Any, name: str, kind: str, options: InputOptions, runner: Runner) -> Source:
    if array.ndim != (1 if array.dtype.names else 2) or (
        len(array) == 2 and array.shape[-1] > WIDEST_UNNAMED
    ):
        raise InputError(
            f"Cannot read {name}: it has the shape {array.shape}, and needs a row for each edge. "
            f"If it has a column for each, pass its transpose. {FEATURES_REMEDY}"
        )
    names = list(array.dtype.names or numbered(array.shape[1]))
    picks = _pick(names, array[:JUDGED_ROWS].tolist, name, options)
    columns = {
        r: _column(array[names[at]] if array.ndim == 1 else array[:, at], at) for r, at in picks.items()
    }
    return open_picked(as_table(columns), names, picks, name, kind, runner)


def open_rows(
    rows: Any, name: str, kind: str, wanted: Columns, options: InputOptions, runner: Runner
) -> Source:
    """An array, or a list of records, or of pairs of nodes with maybe a weight or a dict after them."""
    kinds = {np.ndarray} if isinstance(rows, np.ndarray) else set(map(type, rows))
    if kinds and all(issubclass(kind, Mapping) for kind in kinds):
        keys = list(dict.fromkeys(chain.from_iterable(rows)))
        names = list(map(str, keys))
        picks = wanted.pick(names, name)
        columns = {role: as_column([row.get(keys[at]) for row in rows]) for role, at in picks.items()}
        return open_picked(as_table(columns), names, picks, name, kind, runner)
    if not isinstance(wanted, EdgeColumns):
        raise InputError(f"{name} has no names for its columns. Give a table, such as Parquet or CSV.")
    if isinstance(rows, np.ndarray):
        return _open_array(np.asarray(rows), name, kind, options, runner)
    sequences = all(issubclass(kind, tuple | list | np.ndarray) for kind in kinds)
    if not sequences or len(widths := set(map(len, rows)) or {2}) > 1 or min(widths) < 2:
        raise InputError(f"Each item of {name} must be a pair of nodes, or each a pair and its weight.")
    names = numbered(min(widths))
    if len(names) == 3 and all(isinstance(row[2], Mapping) for row in rows):
        return open_network(_from_pairs(rows, name), name, kind, options, runner)
    picks = _pick(names, lambda: rows[:JUDGED_ROWS], name, options)
    values = {role: list(map(itemgetter(at), rows)) for role, at in picks.items()}
    ends = [*values.pop("source"), *values.pop("target")]
    others = {role: as_column(column) for role, column in values.items()}
    # Missing and fractional ids are left to the checks of every table.
    numbers = all(node is None or isinstance(node, float | np.floating) for node in ends)
    ids = as_column(ends) if numbers else plain_ids(ends)
    if ids is None and any(node is None or node != node or node == "" for node in ends):
        ids = as_column([None if node != node else node for node in ends])
    if ids is not None:
        columns = {"source": ids[: len(rows)], "target": ids[len(rows) :], **others}
        return open_picked(as_table(columns), names, picks, name, kind, runner)
    network = _from_pairs(list(zip(ends, ends[len(rows) :], [{}] * len(rows), strict=False)), name)
    edge_values = {role: partial(lambda column, _: column, column) for role, column in others.items()}
    chosen = options.model_copy(update={"source": None, "target": None, **{role: role for role in others}})
    return open_network(network._replace(edge_values=edge_values), name, kind, chosen, runner)


def _from_pairs(edges: Sequence[Any], name: str) -> Network:
    try:
        return from_records({}, edges, None)
    except TypeError as error:
        raise InputError(f"The nodes of {name} must be hashable: {error}") from None
