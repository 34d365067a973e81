"""The graph of communities, as discs and lines."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path

from mesograph.distributed_algos.arrays import Floats
from mesograph.io.report.style import INK, MUTED, SMALL, colours
from mesograph.io.results.aggregates import Layout

TIES_EACH = 3
# Lengths are in halves of the drawing's height.
LARGEST_DISC, SMALLEST_DISC, SPACE = 0.3, 0.02, 0.11
WIDTH = 1.7


def community_graph(axes: Axes, weight: Floats, layout: Layout, names: Sequence[str], directed: bool) -> None:
    """A disc for each community of `layout`, with its strongest ties. The first few get `names`."""
    weight = weight - np.diag(np.diag(weight))
    both = (weight + weight.T) / (weight.max() or 1)
    strong = both >= np.sort(both)[:, -TIES_EACH:][:, :1]
    strong |= minimum_spanning_tree(-both).toarray() < 0  # what is connected must look so
    ties = np.where(strong | strong.T, both, 0) / (both.max() or 1)
    radius = 0.6 * np.sqrt(layout.size / layout.size.sum())
    radius = (radius * min(1, LARGEST_DISC / radius.max())).clip(min=SMALLEST_DISC)
    centre = _positions(ties, radius)

    one, other = np.nonzero(np.triu(ties))
    lines = list(np.stack([centre[one], centre[other]], axis=1))
    widths = 0.4 + 4 * ties[one, other]
    axes.add_collection(LineCollection(lines, linewidths=widths, colors=MUTED, alpha=0.35, zorder=1))
    for source, target in np.argwhere((ties > 0) & (weight > 2 * weight.T) & directed):
        way = (centre[target] - centre[source]) / np.hypot(*(centre[target] - centre[source]))
        tip = centre[target] - way * radius[target]
        arrow = {"arrowstyle": "-|>", "color": MUTED, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", tip, tip - 0.02 * way, arrowprops=arrow, zorder=1)

    backing = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
    for place, colour in enumerate(colours(layout.family)):
        x, y = centre[place]
        axes.add_patch(Circle((x, y), radius[place], facecolor=colour, edgecolor="white", zorder=2))
        if radius[place] > 0.04:
            axes.text(x, y, layout.community[place], ha="center", va="center", color=INK, fontsize=SMALL)
        if place < len(names):
            name = axes.text(x, y - radius[place] - 0.01, names[place], ha="center", va="top", color=INK)
            # Dollar signs in an id are not mathematics.
            name.set(parse_math=False, usetex=False, fontsize=SMALL - 1, bbox=backing)
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.04)
    axes.set_axis_off()


def _positions(ties: Floats, radius: Floats) -> Floats:
    """Tied communities near each other, and no two discs on top of each other."""
    lengths = shortest_path(np.divide(1, ties**0.15, out=np.zeros_like(ties), where=ties > 0))
    apart = np.isinf(lengths)
    lengths[apart] = 1 + 0.6 * lengths[~apart].max()
    distances = {row: dict(enumerate(values)) for row, values in enumerate(lengths)}
    centre = np.array(list(nx.kamada_kawai_layout(nx.empty_graph(len(ties)), distances).values()))
    centre = centre @ np.linalg.svd(centre)[2].T  # the longer way lies across the page
    centre *= np.array([WIDTH, 1]) * min(len(ties) / 10, 1) ** 0.5 / np.abs(centre).max(axis=0).clip(min=0.5)
    room = (radius[:, None] + radius + SPACE) * (1 - np.eye(len(radius)))
    for _ in range(100):
        offset = centre[:, None] - centre
        distance = np.hypot(*offset.T).clip(min=1e-9)
        centre += (offset * ((room - distance).clip(min=0) / distance)[..., None]).sum(axis=1) / 3
    return np.asarray(centre)
