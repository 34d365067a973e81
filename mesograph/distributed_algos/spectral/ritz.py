"""The best eigenpairs that a set of vectors holds (Rayleigh–Ritz), with their true residuals."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.distributed_algos.spectral.basis import combine, scatter, tiles
from mesograph.distributed_algos.spectral.operator import Symmetric, recurrence
from mesograph.distributed_algos.spectral.panels import Panel, Pieces, by_block
from mesograph.distributed_algos.spectral.simd import WIDTH
from mesograph.engine.runner import Held, Runner, hold


class Pairs(NamedTuple):
    """Eigenpairs of an operator without its unit. The last panel is filled up with columns of zeros."""

    values: Floats
    residuals: Floats
    panels: list[Pieces]


def ritz_pairs(operator: Symmetric, panels: list[Pieces], count: int, sign: int, runner: Runner) -> Pairs:
    """From the first `count` columns of `panels`, by falling `sign × value`."""
    products = [operator.recur(Panel(each), Panel(each), recurrence(1), runner).pieces for each in panels]
    blocks = by_block([*panels, *products], len(panels[0]))
    sums = np.sum(runner.map(_inner_products, blocks), axis=0)
    gram, projected = (each[:count, :count] for each in np.hsplit(sums, 2))
    whiten = np.linalg.inv(np.linalg.cholesky(gram))
    values, axes = np.linalg.eigh(whiten @ (projected + projected.T) @ whiten.T / 2)
    values, amounts = values[::-sign], padded(whiten.T @ axes[:, ::-sign])
    turn = partial(_turn, runner.share(amounts), np.pad(values, (0, -count % WIDTH)))
    turned, squares = zip(*runner.map(turn, blocks), strict=True)
    residuals = np.sqrt(np.sum(squares, axis=0))[:count]
    return Pairs(values, residuals, by_block(list(turned), len(panels)))


def padded(amounts: Floats) -> Floats:
    """With zeros up to whole panels, both ways."""
    return np.pad(amounts, [(0, -size % WIDTH) for size in amounts.shape])


def _inner_products(pieces: Pieces) -> Floats:
    width = WIDTH * len(pieces) // 2
    sums = np.zeros((width, 2 * width))
    for _, tile in tiles(pieces):
        sums += tile[:, :width].T @ tile
    return sums


def _turn(shared_amounts: Held[Floats], values: Floats, pieces: Pieces) -> tuple[Pieces, Floats]:
    like = pieces[0].get()
    amounts, factors = shared_amounts.get().astype(like.dtype), values.astype(like.dtype)
    panels = [np.empty_like(like) for _ in range(len(pieces) // 2)]
    squares = np.zeros(len(values))
    for rows, tile in tiles(pieces):
        vectors, products = (half @ amounts for half in np.hsplit(tile, 2))
        products -= vectors * factors
        squares += np.einsum("ij,ij->j", products, products)
        scatter(vectors, panels, rows)
    return [hold(panel) for panel in panels], squares


def selection(sets: list[Pairs], chosen: Counts) -> Floats:
    """The amounts that pick the `chosen` pairs out of the sets' panels, all laid end to end."""
    real = np.concatenate([np.arange(WIDTH * len(pairs.panels)) < len(pairs.values) for pairs in sets])
    return np.eye(len(real))[:, np.flatnonzero(real)[chosen]]


def leading(sets: list[Pairs], count: int, sign: int, runner: Runner) -> Pairs:
    """The `count` pairs of all the sets with the largest `sign × value`."""
    values = np.concatenate([pairs.values for pairs in sets])
    residuals = np.concatenate([pairs.residuals for pairs in sets])
    chosen = np.argsort(-sign * values, kind="stable")[:count]
    panels = [panel for pairs in sets for panel in pairs.panels]
    return Pairs(values[chosen], residuals[chosen], combine(panels, padded(selection(sets, chosen)), runner))
