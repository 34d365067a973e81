"""The look that all figures share."""

from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from mesograph.distributed_algos.arrays import Counts, Floats

INK, MUTED, FAINT, BLUE, ORANGE = "#1f2933", "#616e7c", "#e4e7eb", "#2f6db5", "#d9480f"
PALETTE = to_rgba_array(
    [
        *("#6fa3d8", "#f5a04c", "#72bd69", "#ea7d7e", "#b894d1", "#6fc4c0"),
        *("#e8c94f", "#f2a7c3", "#bd9a80", "#9aa7e8", "#b3cf6b", "#a9b3bd"),
    ]
)
HEAT = colormaps["YlGnBu"].with_extremes(bad="white")
SMALL = 8.5


class Picture(Figure):
    """A figure that a notebook shows without pyplot, whose global state a library should leave alone."""

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def colours(family: Counts) -> Floats:
    return np.asarray(PALETTE[family % len(PALETTE)])


def frame(axes: Axes, across: str, up: str) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(MUTED)
    axes.tick_params(which="both", colors=MUTED, labelsize=SMALL)
    axes.set_xlabel(across, color=INK, fontsize=SMALL + 1)
    axes.set_ylabel(up, color=INK, fontsize=SMALL + 1)


def logarithmic(axis: Axis, span: float) -> None:
    """Plain numbers on a logarithmic axis whose ends differ by the factor `span`."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if span < 300 else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    axis.set_minor_formatter(NullFormatter())


def colour_bar(axes: Axes, image: Any, label: str) -> None:
    bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0.15, 0.03, 0.7)))
    bar.set_label(label, color=INK, fontsize=SMALL)
    bar.ax.tick_params(which="both", colors=MUTED, labelsize=SMALL)
    bar.ax.spines[:].set_visible(False)
    logarithmic(bar.ax.yaxis, image.norm.vmax / image.norm.vmin)


def number(value: float) -> str:
    """Whole, with separators, or to three significant figures."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def shorten(name: object, most: int) -> str:
    """A user's id or label, on one line of limited length. Control characters would break an SVG file."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name)[: most + 1])
    return text if len(text) <= most else f"{text[: most - 1]}…"
