"""Whether a level's nodes are tied only by chance, so that no lower resolution can find a community.

Small groups would show in ties that are heavier than chance makes them. Large ones would put eigenvalues
beyond the semicircle of chance. To look for both is far less work than to merge the level step by step.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Floats, Ids, Singles
from mesograph.distributed_algos.compiled import kernel, weight_at
from mesograph.distributed_algos.leiden.level import Level, links_of
from mesograph.distributed_algos.scales.description import Totals
from mesograph.distributed_algos.scales.judging import ODDS
from mesograph.engine.runner import Held, Runner

EXCESS = 0.01  # of the ties' variance. A descent finds groups only where there is several times as much.
# Of the radius: even a lone eigenvalue so far out is found. Where there are many, nearer ones are.
SEEN = 1.25
WIDEST = 0.5  # with a larger radius, a level is so sparse that communities could hide within it


def only_chance_ties(level: Level, totals: Totals, seed: int, runner: Runner) -> bool:
    """`totals` are those of the level's nodes.

    The lightest tie counts as one edge. Where edges differ in weight, that errs on the side of no.
    """
    between = np.maximum(totals.strength - totals.inner, 0)
    if not between.any():
        return False
    share = between / math.sqrt(between.sum())
    scale = np.maximum(between, between.mean() / 2) ** -0.5  # or the lightest nodes would stand out
    lightest, squares = zip(*runner.map(_ties, level.blocks), strict=True)
    edge = min(lightest)
    expected_squares = (share @ share) ** 2 - (share**4).sum()
    variance = sum(squares) - totals.inner @ totals.inner - expected_squares
    radius = 2 * math.sqrt(edge * np.square(share * scale**2).sum())
    if variance > (1 + EXCESS) * edge * between.sum() or not 0 < radius <= WIDEST:
        return False

    def product(vector: Floats) -> Floats:
        scaled = scale * vector
        ties = np.concatenate(runner.map(partial(_block_product, runner.share(scaled)), level.blocks))
        return np.asarray(scale * (ties - totals.inner * scaled - share * (share @ scaled)) / radius)

    # A Chebyshev polynomial lengthens no vector, unless there is an eigenvalue beyond the radius.
    previous = np.random.default_rng(seed).choice(np.array([-1.0, 1.0]), level.nodes)
    current = product(previous)
    for _ in range(int(math.acosh(ODDS * math.sqrt(level.nodes)) / math.acosh(SEEN))):
        previous, current = current, 2 * product(current) - previous
        if current @ current > level.nodes:
            return False
    return True


def _ties(block: Held[Any]) -> tuple[float, float]:
    """The lightest, and the sum of their squares."""
    weights = links_of(block).weights.astype(float)
    return float(weights.min(initial=np.inf)), float(weights @ weights)


def _block_product(vector: Held[Floats], block: Held[Any]) -> Floats:
    links = links_of(block)
    sums = np.empty(len(links.indptr) - 1)
    _multiply(*links[1:], vector.get(), sums)
    return sums


@kernel
def _multiply(indptr: Counts, indices: Ids, weights: Singles, vector: Floats, sums: Floats) -> None:
    for row in range(len(sums)):
        total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            total += weight_at(weights, entry) * vector[np.uint64(indices[np.uint64(entry)])]
        sums[row] = total
