"""Draws the charts of docs/performance.md from the rows that `make bench` and `make quality` have saved."""

import json

import pandas as pd
from inputs import CACHE, CHECKOUT

from mesograph.io.report.style import BLUE, FAINT, MUTED, ORANGE, Picture, frame


def quality(axes, points):
    points = points.sort_values("Mesograph")
    for name, colour, marker in [("Infomap", MUTED, "x"), ("Leiden", ORANGE, "|"), ("Mesograph", BLUE, "o")]:
        axes.scatter(points[name], points["graph"], color=colour, marker=marker, label=name, zorder=2)
    axes.grid(axis="y", color=FAINT)
    axes.legend(frameon=False, reverse=True)
    frame(axes, "Agreement with the known communities (AMI)", "")


def speed(axes, points):
    points = points.sort_values("ratio")
    bars = axes.barh(points["work"], points["ratio"], color=BLUE)
    axes.bar_label(bars, fmt="%.1f", padding=5, color=MUTED, backgroundcolor="white")
    axes.axvline(1, color=ORANGE, zorder=0)
    frame(axes, "Times as fast as the peer", "")


def scaling(axes, points):
    for name, series in points.sort_values("workers").groupby("series"):
        axes.plot([1, *series["workers"]], [1, *series["speed-up"]], marker="o", label=name)
    axes.set_xscale("log", base=2)
    axes.set_xticks([1, 2, 4, 8, 16], labels=["1", "2", "4", "8", "16"])
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    frame(axes, "Workers of one thread", "Speed-up over one thread, at most")


def draw_all():
    saved = [
        json.loads(path.read_text()) for name in ("speed", "quality") for path in (CACHE / name).glob("*")
    ]
    points = [point for row in saved for point in row.get("points", [])]
    for chart in (quality, speed, scaling):
        if chosen := [point for point in points if point["chart"] == chart.__name__]:
            picture = Picture((7.5, max(3.4, 1 + 0.22 * len(chosen))), dpi=110, layout="constrained")
            chart(picture.subplots(), pd.DataFrame(chosen))
            picture.savefig(CHECKOUT / "docs" / "images" / f"{chart.__name__}.png")
