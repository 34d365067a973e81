"""The Chebyshev polynomial that Lanczos runs on, in place of the matrix itself.

One step on a polynomial of degree `d` gains nearly as much as `d` steps on the matrix, for one
orthogonalisation and one panel of memory.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.chebyshev import chebval

from mesograph.distributed_algos.arrays import Floats
from mesograph.distributed_algos.spectral.columns import by_columns, side_by_side
from mesograph.distributed_algos.spectral.density import Density
from mesograph.distributed_algos.spectral.operator import Symmetric, recurrence
from mesograph.distributed_algos.spectral.panels import Panel, Pieces
from mesograph.distributed_algos.spectral.simd import WIDTH
from mesograph.engine.runner import Runner

GROWTH = 0.75  # ln of the gain at the last wanted eigenvalue, for each digit; more wastes products
LARGEST_GROWTH = 10.0  # ln of the gain at the first; more drowns the others in rounding
LOCKED_GROWTH = 22.0  # the same at one that is locked, so that a vector holds only rounding of it
LARGEST_DEGREE = 41
BOLDNESS = 0.7  # how far the cut may go from a safe level towards the last wanted eigenvalue
FLAT = 0.01  # an interval this much narrower than its distance from 0 would be lost in rounding


class Polynomial(NamedTuple):
    """`T_degree((M − centre) / radius)`. It is within ±1 on the unwanted eigenvalues and grows past them.

    The radius is negative where the smallest eigenvalues are wanted. The degree is odd, so that an eigenvalue
    beyond the far end of the interval is never taken for a wanted one.
    """

    degree: int
    centre: float
    radius: float
    suited: int = 0  # the degree that the last wanted eigenvalue asks for, where the first holds it down

    def apply(self, operator: Symmetric, pieces: Pieces, runner: Runner) -> Pieces:
        return side_by_side(by_columns(self._recur, operator, pieces, runner))

    def _recur(self, operator: Symmetric, pieces: Pieces, runner: Runner) -> Pieces:
        first = recurrence(1 / self.radius, -self.centre / self.radius)
        later = 2 * first + recurrence(0, 0, -1)
        previous = current = Panel(pieces)
        for weights in [first, *[later] * (self.degree - 1)]:
            previous, current = current, operator.recur(current, previous, weights, runner)
        return current.pieces

    def gentler(self) -> Self:
        """Of about half the degree, so that rounding in the first eigenvectors is amplified less."""
        return self._replace(degree=self.degree // 4 * 2 + 1, suited=0)

    def steeper(self, locked: float, first: float) -> Self:
        """The steepest that is safe, given its values at the first locked pair and at the first other."""
        growths = np.arccosh(np.maximum([locked, first], 2))
        degree = int(min(*(self.degree * np.divide([LOCKED_GROWTH, LARGEST_GROWTH], growths)), self.suited))
        return self._replace(degree=degree - 1 + degree % 2)

    def at(self, eigenvalues: Floats) -> Floats:
        return np.asarray(chebval((eigenvalues - self.centre) / self.radius, np.eye(self.degree + 1)[-1]))

    def eigenvalues(self, values: Floats) -> Floats:
        """Those at which the polynomial has these values, which are over 1."""
        return np.asarray(self.centre + self.radius * np.cosh(np.arccosh(values) / self.degree))

    def narrowed(self, first: float, width: float, gain: float) -> Self:
        """One that amplifies the `first` eigenvalue by `gain`, and damps all over `width` from it."""
        far, cut = self.centre - self.radius, first - math.copysign(width, self.radius)
        centre, radius = (cut + far) / 2, (cut - far) / 2
        degree = math.acosh(gain) / math.acosh((first - centre) / radius)
        return type(self)(int(degree) | 1, centre, radius)

    def residuals(self, values: Floats, residuals: Floats) -> Floats:
        """About what the matrix's residuals are, for Ritz pairs of the polynomial after one more product."""
        gain = np.maximum(values, 1)
        if self.degree == 1:
            return abs(self.radius) * residuals
        return np.asarray(abs(self.radius) * residuals / gain * (1 / gain + 1 / self.degree) / 3)


def choose_polynomial(density: Density, count: int, sign: int, digits: float) -> Polynomial:
    """For the `count` largest eigenvalues of `sign × M`, to a residual of so many digits."""
    facing = density.facing(sign)
    levels = facing.pooled()[0]
    top, bottom = levels[0], levels[-1]
    needed = count + WIDTH + 2 * math.sqrt(count)
    last_wanted, cut = np.median([_bracket(*rule, needed) for rule in facing.rules()], axis=0)
    bottom -= 0.01 * (top - bottom)
    # Any closer, and even the largest degree could not lift the last wanted eigenvalue clear of the cut.
    cut = min(cut, last_wanted - (last_wanted - bottom) / LARGEST_DEGREE**2)
    centre, radius = (cut + bottom) / 2, (cut - bottom) / 2
    if radius > FLAT * abs(centre):
        last_rate, top_rate = np.arccosh((np.array([last_wanted, top]) - centre) / radius)
        suited = int(np.clip(GROWTH * digits / last_rate + 1, 3, LARGEST_DEGREE))
        degree = int(min(suited, LARGEST_GROWTH / top_rate))
        if degree >= 3:
            return Polynomial(degree - 1 + degree % 2, float(sign * centre), float(sign * radius), suited)
    return Polynomial(1, 0.0, sign * float(max(top, -bottom) or 1))


def _bracket(levels: Floats, counts: Floats, needed: float) -> tuple[float, float]:
    """About where the `needed`-th eigenvalue is, and a level that it is above.

    Above a Gauss level lie at least the eigenvalues that the levels before it stand for. Where the last of
    those stands for many more than are needed, most of the way up to it is safe too.
    """
    above = np.cumsum(counts)
    at = min(int(np.searchsorted(above, needed)), len(levels) - 1)
    safe = levels[min(at + 1, len(levels) - 1)]
    spare = np.clip((above[at] - needed) / counts[at], 0, BOLDNESS)
    return levels[at], safe + spare * (levels[at] - safe)
