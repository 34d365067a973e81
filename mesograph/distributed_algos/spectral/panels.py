"""A panel is `WIDTH` vectors side by side, cut into the operator's blocks of rows."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.distributed_algos.graph.blocks import spans
from mesograph.distributed_algos.spectral.simd import WIDTH
from mesograph.engine.buffers import aligned_bytes
from mesograph.engine.runner import Held, Runner, hold

Reals = NDArray[np.floating[Any]]  # in the operator's precision
Pieces = list[Held[Reals]]  # vectors as columns, a piece for each block


class Panel(NamedTuple):
    pieces: Pieces
    whole: Held[Reals] | None = None  # the pieces end to end, where they were written that way
    sums: Floats | None = None  # what the function that wrote it added up


def write_panel(
    function: Callable[..., Floats],
    bounds: Counts,
    width: int,
    dtype: DTypeLike,
    runner: Runner,
    *columns: Iterable[Any],
) -> Panel:
    """One round in which `function(out, *row)` fills its block's piece, and returns sums over it.

    Threads write into one array, which saves joining the pieces for the next product.
    """
    places = spans(bounds)
    whole = runner.share(aligned(int(bounds[-1]), width, dtype)) if runner.shares_memory else None
    write = partial(_write, function, whole, width, dtype)
    pieces, sums = zip(*runner.map(write, places, *columns), strict=True)
    return Panel(list(pieces), whole, np.sum(sums, axis=0))


def _write(
    function: Callable[..., Floats],
    whole: Held[Reals] | None,
    width: int,
    dtype: DTypeLike,
    span: slice,
    *row: Any,
) -> tuple[Held[Reals], Floats]:
    out = np.empty((span.stop - span.start, width), dtype) if whole is None else whole.get()[span]
    sums = function(out, *row)
    return hold(out), sums


def aligned(rows: int, width: int, dtype: DTypeLike) -> Reals:
    return aligned_bytes(rows * width * np.dtype(dtype).itemsize).view(dtype).reshape(rows, width)


def random_rows(span: slice, dtype: DTypeLike, *seed: int) -> Reals:
    """One block's piece of a random panel, with variance 1/12."""
    generator = np.random.default_rng([*seed, span.start])
    return (generator.random((span.stop - span.start, WIDTH), np.float32) - 0.5).astype(dtype, copy=False)


def by_block(panels: list[Pieces], blocks: int) -> list[Pieces]:
    """For each block, its piece of every panel."""
    return [[panel[block] for panel in panels] for block in range(blocks)]
