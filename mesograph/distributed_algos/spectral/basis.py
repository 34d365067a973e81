"""An orthonormal basis that stays with the workers, as a list of panels."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags, Floats
from mesograph.distributed_algos.compiled import kernel, prefetch
from mesograph.distributed_algos.graph.blocks import spans
from mesograph.distributed_algos.spectral.panels import Pieces, Reals, by_block, random_rows
from mesograph.distributed_algos.spectral.simd import (
    RUN,
    WHOLE,
    WIDTH,
    add_into,
    add_product,
    load,
    store,
    zeros,
)
from mesograph.engine.runner import Held, Runner, hold

TILE = 2048  # rows at a time, which then stay in the cache
WELL_CONDITIONED = 0.03  # the least squared singular value that one more pass leaves orthonormal


class Extension(NamedTuple):
    """`vectors = basis @ along + panel @ across`, with the panel orthonormal, and orthogonal to the basis."""

    panel: Pieces
    along: Floats
    across: Floats


class _Change(NamedTuple):
    """`(vectors − basis @ along) @ mix`, with random numbers added to the `refill` columns."""

    along: Floats
    mix: Floats
    refill: Flags
    seed: tuple[int, ...]


def extend(
    basis: list[Pieces], vectors: Pieces, near: int, bounds: Counts, runner: Runner, seed: tuple[int, ...]
) -> Extension:
    """Gram–Schmidt, repeated until it is exact. Nearly all of `vectors` that is not new is in the last
    `near` panels, so a first pass takes only those. Directions that vanish are replaced by random ones.
    """
    places = spans(bounds)
    pieces = by_block(basis, len(places))
    along, across = np.zeros((len(basis) * WIDTH, WIDTH)), np.eye(WIDTH)
    nearest = [piece[len(basis) - near :] for piece in pieces]
    first, eps = zip(*runner.map(_measure_first, nearest, vectors), strict=True)
    inner, gram = np.split(np.sum(first, axis=0), [-WIDTH])
    noise = eps[0] * np.sqrt(gram.diagonal().max())
    change = _Change(inner, np.eye(WIDTH), np.zeros(WIDTH, bool), seed)
    along[len(along) - len(inner) :] = inner
    while True:
        changed = runner.map(partial(_change_and_measure, change), places, pieces, vectors)
        vectors, sums = map(list, zip(*changed, strict=True))
        inner, gram = np.split(np.sum(sums, axis=0), [-WIDTH])
        along += inner @ across
        lengths = np.sqrt(gram.diagonal())
        scale = np.divide(1, lengths, np.zeros(WIDTH), where=lengths > 0)
        squares, axes = np.linalg.eigh((gram - inner.T @ inner) * np.outer(scale, scale))
        singular = np.sqrt(np.maximum(squares, 10 * eps[0]))
        mix = axes / singular * scale[:, None]
        across = (singular[:, None] * axes.T * lengths) @ across
        if squares[0] > WELL_CONDITIONED:
            change = _Change(inner, mix, np.zeros(WIDTH, bool), seed)
            return Extension(runner.map(partial(_changed, change), places, pieces, vectors), along, across)
        vanished = np.linalg.norm(across, axis=1) <= noise
        across[vanished], mix[:, vanished] = 0, 0
        change = _Change(inner, mix, vanished, (*change.seed, 1))


def _measure_first(basis: Pieces, vectors: Held[Reals]) -> tuple[Floats, float]:
    block = vectors.get()
    return _measure(basis, block), float(np.finfo(block.dtype).eps)


def _measure(basis: Pieces, vectors: Reals) -> Floats:
    """`[basis, vectors]ᵀ vectors`."""
    sums = np.zeros((len(basis) + 1, WIDTH, WIDTH))
    for total, panel in zip(sums, [*(piece.get() for piece in basis), vectors], strict=True):
        _inner_products(panel, vectors, total)
    return sums.reshape(-1, WIDTH)


@kernel
def _inner_products(panel: Reals, vectors: Reals, sums: Floats) -> None:
    """Adds `panelᵀ vectors`. BLAS is slow on matrices this narrow."""
    for start in range(0, len(panel), RUN):
        for column in range(0, WIDTH, 4):
            first = second = third = fourth = zeros(panel, WHOLE)
            for row in range(start, min(start + RUN, len(panel))):
                at, own = np.uint64(row), load(vectors, row, WHOLE)
                prefetch(panel, row + RUN)
                first = add_product(first, panel[at, column], own)
                second = add_product(second, panel[at, column + 1], own)
                third = add_product(third, panel[at, column + 2], own)
                fourth = add_product(fourth, panel[at, column + 3], own)
            add_into(sums, column, first)
            add_into(sums, column + 1, second)
            add_into(sums, column + 2, third)
            add_into(sums, column + 3, fourth)


@kernel
def _add_mix(start: Reals, panel: Reals, mix: Reals, out: Reals) -> None:
    """`out = start + panel @ mix`, where `start` may be `out`, or empty for zeros."""
    for row in range(len(panel)):
        prefetch(panel, row + RUN)
        total = load(start, row, WHOLE) if len(start) else zeros(out, WHOLE)
        for column in range(WIDTH):
            total = add_product(total, panel[np.uint64(row), column], load(mix, column, WHOLE))
        store(out, row, total)


def _changed(change: _Change, span: slice, basis: Pieces, vectors: Held[Reals]) -> Held[Reals]:
    rest = vectors.get()
    out = np.empty_like(rest)
    along = (-change.along).astype(out.dtype).reshape(-1, WIDTH, WIDTH)
    for piece, amounts in zip(basis[len(basis) - len(along) :], along, strict=True):
        _add_mix(rest, piece.get(), amounts, out)
        rest = out
    _add_mix(out[:0], rest, np.ascontiguousarray(change.mix, out.dtype), out)
    if change.refill.any():
        out += random_rows(span, out.dtype, *change.seed) * change.refill
    return hold(out)


def _change_and_measure(
    change: _Change, span: slice, basis: Pieces, vectors: Held[Reals]
) -> tuple[Held[Reals], Floats]:
    changed = _changed(change, span, basis, vectors)
    return changed, _measure(basis, changed.get())


def combine(basis: list[Pieces], amounts: Floats, runner: Runner) -> list[Pieces]:
    """`basis @ amounts`, as panels."""
    blocks = runner.map(partial(_combine_panels, runner.share(amounts)), by_block(basis, len(basis[0])))
    return [list(panel) for panel in zip(*blocks, strict=True)]


def _combine_panels(amounts: Held[Floats], basis: Pieces) -> Pieces:
    return [hold(panel) for panel in combined(basis, amounts.get(), WIDTH)]


def combined(basis: Pieces, amounts: Floats, width: int) -> list[Reals]:
    """One block of `basis @ amounts`, cut into arrays of `width` columns."""
    like = basis[0].get()
    factors = amounts.astype(like.dtype)
    parts = [np.empty((len(like), width), like.dtype) for _ in range(amounts.shape[1] // width)]
    for rows, tile in tiles(basis):
        scatter(tile @ factors, parts, rows)
    return parts


def tiles(pieces: Pieces) -> Iterator[tuple[slice, Reals]]:
    """One block's pieces side by side, some rows at a time."""
    panels = [piece.get() for piece in pieces]
    for first in range(0, len(panels[0]), TILE):
        rows = slice(first, first + TILE)
        yield rows, np.hstack([panel[rows] for panel in panels])


def scatter(tile: Reals, parts: list[Reals], rows: slice) -> None:
    for part, columns in zip(parts, np.hsplit(tile, len(parts)), strict=True):
        part[rows] = columns
