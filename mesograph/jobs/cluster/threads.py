"""Rounds on the threads of this process."""

import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from mesograph.engine.progress import Progress
from mesograph.engine.runner import Runner
from mesograph.io.stored import in_memory
from mesograph.io.work_dir import WorkDir
lazy from mesograph.jobs.fit import MemoryFit


class SingleThreadedBlas:
    """Threads inside BLAS would compete with the threads, and change the order of sums."""

    def __init__(self) -> None:
        self._limits = ExitStack()
        self._modules = 0
        self._lock = threading.Lock()

    def hold(self) -> None:
        """Cheap unless something was imported since, which may have loaded another BLAS."""
        with self._lock:
            if self._modules != len(sys.modules):
                self._limits.enter_context(threadpool_limits(1))
                self._modules = len(sys.modules)

    def release(self) -> None:
        with self._lock:
            self._limits.close()
            self._modules = 0


class ThreadRunner(Runner):
    """A runner for a whole job, which counts what each stage does."""

    def __init__(self, threads: int, progress: Progress | None = None, work: WorkDir | None = None) -> None:
        super().__init__(threads, progress=progress)
        self.work = work
        self.say: Callable[[str], None] = progress.say if progress else lambda _: None
        self.resumed = False
        self.traffic: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.blas = SingleThreadedBlas()
        self._stage = "other"

    def map_threads[T](
        self, function: Callable[[Iterator[Any]], Iterable[T]], *columns: Iterable[Any]
    ) -> list[T]:
        self.blas.hold()
        self.count(rounds=1)
        return super().map_threads(function, *columns)

    def drive[T](self, driver: Callable[[Runner], T], entries: int) -> T:
        # One step of a checkpoint however it is run, so that threads can resume what a cluster began.
        return self.once(partial(super().drive, driver, entries))

    def in_one_place[T](self, job: Callable[[Runner], T]) -> T:
        """Run the stages of a job where rounds cost nothing. Unlike `drive`, it may return what it holds."""
        return job(self)

    def take_over[T](self, value: T) -> T:
        """`value`, which another runner may have made, in the form that suits this one."""
        return in_memory(value, self.work.written if self.work else None)

    def count(self, **amounts: int) -> None:
        self.traffic[self._stage].update(amounts)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self.blas.hold()
        outer, self._stage = self._stage, name
        with super().stage(name):
            yield
        self._stage = outer

    def check_fit(self, fit: MemoryFit) -> None:
        fit.check_process(self.threads)

    def describe(self) -> dict[str, Any]:
        return {"kind": "threads", "threads": self.threads}

    def close(self) -> None:
        self.blas.release()
