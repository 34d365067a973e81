"""A graph that is in the driver's memory, as arrays."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from numbers import Integral
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Flags
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, as_table, one_chunk
from mesograph.distributed_algos.graph.dictionary import check_node_count
from mesograph.distributed_algos.graph.ids import value_type
from mesograph.engine.runner import Runner
from mesograph.errors import InputError
from mesograph.io.readers.columns import ATTRIBUTE, FEATURES_REMEDY, LABEL_NAMES, EdgeColumns
from mesograph.io.readers.source import ENDS, Source, open_picked
from mesograph.options import InputOptions

Facts = Mapping[Any, Any]
# Gives an attribute's value on each edge, with its argument for those that have none.
EdgeValues = Callable[[Any], Any]
UNCONVERTIBLE = pa.ArrowException, OverflowError, UnicodeError, TypeError, ValueError


class Network(NamedTuple):
    nodes: Any  # a list of any hashable objects, or a NumPy or Arrow array
    sources: NDArray[Any]  # places in `nodes`
    targets: NDArray[Any]
    directed: bool | Flags | None  # as declared. Of edges flagged one by one, an undirected one is two arcs.
    edge_values: Mapping[str, EdgeValues] = {}
    node_values: Mapping[str, Any] = {}
    sides: NDArray[Any] | None = None  # of a matrix's rows and columns
    ends: tuple[str, str] = ENDS  # as messages name them


def weighing(weights: Any) -> dict[str, EdgeValues]:
    """The `edge_values` of a graph whose edges all have a weight, or, given None, have none."""
    return {} if weights is None else {"weight": lambda _: weights}


def from_records(
    nodes: Mapping[Any, Facts],
    edges: Sequence[tuple[Any, Any, Facts]],
    directed: bool | Flags | None,
    defaults: Facts | None = None,
) -> Network:
    """A node that only edges name comes after the listed ones. `defaults` are for the edges' attributes."""
    ends = [list(map(itemgetter(end), edges)) for end in (0, 1)]
    names = list(dict.fromkeys(chain(nodes, chain.from_iterable(zip(*ends, strict=True)))))
    place = dict(zip(names, range(len(names)), strict=True))
    sources, targets = (np.fromiter(map(place.__getitem__, end), np.int32, len(edges)) for end in ends)
    on_edges, defaults = list(map(itemgetter(2), edges)), defaults or {}
    on_nodes = [*nodes.values(), *[dict[Any, Any]()] * (len(names) - len(nodes))]

    def values(key: Hashable, absent: Any) -> list[Any]:
        absent = defaults.get(key, absent)
        return [facts.get(key, absent) for facts in on_edges]

    edge_values = {str(key): partial(values, key) for key in _keys([*on_edges, defaults])}
    node_values = {str(key): [facts.get(key) for facts in on_nodes] for key in _keys(on_nodes)}
    return Network(names, sources, targets, directed, edge_values, node_values)


def from_networkx(graph: Any) -> Network:
    edges, defaults = list(graph.edges(data=True)), graph.graph.get("edge_default")
    return from_records(dict(graph.nodes(data=True)), edges, graph.is_directed(), defaults)


def named(network: Network, key: str) -> Network:
    """With a node attribute in place of the ids, if each node has a value of its own there."""
    names = network.node_values.get(key, ())
    if not len(names) or not all(isinstance(name, Hashable) for name in names):
        return network
    if len(set(names) - {None, ""}) < len(names):
        return network
    return network._replace(
        nodes=names, node_values={k: v for k, v in network.node_values.items() if k != key}
    )


def from_matrix(matrix: Any, name: str, options: InputOptions, first: int = 0) -> Network:
    """Row `i` is the node `first + i`, with or without edges. A matrix of flags has no weights."""
    if given := options.given("weight", "time"):
        raise InputError(f"{given[0]} names a column, and {name} has none to choose from. Leave it out.")
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(f"{name} must have two dimensions and real entries.")
    height, width = matrix.shape
    if height != width and not options.bipartite:
        raise InputError(
            f"{name} has {height:,} rows and {width:,} columns. If they are different kinds of thing, give "
            f"--bipartite or --project. {FEATURES_REMEDY}"
        )
    sizes = matrix.shape if options.bipartite else (height,)
    check_node_count(sum(sizes))
    entries = matrix.tocoo(copy=False)
    kept = entries.data != 0
    if halved := not options.bipartite and not options.directed and _is_symmetric(matrix):
        kept &= entries.row >= entries.col
    rows = np.flatnonzero(kept)
    weights = None if matrix.dtype == bool else entries.data.take(rows).astype(np.float64, copy=False)
    return Network(
        np.concatenate([np.arange(first, first + size) for size in sizes]),
        entries.row.take(rows),
        entries.col.take(rows) + (height if options.bipartite else 0),
        False if halved else None,
        {} if weights is None else {"value": lambda _: weights},
        sides=np.repeat(np.arange(2, dtype=np.int8), sizes) if options.bipartite else None,
        ends=("row", "column"),
    )


