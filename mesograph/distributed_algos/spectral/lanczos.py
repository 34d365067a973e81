"""Block Lanczos on a polynomial of the matrix, with thick restarts and locking.

A run from one random panel sees at most `WIDTH` copies of a repeated eigenvalue. Where it has found that
many, its pairs are locked and another run searches what is orthogonal to them, until none is missing.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Floats
from mesograph.distributed_algos.graph import spans
from mesograph.distributed_algos.runner import Held, Runner, hold
from mesograph.distributed_algos.spectral.basis import combine, extend
from mesograph.distributed_algos.spectral.operator import Symmetric
from mesograph.distributed_algos.spectral.panels import Pieces, Reals, random_rows
from mesograph.distributed_algos.spectral.polynomial import Polynomial
from mesograph.distributed_algos.spectral.ritz import Pairs, leading, padded, ritz_pairs
from mesograph.distributed_algos.spectral.simd import WIDTH

SPARE_PANELS = 4  # kept at a restart, beyond the wanted vectors
NEW_PANELS = 8  # the fewest that are added between restarts
FAILED_CHECKS = 6  # after this many, rounding must be what keeps the residuals up


class Problem(NamedTuple):
    operator: Symmetric
    count: int
    sign: int  # 1 for the largest eigenvalues, −1 for the smallest
    residual: float  # the largest that is accepted
    max_iterations: int
    seed: int


class Run(NamedTuple):
    """`p(M) V = V projected + (last panel) across`, where `V` is the basis without its last panel."""

    polynomial: Polynomial
    basis: list[Pieces]
    projected: Floats
    near: int  # how many of the last panels the next product has much in common with
    goal: float  # the estimated residual at which true ones are worth computing
    steps: int = 0
    amplified: int = -1  # Ritz values past the polynomial's damped interval, at the last restart
    failed_checks: int = 0


class State(NamedTuple):
    run: Run | None  # none once the solve has ended
    locked: Pairs
    suspect: float = 0.0  # the last locked eigenvalue that may have more copies
    iterations: int = 0
    converged: bool = False


class _Ritz(NamedTuple):
    """Pairs of the polynomial, descending, in the coordinates of a run's basis."""

    values: Floats
    vectors: Floats
    tails: Floats  # each one's residual, in the coordinates of the last panel


def least_nodes(count: int) -> int:
    """Room for the locked pairs and a run beside them."""
    return WIDTH * (2 * _panels(count) + 3)


def solve(problem: Problem, polynomial: Polynomial, runner: Runner) -> State:
    """The last state has the pairs in `locked`. If it has not converged, they are the best so far."""

    def start() -> State:
        nothing = Pairs(np.empty(0), np.empty(0), [])
        return State(_new_run(problem, polynomial, nothing, 0, runner), nothing)

    return runner.iterate(start, partial(_step, problem, runner), lambda state: state.run is None)


