"""The questions that the pages ask of a result. What can be asked depends on its tables and columns."""

from functools import cache, cached_property, lru_cache, partial
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, one_chunk
from mesograph.errors import InputError
from mesograph.explore.listing import Listing
from mesograph.explore.scanning import KeptText, Picked, StoredTable, each, places_of
from mesograph.explore.text import id_text, ids_text, parse_id
from mesograph.io import storage
from mesograph.io.result import Result
from mesograph.io.results.tables import ParquetPart

Row = dict[str, Any]
NAMES_EACH = 3
SHOWN_COLUMNS = (
    *("node", "side", "label", "degree", "strength", "in_degree", "out_degree", "component"),
    *("internal_strength", "participation", "stability", "v1", "v2", "v3", "v4", "v5"),
)


class NotFoundError(InputError):
    """The address names something that the result does not have."""


class Catalogue:
    def __init__(self, result: Result) -> None:
        self.result = result
        self.summary = result.summary
        self.scales = range(1, len(self.summary.get("scales", ())) + 1)
        self.recommended: int = self.summary.get("recommended_scale", 0)
        self._parts = cast(dict[str, list[ParquetPart]], result.parts)
        for part in (part for parts in self._parts.values() for part in parts):
            if not storage.within(part.url, str(result.location)):
                raise InputError(f"{part.url} links to a file outside the result. Put a copy in its place.")
        self._kept = KeptText()
        self.table = cache(self._table)
        self.communities = cache(self._communities)
        # A page and its figure ask the same, and so does the next page of a table.
        self.members = lru_cache(2)(self._members)
        self.neighbours = lru_cache(4)(self._neighbours)
        self.node = lru_cache(4)(self._node)

    def has(self, table: str) -> bool:
        return table in self._parts

    @cached_property
    def nodes(self) -> StoredTable:
        return self.table("nodes" if self.has("nodes") else "embedding")

    def community(self, scale: int, community: int) -> Row:
        """Its row of `communities`, without the lists."""
        table = self.table("communities")
        columns = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
        for row in table.select(columns, scale=scale, community=community).to_pylist():
            return {**row, **self.described(scale, self.among(scale, [community]))[0]}
        raise NotFoundError(f"There is no community {community} at scale {scale}.")

    def among(self, scale: int, communities: Any, column: str = "community") -> pa.Table:
        """The rows of `communities(scale)` that have one of these ids in the column."""
        table = self.communities(scale)
        return table.filter(pc.is_in(table[column], as_arrow(np.asarray(communities, np.int64))))

    def described(self, scale: int, communities: pa.Table) -> list[Row]:
        """A few rows of `communities(scale)`, each with its `names`, and its `mark` if it has a profile."""
        marks: dict[int, str] = {}
        for row in self.profiles(scale, one_chunk(communities["community"])):
            marks.setdefault(row["community"], str(row["value"]))
        return [
            row
            | {"scale": scale, "names": list(map(_name, row["names"])), "mark": marks.get(row["community"])}
            for row in communities.to_pylist()
        ]

    def profiles(self, scale: int, communities: int | pa.Array) -> list[Row]:
        """The values that mark these communities out, the most telling first."""
        if not self.has("profiles"):
            return []
        rows = self.table("profiles").select(scale=scale, community=communities).to_pylist()
        return sorted(rows, key=lambda row: -row["nodes"] * np.log(row["lift"]))

    def ancestors(self, community: Row) -> list[Row]:
        """From the coarsest scale down to its parent."""
        if community["parent"] is None:
            return []
        scale = community["scale"] - 1
        parent = self.described(scale, self.among(scale, [community["parent"]]))[0]
        return [*self.ancestors(parent), parent]

    def parts(self, scale: int, community: int) -> tuple[int, pa.Table] | None:
        """The first finer scale at which the community splits, and its parts there."""
        held = np.array([community])
        for finer in self.scales[scale:]:
            parts = self.among(finer, held, "parent")
            if len(parts) > 1:
                return finer, parts
            held = as_numpy(parts["community"])
        return None

    def ties(self, scale: int, communities: Counts) -> tuple[Counts, Counts, Floats]:
        """The ties between these communities: the places of their two ends, and their weights."""
        ids = as_arrow(communities)
        columns = ["from_community", "to_community", "weight"]
        table = self.table("community_edges").select(
            columns, scale=scale, from_community=ids, to_community=ids
        )
        first, second = (as_numpy(pc.index_in(table[end], ids.cast(table[end].type))) for end in (0, 1))
        return first, second, as_numpy(table["weight"])

    def everyone(self) -> Listing:
        return Listing(self.nodes, self.nodes.where(), self._shown(self.nodes))

    def shares(self, node: Row) -> list[Row]:
        """The node's rows of `memberships`."""
        return self._rows_of(node, "memberships", ["scale", "community", "share"])

    def path(self, node: Row) -> list[Row]:
        """The node's rows of `timeline`, in order of time."""
        rows = self._rows_of(node, "timeline", ["window", "start", "end", "community"])
        return sorted(rows, key=lambda row: row["window"])

    def history(self, community: int) -> list[Row]:
        """For each window that a community of the timeline is in, its size and what happened to it."""
        if not self.has("timeline"):
            return []
        timeline, windows = self.table("timeline"), dict[int, Row]()
        for picked in timeline.where(community=community):
            numbers = as_numpy(picked.fetch(["window"])[0])
            _, first, counts = np.unique(numbers, return_index=True, return_counts=True)
            rows = picked.only(np.sort(first)).fetch(["window", "start", "end"]).sort_by("window").to_pylist()
            for row, count in zip(rows, counts.tolist(), strict=True):
                windows.setdefault(row["window"], row | {"size": 0})["size"] += count
        return [windows[window] for window in sorted(windows)]

    def changes(self, scale: int, community: int) -> list[Row]:
        """The rows of `changes` that name the community, before or after."""
        if not self.has("changes"):
            return []
        table = self.table("changes")
        at = {"scale": scale} if table.having("scale") else {}
        after, before = (
            table.select(**at, **{end: community}).to_pylist() for end in ("community", "previous")
        )
        return [*after, *(row for row in before if row["community"] != community)]

    def _table(self, name: str) -> StoredTable:
        return StoredTable(self._parts[name], self._kept)

    def _communities(self, scale: int) -> pa.Table:
        """A scale's communities, largest first: their ids, sizes and parents, and a few `names` each."""
        if scale not in self.scales:
            raise NotFoundError(f"This result has no scale {scale}.")
        table = self.table("communities")
        named = pa.concat_tables(
            each(partial(_named, bool(table.having("top_labels"))), table.where(scale=scale))
        )
        return named.sort_by([("size", "descending")])

    def _members(self, scale: int, community: int, window: int | None = None) -> Listing:
        if window is not None:
            timeline = self.table("timeline")
            return Listing(
                timeline, timeline.where(window=window, community=community), self._shown(timeline)
            )
        if not self.has("memberships"):
            return Listing(
                self.nodes, self.nodes.where(**{f"scale_{scale}": community}), self._shown(self.nodes)
            )
        memberships = self.table("memberships")
        found = each(
            partial(self._with_shares, memberships), memberships.where(scale=scale, community=community)
        )
        columns = self._shown(self.nodes)
        columns.insert(len(self.nodes.having("node", "side", "label")), "share")
        return Listing(self.nodes, [picked for several in found for picked in several], columns)

    def _with_shares(self, memberships: StoredTable, picked: Picked) -> list[Picked]:
        """The rows of `nodes` for these memberships."""
        keys, groups = self.nodes.having("node", "side"), self.nodes.groups
        shares = picked.fetch([*keys, "share"])
        # Both tables are written block by block, so the first row group that is tried usually has them all.
        first = memberships.groups.index(picked.group) % len(groups)
        found, missing = [], len(shares)
        for group in (*groups[first:], *groups[:first]):
            if not missing:
                break
            place = _places(Picked(group).fetch(keys), shares)
            if len(rows := np.flatnonzero(place >= 0)):
                found.append(Picked(group, rows, shares.take(as_arrow(place[rows]))))
                missing -= len(rows)
        return found

    def _neighbours(self, scale: int, community: int) -> tuple[Counts, Floats]:
        """The communities that it has edges with, in either direction, and their weight, heaviest first."""
        table = self.table("community_edges")
        outward = table.select(["to_community", "weight"], scale=scale, from_community=community)
        inward = table.select(["from_community", "weight"], scale=scale, to_community=community)
        other, weight = (np.concatenate([as_numpy(outward[at]), as_numpy(inward[at])]) for at in (0, 1))
        ids, place = np.unique(other[other != community], return_inverse=True)
        total = np.bincount(place, weight[other != community], len(ids)).astype(float)
        order = np.argsort(-total, kind="stable")
        return ids[order], total[order]

    def _node(self, text: str, side: int | None) -> Row:
        """Its row of `nodes`; or just its id, if it is only in earlier windows."""
        for table in [self.nodes, *([self.table("timeline")] if self.has("timeline") else [])]:
            sided = {"side": side} if side is not None and table.having("side") else {}
            if picked := table.where(node=parse_id(text, table.schema.field("node").type), **sided):
                columns = table.schema.names if table is self.nodes else table.having("node", "side", "label")
                return dict(picked[0].only(np.arange(1)).fetch(columns).to_pylist()[0])
        raise NotFoundError(f"There is no node “{text}” in this result.")

    def _rows_of(self, node: Row, name: str, columns: list[str]) -> list[Row]:
        if not self.has(name):
            return []
        table = self.table(name)
        keys = {
            key: parse_id(id_text(node[key]), table.schema.field(key).type)
            for key in table.having("node", "side")
        }
        return list(table.select(columns, **keys).to_pylist())

    def _shown(self, table: StoredTable) -> list[str]:
        graph = self.summary["input"]
        repeats_degree = not graph["weighted"] and table.having("internal_strength")
        return [name for name in table.having(*SHOWN_COLUMNS) if not (name == "strength" and repeats_degree)]


