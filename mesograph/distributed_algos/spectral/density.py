"""The spectral density by stochastic Lanczos quadrature: how many eigenvalues lie above any level."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mesograph.distributed_algos.arrays import Floats
from mesograph.distributed_algos.graph.blocks import spans
from mesograph.distributed_algos.spectral.columns import by_columns
from mesograph.distributed_algos.spectral.matrices import DENSE_NODES
from mesograph.distributed_algos.spectral.operator import (
    WITH_CURRENT,
    WITH_ITSELF,
    Symmetric,
    drive,
    recurrence,
)
from mesograph.distributed_algos.spectral.panels import Panel, Pieces, Reals, random_rows
from mesograph.engine.runner import Held, Runner, hold

COHESIVE = 0.5  # the paper reads each correlation eigenvalue above this as a cohesive group
PLATEAU_DRIFT = 0.02  # the share by which the count may grow along a plateau
PLATEAU_SPACINGS = 1.6  # the least width of one, in spacings of the quadrature's levels


class Plateau(NamedTuple):
    communities: int  # one more than the eigenvalues above it
    level: float  # its upper end
    width: float


class Density(NamedTuple):
    """For each probe, a quadrature rule: descending levels, and the eigenvalues that each stands for."""

    levels: Floats
    counts: Floats
    exact: bool = False  # then there is one rule, and its levels are the eigenvalues

    def count_above(self, level: ArrayLike) -> Floats:
        """An estimate of `c` has a standard error of about `sqrt(2c / probes)`."""
        below = -np.asarray(level, np.float64)
        if self.exact:
            return np.asarray(np.searchsorted(-self.levels[0], below), np.float64)
        estimates = [np.interp(below, *_curve(-levels, counts)) for levels, counts in self.rules()]
        return np.asarray(np.mean(estimates, axis=0))

    def facing(self, sign: int) -> Self:
        """The density of `sign × M`."""
        return self._replace(levels=sign * self.levels[:, ::sign], counts=self.counts[:, ::sign])

    def rules(self) -> list[tuple[Floats, Floats]]:
        return [
            (levels[counts > 0], counts[counts > 0])
            for levels, counts in zip(self.levels, self.counts, strict=True)
        ]

    def pooled(self) -> tuple[Floats, Floats]:
        """All levels, descending, and the count down to each."""
        levels, counts = map(np.concatenate, zip(*self.rules(), strict=True))
        order = np.argsort(-levels, kind="stable")
        return levels[order], np.cumsum(counts[order]) / len(self.levels)

    def plateaus(self) -> list[Plateau]:
        """The stretches of positive levels that hold next to no eigenvalue, widest first."""
        levels, above = self.pooled()
        if levels[0] <= levels[-1]:
            return []
        drift = 0 if self.exact else np.maximum(PLATEAU_DRIFT * above, 0.25)
        ends = np.minimum(np.searchsorted(above, above + drift, side="right"), len(levels) - 1)
        widths = levels - np.maximum(levels[ends], 0)
        # Where there is no gap, Gauss's levels are about evenly spaced in this angle.
        angles = np.arccos(np.clip(2 * (levels - levels[-1]) / (levels[0] - levels[-1]) - 1, -1, 1))
        resolved = self.exact | (angles[ends] - angles > PLATEAU_SPACINGS * np.pi / self.levels.shape[1])
        candidates = np.flatnonzero(resolved & (widths > 0) & (above >= 0.25))
        taken = np.zeros(len(levels), bool)
        found = []
        for start in candidates[np.argsort(-widths[candidates], kind="stable")]:
            stretch = slice(start, max(ends[start], start + 1))
            if not taken[stretch].any():
                taken[stretch] = True
                count = above[start + np.argmax(-np.diff(levels[start : stretch.stop + 1]))]
                found.append(Plateau(max(round(count), 1) + 1, float(levels[start]), float(widths[start])))
        return found


def _curve(levels: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Spreads each ascending level's count half way to its nearer neighbour, so that gaps stay empty."""
    spacing = np.diff(levels)
    reach = np.minimum(np.append(0, spacing), np.append(spacing, 0)) / 2
    total = np.cumsum(counts)
    ends = np.column_stack([np.nextafter(levels - reach, -np.inf), levels + reach])
    return np.maximum.accumulate(ends.ravel()), np.column_stack([total - counts, total]).ravel()


def estimate_density(operator: Symmetric, runner: Runner, steps: int = 64, seed: int = 0) -> Density:
    """Exact for a small matrix. Otherwise from `WIDTH` probes, for the cost of `steps` products."""
    if operator.bounds[-1] <= DENSE_NODES:
        values = np.linalg.eigvalsh(operator.dense(runner))[None, ::-1] * operator.unit
        return Density(values, np.ones(values.shape), exact=True)
    density = drive(operator, partial(quadrature, operator, steps=steps, seed=seed), runner)
    return density._replace(levels=density.levels * operator.unit)


class _Recurrence(NamedTuple):
    """A Lanczos run for each column. The two vectors are not scaled to length 1."""

    current: Panel
    previous: Pieces
    diagonal: list[Floats]
    lengths: list[Floats]  # of each vector so far, which are the off-diagonals too; 0 once a run has ended


def quadrature(operator: Symmetric, runner: Runner, steps: int, seed: int) -> Density:
    """Gauss rules for the operator without its unit."""
    probes = runner.map(partial(_signs, operator.precision, seed), spans(operator.bounds))
    rules = runner.once(partial(by_columns, partial(_rules, steps), operator, probes, runner))
    levels, counts = map(np.concatenate, zip(*rules, strict=True))
    return Density(levels, counts)


def _rules(steps: int, operator: Symmetric, probes: Pieces, runner: Runner) -> tuple[Floats, Floats]:
    nodes, width = int(operator.bounds[-1]), operator.width
    noise = 100 * np.finfo(operator.precision).eps

    def start() -> _Recurrence:
        return _Recurrence(Panel(probes), probes, [], [np.zeros(width), np.full(width, np.sqrt(nodes))])

    def step(state: _Recurrence) -> _Recurrence:
        runner.tell("spectral density", len(state.diagonal) / steps)
        length = state.lengths[-1]
        earlier, scale = (np.divide(1, each, np.zeros(width), where=each > 0) for each in state.lengths[-2:])
        weights = recurrence(scale, 0, -length * earlier)
        product = operator.recur(state.current, Panel(state.previous), weights, runner)
        assert product.sums is not None
        diagonal = product.sums[WITH_CURRENT] * scale
        following = operator.recur(product, state.current, recurrence(0, 1, -diagonal * scale), runner)
        assert following.sums is not None
        new_length = np.sqrt(following.sums[WITH_ITSELF])
        new_length[new_length <= noise * (np.abs(diagonal) + length * (earlier > 0))] = 0
        return _Recurrence(
            following, state.current.pieces, [*state.diagonal, diagonal], [*state.lengths, new_length]
        )

    state = runner.iterate(start, step, lambda state: len(state.diagonal) == steps)
    tridiagonal = np.zeros((width, steps, steps))
    at = np.arange(steps)
    tridiagonal[:, at, at] = np.transpose(state.diagonal)
    tridiagonal[:, at[1:], at[:-1]] = np.transpose(state.lengths[2:-1])
    levels, vectors = np.linalg.eigh(tridiagonal)
    return levels[:, ::-1], nodes * vectors[:, 0, ::-1] ** 2


def _signs(precision: str, seed: int, span: slice) -> Held[Reals]:
    return hold(np.copysign(1, random_rows(span, precision, seed, 0)))
