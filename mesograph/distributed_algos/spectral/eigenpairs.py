"""The eigenpairs at either end of a symmetric operator's spectrum."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.distributed_algos.graph.blocks import spans
from mesograph.distributed_algos.spectral import lanczos
from mesograph.distributed_algos.spectral.basis import combined
from mesograph.distributed_algos.spectral.density import Density, quadrature
from mesograph.distributed_algos.spectral.matrices import DENSE_NODES
from mesograph.distributed_algos.spectral.operator import Operator, Symmetric, drive
from mesograph.distributed_algos.spectral.panels import Pieces, Reals, by_block
from mesograph.distributed_algos.spectral.polynomial import choose_polynomial
from mesograph.distributed_algos.spectral.ritz import selection
from mesograph.engine.runner import Held, Runner, hold
from mesograph.errors import RunError

MAX_ITERATIONS = 2000
MOST_PAIRS = 1000  # that are worth asking of Lanczos, whose time grows as their square
DENSITY_STEPS = 5  # of the quadrature that places the polynomial, for each digit of the tolerance
DENSE_SHARE = 8  # a dense solve is also the quicker one for more than an eighth of the pairs
# Shares of the term that an operator cancels: what rounding may leave of it in each precision.
SINGLE_NOISE, DOUBLE_NOISE = 2e-6, 1e-10


class Eigenpairs(NamedTuple):
    """The `top` largest pairs and then the smallest, all descending."""

    values: Floats
    residuals: Floats  # ‖Mv − λv‖
    vectors: Pieces  # of length 1, a column for each value
    top: int
    nodes: int
    norm: float  # |λ|max, or an estimate from below
    iterations: int  # Lanczos steps; 0 for a dense solve

    @property
    def relative_residuals(self) -> Floats:
        return self.residuals / (self.norm or 1.0)

    def end(self, sign: int) -> Counts:
        """The columns of the largest pairs, or with a sign of −1 of the smallest, from the outside in."""
        if len(self.values) == self.nodes:
            return np.arange(self.nodes)[::sign]
        return np.arange(self.top) if sign > 0 else np.arange(self.top, len(self.values))[::-1]


def eigenpairs(
    operator: Symmetric,
    runner: Runner,
    top: int,
    bottom: int = 0,
    tol: float = 1e-4,
    seed: int = 0,
    density: Density | None = None,
    max_iterations: int = MAX_ITERATIONS,
    force_lanczos: bool = False,
) -> Eigenpairs:
    """Every residual is at most `tol × |λ|max`. No pair comes twice, so a small matrix may give fewer.

    A `density` of this operator, if there is one at hand, saves a few products.
    """
    nodes = int(operator.bounds[-1])
    bottom = min(bottom, nodes)
    top = min(top, nodes - bottom)
    if not top + bottom:
        none = [runner.share(np.empty((span.stop - span.start, 0))) for span in spans(operator.bounds)]
        return Eigenpairs(np.empty(0), np.empty(0), none, 0, nodes, 0.0, 0)
    small = nodes <= max(DENSE_NODES, DENSE_SHARE * (top + bottom)) and not force_lanczos
    if small or nodes < lanczos.least_nodes(max(top, bottom)):
        return _dense_pairs(operator, runner, top, bottom, tol)

    solve = partial(_lanczos_pairs, operator, top, bottom, tol, seed, density, max_iterations)
    return drive(operator, solve, runner)


def _lanczos_pairs(
    operator: Symmetric,
    top: int,
    bottom: int,
    tol: float,
    seed: int,
    density: Density | None,
    max_iterations: int,
    runner: Runner,
) -> Eigenpairs:
    nodes, digits = int(operator.bounds[-1]), float(np.clip(-np.log10(tol), 2, 5))
    if density is None:
        survey = quadrature(operator, runner, round(DENSITY_STEPS * digits), seed)
    else:
        survey = density._replace(levels=density.levels / operator.unit)
    norm = float(np.abs(survey.levels).max())
    if finer := _in_double(operator, tol * norm, runner):
        return _lanczos_pairs(finer, top, bottom, tol, seed, None, max_iterations, runner)
    if _is_zero(operator, norm):
        return _zero_pairs(operator, top, bottom, survey.levels.shape[1], runner)
    ends, iterations = [], 0
    for count, sign in [(top, 1), (bottom, -1)]:
        if count:
            problem = lanczos.Problem(operator, count, sign, tol * norm, max_iterations, seed)
            state = lanczos.solve(problem, choose_polynomial(survey, count, sign, digits), runner)
            if not state.converged:
                raise _not_converged(state.locked.residuals / norm, tol, state.iterations)
            ends.append(state.locked)
            iterations += state.iterations
    order = np.concatenate([np.arange(top), top + np.arange(bottom)[::-1]])
    values = np.concatenate([end.values for end in ends])[order] * operator.unit
    residuals = np.concatenate([end.residuals for end in ends])[order] * operator.unit
    blocks = by_block([panel for end in ends for panel in end.panels], len(operator.bounds) - 1)
    vectors = runner.map(partial(_side_by_side, runner.share(selection(ends, order))), blocks)
    return Eigenpairs(values, residuals, vectors, top, nodes, norm * operator.unit, iterations)


def _in_double(operator: Symmetric, residual: float, runner: Runner) -> Operator | None:
    """The operator again, if its terms cancel so nearly, as a clique's do, that float32 cannot get there."""
    if isinstance(operator, Operator) and operator.in_double and residual < SINGLE_NOISE * operator.cancelled:
        return operator.in_double(runner)
    return None


