"""Tables of nodes and edges as GraphML, through NetworkX."""

import re
from io import BytesIO
from typing import Any

import networkx as nx
import pyarrow as pa

NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def graphml(nodes: pa.Table, edges: pa.Table, directed: bool) -> str:
    """The first column of `nodes` and the first two of `edges` are ids. The others become attributes."""
    graph = nx.DiGraph() if directed else nx.Graph()
    graph.add_nodes_from(zip(map(_plain, nodes[0].to_pylist()), _attributes(nodes, 1), strict=True))
    ends = (map(_plain, edges[end].to_pylist()) for end in (0, 1))
    graph.add_edges_from(zip(*ends, _attributes(edges, 2), strict=True))
    buffer = BytesIO()
    nx.write_graphml(graph, buffer, named_key_ids=True)
    return buffer.getvalue().decode()


def _attributes(table: pa.Table, ids: int) -> list[dict[str, Any]]:
    rows = table.drop_columns(table.column_names[:ids]).to_pylist()
    return [{key: _plain(value) for key, value in row.items() if value is not None} for row in rows]


def _plain(value: Any) -> int | float | str:
    """GraphML has numbers and text, and XML has no way to write most control characters."""
    if isinstance(value, int | float):
        return value
    text = "; ".join(map(str, value)) if isinstance(value, list) else str(value)
    return NOT_XML.sub(lambda found: ascii(found[0])[1:-1], text)
