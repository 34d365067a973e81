"""Symmetric matrices that are never formed: all that the solvers ask of one is a three-term recurrence."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.distributed_algos.compiled import kernel
from mesograph.distributed_algos.graph.blocks import spans
from mesograph.distributed_algos.spectral.panels import Panel, Pieces, Reals, write_panel
from mesograph.distributed_algos.spectral.simd import (
    RUN,
    WIDTH,
    Width,
    add_into,
    add_product,
    load,
    store,
    width_of,
    zeros,
)
from mesograph.distributed_algos.spectral.strips import Strip
from mesograph.engine.runner import Held, Runner

# The rows of `Panel.sums` after a recurrence: each column of the result times `current`, itself and F.
WITH_CURRENT, WITH_ITSELF, WITH_FACTORS = 0, 1, slice(2, 4)


class Symmetric(Protocol):
    """A symmetric matrix `unit × M`. The unit keeps `M` within the range of single precision."""

    @property
    def bounds(self) -> Counts: ...

    @property
    def unit(self) -> float: ...

    @property
    def precision(self) -> str: ...

    @property
    def width(self) -> int: ...

    def recur(self, current: Panel, previous: Panel, weights: Floats, runner: Runner) -> Panel:
        """`a M current + b current + c previous`, where the weights have a row for each of a, b and c."""

    def dense(self, runner: Runner) -> Floats: ...


def recurrence(product: Any, current: Any = 0, previous: Any = 0) -> Floats:
    """The weights for `recur`, each a number or one for each column."""
    return np.array(np.broadcast_arrays(product, current, previous), float).reshape(3, -1)


class Block(NamedTuple):
    strips: list[Strip]
    factors: Reals  # these rows of F, which has two columns


class Operator(NamedTuple):
    """`M = sparse + F coupling Fᵀ`."""

    blocks: list[Held[Block]]
    bounds: Counts
    coupling: Floats
    unit: float = 1.0
    precision: str = "float32"  # of the blocks
    entries: int = 0
    cancelled: float = 0.0  # the norm of the second term, which rounding follows however small `M` is
    in_double: Callable[[Runner], Operator] | None = None  # builds it again, if it is in single precision
    replica: Held[list[Block]] | None = None  # all blocks on each worker that asks, if they fit there
    width: int = WIDTH  # of the panels that it multiplies

    def recur(self, current: Panel, previous: Panel, weights: Floats, runner: Runner) -> Panel:
        whole, pull = None, np.zeros((2, self.width))
        if weights[0].any():
            if current.sums is None:
                current = self.recur(current, current, recurrence(0, 1), runner)
            assert current.sums is not None
            whole = current.whole or runner.join(current.pieces)
            pull = self.coupling @ current.sums[WITH_FACTORS]
        weights = np.broadcast_to(weights, (3, self.width))
        step = partial(_recur_block, whole, np.vstack([weights, pull]).astype(self.precision))
        columns = self.blocks, current.pieces, previous.pieces
        return write_panel(step, self.bounds, self.width, self.precision, runner, *columns)

    def dense(self, runner: Runner) -> Floats:
        blocks = [block.get() for block in self.blocks]
        factors = np.concatenate([block.factors for block in blocks])
        matrix: Floats = factors @ self.coupling @ factors.T
        for strip in (strip for block in blocks for strip in block.strips):
            matrix[strip.coordinates()] += strip.values
        return matrix


def drive[T](operator: Symmetric, driver: Callable[[Runner], T], runner: Runner) -> T:
    """Inside one task where the operator is small. A function may have a runner of its own, so it cannot."""
    return runner.drive(driver, operator.entries) if isinstance(operator, Operator) else driver(runner)


def _recur_block(
    whole: Held[Reals] | None,
    weights: Reals,
    out: Reals,
    block: Held[Block],
    current: Held[Reals],
    previous: Held[Reals],
) -> Floats:
    strips, factors = block.get()
    terms = current.get(), previous.get()
    sums = np.zeros((4, out.shape[1]))
    for strip in strips:
        rows = slice(strip.first - strips[0].first, strip.first - strips[0].first + strip.rows)
        product = terms[0][rows] if whole is None else strip.product(whole.get())
        own, before = terms[0][rows], terms[1][rows]
        _recur_rows(product, own, before, factors[rows], weights, out[rows], sums, width_of(out))
    return sums


@kernel
def _recur_rows(
    product: Reals,
    current: Reals,
    previous: Reals,
    factors: Reals,
    weights: Reals,
    out: Reals,
    sums: Floats,
    width: Width,
) -> None:
    """The weights are a, b and c, and then what each factor is multiplied by."""
    nothing = zeros(out, width)
    for start in range(0, len(out), RUN):
        with_current = with_itself = with_first = with_second = nothing
        for row in range(start, min(start + RUN, len(out))):
            first, second = factors[np.uint64(row), 0], factors[np.uint64(row), 1]
            whole = add_product(load(product, row, width), first, load(weights, 3, width))
            whole = add_product(whole, second, load(weights, 4, width))
            own = load(current, row, width)
            result = add_product(nothing, load(weights, 2, width), load(previous, row, width))
            result = add_product(
                add_product(result, load(weights, 1, width), own), load(weights, 0, width), whole
            )
            store(out, row, result)
            with_current = add_product(with_current, own, result)
            with_itself = add_product(with_itself, result, result)
            with_first = add_product(with_first, first, result)
            with_second = add_product(with_second, second, result)
        add_into(sums, 0, with_current)
        add_into(sums, 1, with_itself)
        add_into(sums, 2, with_first)
        add_into(sums, 3, with_second)


class FunctionOperator(NamedTuple):
    """A matrix known by its product with a panel's pieces, which may take any number of rounds."""

    multiply: Callable[[Pieces], Pieces]
    bounds: Counts
    unit: float = 1.0
    precision: str = "float32"
    width: int = WIDTH

    def recur(self, current: Panel, previous: Panel, weights: Floats, runner: Runner) -> Panel:
        product = self.multiply(current.pieces) if weights[0].any() else current.pieces
        combine = partial(_combine, weights.astype(self.precision))
        return write_panel(
            combine, self.bounds, self.width, self.precision, runner, product, current.pieces, previous.pieces
        )

    def dense(self, runner: Runner) -> Floats:
        nodes = int(self.bounds[-1])
        columns = []
        for first in range(0, nodes, WIDTH):
            axes = np.eye(nodes, WIDTH, -first, self.precision)
            product = self.multiply([runner.share(axes[span]) for span in spans(self.bounds)])
            columns.append(runner.join(product).get())
        return np.hstack(columns)[:, :nodes].astype(np.float64)


def _combine(weights: Reals, out: Reals, *terms: Held[Reals]) -> Floats:
    out[:] = sum(weight * term.get() for weight, term in zip(weights, terms, strict=True))
    return np.array([np.einsum("ij,ij->j", out, other, dtype=np.float64) for other in (terms[1].get(), out)])
