"""The drawing of each view: communities and their ties, or one community's nodes and edges."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mesograph.distributed_algos.arrow import as_numpy
from mesograph.explore.catalogue import Catalogue, NotFoundError, Row
from mesograph.explore.edges import Edges
from mesograph.explore.figures import Disc, colour, draw
from mesograph.explore.text import node_name, shown
from mesograph.explore.view import View
from mesograph.io.wording import counted

ON_A_SHEET = 80
MOST_NODES = 150
SPECK = 1 / 200  # of the largest community of a sheet, beside which it is listed and not drawn
PATIENCE = 0.5  # seconds to wait for the input, after which the browser asks again


class Sheet(NamedTuple):
    """As many communities of one scale as can be drawn at once."""

    scale: int
    rows: list[Row]
    first: int
    total: int
    length: int  # of a full sheet
    by_parent: bool  # whether colours tell parents apart

    @property
    def drawn(self) -> list[Row]:
        least = SPECK * self.rows[0]["size"] if self.rows else 0
        return [row for row in self.rows if row["size"] >= least or "weight" in row]


def title(community: Row) -> str:
    """Its most telling attribute, or else its best-connected member."""
    return str(community["mark"] or next(iter(community["names"]), community["community"]))


def opening_scale(catalogue: Catalogue) -> int:
    """The recommended scale, or the next coarser one whose first sheet holds half the nodes."""
    for scale in range(catalogue.recommended, 1, -1):
        sizes = as_numpy(catalogue.table("communities").select(["size"], scale=scale)[0])
        if 2 * np.sort(sizes)[-ON_A_SHEET:].sum() >= catalogue.summary["input"]["nodes"]:
            return scale
    return 1


def largest(catalogue: Catalogue, scale: int, communities: pa.Table, number: int) -> Sheet:
    first = _first(number, len(communities))
    rows = catalogue.described(scale, communities.slice(first, ON_A_SHEET))
    return _coloured(Sheet(scale, rows, first, len(communities), ON_A_SHEET, False))


def nearest(catalogue: Catalogue, scale: int, community: int, number: int, count: int = 30) -> Sheet:
    """A community's neighbours, each with the `weight` between them, and its `share` of all that leaves."""
    ids, weight = catalogue.neighbours(scale, community)
    first = _first(number, len(ids), count)
    chosen = ids[first : first + count]
    found = {row["community"]: row for row in catalogue.described(scale, catalogue.among(scale, chosen))}
    rows = [
        found[other] | {"weight": between, "share": between / weight.sum()}
        for other, between in zip(chosen.tolist(), weight[first:].tolist()[:count], strict=True)
    ]
    return _coloured(Sheet(scale, rows, first, len(ids), count, False))


def community_map(
    catalogue: Catalogue, view: View, sheet: Sheet, centre: Row | None = None
) -> dict[str, Any]:
    rows = [centre, *sheet.drawn] if centre else sheet.drawn
    discs = [
        Disc(
            name=title(row),
            detail=f"#{row['community']}, {counted(row['size'], 'node')}: {' · '.join(row['names'])}",
            size=row["size"],
            colour=row.get("colour", "#e4e7eb"),
            address=view.to_community(row),
            marked=row is centre,
        )
        for row in rows
    ]
    return draw(discs, catalogue.ties(sheet.scale, np.array([row["community"] for row in rows])), False)


def inner_graph(
    catalogue: Catalogue, edges: Edges, view: View, scale: int, community: int, node: Row | None = None
) -> dict[str, Any]:
    """The best-connected members, coloured by the community's parts, and `node` among them."""
    members, parts = catalogue.members(scale, community), catalogue.parts(scale, community)
    part = f"scale_{parts[0] if parts else scale}"
    keys = catalogue.nodes.having("node", "side")
    columns = catalogue.nodes.having(*keys, "label", "degree", "strength", part)
    table = members.rows(members.order("-internal_strength"), 0, MOST_NODES, columns)
    rows = table.to_pylist()
    marked = {name: node[name] for name in columns} if node else None
    if marked and marked not in rows:
        rows.append(marked)
    table = pa.Table.from_pylist(rows, table.schema)
    discs = [
        Disc(
            name=node_name(row),
            detail=f"Degree {shown(row['degree'])}, in community {row[part]} of {part.replace('_', ' ')}",
            size=row["degree"],
            colour=colour(row[part]),
            address=view.to_node(row),
            marked=row == marked,
        )
        for row in rows
    ]
    return draw(discs, edges.among(table.select(keys), PATIENCE), True)


def _first(number: int, total: int, count: int = ON_A_SHEET) -> int:
    if (number - 1) * count >= max(total, 1):
        raise NotFoundError(f"This map has no sheet {number}.")
    return (number - 1) * count


def _coloured(sheet: Sheet) -> Sheet:
    """Siblings share a colour, where that leaves several colours."""
    by_parent = len({row["parent"] for row in sheet.drawn}) > 3
    for row in sheet.rows:
        row["colour"] = colour(row["parent" if by_parent else "community"])
    return sheet._replace(by_parent=by_parent)