def _is_zero(operator: Symmetric, norm: float) -> bool:
    """Whether only rounding is left, as where the null model is the graph: a lone loop, a directed star."""
    return norm <= DOUBLE_NOISE * (operator.cancelled if isinstance(operator, Operator) else 0)


def _zero_pairs(operator: Symmetric, top: int, bottom: int, iterations: int, runner: Runner) -> Eigenpairs:
    """Every vector is an eigenvector of zeros, so the first axes serve."""
    count, nodes = top + bottom, int(operator.bounds[-1])
    vectors = runner.map(partial(_axes, count), spans(operator.bounds))
    return Eigenpairs(np.zeros(count), np.zeros(count), vectors, top, nodes, 0.0, iterations)


def _axes(count: int, span: slice) -> Held[Reals]:
    return hold(np.eye(span.stop - span.start, count, span.start))


def _side_by_side(amounts: Held[Floats], pieces: Pieces) -> Held[Reals]:
    return hold(combined(pieces, amounts.get(), amounts.get().shape[1])[0])


def _dense_pairs(operator: Symmetric, runner: Runner, top: int, bottom: int, tol: float) -> Eigenpairs:
    matrix = operator.dense(runner) * operator.unit
    values, vectors = np.linalg.eigh(matrix)
    norm = float(np.abs(values).max())
    if finer := _in_double(operator, tol * norm / operator.unit, runner):
        return _dense_pairs(finer, runner, top, bottom, tol)
    if _is_zero(operator, norm / operator.unit):
        return _zero_pairs(operator, top, bottom, 0, runner)
    chosen = np.concatenate([len(values) - 1 - np.arange(top), np.arange(bottom)[::-1]])
    values, vectors = values[chosen], vectors[:, chosen]
    residuals = np.linalg.norm(matrix @ vectors - vectors * values, axis=0)
    if (residuals > tol * norm).any():
        raise _not_converged(residuals / norm, tol, 0)
    pieces: Pieces = [runner.share(np.ascontiguousarray(vectors[span])) for span in spans(operator.bounds)]
    return Eigenpairs(values, residuals, pieces, top, len(matrix), norm, 0)


def _not_converged(residuals: Floats, tol: float, iterations: int) -> RunError:
    listed = np.array2string(residuals, separator=", ", threshold=12, formatter={"all": "{:.1e}".format})
    effort = f"in {iterations} iterations" if iterations else "within the precision of a dense solve"
    return RunError(
        f"The eigenpairs did not converge {effort}. Their residuals, relative to |λ|max, are {listed}, and "
        f"the tolerance is {tol:g}. Raise --tol or --max-iterations, or ask for fewer pairs."
    )
