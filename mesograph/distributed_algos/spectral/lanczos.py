"""Block Lanczos on a polynomial of the matrix, with thick restarts and locking.

A run from one random panel sees at most `WIDTH` copies of a repeated eigenvalue. Where it has found that
many, its pairs are locked and another run searches what is orthogonal to them, until none is missing.
Eigenvalues far beyond the other wanted ones are locked early too, since they hold the degree down.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Floats
from mesograph.distributed_algos.graph.blocks import spans
from mesograph.distributed_algos.spectral.basis import combine, extend
from mesograph.distributed_algos.spectral.operator import Symmetric
from mesograph.distributed_algos.spectral.panels import Pieces, Reals, random_rows
from mesograph.distributed_algos.spectral.polynomial import Polynomial
from mesograph.distributed_algos.spectral.ritz import Pairs, leading, padded, ritz_pairs
from mesograph.distributed_algos.spectral.simd import WIDTH
from mesograph.engine.runner import Held, Runner, hold

SPARE_PANELS = 4  # kept at a restart, beyond the wanted vectors
NEW_PANELS = 8  # the fewest that are added between restarts
TIGHTEST_GOAL = 0.01  # of the accepted residual: if that is not enough, rounding must be to blame
ROUNDING = 1e-15  # of the spectrum's radius: no estimate falls below it
EXACT = 1e-6  # a Ritz pair's residual over its value, which one more product takes down to rounding
WORTH_A_RUN = 1.5  # times the degree
CHEAP_PROJECTION = 256  # up to this size, the projected matrix is solved at every step


class Problem(NamedTuple):
    operator: Symmetric
    pairs: int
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
        return _start_run(problem, polynomial, State(None, Pairs(np.empty(0), np.empty(0), [])), runner)

    def step(state: State) -> State:
        return _step(problem, runner, state)

    return runner.iterate(start, step, lambda state: state.run is None)


def _panels(vectors: int) -> int:
    return -(-vectors // WIDTH)


def _start_run(
    problem: Problem, polynomial: Polynomial, state: State, runner: Runner, vectors: Pieces | None = None
) -> State:
    operator, seed = problem.operator, (problem.seed, state.iterations, 1)
    vectors = vectors or runner.map(partial(_random_piece, operator.precision, seed), spans(operator.bounds))
    first = extend(state.locked.panels, vectors, 0, operator.bounds, runner, (*seed, 1)).panel
    goal = max(problem.residual, 10 * ROUNDING * abs(polynomial.radius))
    return state._replace(run=Run(polynomial, [first], np.empty((0, 0)), 1, goal))


def _random_piece(precision: str, seed: tuple[int, ...], span: slice) -> Held[Reals]:
    return hold(random_rows(span, precision, *seed))


def _step(problem: Problem, runner: Runner, state: State) -> State:
    assert state.run is not None
    run, across = _grow(problem, state.run, state, runner)
    state = state._replace(run=run, iterations=state.iterations + 1)
    size, last = len(run.projected), state.iterations >= problem.max_iterations
    full = len(run.basis) > _most_panels(problem, state.locked)
    if run.steps % -(-size // CHEAP_PROJECTION) and not (full or last):
        return state

    values, vectors = np.linalg.eigh(run.projected)  # reads the lower triangle
    ritz = _Ritz(values[::-1], vectors[:, ::-1], across @ vectors[-WIDTH:, ::-1])
    estimates = run.polynomial.residuals(ritz.values, np.linalg.norm(ritz.tails, axis=0))
    amplified = int((ritz.values > 1).sum()) if run.polynomial.degree > 1 else size
    good = estimates[:amplified] <= run.goal
    wanted = _wanted(problem, state.locked, run.polynomial, ritz.values)
    ready = int(good[:wanted].sum())
    runner.tell(f"{ready} of {wanted} eigenpairs", ready / max(wanted, 1))
    finished = ready == wanted and _searched_enough(problem, state, ritz, wanted, int(good.sum()))

    if finished and not wanted:
        return state._replace(run=None, converged=True)
    if finished or last:
        found = _true_pairs(problem, run, ritz, min(max(wanted, 1), size), runner)
        if finished and found.residuals.max() <= problem.residual:
            return _lock(problem, state, found, runner)
        goal = (
            min(run.goal, estimates[:wanted].max(initial=0)) * problem.residual / found.residuals.max() * 0.7
        )
        stuck = goal < max(TIGHTEST_GOAL * problem.residual, ROUNDING * abs(run.polynomial.radius))
        if last or (stuck and run.polynomial.degree == 1):
            return state._replace(run=None, locked=found)
        if stuck:
            return _start_run(problem, run.polynomial.gentler(), state, runner)
        run = run._replace(goal=goal)
    if past_outliers := _lock_outliers(problem, state._replace(run=run), ritz, runner):
        return past_outliers
    if not full:
        return state._replace(run=run)
    if amplified >= wanted and (
        filtered := _filter_cluster(problem, state, ritz, estimates[:wanted], runner)
    ):
        return state._replace(run=None, locked=filtered, converged=True)
    if amplified < wanted and amplified <= run.amplified:  # the polynomial damps some wanted eigenvalues
        return _start_run(problem, run.polynomial._replace(degree=1), state, runner)
    run = run._replace(amplified=amplified)
    return state._replace(run=_thick_restart(problem, state.locked, run, ritz, runner))


def _grow(problem: Problem, run: Run, state: State, runner: Runner) -> tuple[Run, Floats]:
    """One Lanczos step. Also gives what the product has of the new panel."""
    operator, seed = problem.operator, (problem.seed, state.iterations, 2)
    product = run.polynomial.apply(operator, run.basis[-1], runner)
    locked = state.locked.panels  # among the nearest, since the polynomial amplifies what is left of them
    new = extend([*run.basis, *locked], product, run.near + len(locked), operator.bounds, runner, seed)
    projected = np.pad(run.projected, (0, WIDTH))
    projected[-WIDTH:] = new.along[: len(projected)].T
    run = run._replace(basis=[*run.basis, new.panel], projected=projected, near=2, steps=run.steps + 1)
    return run, new.across


def _kept_panels(problem: Problem, locked: Pairs) -> int:
    return _panels(problem.pairs - len(locked.values) or problem.pairs) + SPARE_PANELS


def _most_panels(problem: Problem, locked: Pairs) -> int:
    kept, room = _kept_panels(problem, locked), int(problem.operator.bounds[-1]) // WIDTH
    return min(kept + max(NEW_PANELS, kept // 2), room - len(locked.panels) - 1)


def _thick_restart(problem: Problem, locked: Pairs, run: Run, ritz: _Ritz, runner: Runner) -> Run:
    kept = WIDTH * min(_kept_panels(problem, locked), len(run.basis) - 2)
    basis = [*combine(run.basis[:-1], ritz.vectors[:, :kept], runner), run.basis[-1]]
    return run._replace(basis=basis, projected=np.diag(ritz.values[:kept]), near=len(basis))


def _wanted(problem: Problem, locked: Pairs, polynomial: Polynomial, values: Floats) -> int:
    """How many of a run's values belong in the answer. They must clearly beat any that they displace."""
    missing = problem.pairs - len(locked.values)
    rivals = values[missing:]
    to_beat = polynomial.at(locked.values[::-1] + problem.sign * problem.residual)[: len(rivals)]
    return missing + int((rivals[: len(to_beat)] > to_beat).sum())


