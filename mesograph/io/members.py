"""Questions about who is in which community, answered one part of `nodes` at a time."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from mesograph.errors import InputError

if TYPE_CHECKING:
    from mesograph.io.result import Result

BEST_CONNECTED = ("internal_strength", "share", "strength", "degree")


def members(result: Result, node: Hashable, side: int | None, scale: int | None) -> pa.Table:
    column = _community_column(result, scale)
    row = _find(result, node, side)
    table = _rows_where(result, column, row[column][0].as_py()) if row[column][0].is_valid else row
    return table.sort_by([(name, "descending") for name in BEST_CONNECTED if name in table.column_names])


def to_sets(result: Result, scale: int | None) -> list[set[Any]]:
    """Where the two sides of a bipartite graph share an id, its nodes are `(side, id)`."""
    column = _community_column(result, scale)
    keys = [name for name in ("side", "node") if name in _columns(result)]
    table = result.arrow("nodes", [*keys, column])
    if "side" in keys and pc.count_distinct(table["node"]).as_py() == table.num_rows:
        keys = ["node"]
    groups = table.group_by(column).aggregate([(key, "list") for key in keys]).sort_by(column)
    lists = [groups[f"{key}_list"].to_pylist() for key in keys]
    if len(keys) == 1:
        return list(map(set, lists[0]))
    return [set(zip(sides, ids, strict=True)) for sides, ids in zip(*lists, strict=True)]


def _columns(result: Result) -> list[str]:
    return list(next(result.batches("nodes")).column_names) if "nodes" in result.tables else []


def _community_column(result: Result, scale: int | None) -> str:
    columns = _columns(result)
    if "community" not in columns:
        job = result.summary["command"]
        raise InputError(f"A result of `{job}` has no communities. Run `communities` or `overlap`.")
    column = "community" if scale is None else f"scale_{scale}"
    if column not in columns:
        known = ", ".join(name for name in columns if name.startswith("scale_")) or "only `community`"
        raise InputError(f"There is no scale {scale} in this result's nodes, which have {known}.")
    return column


def _find(result: Result, node: Hashable, side: int | None) -> pa.Table:
    columns = _columns(result)
    for column in (name for name in ("node", "label") if name in columns):
        rows = _rows_where(result, column, node)
        if side is not None and "side" in columns:
            rows = rows.filter(pc.equal(rows["side"], side))
        if rows.num_rows == 1:
            return rows
        if rows.num_rows > 1:
            choices = rows["side" if column == "node" else "node"][:5].to_pylist()
            remedy = "Add side=, one of" if column == "node" else "Give its id, such as"
            raise InputError(f"{node!r} names {rows.num_rows} nodes. {remedy} {choices}.")
    example = next(result.batches("nodes", ["node"]))[0][0].as_py()
    raise InputError(f"There is no node {node!r} in this result, whose ids look like {example!r}.")


def _rows_where(result: Result, column: str, value: Any) -> pa.Table:
    found = []
    for part in result.batches("nodes"):
        try:
            found.append(part.filter(pc.equal(part[column], pa.scalar(value, part[column].type))))
        except (pa.ArrowException, TypeError, OverflowError):  # no value of this column's type equals it
            found.append(part.slice(0, 0))
    return pa.concat_tables(found)