def _name(top: Any) -> str:
    """A bare number would be taken for the community's own."""
    return top if isinstance(top, str) else f"node {id_text(top)}"


def _named(labelled: bool, communities: Picked) -> pa.Table:
    """Each gets the `names` of its top nodes: their labels where they have one, and else their ids."""

    def top(column: str) -> pa.Array:
        return one_chunk(pc.list_slice(communities.fetch([column])[0], 0, NAMES_EACH))

    names = top("top_labels" if labelled else "top_nodes")
    if (labels := names.flatten()).null_count:
        filled = pc.coalesce(labels.cast(pa.string()), ids_text(top("top_nodes").flatten()))
        names = pa.ListArray.from_arrays(names.offsets, filled)
    return communities.fetch(["community", "size", "parent"]).append_column("names", names)


def _places(nodes: pa.Table, wanted: pa.Table) -> Counts:
    """For each of `nodes`, its row in `wanted`, or −1."""
    place = np.full(len(nodes), -1)
    sides = [
        as_numpy(t["side"]) if "side" in t.column_names else np.zeros(len(t), int) for t in (nodes, wanted)
    ]
    for side in np.unique(sides[1]):
        rows = np.flatnonzero(sides[1] == side)
        found = pc.index_in(nodes["node"], one_chunk(wanted["node"].take(as_arrow(rows))))
        hits = places_of(found.is_valid())
        hits = hits[sides[0][hits] == side]
        place[hits] = rows[as_numpy(found)[hits]]
    return place
