"""Communities: how they nest, and how they are tied to each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.io.report.style import HEAT, INK, SMALL, colour_bar, colours, frame, number
from mesograph.io.results.aggregates import Layout

THINNEST_BAR = 1 / 700  # of the whole width
NAMED_BAR = 1 / 30


def nesting(axes: Axes, layouts: Mapping[int, Layout], counts: Sequence[int], nodes: int) -> None:
    """A row of bars for each scale, each bar as wide as its community and below its parent."""
    drawn = [layout.first(int((layout.size >= THINNEST_BAR * nodes).sum())) for layout in layouts.values()]
    centred: dict[str, Any] = {"ha": "center", "va": "center", "color": INK, "fontsize": SMALL}
    for row, layout in enumerate(drawn):
        height = (row - 0.43, 0.86)
        axes.broken_barh([(0, nodes)], height, color="#eef0f2")
        for bars, alpha in (drawn[0], 0.3), (layout, 1):
            spans = list(zip(bars.start, bars.size, strict=True))
            axes.broken_barh(
                spans, height, facecolor=colours(bars.family), alpha=alpha, edgecolor="w", lw=0.5
            )
        for place in np.flatnonzero(layout.size >= NAMED_BAR * nodes):
            axes.text(layout.start[place] + layout.size[place] / 2, row, layout.community[place], **centred)
        if 2 * layout.size.sum() < nodes:
            axes.text(
                nodes / 2, row, f"{counts[row]:,} communities, most of them too small to draw", **centred
            )
    frame(axes, "nodes", "")
    axes.set(xlim=(0, nodes), ylim=(len(layouts) - 0.5, -0.5))
    axes.set_yticks(range(len(layouts)), [f"scale {scale}" for scale in layouts], color=INK)
    axes.tick_params(left=False)
    axes.spines["left"].set_visible(False)
    _count_nodes(axes, "x")


def adjacency(axes: Axes, density: Floats, nodes: int, directed: bool) -> None:
    image = axes.imshow(density, HEAT, _scale_of(density), extent=(0, nodes, nodes, 0), interpolation="none")
    frame(axes, *(("to node", "from node") if directed else ("nodes, in order of community", "")))
    _count_nodes(axes, "xy")
    colour_bar(axes, image, "times the graph's mean density")


def coupling(axes: Axes, forward: Floats, community: Counts) -> None:
    image = axes.imshow(forward, HEAT, _scale_of(forward), interpolation="none")
    frame(axes, "to community", "from community")
    names = list(map(str, community))
    axes.set_xticks(range(len(names)), names, rotation=90 if len(names) > 15 else 0)
    axes.set_yticks(range(len(names)), names)
    colour_bar(axes, image, "forward coupling")


def _scale_of(values: Floats) -> LogNorm:
    """Logarithmic colours that a few extreme pixels do not wash out."""
    low, high = np.quantile(values[values > 0], [0.05, 0.999]) if values.any() else (1, 1)
    return LogNorm(np.clip(low, high / 1e4, high / 10) / 1.5, high)


def _count_nodes(axes: Axes, directions: str) -> None:
    for direction in directions:
        axis = getattr(axes, f"{direction}axis")
        axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
