"""Each node's community as a pandas Series, and written onto the graph that it came from."""

from typing import Any

import numpy as np
import pandas as pd

from mesograph.errors import InputError
from mesograph.io.results.members import node_keys, scale_number
from mesograph.io.results.tables import Tables


def labels(result: Tables, scale: int | None) -> pd.Series:
    column, listed = f"scale_{scale_number(result, scale)}", result.input_nodes
    if listed is None:
        ids = result.arrow("nodes", [*node_keys(result), column])
        values = ids[column].to_numpy()
    else:
        ids, values = listed.ids, result.arrow("nodes", [column])[0].to_numpy()[listed.numbers]
    if listed is not None and listed.originals is not None:
        index = _index(listed.originals)
    else:
        index = pd.Index(ids["node"].to_pandas())
    if "side" in ids.column_names and not index.is_unique:
        index = pd.MultiIndex.from_arrays([ids["side"].to_numpy(), index], names=["side", "node"])
    else:
        index.name = "node"
    return pd.Series(values, index, name="community", dtype=np.int64)


def annotate(found: pd.Series, graph: Any, name: str) -> None:
    """Graphs are known by what they offer, so that none of their libraries is imported."""
    if hasattr(graph, "obs_names"):
        values = _of_rows(found, graph.obs_names)
        ids = np.unique(values[values >= 0])
        codes = np.where(values >= 0, np.searchsorted(ids, values), -1)
        graph.obs[name] = pd.Categorical.from_codes(codes, ids.astype(str))  # as Scanpy's own are
    elif hasattr(graph, "vs"):
        names = _index(graph.vs["name"]) if "name" in graph.vs.attributes() else None
        is_named = names is not None and names.is_unique and not names.isin([None, ""]).any()
        values = _of_rows(found, names) if is_named else _of_nodes(found, pd.RangeIndex(graph.vcount()))
        graph.vs[name] = [value if value >= 0 else None for value in values.tolist()]
    elif hasattr(graph, "adjacency") and hasattr(graph, "add_node"):
        values = _of_nodes(found, _index(list(graph)))
        for facts, value in zip(graph.nodes.values(), values.tolist(), strict=True):
            if value >= 0:
                facts[name] = value
            else:
                facts.pop(name, None)
    else:
        raise InputError(
            "annotate() writes onto a NetworkX or igraph graph or an AnnData, and not a "
            f"{type(graph).__name__}. For a table, join it to labels()."
        )


def _index(nodes: Any) -> pd.Index:
    return pd.Index(np.fromiter(nodes, object, len(nodes)), dtype=object)


def _of_rows(found: pd.Series, names: pd.Index) -> Any:
    """A result of the object's own matrix knows its nodes by their rows."""
    by_row = found.index.equals(pd.RangeIndex(len(names))) and not names.isin(found.index).any()
    return found.to_numpy() if by_row else _of_nodes(found, names)


def _of_nodes(found: pd.Series, nodes: pd.Index) -> Any:
    """Each one's label, or −1. One of the two may be a subgraph of the other."""
    places = found.index.get_indexer(nodes)
    if (shared := np.count_nonzero(places >= 0)) < min(len(found), len(nodes)):
        raise InputError(
            f"This is not the graph of the result: only {shared:,} of its {len(nodes):,} nodes are among the "
            f"result's {len(found):,}. It has {nodes[places < 0].tolist()[0]!r}, and the result's ids look "
            f"like {found.index[:1].tolist()[0]!r}."
        )
    return np.where(places >= 0, found.to_numpy()[places], -1)
