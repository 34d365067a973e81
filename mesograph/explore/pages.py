"""The page, the figure and the download of each view."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from io import BytesIO
from typing import Any

import jinja2

from mesograph.explore import maps, timeline
from mesograph.explore.catalogue import Catalogue, NotFoundError, Row
from mesograph.explore.edges import Edges
from mesograph.explore.listing import MOST_RANKED, Listing
from mesograph.explore.memberships import shares_of
from mesograph.explore.search import search
from mesograph.explore.text import id_text, node_name, shown
from mesograph.explore.view import View
from mesograph.io.result import Result
from mesograph.io.results.columns import declaration
from mesograph.io.storage import redact
from mesograph.io.wording import counted
lazy from mesograph.io.report.plots import Plots

PAGE_ROWS = 20
CURVES = ("spectrum", "density", "degrees")


class Pages:
    def __init__(self, result: Result) -> None:
        self.catalogue = Catalogue(result)
        self.edges = Edges(result)
        self.templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self.templates.filters |= {"shown": shown, "counted": counted, "redact": redact, "id": id_text}
        self.templates.filters |= {"community_name": maps.title, "node_name": node_name}
        name = redact(str(result.location)).rpartition("/")[2]
        self.templates.globals |= {"summary": result.summary, "result_name": name, "declaration": declaration}

    def page(self, view: View) -> str:
        if view.search is not None and view.search.strip():
            return self._search(view, view.search.strip())
        if view.node is not None:
            return self._node(view, self.catalogue.node(view.node, view.side))
        if view.community is not None:
            return self._community(view, view.community) if view.window is None else self._past(view)
        if view.scale is None and not self.catalogue.scales:
            curves = [name for name in CURVES if self.catalogue.has(name)]
            return self._render("graph", view, curves=curves, **_table(view, self.catalogue.everyone()))
        return self._render("map", view, sheet=self._whole_scale(view))

    def error(self, view: View, error: Exception) -> str:
        return self._render("error", view, message=str(error))

    def figure(self, view: View) -> dict[str, Any]:
        catalogue, node = self.catalogue, None
        scale, community = view.scale or catalogue.recommended, view.community
        if view.node is not None:
            node = catalogue.node(view.node, view.side)
            community = node.get(f"scale_{scale}")
        if community is None:
            return maps.community_map(catalogue, view, self._whole_scale(view))
        centre = catalogue.community(scale, community)
        show, sheet = self._drawing(view, centre)
        if show == "inside":
            return maps.inner_graph(catalogue, self.edges, view, scale, community, node)
        return maps.community_map(catalogue, view, sheet, centre if show == "neighbours" else None)

    def curve(self, name: str) -> bytes:
        """One of the report's figures, as SVG."""
        image = BytesIO()
        Plots(self.catalogue.result)(name).savefig(image, format="svg")
        return image.getvalue()

    def download(self, view: View) -> Iterator[bytes]:
        listing = self._listing(view)
        return listing.csv(listing.order(view.sort))

    @cached_property
    def _opening_scale(self) -> int:
        return maps.opening_scale(self.catalogue)

    def _render(self, template: str, view: View, **content: Any) -> str:
        return self.templates.get_template(f"{template}.html").render(view=view, **content)

    def _whole_scale(self, view: View) -> maps.Sheet:
        scale = view.scale or self._opening_scale
        return maps.largest(self.catalogue, scale, self.catalogue.communities(scale), view.sheet)

    def _listing(self, view: View) -> Listing:
        if view.community is None:
            return self.catalogue.everyone()
        scale = view.scale or self.catalogue.recommended
        if view.window is None:
            self.catalogue.community(scale, view.community)
            return self.catalogue.members(scale, view.community)
        if self.catalogue.has("timeline"):
            listing = self.catalogue.members(scale, view.community, view.window)
            if listing.size:
                return listing
        raise NotFoundError(f"There is no community {view.community} in window {view.window}.")

    def _drawing(self, view: View, community: Row) -> tuple[str, maps.Sheet]:
        """What to draw of a community, and the communities to list beside that."""
        key = community["scale"], community["community"]
        parts = self.catalogue.parts(*key) if view.node is None else None
        show = view.show or ("parts" if parts else "neighbours" if self.edges.obstacle else "inside")
        if show != "parts":
            return show, maps.nearest(self.catalogue, *key, view.sheet)
        if parts is None:
            raise NotFoundError(f"Community {key[1]} does not split at any finer scale.")
        return show, maps.largest(self.catalogue, *parts, view.sheet)

    def _community(self, view: View, number: int) -> str:
        catalogue, scale = self.catalogue, view.scale or self.catalogue.recommended
        community = catalogue.community(scale, number)
        with ThreadPoolExecutor(1) as beside:  # the communities of a scale are read by one thread alone
            table = beside.submit(lambda: _table(view, catalogue.members(scale, number)))
            show, sheet = self._drawing(view, community)
        parts = catalogue.parts(scale, number)
        return self._render(
            "community",
            view,
            community=community,
            ancestors=catalogue.ancestors(community),
            parts=len(parts[1]) if parts else 0,
            show=show,
            sheet=sheet,
            obstacle=self.edges.obstacle,
            most_nodes=maps.MOST_NODES,
            profile=catalogue.profiles(scale, number),
            history=timeline.history(catalogue, number) if scale == catalogue.recommended else [],
            changes=timeline.changes(catalogue, scale, number),
            **table.result(),
        )

    def _past(self, view: View) -> str:
        """A community as it was in one window of a timeline."""
        catalogue, number, table = self.catalogue, view.community or 0, _table(view, self._listing(view))
        return self._render(
            "past",
            view,
            history=timeline.history(catalogue, number),
            changes=timeline.changes(catalogue, catalogue.recommended, number),
            lasts=len(catalogue.among(catalogue.recommended, [number])) > 0,
            **table,
        )

    def _node(self, view: View, node: Row) -> str:
        catalogue = self.catalogue
        held = [
            {"scale": scale, "community": node[f"scale_{scale}"]}
            for scale in catalogue.scales
            if f"scale_{scale}" in node
        ]
        if catalogue.has("memberships"):
            held = shares_of(
                node, catalogue.nodes, {at: catalogue.memberships(at) for at in catalogue.scales}
            )
        rows = [row | self._described(row["scale"], [row])[row["community"]] for row in held]
        scale = view.scale or catalogue.recommended
        own = [row for row in rows if (row["scale"], row["community"]) == (scale, node.get(f"scale_{scale}"))]
        path = timeline.path(catalogue, node)
        return self._render(
            "node",
            view,
            node=node,
            communities=rows,
            drawn=own[0] if own else None,
            inside=not self.edges.obstacle,
            path=path,
            lasting=self._described(catalogue.recommended, path),
        )

    def _search(self, view: View, query: str) -> str:
        catalogue = self.catalogue
        matches = search(catalogue.nodes, query)
        if catalogue.has("timeline") and matches.complete:
            present = {(row["node"], row.get("side")) for row in matches.rows}
            past = search(catalogue.table("timeline"), query)
            gone = [row for row in past.rows if (row["node"], row.get("side")) not in present]
            matches = past._replace(rows=matches.rows + gone)
        communities = self._described(
            catalogue.recommended, [row for row in matches.rows if "community" in row]
        )
        return self._render("search", view, matches=matches, communities=communities)

    def _described(self, scale: int, rows: list[Row]) -> dict[int, Row]:
        if not rows:
            return {}
        found = self.catalogue.among(scale, [row["community"] for row in rows])
        return {row["community"]: row for row in self.catalogue.described(scale, found)}


def _table(view: View, listing: Listing) -> dict[str, Any]:
    order, first = listing.order(view.sort), (view.page - 1) * PAGE_ROWS
    reachable = min(listing.size, MOST_RANKED)
    if first >= max(reachable, 1):
        raise NotFoundError(f"This table has no page {view.page}.")
    rows = listing.rows(order, first, first + PAGE_ROWS, listing.columns).to_pylist()
    table = {"rows": rows, "columns": listing.columns, "order": order[0], "first": first}
    return {"table": table | {"total": listing.size, "reachable": reachable, "length": PAGE_ROWS}}
