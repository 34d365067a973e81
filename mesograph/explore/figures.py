"""Discs and the ties between them, as a Bokeh figure."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
lazy import bokeh.embed as embed
lazy import bokeh.models as models

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.explore import layout

COLOURS = (
    *("#7aaede", "#f6ab5e", "#84c67b", "#ec8b8b", "#bf9fd8", "#78cbc6"),
    *("#ebcf5e", "#f3afca", "#c5a58c", "#a2aeeb", "#bad578", "#b1bac4"),
)
INK, LINE = "#1f2933", "#52606d"
LONGEST_NAME = 24
TIES_EACH = 3
MOST_EDGES = 1500


class Disc(NamedTuple):
    name: str
    detail: str  # for its tooltip
    size: float
    colour: str
    address: str
    marked: bool = False


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def draw(discs: Sequence[Disc], ties: tuple[Counts, Counts, Floats], of_nodes: bool) -> dict[str, Any]:
    """The figure as JSON for BokehJS. Communities get their strongest ties, and nodes most of their edges."""
    weight = np.zeros((len(discs), len(discs)))
    np.add.at(weight, ties[:2], ties[2])
    weight += weight.T
    np.fill_diagonal(weight, 0)
    weight *= layout.strongest(weight, max(MOST_EDGES // len(discs), 1) if of_nodes else TIES_EACH)
    size = np.array([disc.size for disc in discs], float).clip(min=1e-300)
    radius = layout.radii(size, 0.13 if of_nodes else 0.55)
    radius = radius.clip(max=0.09) if of_nodes else radius
    x, y = layout.positions(weight, radius, 0.05 if of_nodes else 0.07).T

    plot = _canvas(x, y, radius)
    one, other = np.nonzero(np.triu(weight))
    heavy = np.sqrt(weight[one, other] / (weight.max() or 1))
    lines = {"x0": x[one], "y0": y[one], "x1": x[other], "y1": y[other]}
    lines |= {"line_width": 0.4 + 4 * heavy**1.5, "line_alpha": 0.15 + 0.35 * heavy}
    fields: dict[str, Any] = {key: key for key in lines}
    plot.add_glyph(models.ColumnDataSource(lines), models.Segment(**fields, line_color=LINE))

    columns: dict[str, Any] = {name: [getattr(disc, name) for disc in discs] for name in Disc._fields}
    columns |= {"x": x, "y": y, "radius": radius, "label": [_shortened(disc.name) for disc in discs]}
    columns["rim"] = [INK if disc.marked else "white" for disc in discs]
    columns |= {"shown": [""] * len(discs), "drop": [0] * len(discs)}  # the browser places the labels
    source = models.ColumnDataSource(columns, name="discs")
    circle: dict[str, Any] = {"x": "x", "y": "y", "radius": "radius", "fill_color": "colour"}
    drawn = plot.add_glyph(source, models.Circle(**circle, line_color="rim", line_width=1.5))
    drawn.hover_glyph = models.Circle(**circle, line_color=INK, line_width=1.5)
    style: dict[str, Any] = {"text_align": "center", "text_baseline": "middle", "text_font_size": "11px"}
    style |= {"text_font": {"value": "system-ui, sans-serif"}, "text_color": INK}
    plot.add_glyph(source, models.Text(x="x", y="y", text="shown", y_offset="drop", **style))
    # Bokeh inserts the values of a tooltip's fields as text.
    tooltip = '<div style="max-width: 22rem; font-size: 13px"><b>@name</b><br>@detail</div>'
    hover = models.HoverTool(renderers=[drawn], tooltips=tooltip, visible=False)
    plot.add_tools(hover, models.TapTool(renderers=[drawn], visible=False))
    return dict(embed.json_item(plot))


def _canvas(x: Floats, y: Floats, radius: Floats) -> Any:
    plot = models.Plot(sizing_mode="stretch_both", outline_line_color=None, min_border=0, name="plot")
    plot.update(match_aspect=True, toolbar_location="right")
    # The view is fitted to an unseen frame, which leaves room for names and keeps a few discs small.
    left, right = min((x - radius).min() - 0.15, -0.8), max((x + radius).max() + 0.15, 0.8)
    bottom, top = min((y - radius).min(), -0.6), max((y + radius).max(), 0.6)
    frame = plot.add_glyph(
        models.Quad(left=left, right=right, bottom=bottom, top=top, fill_alpha=0, line_alpha=0)
    )
    plot.x_range, plot.y_range = (models.DataRange1d(renderers=[frame], range_padding=0.05) for _ in "xy")
    wheel = models.WheelZoomTool(modifiers="ctrl", visible=False)
    zoom = models.ZoomInTool(factor=0.3), models.ZoomOutTool(factor=0.3)
    plot.add_tools(models.PanTool(visible=False), wheel, *zoom, models.ResetTool(), models.SaveTool())
    plot.toolbar.update(logo=None, active_scroll=wheel)
    return plot


def _shortened(name: str) -> str:
    line = " ".join(name[: 4 * LONGEST_NAME].split())
    return line if len(line) <= LONGEST_NAME else f"{line[: LONGEST_NAME - 1]}…"
