"""Questions about who is in which community, answered one part of a table at a time."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mesograph.errors import InputError
from mesograph.io.results.tables import Tables

BEST_CONNECTED = ("share", "internal_strength", "strength")


def members(result: Tables, node: Hashable, side: int | None, scale: int | None) -> pa.Table:
    scale = scale_number(result, scale)
    if result.input_nodes is not None:
        with suppress(InputError):  # it may be a label, or the node as the tables spell it
            [node] = result.input_nodes.ids_of([node])
    table = community_rows(result, scale, _find(result, node, side)[f"scale_{scale}"][0].as_py())
    return table.sort_by([(name, "descending") for name in BEST_CONNECTED if name in table.column_names])


def community_rows(result: Tables, scale: int, community: int) -> pa.Table:
    """The community's rows of `nodes`, with their `share` if communities overlap."""
    if "memberships" not in result.tables:
        return _rows_where(result, "nodes", f"scale_{scale}", [community])
    shares = _rows_where(result, memberships_table(result, scale), "community", [community])
    shares = shares.filter(pc.field("scale") == scale)
    nodes, keys = _rows_where(result, "nodes", "node", shares["node"]), node_keys(result)
    table = nodes.join(shares.select([*keys, "share"]), keys, join_type="inner")
    return table.sort_by([(key, "ascending") for key in reversed(keys)])


def to_sets(result: Tables, scale: int | None, primary: bool) -> list[set[Any]]:
    scale, keys = scale_number(result, scale), node_keys(result)
    table = result.arrow("nodes", [*keys, f"scale_{scale}"]).rename_columns([*keys, "community"])
    if "side" in keys and pc.count_distinct(table["node"]).as_py() == table.num_rows:
        keys = ["node"]
    if "memberships" in result.tables and not primary:
        table = result.arrow(memberships_table(result, scale)).filter(pc.field("scale") == scale)
    groups = table.group_by("community").aggregate([(key, "list") for key in keys]).sort_by("community")
    lists = [groups[f"{key}_list"].to_pylist() for key in keys]
    if (listed := result.input_nodes) is not None and listed.originals is not None:
        original = dict(zip(listed.ids["node"].to_pylist(), listed.originals, strict=True))
        return [{original[node] for node in nodes} for nodes in lists[-1]]
    if len(keys) == 1:
        return list(map(set, lists[0]))
    return [set(zip(sides, ids, strict=True)) for sides, ids in zip(*lists, strict=True)]


def memberships_table(result: Tables, scale: int) -> str:
    """The name of the table that has the memberships of this scale."""
    apart = "coarser_memberships" in result.tables and scale != result.summary["recommended_scale"]
    return "coarser_memberships" if apart else "memberships"


def scale_number(result: Tables, scale: int | None) -> int:
    """The scale asked for, or else the recommended one."""
    if "scales" not in result.summary:
        job = result.summary["command"]
        raise InputError(f"A result of `{job}` has no communities. Run `communities` or `overlap`.")
    count = len(result.summary["scales"])
    if scale is not None and not 1 <= scale <= count:
        raise InputError(f"There is no scale {scale} in this result, whose scales are 1 to {count}.")
    return int(scale or result.summary["recommended_scale"])


def node_keys(result: Tables) -> list[str]:
    return ["side", "node"] if result.summary["input"]["bipartite"] else ["node"]


def _find(result: Tables, node: Hashable, side: int | None) -> pa.Table:
    first = next(result.batches("nodes"))
    for column in (name for name in ("node", "label") if name in first.column_names):
        try:
            wanted = pa.array([node], first[column].type)
        except pa.ArrowException, TypeError, OverflowError:  # no value of this column's type equals it
            continue
        rows = _rows_where(result, "nodes", column, wanted)
        if side is not None and "side" in rows.column_names:
            rows = rows.filter(pc.field("side") == side)
        if rows.num_rows == 1:
            return rows
        if rows.num_rows > 1:
            ids = f"Give its id, such as {rows['node'][0].as_py()!r}."
            remedy = "Add side=0 for the source column's, or side=1." if column == "node" else ids
            raise InputError(f"{node!r} names {rows.num_rows} nodes. {remedy}")
    raise InputError(
        f"There is no node {node!r} in this result, whose ids look like {first['node'][0].as_py()!r}."
    )


def _rows_where(result: Tables, name: str, column: str, values: Any) -> pa.Table:
    return pa.concat_tables(result.batches(name, where={column: values}))
