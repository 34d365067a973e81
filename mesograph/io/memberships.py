"""Who is in which community, from a result or from a (node, community) table."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mesograph.errors import InputError
from mesograph.io import result_folder, storage
from mesograph.io.result import Result, read_result

COLUMNS = ("node", "community", "side", "share")


def read_memberships(source: Any, scale: int | None, name: str) -> pa.Table:
    """A row for each membership: `node`, `community`, and maybe `side` and `share`. `name` is for errors."""
    if isinstance(source, str | os.PathLike):
        url = storage.absolute(source)
        source = read_result(url) if result_folder.find_summary(url) else _read_file(url)
    table = _of_result(source, scale, name) if isinstance(source, Result) else _of_table(source, scale, name)
    if table["node"].null_count:
        raise InputError(f"{name} has {table['node'].null_count:,} rows with no node. Remove them.")
    table = table.filter(pc.invert(pc.is_null(table["community"], nan_is_null=True)))
    if not table.num_rows:
        raise InputError(f"{name} puts no node in a community.")
    return table


def scale_number(result: Result, scale: int | None) -> int:
    """The scale asked for, or else the recommended one."""
    if "scales" not in result.summary:
        job = result.summary["command"]
        raise InputError(f"A result of `{job}` has no communities. Run `communities` or `overlap`.")
    count = len(result.summary["scales"])
    if scale is not None and not 1 <= scale <= count:
        raise InputError(f"There is no scale {scale} in this result, whose scales are 1 to {count}.")
    return int(scale or result.summary["recommended_scale"])


def _read_file(url: str) -> pa.Table:
    import pyarrow.parquet as pq

    return pq.read_table(url)


def _of_result(result: Result, scale: int | None, name: str) -> pa.Table:
    scale = scale_number(result, scale)
    parts = result.batches("memberships" if "memberships" in result.tables else "nodes")
    return pa.concat_tables(_at_scale(part, scale) for part in parts)


def _at_scale(table: pa.Table, scale: int | None) -> pa.Table:
    if "scale" in table.column_names and scale is not None:
        table = table.filter(pc.equal(table["scale"], scale))
    columns = {name: table[name] for name in COLUMNS if name in table.column_names}
    if f"scale_{scale}" in table.column_names:
        columns["community"] = table[f"scale_{scale}"]
    return pa.table(columns)


def _of_table(source: Any, scale: int | None, name: str) -> pa.Table:
    try:
        table = _as_arrow(source)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"{name} is not a result, a path, a table, a dict from node to community or a list of sets: {error}"
        ) from None
    table = table.rename_columns([column.strip().lower() for column in table.column_names])
    columns = table.column_names
    if "node" not in columns or "community" not in columns:
        if len(columns) != 2 or {"source", "target"} & set(columns):
            raise InputError(f"{name} needs the columns node and community. It has {', '.join(columns)}.")
        swapped = columns[0] == "community" or columns[1] == "node"
        table = table.rename_columns(["community", "node"] if swapped else ["node", "community"])
    if scale is None and "scale" in columns and pc.count_distinct(table["scale"]).as_py() > 1:
        raise InputError(f"{name} holds several scales. Choose one with --scale-{name.lower()}.")
    if scale is not None and not {"scale", f"scale_{scale}"} & set(columns):
        raise InputError(f"{name} has no scale {scale}: its columns are {', '.join(columns)}.")
    return _one_row_each(_at_scale(table, scale))


def _as_arrow(source: Any) -> pa.Table:
    if isinstance(source, Mapping):
        return pa.table({"node": list(source), "community": list(source.values())})
    if isinstance(source, list | tuple):
        members = pa.array(map(list, source))
        return pa.table({"node": members.flatten(), "community": members.value_parent_indices()})
    return pa.table(source.compute() if hasattr(source, "compute") else source)


def _one_row_each(table: pa.Table) -> pa.Table:
    """Unfold a node's several communities, given as a list or, as the LFR program writes them, as `3 17`."""
    column = table["community"].combine_chunks()
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    if is_text and pc.all(pc.match_substring_regex(column, r"^[\d ]+$")).as_py():
        column = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(column))
    if not pa.types.is_nested(column.type):
        return table
    rows = table.drop_columns("community").take(pc.list_parent_indices(column))
    return rows.append_column("community", pc.list_flatten(column))
