"""Joining `memberships` to `nodes`, where communities overlap."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, one_chunk
from mesograph.distributed_algos.graph.ids import comparable
from mesograph.explore.scanning import Picked, StoredTable, each, pick, places_of
from mesograph.explore.text import id_text, parse_id


def shares_of(
    node: dict[str, Any], nodes: StoredTable, by_scale: dict[int, StoredTable]
) -> list[dict[str, Any]]:
    """A node's community and share in each of its memberships. At a scale, they sum to 1."""
    keys, rows = keys_of(node, nodes), []
    first = next((at for at, group in enumerate(nodes.groups) if pick(keys, group).size), 0)
    for scale, memberships in by_scale.items():
        missing = 1.0
        for group in _starting_at(first, [picked.group for picked in memberships.where(scale=scale)]):
            if missing > 1e-6 and (picked := pick({"scale": scale, **keys}, group)).size:
                found = picked.fetch(["scale", "community", "share"]).to_pylist()
                missing -= sum(row["share"] for row in found)
                rows += found
    return rows


def members_with_shares(
    nodes: StoredTable, memberships: StoredTable, scale: int, community: int
) -> list[Picked]:
    """The rows of `nodes` that have a membership in the community, each beside its share."""
    found = each(partial(_rows_of, nodes, memberships), memberships.where(scale=scale, community=community))
    return [picked for several in found for picked in several]


def _rows_of(nodes: StoredTable, memberships: StoredTable, picked: Picked) -> list[Picked]:
    keys = nodes.having("node", "side")
    shares = picked.fetch([*keys, "share"])
    found, missing = [], len(shares)
    for group in _starting_at(memberships.groups.index(picked.group), nodes.groups):
        if not missing:
            break
        place = _places(Picked(group).fetch(keys), shares)
        if len(rows := np.flatnonzero(place >= 0)):
            found.append(Picked(group, rows, shares.take(as_arrow(place[rows]))))
            missing -= len(rows)
    return found


def keys_of(node: dict[str, Any], table: StoredTable) -> dict[str, Any]:
    return {
        key: parse_id(id_text(node[key]), table.schema.field(key).type)
        for key in table.having("node", "side")
    }


def _starting_at[T](place: int, groups: list[T]) -> list[T]:
    """Nodes and memberships are written block by block, so the row group at the same place is tried first."""
    place %= len(groups) or 1
    return groups[place:] + groups[:place]


def _places(nodes: pa.Table, wanted: pa.Table) -> Counts:
    """For each of `nodes`, its row in `wanted`, or −1."""
    place = np.full(len(nodes), -1)
    sides = [
        as_numpy(t["side"]) if "side" in t.column_names else np.zeros(len(t), int) for t in (nodes, wanted)
    ]
    for side in np.unique(sides[1]):
        rows = np.flatnonzero(sides[1] == side)
        asked = one_chunk(comparable(wanted["node"].take(as_arrow(rows))))
        found = pc.index_in(comparable(nodes["node"]), asked)
        hits = places_of(found.is_valid())
        hits = hits[sides[0][hits] == side]
        place[hits] = rows[as_numpy(found)[hits]]
    return place
