"""Who is in which community, from a result or from a (node, community) table."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.graph.ids import is_text
from mesograph.engine.runner import Runner
from mesograph.errors import InputError
from mesograph.io import storage
from mesograph.io.readers.columns import NODE_NAMES, listed, numbered, plain, worded_pairs
from mesograph.io.readers.formats import open_files
from mesograph.io.result import Result, read_result
from mesograph.io.results import folder as result_folder
from mesograph.io.results.members import memberships_table, scale_number
from mesograph.io.wording import counted
from mesograph.options import InputOptions

KEPT = ("node", "community", "side", "share")
SCALE_COLUMN = re.compile(r"scale_\d+")


class MembershipColumns:
    """`node` and `community` by name, or else a table's only two columns."""

    least = 2

    def named_in(self, fields: Sequence[str]) -> bool:
        return any(plain(field) in (*NODE_NAMES, "community") for field in fields)

    def pick(self, names: Sequence[str], where: str) -> dict[str, int]:
        words = [plain(name) for name in names]
        picks: dict[str, int] = {role: words.index(role) for role in (*KEPT, "scale") if role in words}
        picks |= {name: place for place, name in enumerate(names) if SCALE_COLUMN.fullmatch(name)}
        if named := [word for word in NODE_NAMES if word in words]:
            picks["node"] = words.index(named[0])
        if len(names) == 2 and (list(names) == numbered(2) or not worded_pairs(names)):
            node = picks.get("node", 1 - picks.get("community", 1))
            return {"node": node, "community": 1 - node}
        if "node" not in picks or "community" not in picks:
            raise InputError(f"{where} needs the columns `node` and `community`. It has {listed(names)}.")
        return picks


def read_memberships(source: Any, scale: int | None, name: str, flag: str = "--scale") -> pa.Table:
    """A row for each membership: `node`, `community`, and maybe `side` and `share`. `flag` gave `scale`."""
    if isinstance(source, str | os.PathLike):
        url = storage.absolute(source)
        with storage.reaching(url, "read"):
            is_result = result_folder.find_summary(url) is not None
        source = read_result(url) if is_result else _read_file(os.fspath(source))
    try:
        table = (
            _of_result(source, scale) if isinstance(source, Result) else _of_table(source, scale, name, flag)
        )
    except (TypeError, pa.ArrowException) as error:
        raise InputError(
            f"{name} cannot be read as communities: {error}\n"
            "Give a result, a table of node and community, a dict from node to community, or a list of sets."
        ) from None
    node = table["node"]
    empty = pc.sum(pc.equal(node.cast(pa.large_string()), "")).as_py() if is_text(node.type) else None
    if missing := node.null_count + (empty or 0):
        raise InputError(f"{name} has {counted(missing, 'row')} with no node. Drop those, or fill them in.")
    table = table.filter(pc.invert(pc.is_null(table["community"], nan_is_null=True)))
    if not table.num_rows:
        raise InputError(f"{name} puts no node in a community.")
    return table


def _read_file(location: str) -> pa.Table:
    source = open_files(location, MembershipColumns(), InputOptions(), Runner())
    batches = [batch for part in source.unsplit or source.parts for batch in part.read()]
    if not batches:
        raise InputError(f"{source.name} has no rows.")
    return pa.concat_tables(batches, promote_options="permissive")


def _of_result(result: Result, scale: int | None) -> pa.Table:
    scale = scale_number(result, scale)
    parts = result.batches(memberships_table(result, scale) if "memberships" in result.tables else "nodes")
    return pa.concat_tables(_at_scale(part, scale) for part in parts)


def _at_scale(table: pa.Table, scale: int | None) -> pa.Table:
    if "scale" in table.column_names and scale is not None:
        table = table.filter(pc.equal(table["scale"].cast(pa.int64()), scale))
    columns = {name: table[name] for name in KEPT if name in table.column_names}
    if f"scale_{scale}" in table.column_names:
        columns["community"] = table[f"scale_{scale}"]
    if "share" in columns:
        columns["share"] = columns["share"].cast(pa.float64())
    return pa.table(columns)


def _of_table(source: Any, scale: int | None, name: str, flag: str) -> pa.Table:
    table = _as_arrow(source)
    picks = MembershipColumns().pick(table.column_names, name)
    table = pa.table({role: table[place] for role, place in picks.items()})
    if scale is None and "scale" in picks and pc.count_distinct(table["scale"]).as_py() > 1:
        raise InputError(f"{name} holds several scales. Choose one with {flag}.")
    if scale is not None and not {"scale", f"scale_{scale}"} & set(picks):
        raise InputError(f"{name} has no scale {scale}: it has no column `scale` or `scale_{scale}`.")
    return _one_row_each(_at_scale(table, scale))


def _as_arrow(source: Any) -> pa.Table:
    if isinstance(source, Mapping):
        return pa.table({"node": list(source), "community": list(source.values())})
    if getattr(source, "ndim", None) == 1 and hasattr(source, "rename_axis"):  # a pandas Series, by node
        keys = ["side", "node"][-source.index.nlevels :]
        source = source.rename_axis(keys).rename("community").reset_index()
    if isinstance(source, list | tuple):
        members = pa.array(map(list, source))
        return pa.table({"node": pc.list_flatten(members), "community": pc.list_parent_indices(members)})
    table = pa.table(source.compute() if hasattr(source, "compute") else source)
    return table.select([name for name in table.column_names if not name.startswith("__index_level_")])


def _one_row_each(table: pa.Table) -> pa.Table:
    """Unfold a node's communities, given as a list or, as the LFR program writes them, as `3 17`."""
    column = table["community"].combine_chunks()
    if column.type in (pa.string(), pa.large_string()):
        column = pc.ascii_trim_whitespace(column)
        column = pc.if_else(pc.equal(column, ""), None, column)
        if pc.all(pc.match_substring_regex(column, r"^[\d ]+$")).as_py():
            column = pc.ascii_split_whitespace(column)
    table = table.drop_columns("community")
    if pa.types.is_nested(column.type):
        table, column = table.take(pc.list_parent_indices(column)), pc.list_flatten(column)
    return table.append_column("community", column)
