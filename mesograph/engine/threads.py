"""Rounds on the threads of this process."""

import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from threadpoolctl import ThreadpoolController

from mesograph.engine.nested import map_leaves
from mesograph.engine.progress import Progress
from mesograph.engine.records import File, Folder, Place, Record, Stored, write_records
from mesograph.engine.runner import Held, InMemory, Runner


class SingleThreadedBlas:
    """Threads inside BLAS would compete with ours, and change the order of sums.

    The limit belongs to the process, so it holds until the last run or task that entered has left.
    """

    def __init__(self) -> None:
        self._limits = ExitStack()
        self._users = self._modules = 0
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            self.renew(force=self._users == 1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limits.close()

    def renew(self, force: bool = False) -> None:
        """Cheap unless something was imported since, which may have loaded another BLAS."""
        with self._lock:
            if imported := self._modules != len(sys.modules):
                self._libraries, self._modules = ThreadpoolController(), len(sys.modules)
            if self._users and (imported or force):
                self._limits.enter_context(self._libraries.limit(limits=1))


blas = SingleThreadedBlas()


class ThreadRunner(Runner):
    """A runner for a whole job, which counts what each stage does."""

    def __init__(self, threads: int, progress: Progress | None = None) -> None:
        super().__init__(threads, progress=progress)
        self.say: Callable[[str], None] = progress.say if progress else lambda _: None
        self.resumed = False
        self.traffic: defaultdict[str, Counter[str]] = defaultdict(partial(Counter, rounds=0))
        self.records: WeakKeyDictionary[Held[Any], Record] = WeakKeyDictionary()
        self._stage = "other"
        self._loaded: WeakKeyDictionary[Stored, InMemory[Any]] = WeakKeyDictionary()

    def map[T](self, function: Callable[..., T], *columns: Iterable[Any]) -> list[T]:
        blas.renew()
        self.count(rounds=1)
        return super().map(function, *columns)

    def drive[T](self, driver: Callable[[Runner], T], entries: int) -> T:
        # One step of a checkpoint however it is run, so that threads can resume what a cluster began.
        return self.once(partial(super().drive, driver, entries))

    def in_one_place[T](self, job: Callable[[Runner], T]) -> T:
        """Run the stages of a job where rounds cost nothing."""
        return job(self)

    def take_over[T](self, value: T) -> T:
        """`value`, which another runner may have made, in the form that suits this one."""
        return map_leaves(self._load, value)

    def keep[T](self, value: T) -> T:
        """`value`, in a form that outlives this runner and its workers."""
        return value

    def has_lineage(self, value: Any) -> bool:
        """Whether this is held by workers, and would be computed again if they were lost."""
        return False

    def unsaved(self, values: Iterable[Held[Any]]) -> list[Held[Any]]:
        return [held for held in dict.fromkeys(values) if held not in self.records]

    def save(self, values: Iterable[Held[Any]], folder: Folder) -> None:
        """Give each value its entry in `records`."""
        if unsaved := self.unsaved(values):
            file = folder.file()
            self._note_saved(unsaved, file, write_records(file, unsaved))

    def _note_saved(self, values: Sequence[Held[Any]], file: File, places: list[Place]) -> None:
        self.records.update((held, Record(file, place)) for held, place in zip(values, places, strict=True))
        self.count(bytes_written=sum(place.size for place in places))

    def count(self, **amounts: int) -> None:
        self.traffic[self._stage].update(amounts)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        blas.renew()
        outer, self._stage = self._stage, name
        with super().stage(name):
            yield
        self._stage = outer

    def describe(self) -> dict[str, Any]:
        return {"kind": "threads", "threads": self.threads}

    def worker_sizes(self) -> list[tuple[int | None, int]]:
        """Each worker's memory limit and threads."""
        return []

    def close(self) -> None:
        """Let go of the loops' states, and of the files behind them."""
        self.checkpoints = None
        self.records.clear()
        self._loaded.clear()

    def _load(self, leaf: Any) -> Any:
        if not isinstance(leaf, Stored):
            return leaf
        if leaf not in self._loaded:
            self._loaded[leaf] = InMemory(leaf.get())
            self.records[self._loaded[leaf]] = leaf.record
            self.count(bytes_read=leaf.nbytes)
        return self._loaded[leaf]
