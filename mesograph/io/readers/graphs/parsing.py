"""What the parsers of graph files share. Each takes a file and the options, and raises `ValueError`."""

from pkgutil import resolve_name
from typing import Any

import numpy as np
import pyarrow as pa

from mesograph.distributed_algos.graph.ids import Unfit, as_ids
from mesograph.errors import InputError, MesographError
from mesograph.io.readers.columns import EdgeColumns
from mesograph.io.readers.network import Network, as_column, open_network
from mesograph.io.readers.objects import open_rows
from mesograph.io.readers.source import Request, Source

MOST_NODES_BEYOND_SIZE = 10_000_000


def open_graph_file(parser: str, kind: str, request: Request) -> Source:
    """A parser gives a `Network`, or rows."""
    file, options = request.files[0].examined(), request.options
    if len(request.files) > 1:
        raise InputError(f"{file.name} is {kind}, and is one of {len(request.files)} files. Name one file.")
    try:
        parsed = resolve_name(f"{__package__}.{parser}")(file, options)
    except MesographError:
        raise
    except Exception as error:  # libraries raise anything at all on a file that they do not expect
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{file.name} is not valid {kind}: {cause}\nMend it, or save its edges as CSV."
        ) from None
    if not isinstance(parsed, Network):
        return open_rows(parsed, file.name, kind, request.columns, options, request.runner)
    if not isinstance(request.columns, EdgeColumns):
        raise InputError(f"{file.name} is a graph in {kind}. Give a table, such as Parquet or CSV.")
    if not np.any(parsed.directed) and parsed.directed is not None:
        parsed = parsed._replace(directed=False)  # with --directed, its edges go as they are written
    source = open_network(
        parsed._replace(nodes=_numbered(parsed.nodes)), file.name, kind, options, request.runner
    )
    return source._replace(objects=None)


def declared_nodes(count: int, file_bytes: int) -> np.ndarray:
    """The nodes 1 … `count`. A few bytes could otherwise ask for all the memory there is."""
    if not 0 <= count <= MOST_NODES_BEYOND_SIZE + file_bytes:
        raise ValueError(
            f"it declares {count:,} nodes. The limit is {MOST_NODES_BEYOND_SIZE:,} more than it has bytes."
        )
    return np.arange(1, count + 1)


def places(numbers: np.ndarray, count: int) -> np.ndarray:
    """Of nodes that are numbered from 1."""
    if len(stray := numbers[(numbers < 1) | (numbers > count) | (numbers != np.floor(numbers))]):
        raise ValueError(f"its nodes are numbered from 1 to {count}, and an edge names {stray[0]:.15g}.")
    return numbers.astype(np.int64) - 1


def _numbered(nodes: Any) -> Any:
    """As in delimited text, ids are integers if they are all spelt as such."""
    if isinstance(nodes, np.ndarray) or (isinstance(nodes, list) and set(map(type, nodes)) != {str}):
        return nodes
    try:
        return as_ids(as_column(nodes), pa.int64())
    except Unfit:
        return nodes
