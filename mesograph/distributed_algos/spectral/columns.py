"""Sharing a panel's columns among workers, where each has room for the whole matrix.

Shared by rows, every product has all workers exchange the whole panel, which costs more than the product.
A column's recurrence needs no other column, so a task can take it through many products with no exchange.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from mesograph.distributed_algos.spectral.operator import Block, Operator, Symmetric
from mesograph.distributed_algos.spectral.panels import Pieces, Reals, by_block
from mesograph.distributed_algos.spectral.simd import WIDTH
from mesograph.engine.runner import Derived, Held, Runner, hold

type Driver[T] = Callable[[Symmetric, Pieces, Runner], T]


def by_columns[T](driver: Driver[T], operator: Symmetric, pieces: Pieces, runner: Runner) -> list[T]:
    """What a driver gives for each group of columns. Where they are not shared out, there is one group."""
    if not isinstance(operator, Operator) or operator.replica is None:
        return [driver(operator, pieces, runner)]
    groups = min(1 << runner.threads.bit_length() - 1, WIDTH)
    narrow = operator._replace(blocks=[], in_double=None, replica=None, width=WIDTH // groups)
    columns = by_block(runner.map(partial(_split, groups), pieces), groups)
    return runner.map(partial(_drive, driver, narrow, operator.replica), columns)


def side_by_side(groups: list[Pieces]) -> Pieces:
    """The panel that these groups of columns make. It is put together where it is used, to save a round."""
    if len(groups) == 1:
        return groups[0]
    return [Derived(_stacked, columns) for columns in by_block(groups, len(groups[0]))]


def _split(groups: int, piece: Held[Reals]) -> Pieces:
    return [hold(columns.copy()) for columns in np.hsplit(piece.get(), groups)]


def _drive[T](driver: Driver[T], operator: Operator, replica: Held[list[Block]], pieces: Pieces) -> T:
    return driver(operator._replace(blocks=list(map(hold, replica.get()))), pieces, Runner())


def _stacked(pieces: Pieces) -> Reals:
    return np.hstack([piece.get() for piece in pieces])
