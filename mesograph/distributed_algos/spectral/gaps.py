"""Scales from the spectrum: a gap after `p` positive eigenvalues marks `p + 1` communities."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.distributed_algos.spectral.density import Density, Plateau
from mesograph.distributed_algos.spectral.eigenpairs import Eigenpairs
from mesograph.distributed_algos.spectral.null_spectrum import Bar, NullSpectrum, leverage_squares, spread_out
from mesograph.distributed_algos.spectral.panels import Reals
from mesograph.engine.runner import Held, Runner

ROUNDING = 1e-9  # of |λ|max: eigenvalues closer than this are tied
BESIDE = 0.2  # ln of the ratio of two counts that are one scale
NARROWEST = 0.005  # of |λ|max: every sample of random graphs has a wider gap, so none need be drawn


class Gap(NamedTuple):
    communities: int
    width: float
    level: float  # the last eigenvalue before the gap
    chance: float  # the width that random graphs stay under
    significant: bool
    counts_components: bool  # then it is no scale, and never significant


def find_gaps(
    pairs: Eigenpairs, chance: NullSpectrum, components: int, runner: Runner, sign: int = 1
) -> list[Gap]:
    """The gaps among the positive eigenvalues, widest first; with a sign of −1, among the negative ones.

    Widths that the residuals could account for are ties, and no gaps.
    """
    columns = pairs.end(sign)
    levels, residuals = sign * pairs.values[columns], pairs.residuals[columns]
    widths = levels[:-1] - np.maximum(levels[1:], 0)
    real = np.flatnonzero(widths > residuals[:-1] + residuals[1:] + ROUNDING * pairs.norm)
    if not len(real):
        return []
    squares = np.sum(runner.map(partial(_leverage_squares, columns), pairs.vectors), axis=0)
    spread, bar = spread_out(squares, chance.graph.nodes), chance.bar(sign, spread_only=True)
    gaps = []
    for index in real[np.argsort(-widths[real], kind="stable")].tolist():
        gap = _judged(Plateau(index + 2, float(levels[index]), float(widths[index])), bar, components, sign)
        gaps.append(gap._replace(significant=gap.significant and bool(spread[index])))
    return gaps


def significant_plateaus(density: Density, chance: NullSpectrum, components: int, sign: int = 1) -> list[Gap]:
    """The gaps that the density shows, widest first. Their counts are estimates, unless it is exact."""
    gaps = [
        _judged(plateau, chance.bar(sign), components, sign)
        for plateau in density.facing(sign).plateaus()
        if plateau.width > NARROWEST * np.abs(density.levels).max()
    ]
    return [gap for gap in gaps if gap.significant]


def distinct_scales(gaps: list[Gap]) -> list[int]:
    """The counts of the significant gaps, widest first, but for those that lie just beside a wider one."""
    counts: list[int] = []
    for gap in sorted(gaps, key=lambda gap: -gap.width):
        if gap.significant and all(abs(math.log(gap.communities / count)) > BESIDE for count in counts):
            counts.append(gap.communities)
    return counts


def _judged(plateau: Plateau, bar: Bar, components: int, sign: int) -> Gap:
    communities, level, width = plateau
    counts_components = sign > 0 and communities <= components
    significant = bar.passed_by(communities - 1, level, width) and not counts_components
    return Gap(communities, width, sign * level, bar.width, significant, counts_components)


def _leverage_squares(columns: Counts, vectors: Held[Reals]) -> Floats:
    return leverage_squares(vectors.get()[:, columns])
