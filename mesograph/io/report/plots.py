"""`result.plot`: the report's figures, for a notebook or a paper."""

from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mesograph.errors import InputError
from mesograph.io.report import alluvial, curves, network, structure, style
from mesograph.io.results.aggregates import Aggregates, Layout, best_members
from mesograph.io.results.members import scale_number
from mesograph.io.results.naming import marks
from mesograph.io.results.tables import Tables

HALF, SQUARE, WIDE = (5.4, 3.4), (5.4, 4.5), (11, 6.4)  # inches
PIXELS = 400
MOST_BARS = 16
MOST_DRAWN = 60
SPECK = 1 / 200  # of the largest community
MOST_NAMED = 20
MOST_COUPLED = 30
TITLES = {
    "timeline": "The largest communities through time",
    "community_graph": "The graph of communities",
    "scales": "Scales, and how they nest",
    "adjacency": "The adjacency matrix",
    "sizes": "Community sizes",
    "coupling": "Coupling",
    "spectrum": "The spectrum",
    "density": "The spectral density",
    "degrees": "Degrees",
}
OF_COMMUNITIES = (
    "community_graph",
    "scales",
    "adjacency",
    "sizes",
)  # the others draw the table of their name


class Plots:
    """Each method returns a Matplotlib figure: a new one, or that of `ax`. `plot()` draws them all in one."""

    def __init__(self, result: Tables) -> None:
        self.result = result
        self.aggregates = Aggregates(result)

    @property
    def names(self) -> list[str]:
        """The figures that this result has."""
        tables = self.result.tables
        return [name for name in TITLES if ("communities" if name in OF_COMMUNITIES else name) in tables]

    def __repr__(self) -> str:
        return f"<Plots: call it for all of them, or one of {', '.join(f'{name}()' for name in self.names)}>"

    def __call__(self, name: str | None = None, **options: Any) -> Figure:
        if name is not None:
            self._require(name)
            figure: Figure = getattr(self, name)(**options)
            return figure
        columns = min(len(self.names), 2)
        rows = -(-len(self.names) // columns)
        figure = style.Picture((6.5 * columns, SQUARE[1] * rows), layout="constrained")
        for place, each in enumerate(self.names, 1):
            axes = figure.add_subplot(rows, columns, place)
            self(each, ax=axes, **options)
            axes.set_title(TITLES[each], loc="left", color=style.INK)
        return figure

    def timeline(self, top: int = alluvial.MOST_DRAWN, ax: Axes | None = None) -> Figure:
        """An alluvial diagram of the `top` largest communities of a `track` result."""
        figure, axes = self._canvas("timeline", ax, WIDE)
        alluvial.alluvial(axes, alluvial.flows(self.result, top), self.result.summary["windows"])
        return figure

    def degrees(self, ax: Axes | None = None) -> Figure:
        """How many nodes have at least each degree."""
        figure, axes = self._canvas("degrees", ax, HALF)
        table = self.result.arrow("degrees", ["degree", "nodes"]).to_pydict()
        counts = dict(zip(table["degree"], table["nodes"], strict=True))
        curves.tails(axes, {"nodes": counts}, "degree", "nodes of this degree or more")
        return figure

    def spectrum(self, ax: Axes | None = None) -> Figure:
        """The eigenvalues that were solved for, with the gaps marked."""
        figure, axes = self._canvas("spectrum", ax, HALF)
        table = self.result.arrow("spectrum", ["rank", "eigenvalue"]).sort_by("rank")
        rank, values = (column.to_numpy() for column in table.columns)
        top = rank == np.arange(1, len(rank) + 1)
        curves.spectrum(axes, values[top], values[~top], self.result.summary.get("gaps", []))
        return figure

    def density(self, ax: Axes | None = None) -> Figure:
        """The estimated number of eigenvalues above each level."""
        figure, axes = self._canvas("density", ax, HALF)
        table = self.result.arrow("density", ["eigenvalue", "count_above"])
        gaps = [gap for kind in ("gaps", "plateaus") for gap in self.result.summary.get(kind, [])]
        curves.density(axes, table[0].to_numpy(), table[1].to_numpy(), gaps)
        return figure

    def scales(self, ax: Axes | None = None) -> Figure:
        """Each scale's communities, below the coarser ones that hold them."""
        scales = self.result.summary.get("scales", [])
        figure, axes = self._canvas("scales", ax, (WIDE[0], 0.6 + 0.6 * len(scales)))
        counts = [scale["communities"] for scale in scales]
        structure.nesting(axes, self.aggregates.layouts, counts, self.result.summary["input"]["nodes"])
        return figure

    def sizes(self, ax: Axes | None = None) -> Figure:
        """The sizes of a few communities, or their distribution at each scale."""
        figure, axes = self._canvas("sizes", ax, HALF)
        if self.few_communities:
            scale = scale_number(self.result, None)
            table, layout = self.aggregates.largest(scale, MOST_BARS), self.aggregates.layouts[scale]
            family = dict(zip(layout.community, layout.family, strict=True))
            community, size = table["community"].to_numpy(), table["size"].to_numpy()
            curves.size_bars(axes, community, size, style.colours(np.array([family[c] for c in community])))
        else:
            scales = range(1, len(self.result.summary["scales"]) + 1)
            series = {f"scale {scale}": self.aggregates.size_counts(scale) for scale in scales}
            curves.tails(axes, series, "nodes", "communities of this size or more")
        return figure

    def adjacency(self, scale: int | None = None, nodes: int | None = None, ax: Axes | None = None) -> Figure:
        """The density of edges between communities, by default the finest. `nodes` zooms in on so many."""
        figure, axes = self._canvas("adjacency", ax, SQUARE)
        scale = scale_number(self.result, scale or len(self.result.summary["scales"]))
        graph = self.result.summary["input"]
        nodes = min(nodes or graph["nodes"], int(self.aggregates.layouts[scale].size.sum()))
        pixels = nodes if nodes < 1.5 * PIXELS else PIXELS
        mean = (graph["total_weight"] or 1) * (nodes / pixels / graph["nodes"]) ** 2
        density = self.aggregates.adjacency(scale, nodes, pixels) / mean
        structure.adjacency(axes, density, nodes, graph["directed"])
        return figure

    def community_graph(self, scale: int | None = None, ax: Axes | None = None) -> Figure:
        """The largest communities and their strongest ties, by default at a scale that shows most nodes."""
        scale = scale_number(self.result, scale or self.drawn_scale)
        layout = self.drawn(scale)
        figure, axes = self._canvas("community_graph", ax, WIDE if len(layout.size) > 8 else (WIDE[0], 2.8))
        weight = self.aggregates.among("community_edges", "weight", scale, layout.community)
        rows = self.aggregates.largest(scale, MOST_DRAWN).to_pylist()
        best = {row["community"]: next(iter(best_members(row)), "") for row in rows}
        best |= {community: each[0].name for community, each in marks(self.aggregates, scale, rows).items()}
        best |= {row["community"]: row["name"] for row in rows if row.get("name")}
        # A bare number under a numbered disc would only confuse.
        names = [best.get(community, "") for community in layout.community[:MOST_NAMED]]
        names = [style.shorten(name, 24) if isinstance(name, str) else "" for name in names]
        network.community_graph(axes, weight, layout, names, self.result.summary["input"]["directed"])
        return figure

    def coupling(self, scale: int | None = None, ax: Axes | None = None) -> Figure:
        """The forward coupling among the largest link communities."""
        figure, axes = self._canvas("coupling", ax, SQUARE)
        scale = scale_number(self.result, scale)
        community = self.aggregates.largest(scale, MOST_COUPLED)["community"].to_numpy()
        structure.coupling(axes, self.aggregates.among("coupling", "forward", scale, community), community)
        return figure

    def drawn(self, scale: int) -> Layout:
        """The communities that the graph of communities shows: the largest, without mere specks."""
        layout = self.aggregates.layouts[scale]
        count = int((layout.size >= SPECK * layout.size[0]).sum())
        return layout.first(min(max(count, 2), MOST_DRAWN))

    @property
    def few_communities(self) -> bool:
        return bool(self.result.summary["communities"] <= MOST_BARS)

    @cached_property
    def drawn_scale(self) -> int:
        """The recommended scale, or the next coarser one whose drawn communities hold half the nodes."""
        for scale in range(scale_number(self.result, None), 1, -1):
            if 2 * self.drawn(scale).size.sum() >= self.result.summary["input"]["nodes"]:
                return scale
        return 1

    def _require(self, name: str) -> None:
        if name not in self.names:
            raise InputError(f"This result has no figure {name!r}. Its figures are {', '.join(self.names)}.")

    def _canvas(self, name: str, axes: Axes | None, size: tuple[float, float]) -> tuple[Figure, Axes]:
        self._require(name)
        axes = axes or style.Picture(size, layout="constrained").add_subplot()
        return axes.figure.figure, axes