def _searched_enough(problem: Problem, state: State, ritz: _Ritz, wanted: int, converged: int) -> bool:
    """Whether another copy of the suspect eigenvalue would have shown by now, by Chebyshev's bound."""
    assert state.run is not None
    if len(state.locked.values) < problem.pairs or wanted >= WIDTH or converged > wanted:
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


def _filter_cluster(
    problem: Problem, state: State, ritz: _Ritz, estimates: Floats, runner: Runner
) -> Pairs | None:
    """The pairs, if all that are wanted lie within the tolerance of each other, as on a long path.

    Lanczos would spend its time telling them apart, while a steep polynomial just removes the others.
    """
    assert state.run is not None
    run, count = state.run, len(estimates)
    if state.locked.panels or run.polynomial.degree == 1:
        return None
    first, last = run.polynomial.eigenvalues(ritz.values[[0, count - 1]])
    if abs(first - last) > 2 * problem.residual:
        return None
    gain = 2 + 100 * estimates.max() / problem.residual  # the last pair gains far less than the first
    steep = run.polynomial.narrowed(first, 3 * problem.residual, gain)
    panels = combine(run.basis[:-1], padded(ritz.vectors[:, :count]), runner)
    panels = [steep.apply(problem.operator, panel, runner) for panel in panels]
    found = ritz_pairs(problem.operator, panels, count, problem.sign, runner)
    return found if found.residuals.max() <= problem.residual else None


def _lock(problem: Problem, state: State, found: Pairs, runner: Runner) -> State:
    """End the solve, unless `WIDTH` of this run's values are too close to tell apart."""
    assert state.run is not None
    locked = found
    if state.locked.panels:
        locked = leading([state.locked, found], problem.pairs, problem.sign, runner)
    # One more copy of the last eigenvalue would change nothing.
    suspects = [
        value
        for value in _repeated(found)
        if problem.sign * (value - locked.values[-1]) > 2 * problem.residual
    ]
    if not suspects:
        return state._replace(run=None, locked=locked, converged=True)
    return _start_run(
        problem, state.run.polynomial, state._replace(locked=locked, suspect=suspects[-1]), runner
    )


def _repeated(pairs: Pairs) -> list[float]:
    """The last of each `WIDTH` values in a row that are too close to tell apart."""
    runs = [slice(first, first + WIDTH) for first in range(len(pairs.values) - WIDTH + 1)]
    return [
        float(pairs.values[run][-1])
        for run in runs
        if np.ptp(pairs.values[run]) <= 4 * pairs.residuals[run].max()
    ]


def _lock_outliers(problem: Problem, state: State, ritz: _Ritz, runner: Runner) -> State | None:
    """A new run on a steeper polynomial, if the pairs that stood in its way have converged."""
    assert state.run is not None
    run, count = state.run, int(np.argmin(np.linalg.norm(ritz.tails, axis=0) <= EXACT * ritz.values))
    if state.locked.panels or not 0 < count < problem.pairs:
        return None
    steeper = run.polynomial.steeper(ritz.values[0], ritz.values[count])
    if steeper.degree < WORTH_A_RUN * run.polynomial.degree:
        return None
    found = _true_pairs(problem, run, ritz, count, runner)
    if found.residuals.max() > problem.residual or _repeated(found):
        return state._replace(run=run._replace(polynomial=run.polynomial._replace(suited=0)))
    # The vectors that come next keep what this run has gained on them.
    following = ritz.vectors[:, count : count + WIDTH * _panels(problem.pairs - count)]
    mix = np.random.default_rng(problem.seed).normal(size=(following.shape[1], WIDTH))
    [start] = combine(run.basis[:-1], following @ mix, runner)
    return _start_run(problem, steeper, state._replace(locked=found), runner, start)
