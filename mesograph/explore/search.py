"""Finding nodes by their id or label, whole or in part, in any case."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, one_chunk
from mesograph.distributed_algos.graph.ids import is_text
from mesograph.explore.scanning import Picked, RowGroup, StoredTable, each, pick, places_of
from mesograph.explore.text import parse_id

MOST_LISTED = 100
MOST_RANKED = 1000
RUN = 256  # names that are tested as one string
MOST_RUNS = 2000  # whose names are then tested one by one, in all row groups together


class Matches(NamedTuple):
    rows: list[dict[str, Any]]  # whole names first, and then by degree
    complete: bool


class _InGroup(NamedTuple):
    whole: Picked
    partly: Picked
    complete: bool


def search(table: StoredTable, query: str) -> Matches:
    runs = -(-MOST_RUNS // max(len(table.groups), 1))
    ids = parse_id(query, table.schema.field("node").type)
    texts = [name for name in table.having("node", "label") if is_text(table.schema.field(name).type)]
    found = each(partial(_in_group, query, ids, texts, runs), table.groups)
    columns = table.having("node", "side", "label", "degree", "community", "window")
    rows: list[dict[str, Any]] = []
    for picked in ([group.whole for group in found], [group.partly for group in found]):
        fetched = table.fetch(_first(picked, MOST_RANKED), columns).to_pylist()
        rows += sorted(fetched, key=lambda row: -row.get("degree", row.get("window", 0)))
    count = sum(group.whole.size + group.partly.size for group in found)
    distinct: dict[tuple[Any, Any], dict[str, Any]] = {}  # a timeline has a node in many windows
    for row in rows:
        distinct.setdefault((row["node"], row.get("side")), row)
    complete = all(group.complete for group in found) and count == len(rows) and len(distinct) <= MOST_LISTED
    return Matches(list(distinct.values())[:MOST_LISTED], complete)


def _first(picked: list[Picked], count: int) -> list[Picked]:
    """So many of the rows, from few row groups, as each costs time to fetch from."""
    first = []
    for rows in [rows for rows in picked if rows.size][: MOST_LISTED // 4]:
        if count > 0:
            first.append(rows.only(np.arange(min(rows.size, count))))
            count -= rows.size
    return first


def _in_group(query: str, ids: pa.Array, texts: list[str], runs: int, group: RowGroup) -> _InGroup:
    whole = partly = np.empty(0, np.int64)
    if "node" not in texts:
        by_id = pick({"node": ids}, group)
        whole = np.arange(by_id.size) if by_id.rows is None else by_id.rows
    complete = True
    for name in texts:
        names = one_chunk(group.read([name])[name])
        hits = _runs_with(names, query)
        if len(hits) > runs:
            complete = False
            whole = np.union1d(whole, places_of(pc.equal(names, parse_id(query, names.type)[0])))
        rows = (RUN * hits[:runs, None] + np.arange(RUN)).ravel()
        rows = rows[rows < len(names)]
        rows = rows[places_of(pc.match_substring(names.take(as_arrow(rows)), query, ignore_case=True))]
        is_whole = as_numpy(pc.utf8_length(names.take(as_arrow(rows)))) == len(query)
        whole, partly = np.union1d(whole, rows[is_whole]), np.union1d(partly, rows)
    return _InGroup(Picked(group, whole), Picked(group, np.setdiff1d(partly, whole)), complete)


def _runs_with(names: pa.Array, query: str) -> Counts:
    """The runs of names that may hold the query. Arrow searches one long string far faster than many."""
    names = names.cast(pa.large_string())
    _, offsets, content = names.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(names) + 1, 8 * names.offset)
    bounds = np.append(bounds[:-1:RUN], bounds[-1])
    joined = pa.LargeStringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), content)
    return places_of(pc.match_substring(joined, query, ignore_case=True))