def _panels(vectors: int) -> int:
    return -(-vectors // WIDTH)


def _new_run(problem: Problem, polynomial: Polynomial, locked: Pairs, number: int, runner: Runner) -> Run:
    operator, seed = problem.operator, (problem.seed, number, 1)
    vectors = runner.map(partial(_random_piece, operator.precision, seed), spans(operator.bounds))
    first = extend(locked.panels, vectors, 0, operator.bounds, runner, (*seed, 1)).panel
    return Run(polynomial, [first], np.empty((0, 0)), 1, problem.residual)


def _random_piece(precision: str, seed: tuple[int, ...], span: slice) -> Held[Reals]:
    return hold(random_rows(span, precision, *seed))


def _step(problem: Problem, runner: Runner, state: State) -> State:
    assert state.run is not None
    run, ritz = _grow(problem, state.run, state, runner)
    state = state._replace(run=run, iterations=state.iterations + 1)
    estimates = run.polynomial.residuals(ritz.values, np.linalg.norm(ritz.tails, axis=0))
    amplified = int((ritz.values > 1).sum()) if run.polynomial.degree > 1 else len(ritz.values)
    good = estimates[:amplified] <= run.goal
    wanted = _wanted(problem, state.locked, run.polynomial, ritz.values)
    runner.tell(f"{good[:wanted].sum()} of {wanted} eigenpairs", good[:wanted].sum() / max(wanted, 1))

    if good[:wanted].sum() == wanted and _searched_enough(problem, state, ritz, wanted, good.sum()):
        if not wanted:
            return state._replace(run=None, converged=True)
        found = _true_pairs(problem, run, ritz, wanted, runner)
        if found.residuals.max() <= problem.residual:
            return _lock(problem, state, found, runner)
        if run.failed_checks == FAILED_CHECKS:
            return state._replace(run=None, locked=found)
        goal = estimates[:wanted].max() * problem.residual / found.residuals.max() * 0.7
        run = run._replace(goal=goal, failed_checks=run.failed_checks + 1)
    if state.iterations >= problem.max_iterations:
        best = _true_pairs(problem, run, ritz, min(max(wanted, 1), len(ritz.values)), runner)
        return state._replace(run=None, locked=best)

    keep, room = _panels(problem.count) + SPARE_PANELS, int(problem.operator.bounds[-1]) // WIDTH
    most = min(keep + max(NEW_PANELS, keep // 2), room - len(state.locked.panels) - 1)
    if len(run.basis) <= most:
        return state._replace(run=run)
    if amplified < wanted and amplified <= run.amplified:  # the polynomial damps some wanted eigenvalues
        plain = run.polynomial._replace(degree=1)
        return state._replace(run=_new_run(problem, plain, state.locked, state.iterations, runner))
    kept = WIDTH * min(keep, most - 1)
    basis = [*combine(run.basis[:-1], ritz.vectors[:, :kept], runner), run.basis[-1]]
    projected = np.diag(ritz.values[:kept])
    return state._replace(
        run=run._replace(basis=basis, projected=projected, near=len(basis), amplified=amplified)
    )


def _grow(problem: Problem, run: Run, state: State, runner: Runner) -> tuple[Run, _Ritz]:
    """One Lanczos step."""
    operator, seed = problem.operator, (problem.seed, state.iterations, 2)
    product = run.polynomial.apply(operator, run.basis[-1], runner)
    new = extend([*state.locked.panels, *run.basis], product, run.near, operator.bounds, runner, seed)
    projected = np.pad(run.projected, (0, WIDTH))
    projected[-WIDTH:] = new.along[-len(projected) :].T
    values, vectors = np.linalg.eigh(projected)  # reads the lower triangle
    values, vectors = values[::-1], vectors[:, ::-1]
    run = run._replace(basis=[*run.basis, new.panel], projected=projected, near=2, steps=run.steps + 1)
    return run, _Ritz(values, vectors, new.across @ vectors[-WIDTH:])


def _wanted(problem: Problem, locked: Pairs, polynomial: Polynomial, values: Floats) -> int:
    """How many of a run's values belong in the answer. To displace a locked one, they must clearly beat it."""
    if not locked.panels:
        return problem.count
    to_beat = polynomial.at(locked.values[::-1] + problem.sign * problem.residual)[: len(values)]
    return int((values[: len(to_beat)] > to_beat).sum())


def _searched_enough(problem: Problem, state: State, ritz: _Ritz, wanted: int, converged: int) -> bool:
    """Whether another copy of the suspect eigenvalue would have shown by now, by Chebyshev's bound."""
    assert state.run is not None
    if not state.locked.panels or wanted >= WIDTH or converged > wanted:
        return True
    suspect = state.run.polynomial.at(np.array([state.suspect]))[0]
    rest, floor = ritz.values[wanted], min(ritz.values[-1], -1)
    rate = math.acosh(1 + 2 * max(suspect - rest, 0) / max(rest - floor, 1e-9))
    return (state.run.steps - 1) * rate > math.log(problem.operator.bounds[-1]) / 2 + 2


def _true_pairs(problem: Problem, run: Run, ritz: _Ritz, count: int, runner: Runner) -> Pairs:
    """The basis already holds `p(M) x` for each Ritz vector `x`, and that is the better vector."""
    tails = ritz.tails[:, :count] / np.maximum(ritz.values[:count], 1) * (run.polynomial.degree > 1)
    panels = combine(run.basis, padded(np.vstack([ritz.vectors[:, :count], tails])), runner)
    return ritz_pairs(problem.operator, panels, count, problem.sign, runner)


def _lock(problem: Problem, state: State, found: Pairs, runner: Runner) -> State:
    """End the solve, unless `WIDTH` of this run's values are too close to tell apart."""
    assert state.run is not None
    locked = found
    if state.locked.panels:
        locked = leading([state.locked, found], problem.count, problem.sign, runner)
    suspects = []
    for first in range(len(found.values) - WIDTH + 1):
        values, residuals = found.values[first : first + WIDTH], found.residuals[first : first + WIDTH]
        tied = np.ptp(values) <= 4 * residuals.max()
        # One more copy of the last eigenvalue would change nothing.
        if tied and problem.sign * (values[-1] - locked.values[-1]) > 2 * problem.residual:
            suspects.append(float(values[-1]))
    if not suspects:
        return state._replace(run=None, locked=locked, converged=True)
    run = _new_run(problem, state.run.polynomial, locked, state.iterations, runner)
    return state._replace(run=run, locked=locked, suspect=suspects[-1])
