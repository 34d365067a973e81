"""How blocks are run. Algorithms see only `Runner`, `Held` and `hold`, on threads and on a cluster alike.

An algorithm is a series of rounds. A round calls one function for each block. What the function returns
goes to the driver; what it wraps in `hold` stays with the workers, as a Dask future. Every held value that a
row refers to is brought to its task. Functions must be importable (or a `functools.partial` of one), must
not change their arguments, and must give the same result when Dask runs them again.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
lazy import dask

from mesograph.engine.nested import size_of
lazy from mesograph.engine.progress import Progress


class Held[T](Protocol):
    """A value that stays with the workers for as long as the driver refers to it.

    The value is a NumPy array, an Arrow table, a scalar, or tuples, named tuples and lists of those.
    """

    def get(self) -> T: ...


class InMemory[T]:
    """A value held by this process."""

    def __init__(self, value: T) -> None:
        self.value = value

    @property
    def nbytes(self) -> int:
        return size_of(self.value)

    def get(self) -> T:
        return self.value


class Derived[T]:
    """A value that is quicker to make from held ones, wherever it is asked for, than to keep."""

    def __init__(self, function: Callable[..., T], *arguments: Any) -> None:
        self._make = partial(function, *arguments)

    def get(self) -> T:
        return self._make()


def hold[T](value: T) -> Held[T]:
    """Inside a round: keep `value` with the workers, and return a small reference to it."""
    return InMemory(value)


class Checkpoints(Protocol):
    """Saves the states of iterative drivers. A state is made of what can be held, and of `Held` values."""

    def iterate[State](
        self, start: Callable[[], State], step: Callable[[State], State], done: Callable[[State], bool]
    ) -> State: ...


class Runner:
    """Runs rounds on threads. With one thread it runs them in place, which also works inside a task."""

    # Where rounds are dear, a driver whose graph has fewer entries than this runs inside one task.
    alone_below = 0
    shares_memory = True  # whether all threads see the same arrays

    def __init__(
        self, threads: int = 1, checkpoints: Checkpoints | None = None, progress: Progress | None = None
    ) -> None:
        self.threads = threads
        self.checkpoints = checkpoints
        self.progress = progress
        self.seconds: dict[str, float] = {}

    def map[T](self, function: Callable[..., T], *columns: Iterable[Any]) -> list[T]:
        """One round, like the built-in `map`. Rounds of one length send each row to the same worker."""
        rows = list(zip(*columns, strict=True))
        results: list[Any] = [None] * len(rows)
        waiting = iter(range(len(rows)))

        def thread() -> None:
            try:
                for index in waiting:
                    results[index] = function(*rows[index])
            finally:
                deque(waiting, maxlen=0)  # after a failure or Ctrl-C, the other threads take no more rows

        others = [self._threads.submit(thread) for _ in range(1, min(self.threads, len(rows)))]
        try:
            thread()
        finally:
            wait(others)  # or they would write on while the caller cleans up
        for other in others:
            other.result()
        return results

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        """The caller is a thread too. With Dask's scheduler between, short rounds take a sixth longer."""
        return ThreadPoolExecutor(self.threads - 1, "mesograph")

    def per_thread[T](self, blocks: Sequence[T]) -> list[Sequence[T]]:
        """A share of the blocks for each thread, for a `map` whose results merge the same in any grouping."""
        return [share for share in shares(blocks, self.threads) if share]

    def separate(self, groups: Iterable[Any]) -> None:
        """Say that later rounds will use, and then drop, the held values in each of these groups together."""

    def share[T](self, value: T) -> Held[T]:
        """Hand a value of the driver's to the workers. Anything as long as the nodes must go this way."""
        return InMemory(value)

    @contextmanager
    def scheduler(self) -> Iterator[None]:
        """Within this, Dask collections are computed where the rounds run."""
        with dask.config.set(scheduler="threads", num_workers=self.threads):
            yield

    def adopt(self, parts: Sequence[Any]) -> list[Held[Any]]:
        """Compute Dask `Delayed` values, and keep them with the workers."""
        with self.scheduler():
            return [InMemory(value) for value in dask.compute(*parts)]

    def join(self, pieces: Sequence[Held[NDArray[Any]]]) -> Held[NDArray[Any]]:
        """The pieces end to end. It is put together once in each process that asks, never in the driver."""
        return pieces[0] if len(pieces) == 1 else InMemory(np.concatenate([piece.get() for piece in pieces]))

    def replicate[T](self, values: Sequence[Held[T]]) -> Held[list[T]] | None:
        """All of them on each worker that asks. None if they would not fit, or no two processes could ask."""
        return None

    def drive[T](self, driver: Callable[[Runner], T], entries: int) -> T:
        """Run a driver of many rounds, inside one task if its graph is small."""
        return driver(self) if entries >= self.alone_below else self.map(_drive_alone, [driver])[0]

    def iterate[State](
        self, start: Callable[[], State], step: Callable[[State], State], done: Callable[[State], bool]
    ) -> State:
        """Step from state to state until done. A resumed run picks up at the last saved state."""
        if self.checkpoints is not None:
            return self.checkpoints.iterate(start, step, done)
        state = start()
        while not done(state):
            state = step(state)
        return state

    def once[State](self, compute: Callable[[], State]) -> State:
        """Compute something that a resumed run need not compute again."""
        return self.iterate(compute, lambda state: state, lambda _: True)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage of a job, and show it. Stages do not nest."""
        if self.progress is not None:
            self.progress.begin(name)
        began = time.perf_counter()
        yield
        seconds = time.perf_counter() - began
        self.seconds[name] = self.seconds.get(name, 0.0) + seconds
        if self.progress is not None:
            self.progress.end(name, seconds)

    def tell(self, note: str, fraction: float | None = None) -> None:
        """Say how far the current stage has come."""
        if self.progress is not None:
            self.progress.advance(note, fraction)


def shares[T](rows: Sequence[T], count: int) -> list[Sequence[T]]:
    """Runs of consecutive rows, so that neighbouring blocks lie together however many there are."""
    ends = [-(-len(rows) * share // count) for share in range(count + 1)]
    return [rows[first:last] for first, last in pairwise(ends)]


def _drive_alone[T](driver: Callable[[Runner], T]) -> T:
    return driver(Runner())