def _is_symmetric(matrix: Any) -> bool:
    """To within the rounding of single precision. A stored zero is no entry."""
    rows = matrix.tocsr(copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    columns = rows.tocsc()
    same = np.array_equal(rows.indptr, columns.indptr) and np.array_equal(rows.indices, columns.indices)
    return same and (np.array_equal(rows.data, columns.data) or np.allclose(rows.data, columns.data, 1e-5, 0))


def open_network(network: Network, name: str, kind: str, options: InputOptions, runner: Runner) -> Source:
    if given := options.given(*ENDS):
        raise InputError(f"{given[0]} names a column, and {name} has none to choose from. Leave it out.")
    ids, objects = _ids(network.nodes)
    sources, targets, sides = network.sources, network.targets, network.sides
    if options.bipartite and sides is None:
        sides = _sides(network, name)
        sources, targets = np.where(sides[sources] == 0, [sources, targets], [targets, sources])
    names = [*network.ends, *network.edge_values]
    picks = dict(zip(ENDS, range(2), strict=True))
    if len(sources):
        picks = EdgeColumns(options.model_copy(update=picks)).pick(names, name)
    columns = {"source": ids.take(as_arrow(sources)), "target": ids.take(as_arrow(targets))}
    for role in picks.keys() - ENDS:
        columns[role] = as_column(network.edge_values[names[picks[role]]](1 if role == "weight" else None))
    directed = network.directed
    if isinstance(directed, np.ndarray):
        if not directed.all() and (directed.any() if options.directed is None else options.directed):
            columns["mutual"] = as_arrow(~directed)
        directed = bool(directed.any())
    source = open_picked(as_table(columns), names, picks, name, kind, runner)
    nodes = {"node": ids} | ({} if sides is None else {"side": sides}) | _node_columns(network.node_values)
    return source._replace(directed=directed, nodes=as_table(nodes), objects=objects)


def as_column(values: Any) -> pa.Array:
    """Values of mixed types become text."""
    if isinstance(values, pa.Array):
        return values
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return as_arrow(values)
    with suppress(*UNCONVERTIBLE):
        return one_chunk(pa.array(values))
    return pa.array([None if value is None else _text(str(value)) for value in values], pa.string())


def plain_ids(nodes: Collection[Any]) -> pa.Array | None:
    """The nodes as a column, if it gives them back: they are all integers, all text or all bytes."""
    kinds = set(map(type, nodes))
    with suppress(*UNCONVERTIBLE):
        if bool not in kinds and all(issubclass(kind, Integral) for kind in kinds):
            return pa.array(nodes, pa.uint64() if max(nodes, default=0) >= 2**63 else pa.int64())
        if (all(issubclass(kind, str) for kind in kinds) or kinds == {bytes}) and all(nodes):
            return one_chunk(pa.array(nodes))
        if all(issubclass(kind, float) for kind in kinds) and all(
            n % 1 == 0 and abs(n) < 2**53 for n in nodes
        ):
            return pa.array(nodes)
    return None


def _ids(nodes: Any) -> tuple[pa.Array, NDArray[Any] | None]:
    """The `node` column, and the nodes themselves if it only spells them."""
    if not isinstance(nodes, list):
        return as_column(nodes), None
    if (ids := plain_ids(nodes)) is not None:
        return ids, None
    objects = np.fromiter(nodes, object, len(nodes))
    for quote in (False, True):  # which tells 1 from "1"
        spellings = [_text(_spelling(node, quote)) for node in nodes]
        if len(set(spellings) - {""}) == len(nodes) and not any(" at 0x" in text for text in spellings):
            return pa.array(spellings, pa.string()), objects
    return as_arrow(np.arange(len(nodes))), objects


def _spelling(node: Any, quote: bool) -> str:
    """The same in every process, so that results repeat and `previous` can match them."""
    if isinstance(node, frozenset):
        return "{" + ", ".join(sorted(_spelling(item, True) for item in node)) + "}"
    if isinstance(node, tuple):
        return "(" + ", ".join(_spelling(item, True) for item in node) + ")"
    return repr(str(node)) if quote and isinstance(node, str) else str(node)


def _text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _keys(records: Iterable[Facts]) -> Iterable[Any]:
    return dict.fromkeys(chain.from_iterable(records))


def _node_columns(values: Mapping[str, Any]) -> dict[str, pa.Array]:
    """The label, and the attributes that are single values."""
    columns = {}
    for key, column in zip(values, map(as_column, values.values()), strict=True):
        kind = value_type(column.type)
        if column.null_count < len(column) and not pa.types.is_nested(kind):
            columns[ATTRIBUTE + key] = column
    for key in (*LABEL_NAMES, *map(str.title, LABEL_NAMES)):
        if ATTRIBUTE + key in columns:
            return {"label": columns.pop(ATTRIBUTE + key), **columns}
    return columns


def _sides(network: Network, name: str) -> Counts:
    for key in ("bipartite", "type"):  # as NetworkX and igraph call it
        column = as_column(network.node_values.get(key, [None]))
        if not column.null_count and set(column.unique().to_pylist()) <= {0, 1}:
            sides = as_numpy(column.cast(pa.int8()))
            if (sides[network.sources] != sides[network.targets]).all():
                return sides
    raise InputError(
        f"--bipartite and --project need each node of {name} to have the attribute `bipartite` or `type`, 0 "
        "or 1, and each edge to join the two kinds. Its nodes are distinct as they are, so you can leave "
        "--bipartite out."
    )
