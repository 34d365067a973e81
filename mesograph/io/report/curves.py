"""Distributions and spectra."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.io.report.style import BLUE, FAINT, INK, MUTED, ORANGE, PALETTE, SMALL, frame, logarithmic

MOST_POINTS = 300
MOST_MARKED = 4
Gap = Mapping[str, Any]


def tails(axes: Axes, series: Mapping[str, Mapping[int, int]], across: str, up: str) -> None:
    """For each series of counts by value, how many are at or above each value, on logarithmic axes."""
    largest = most = 1
    for (name, counts), colour in zip(series.items(), np.resize(PALETTE, (len(series), 4)), strict=True):
        values = np.array(sorted(value for value in counts if value > 0), int)
        above = np.cumsum([counts[value] for value in values[::-1]])[::-1]
        spaced = np.round(np.log(values) * MOST_POINTS / np.log(values.max(initial=2)))
        shown = np.unique(spaced, return_index=True)[1]
        axes.plot(values[shown], above[shown], "o-", color=colour, markersize=3, linewidth=1, label=name)
        largest, most = values.max(initial=largest), above.max(initial=most)
    axes.set(xscale="log", yscale="log", xlim=(0.8, 1.5 * largest), ylim=(0.8, 1.5 * most))
    logarithmic(axes.xaxis, largest)
    logarithmic(axes.yaxis, most)
    axes.grid(color=FAINT, linewidth=0.6)
    frame(axes, across, up)
    if len(series) > 1:
        axes.legend(frameon=False, fontsize=SMALL)


def spectrum(axes: Axes, top: Floats, bottom: Floats, gaps: Sequence[Gap]) -> None:
    """Eigenvalues in descending order, with a band over each of the widest gaps."""
    rank = np.arange(1, len(top) + 1)
    every = max(len(top) // (10 * MOST_POINTS), 1)
    axes.plot(rank[::every], top[::every], "o", color=BLUE, markersize=4, label="largest")
    if len(bottom):
        every = max(len(bottom) // (10 * MOST_POINTS), 1)
        rank = np.arange(len(bottom), 0, -1)
        axes.plot(rank[::every], bottom[::every], "s", color=MUTED, markersize=4, label="smallest")
        axes.legend(frameon=False, fontsize=SMALL, loc="lower right")
    for gap in _marked([gap for gap in gaps if gap["communities"] <= len(top)]):
        upper, lower = top[gap["communities"] - 2], max(top[gap["communities"] - 1], 0)
        colour = ORANGE if gap["significant"] else MUTED
        axes.axhspan(lower, upper, facecolor=colour, edgecolor="white", alpha=0.13)
        if upper - lower > 0.04 * np.ptp(np.concatenate([top, bottom])):
            place: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "center"}
            axes.text(0.99, (upper + lower) / 2, _gap_name(gap), color=colour, fontsize=SMALL, **place)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    frame(axes, "rank from either end" if len(bottom) else "rank", "eigenvalue")


def density(axes: Axes, eigenvalue: Floats, count_above: Floats, gaps: Sequence[Gap]) -> None:
    """The count of eigenvalues above each positive level, with the widest gaps marked."""
    shown = (eigenvalue >= 0) & (count_above >= 0.5)
    most = count_above[shown].max(initial=2)
    axes.plot(eigenvalue[shown], count_above[shown], color=BLUE)
    axes.set(yscale="log", ylim=(0.8, 1.5 * most))
    for gap in _marked(gaps):
        height, colour = gap["communities"] - 1, ORANGE if gap["significant"] else MUTED
        ends = gap["level"] - gap["width"], gap["level"]
        axes.hlines(height, *ends, colors=colour, linewidth=5, alpha=0.5)
        name = f"{gap['communities']:,}"
        axes.text(sum(ends) / 2, 1.08 * height, name, color=colour, fontsize=SMALL, ha="center", va="bottom")
    logarithmic(axes.yaxis, most)
    axes.grid(color=FAINT, linewidth=0.6)
    frame(axes, "level", "eigenvalues above it")


def size_bars(axes: Axes, community: Counts, size: Counts, colours: Floats) -> None:
    bars = axes.bar(np.arange(len(size)), size, color=colours, tick_label=list(map(str, community)))
    axes.bar_label(bars, fmt="{:,.0f}", color=INK, fontsize=SMALL)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    frame(axes, "community", "nodes")


def _marked(gaps: Sequence[Gap]) -> list[Gap]:
    """The widest gap, and the next that are significant."""
    gaps = [gap for gap in gaps if gap["communities"] > 1]
    return [*gaps[:1], *(gap for gap in gaps[1:] if gap["significant"])][:MOST_MARKED]


def _gap_name(gap: Gap) -> str:
    return f"{gap['communities']:,} communities" + ("" if gap["significant"] else " (within chance)")
