"""The paper's EM (Eqs. 5 to 7): a Bernoulli mixture of the rows and columns of the line graph.

A link keeps the few communities that its partners weigh most in, so nothing grows as links × K. Labels
here go by place.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Floats, Ids, Singles
from mesograph.distributed_algos.overlap import em_kernels
from mesograph.distributed_algos.overlap.em_kernels import FLOOR, FLOOR_ODDS, SLOTS, VECTOR_WIDTH
from mesograph.distributed_algos.overlap.ends import (
    Ends,
    Links,
    Piece,
    Twins,
    from_twins,
    map_and_free,
    to_twins,
)
from mesograph.distributed_algos.overlap.line_graph import LineGraph, Squares
from mesograph.engine.runner import Derived, Held, Runner, hold


class Settings(NamedTuple):
    tolerance: float  # stop once a sweep gains less than this share of the log-likelihood
    faint: float = -7.0  # a share is dropped where its logarithm is this far below the link's largest
    most_sweeps: int = 30
    slots: int = SLOTS  # communities that a link weighs


class Slots(NamedTuple):
    """A few communities for each end of a block (−1 in unused slots), and values for them."""

    community: Ids
    values: Singles


class Mixture(NamedTuple):
    shares: list[Held[Slots]]  # γ at both ends of each link, the largest first
    sizes: Floats  # Σ γ for each community: ω times the number of links
    likelihoods: list[float]  # Eq. 5, at each sweep
    converged: bool


def split_between_ends(links: Links, labels: Ids, runner: Runner) -> Mixture:
    """The start: half of each link goes to the community of each of its nodes."""
    sizes, shared = np.bincount(labels, links.degrees / 2).astype(np.float64), runner.share(labels)
    return Mixture([Derived(_split, shared, ends) for ends in links.ends], sizes, [], False)


def one_sweep(line: LineGraph, labels: Ids, runner: Runner) -> Mixture:
    """Each link in the likeliest of its three best-supported communities. More sweeps add little."""
    start = split_between_ends(line.links, labels, runner)
    return sweep(line, start, Settings(tolerance=0.0, faint=0.0, slots=3), runner)


def fit(line: LineGraph, labels: Ids, settings: Settings, runner: Runner) -> Mixture:
    """Sweep from the node communities `labels` until the likelihood stops rising."""

    def step(mixture: Mixture) -> Mixture:
        runner.tell(f"sweep {len(mixture.likelihoods) + 1}")
        following = sweep(line, mixture, settings, runner)
        # Only a change of candidates can lower the likelihood, and such a sweep is not kept.
        fell = bool(mixture.likelihoods) and following.likelihoods[-1] < mixture.likelihoods[-1]
        return mixture._replace(converged=True) if fell else following

    return runner.iterate(
        partial(split_between_ends, line.links, labels, runner),
        step,
        lambda mixture: mixture.converged or len(mixture.likelihoods) >= settings.most_sweeps,
    )


def sweep(line: LineGraph, mixture: Mixture, settings: Settings, runner: Runner) -> Mixture:
    """Eq. 6, then Eq. 7. Between rounds, each end hears from its twin."""
    links, sizes = line.links, mixture.sizes
    tally = partial(_tally, links.directed, len(sizes), settings.slots)
    rows: list[tuple[Any, ...]] = list(
        zip(links.ends, links.twins, line.squares, mixture.shares, strict=True)
    )
    sent = map_and_free(runner, tally, rows)
    rows = list(zip(links.ends, links.twins, line.squares, zip(*sent, strict=True), strict=True))
    del sent
    inverse_sizes = runner.share(np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 0))
    candidates, scores, absent = zip(*map_and_free(runner, partial(_score, inverse_sizes), rows), strict=True)
    priors = runner.share(np.log(np.maximum(sizes, 1e-300) / max(links.total, 1)) + sum(absent))
    rows = list(zip(links.ends, links.twins, candidates, zip(*scores, strict=True), strict=True))
    del candidates, scores
    normalised = map_and_free(runner, partial(_normalise, priors, settings.faint), rows)
    shares, totals, parts = zip(*normalised, strict=True)
    at_the_floor = 2 * (links.total**2 * math.log1p(-FLOOR) + math.log(FLOOR_ODDS) * line.weight)
    likelihoods = [*mixture.likelihoods, sum(parts) + at_the_floor]
    converged = len(likelihoods) > 1 and (
        abs(likelihoods[-1] - likelihoods[-2]) <= settings.tolerance * abs(likelihoods[-1])
    )
    return Mixture(list(shares), np.sum(totals, axis=0), likelihoods, converged)


def empty_slots(rows: int, slots: int = SLOTS, planes: int = 1) -> Slots:
    return Slots(np.full((rows, slots), -1, np.int32), np.zeros((rows, slots, planes), np.float32))


def _split(labels: Held[Ids], block: Held[Ends]) -> Slots:
    ends = block.get()
    near, far = labels.get()[ends.near], labels.get()[ends.far]
    same = near == far
    community = np.column_stack([np.minimum(near, far), np.where(same, -1, np.maximum(near, far))])
    shares = np.array([[0.5, 0.5], [1, 0]], np.float32).take(same, axis=0)
    return Slots(community, shares[:, :, None])


def _scratch(squares: Squares, communities: int, slots: Slots) -> tuple[Ids, Ids, Singles, Singles]:
    side = int(np.diff(squares.starts).max(initial=0))
    met = min(side * slots.values.shape[1], communities)
    table = np.zeros(met * slots.values.shape[2] * (side + VECTOR_WIDTH), np.float32)
    whole = np.zeros(side * side + VECTOR_WIDTH, np.float32)
    return np.full(communities, -1, np.int32), np.empty(met + 1, np.int32), table, whole


def _tally(
    directed: bool,
    communities: int,
    slots: int,
    ends: Held[Ends],
    twins: Held[Twins],
    block: Held[Squares],
    held: Held[Slots],
) -> list[Piece]:
    leaves, squares, shares = ends.get().leaves, block.get(), held.get()
    if directed:
        shares = shares._replace(values=shares.values * np.column_stack([~leaves, leaves])[:, None, :])
    tallies = empty_slots(len(leaves), slots, 1 + directed)
    place, local, table, whole = _scratch(squares, communities, shares)
    em_kernels.tally(squares.starts, squares.values, leaves, *shares, place, local, table, whole, *tallies)
    return to_twins(twins.get(), *tallies)


def _score(
    inverse_sizes: Held[Floats],
    ends: Held[Ends],
    twins: Held[Twins],
    block: Held[Squares],
    tallies: Sequence[Piece],
) -> tuple[Held[Ids], list[Piece], Floats]:
    leaves, squares = ends.get().leaves, block.get()
    mine, theirs = (Slots(*each) for each in from_twins(twins.get(), tallies))
    gains = Slots(np.empty_like(theirs.community), np.empty_like(theirs.values))
    misses = np.tile([1.0, 0.0], (len(inverse_sizes.get()), 1))
    em_kernels.estimate(*mine, *theirs, inverse_sizes.get(), misses, *gains)
    del mine, theirs
    logits = np.log(gains.values, out=gains.values)
    if logits.shape[2] == 1:
        logits *= 2
    else:
        # An entering partner gains by θ, and by δ too if this end enters. A leaving one does the reverse.
        ahead, behind = logits[:, :, 0].copy(), logits[:, :, 1].copy()
        logits[:, :, 0] += behind * ~leaves[:, None]
        logits[:, :, 1] += ahead * leaves[:, None]
    scores = np.zeros(gains.community.shape, np.float32)
    place, local, table, whole = _scratch(squares, len(misses), gains)
    em_kernels.score(squares.starts, squares.values, leaves, *gains, place, local, table, whole, scores)
    # Both ends of a link have counted its misses.
    return hold(gains.community), to_twins(twins.get(), scores), (np.log(misses[:, 0]) + misses[:, 1]) / 2


def _normalise(
    priors: Held[Floats],
    faint: float,
    ends: Held[Ends],
    twins: Held[Twins],
    candidates: Held[Ids],
    scores: Sequence[Piece],
) -> tuple[Held[Slots], Floats, float]:
    (mine,), (theirs,) = from_twins(twins.get(), scores)
    shares, sizes = empty_slots(len(mine), mine.shape[1] if faint else 1), np.zeros(len(priors.get()))
    likelihood = em_kernels.normalise(
        ends.get().leaves,
        candidates.get(),
        mine,
        theirs,
        priors.get(),
        faint,
        np.empty(SLOTS),
        *shares,
        sizes,
    )
    return hold(shares), sizes, likelihood
