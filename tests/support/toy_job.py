"""A small iterative driver, in a module that workers can import."""

import os
import signal
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mesograph.engine.runner import hold

BLOCKS = 4


class State(NamedTuple):
    steps: int
    blocks: list
    totals: np.ndarray


class Interrupted(Exception):
    pass


def new_block(length, number):
    return hold(np.random.default_rng(number).random(length))


def mix(whole, block):
    values = np.cos(block.get() + whole.get().mean())
    return hold(values), values.sum()


def churn(runner, steps, length=100, before_step=lambda: None):
    """Every block depends on every other in each step, as in a matrix product."""

    def start():
        return State(0, runner.map(partial(new_block, length), range(BLOCKS)), np.zeros(BLOCKS))

    def step(state):
        before_step()
        blocks, sums = zip(*runner.map(partial(mix, runner.join(state.blocks)), state.blocks), strict=True)
        state.totals[:] += sums  # drivers may change their own arrays in place
        return State(state.steps + 1, list(blocks), state.totals)

    return runner.iterate(start, step, lambda state: state.steps == steps)


def nested(runner, before_step=lambda: None):
    """Loops inside a loop, after a step that is done once. It takes 11 steps in all."""
    first = runner.once(lambda: churn(runner, 2, before_step=before_step))

    def step(state):
        inner = churn(runner, 3, 50 + state.steps, before_step)
        state.totals[:] += inner.totals * (state.steps + 1)
        return state._replace(steps=state.steps + 1)

    last = runner.iterate(lambda: first._replace(steps=0), step, lambda state: state.steps == 3)
    return [*last.totals, *np.concatenate([block.get() for block in last.blocks])]


def die_once(marker, value):
    """Kill the worker that first runs this."""
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return value
    os.kill(os.getpid(), signal.SIGKILL)


def describe_array(array):
    array = array if isinstance(array, np.ndarray) else array.get()
    return array.sum(), array.flags.writeable and array.flags.aligned


def held_bytes(dask_worker):
    return dask_worker.state.nbytes


def dying(marker, function, *row):
    """A row of a round, whose worker is killed once it is done."""
    return die_once(marker, function(*row))


def doubled(held):
    return hold(2 * held.get())


def total(held):
    return held.get().sum()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
