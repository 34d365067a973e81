"""The questions that the pages ask of a result. What can be asked depends on its tables and columns."""

import threading
from collections.abc import Callable, Iterator
from functools import cache, cached_property, lru_cache, partial
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, one_chunk
from mesograph.distributed_algos.graph.ids import first_ids
from mesograph.errors import InputError
from mesograph.explore.listing import Listing
from mesograph.explore.memberships import members_with_shares
from mesograph.explore.scanning import NAMES, Picked, StoredTable
from mesograph.explore.text import id_text, ids_text, parse_id
from mesograph.io import storage
from mesograph.io.result import Result
from mesograph.io.results.members import memberships_table
from mesograph.io.results.tables import ParquetPart

Row = dict[str, Any]
NAMES_EACH = 3
KEPT_BYTES = 330_000_000  # of the nodes' ids and labels
MOST_READ_AHEAD = 1_000_000  # communities of one scale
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
        self.table = cache(self._table)
        self._scales: dict[int, pa.Table] = {}
        self._reading = {scale: threading.Lock() for scale in self.scales}
        # A page and its figure ask the same, and so does the next page of a table.
        self.members = lru_cache(2)(self._members)
        self.neighbours = lru_cache(4)(self._neighbours)
        self.node = lru_cache(4)(self._node)

    def has(self, table: str) -> bool:
        return table in self._parts

    @cached_property
    def nodes(self) -> StoredTable:
        return self.table("nodes" if self.has("nodes") else "embedding")

    def reading_ahead(self) -> Iterator[Callable[[], object]]:
        """Steps that fill the memory with what the first clicks and searches would have to wait for."""
        for scale in self.scales:
            if self.summary["scales"][scale - 1]["communities"] <= MOST_READ_AHEAD:
                yield partial(self.communities, scale)
        for group in self.nodes.groups:
            if group.kept.room > KEPT_BYTES // 20:
                yield partial(group.read, self.nodes.having(*NAMES))

    def communities(self, scale: int) -> pa.Table:
        """A scale's communities, largest first: their ids, sizes and parents, and a few `names` each."""
        if scale not in self.scales:
            raise NotFoundError(f"This result has no scale {scale}.")
        with self._reading[scale]:
            if scale not in self._scales:
                table = self.table("communities")
                named = [_named(bool(table.having("top_labels")), rows) for rows in table.where(scale=scale)]
                self._scales[scale] = pa.concat_tables(named).sort_by([("size", "descending")])
            return self._scales[scale]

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

    def _table(self, name: str) -> StoredTable:
        return StoredTable(self._parts[name], KEPT_BYTES if name in ("nodes", "embedding") else 0)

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
        columns = self._shown(self.nodes)
        columns.insert(len(self.nodes.having("node", "side", "label")), "share")
        return Listing(
            self.nodes, members_with_shares(self.nodes, self.memberships(scale), scale, community), columns
        )

    def memberships(self, scale: int) -> StoredTable:
        return self.table(memberships_table(self.result, scale))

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
        return first_ids(one_chunk(communities.fetch([column])[0]), NAMES_EACH)

    names = top("top_labels" if labelled else "top_nodes")
    if (labels := names.flatten()).null_count:
        filled = pc.coalesce(labels.cast(pa.string()), ids_text(top("top_nodes").flatten()))
        names = pa.ListArray.from_arrays(names.offsets, filled)
    return communities.fetch(["community", "size", "parent"]).append_column("names", names)
