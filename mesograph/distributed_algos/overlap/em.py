"""The paper's EM (Eqs. 5 to 7): a Bernoulli mixture of the rows and columns of the line graph.

A link keeps the few communities that its partners weigh most in, so nothing grows as links × K.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Floats, Ids, Singles
from mesograph.distributed_algos.overlap import em_kernels
from mesograph.distributed_algos.overlap.em_kernels import FLOOR, FLOOR_ODDS, SLOTS, VECTOR_WIDTH
from mesograph.distributed_algos.overlap.ends import Ends, Links, Twins, from_twins
from mesograph.distributed_algos.overlap.line_graph import LineGraph, Squares
from mesograph.engine.runner import Held, Runner, hold


class Settings(NamedTuple):
    tolerance: float  # stop once a sweep gains less than this share of the log-likelihood
    faint: float = -7.0  # a share is dropped where its logarithm is this far below the link's largest
    most_sweeps: int = 30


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
    sizes = np.bincount(labels, links.degrees / 2).astype(np.float64)
    return Mixture(runner.map(partial(_split, runner.share(labels)), links.ends), sizes, [], False)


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
    tallies = runner.map(
        partial(_tally, links.directed, len(sizes)), links.ends, line.squares, mixture.shares
    )
    inverse_sizes = runner.share(np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 0))
    scored = runner.map(
        partial(_score, inverse_sizes, tallies), links.ends, links.twins, line.squares, tallies
    )
    del tallies
    candidates, scores, absent = zip(*scored, strict=True)
    priors = runner.share(np.log(np.maximum(sizes, 1e-300) / max(links.total, 1)) + sum(absent))
    normalise = partial(_normalise, priors, settings.faint, list(scores))
    shares, totals, parts = zip(
        *runner.map(normalise, links.ends, links.twins, candidates, scores), strict=True
    )
    at_the_floor = 2 * (links.total**2 * math.log1p(-FLOOR) + math.log(FLOOR_ODDS) * line.weight)
    likelihoods = [*mixture.likelihoods, sum(parts) + at_the_floor]
    converged = len(likelihoods) > 1 and (
        abs(likelihoods[-1] - likelihoods[-2]) <= settings.tolerance * abs(likelihoods[-1])
    )
    return Mixture(list(shares), np.sum(totals, axis=0), likelihoods, converged)


def empty_slots(rows: int, planes: int = 1) -> Slots:
    return Slots(np.full((rows, SLOTS), -1, np.int32), np.zeros((rows, SLOTS, planes), np.float32))


def _split(labels: Held[Ids], block: Held[Ends]) -> Held[Slots]:
    ends = block.get()
    near, far = labels.get()[ends.near], labels.get()[ends.far]
    same = near == far
    community = np.column_stack([np.minimum(near, far), np.where(same, -1, np.maximum(near, far))])
    shares = (np.column_stack([1 + same, 1 - same]) / 2).astype(np.float32)
    return hold(Slots(community, shares[:, :, None]))


def _scratch(squares: Squares, communities: int, slots: Slots) -> tuple[Ids, Ids, Singles]:
    side = int(np.diff(squares.starts).max(initial=0))
    met = min(side * slots.values.shape[1], communities)
    table = np.zeros(met * slots.values.shape[2] * (side + VECTOR_WIDTH), np.float32)
    return np.full(communities, -1, np.int32), np.empty(met + 1, np.int32), table


def _tally(
    directed: bool, communities: int, ends: Held[Ends], block: Held[Squares], held: Held[Slots]
) -> Held[Slots]:
    leaves, squares, shares = ends.get().leaves, block.get(), held.get()
    if directed:
        shares = shares._replace(values=shares.values * np.column_stack([~leaves, leaves])[:, None, :])
    tallies = empty_slots(len(leaves), 1 + directed)
    place, local, table = _scratch(squares, communities, shares)
    em_kernels.tally(squares.starts, squares.values, leaves, *shares, place, local, table, *tallies)
    return hold(tallies)


def _score(
    inverse_sizes: Held[Floats],
    tallies: list[Held[Slots]],
    ends: Held[Ends],
    twins: Held[Twins],
    block: Held[Squares],
    mine: Held[Slots],
) -> tuple[Held[Ids], Held[Singles], Floats]:
    leaves, squares = ends.get().leaves, block.get()
    labels, masses = zip(*(held.get() for held in tallies), strict=True)
    theirs = Slots(from_twins(twins.get(), labels), from_twins(twins.get(), masses))
    gains = Slots(np.empty_like(theirs.community), np.empty_like(theirs.values))
    misses = np.tile([1.0, 0.0], (len(inverse_sizes.get()), 1))
    em_kernels.estimate(*mine.get(), *theirs, inverse_sizes.get(), misses, *gains)
    logits = np.log(gains.values, out=gains.values)
    if logits.shape[2] == 1:
        logits *= 2
    else:
        # An entering partner gains by θ, and by δ too if this end enters. A leaving one does the reverse.
        ahead, behind = logits[:, :, 0].copy(), logits[:, :, 1].copy()
        logits[:, :, 0] += behind * ~leaves[:, None]
        logits[:, :, 1] += ahead * leaves[:, None]
    scores = np.zeros(gains.community.shape, np.float32)
    place, local, table = _scratch(squares, len(misses), gains)
    em_kernels.score(squares.starts, squares.values, leaves, *gains, place, local, table, scores)
    # Both ends of a link have counted its misses.
    return hold(gains.community), hold(scores), (np.log(misses[:, 0]) + misses[:, 1]) / 2


def _normalise(
    priors: Held[Floats],
    faint: float,
    scores: list[Held[Singles]],
    ends: Held[Ends],
    twins: Held[Twins],
    candidates: Held[Ids],
    mine: Held[Singles],
) -> tuple[Held[Slots], Floats, float]:
    theirs = from_twins(twins.get(), [held.get() for held in scores])
    shares, sizes = empty_slots(len(theirs)), np.zeros(len(priors.get()))
    likelihood = em_kernels.normalise(
        ends.get().leaves,
        candidates.get(),
        mine.get(),
        theirs,
        priors.get(),
        faint,
        np.empty(SLOTS),
        *shares,
        sizes,
    )
    return hold(shares), sizes, likelihood
