"""The Chebyshev polynomial that Lanczos runs on, in place of the matrix itself.

One step on a polynomial of degree `d` gains nearly as much as `d` steps on the matrix, for one
orthogonalisation and one panel of memory.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebval

from mesograph.distributed_algos.arrays import Floats
from mesograph.distributed_algos.runner import Runner
from mesograph.distributed_algos.spectral.density import Density
from mesograph.distributed_algos.spectral.operator import Symmetric, recurrence
from mesograph.distributed_algos.spectral.panels import Panel, Pieces
from mesograph.distributed_algos.spectral.simd import WIDTH

GROWTH = 3.0  # ln of the gain at the last wanted eigenvalue; more wastes products
LARGEST_GROWTH = 8.0  # ln of the gain at the first; more drowns the others in rounding
LARGEST_DEGREE = 41
BOLDNESS = 0.7


class Polynomial(NamedTuple):
    """`T_degree((M − centre) / radius)`. It is within ±1 on the unwanted eigenvalues and grows past them.

    The radius is negative where the smallest eigenvalues are wanted. The degree is odd, so that an eigenvalue
    beyond the far end of the interval is never taken for a wanted one.
    """

    degree: int
    centre: float
    radius: float

    def apply(self, operator: Symmetric, pieces: Pieces, runner: Runner) -> Pieces:
        first = recurrence(1 / self.radius, -self.centre / self.radius)
        later = 2 * first + recurrence(0, 0, -1)
        previous = current = Panel(pieces)
        for weights in [first, *[later] * (self.degree - 1)]:
            previous, current = current, operator.recur(current, previous, weights, runner)
        return current.pieces

    def at(self, eigenvalues: Floats) -> Floats:
        return np.asarray(chebval((eigenvalues - self.centre) / self.radius, np.eye(self.degree + 1)[-1]))

    def residuals(self, values: Floats, residuals: Floats) -> Floats:
        """About what the matrix's residuals are, for Ritz pairs of the polynomial after one more product."""
        gain = np.maximum(values, 1)
        if self.degree == 1:
            return abs(self.radius) * residuals
        return np.asarray(abs(self.radius) * residuals / gain * (1 / gain + 1 / self.degree) / 3)


def choose_polynomial(density: Density, count: int, sign: int) -> Polynomial:
    """For the `count` largest eigenvalues of `sign × M`."""
    levels = (sign * density.levels)[:, ::sign]
    counts = density.counts[:, ::sign]
    seen = levels[counts > 0]
    top, bottom = seen.max(), seen.min()
    plain = Polynomial(1, 0.0, sign * (max(top, -bottom) or 1.0))
    # Above a Gauss level lie at least the eigenvalues that the levels before it stand for.
    before = np.cumsum(counts, axis=1) - counts
    needed = count + WIDTH + 2 * math.sqrt(count)
    enough = (before >= needed) & (counts > 0)
    if not enough.any(axis=1).all():
        return plain
    probes, at = np.arange(len(levels)), enough.argmax(axis=1)
    safe, last_wanted = levels[probes, at], levels[probes, at - 1]
    # Where the level before stands for many more than are needed, most of the way up to it is safe too.
    spare = np.clip((before[probes, at] - needed) / counts[probes, at - 1], 0, BOLDNESS)
    cut, last_wanted = np.median(safe + spare * (last_wanted - safe)), np.median(last_wanted)
    bottom -= 0.01 * (top - bottom)
    centre, radius = (cut + bottom) / 2, (cut - bottom) / 2
    if radius <= 0 or last_wanted <= cut:
        return plain
    last_rate, top_rate = np.arccosh(np.maximum((np.array([last_wanted, top]) - centre) / radius, 1 + 1e-9))
    degree = int(min(GROWTH / last_rate + 1, LARGEST_GROWTH / top_rate, LARGEST_DEGREE))
    if degree < 3:
        return plain
    return Polynomial(degree - 1 + degree % 2, float(sign * centre), float(sign * radius))
