"""Rounds on a Dask cluster.

A round is one task for each worker thread, and no task depends on another: what tasks hold is in the work
directory as well as in their worker's cache. So there is no lineage, and a lost worker costs one task.
"""

import asyncio
import concurrent.futures
import operator
import pickle
import pkgutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count, cycle, islice
from typing import Any, cast

import dask
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.local import nested_get
from dask.task_spec import Task
from distributed import KilledWorker
from distributed.comm import CommClosedError
from numpy.typing import NDArray

from mesograph.engine.progress import COMPILING, Progress
from mesograph.engine.runner import Held, Runner
from mesograph.errors import RunError
from mesograph.io import storage
from mesograph.io.block_cache import cache
from mesograph.io.stored import Joined, live_keys, new_key, reference
from mesograph.io.work_dir import WorkDir
from mesograph.jobs.cluster import tasks
from mesograph.jobs.cluster.threads import ThreadRunner
from mesograph.jobs.cluster.workers import MORE_MEMORY, Workers
from mesograph.jobs.fit import MemoryFit

Pending = concurrent.futures.Future[list[Any]]
DRIVER_CACHE_BYTES = 96 << 20
INLINE_BYTES = 1 << 21  # of arrays in the tasks of one round
WATCH_SECONDS = 2.0


class ClusterRunner(ThreadRunner):
    work: WorkDir
    alone_below = 1 << 22
    shares_memory = False

    def __init__(self, workers: Workers, work: WorkDir, progress: Progress | None = None) -> None:
        super().__init__(len(workers.threads), progress, work)
        self.workers = workers
        self._name = storage.unique_name()
        self._rounds = 0
        self._tasks = count()
        self._futures: list[Any] = []
        self._counted = cache.account.read, cache.account.written
        cache.begin_round(f"driver-{self._name}", 0, (), DRIVER_CACHE_BYTES)
        if progress is not None:
            workers.client.subscribe_topic(tasks.COMPILING_TOPIC, lambda _: progress.say(COMPILING))

    def map_threads[T](
        self, function: Callable[[Iterator[Any]], Iterable[T]], *columns: Iterable[Any]
    ) -> list[T]:
        rows = list(zip(*columns, strict=True))
        if not rows:
            return []
        self.blas.hold()
        self._rounds += 1
        with self.work.writing() as writer:
            packer = tasks.Packer(writer, INLINE_BYTES)
            packed_function, *packed_rows = map(packer.pack, [function, *rows])
        live = live_keys()
        common = pickle.dumps(tasks.Round(self._name, self._rounds, self.work.blocks, live, packed_function))
        pins = self.workers.threads[: len(rows)]
        batches = [packed_rows[thread :: len(pins)] for thread in range(len(pins))]
        running = self._watch(self._submit(common, batches))
        cache.begin_round(f"driver-{self._name}", self._rounds, set(live), DRIVER_CACHE_BYTES)
        self.work.sweep()
        messages = self._wait(running, lambda thread: self._submit(common, [batches[thread]], thread)[0])

        results: list[Any] = [None] * len(rows)
        reports: list[tasks.TaskReport] = list(map(pickle.loads, messages))
        for thread, report in enumerate(reports):
            self.work.adopt(report.file)
            results[thread :: len(pins)] = map(pickle.loads, report.results)
            self.count(bytes_read=report.read, bytes_written=report.written)
        sent = len(common) * len(pins) + sum(map(len, packed_rows)) + sum(map(len, messages))
        self.count(rounds=1, bytes_sent=sent)
        self._count_own_traffic()
        if pins != [report.worker for report in reports]:
            self.workers.refresh()
        return results

    def share[T](self, value: T) -> Held[T]:
        with self.work.writing() as writer:
            return writer.put(value)

    def join(self, pieces: Sequence[Held[NDArray[Any]]]) -> Held[NDArray[Any]]:
        with self.work.writing() as writer:
            stored = list(map(writer.store, pieces))
        return stored[0] if len(stored) == 1 else reference(Joined, new_key(), stored)

    def adopt(self, parts: Sequence[Any]) -> list[Held[Any]]:
        keep = dask.delayed(partial(tasks.keep, self.work.blocks))

        def submit(chosen: Sequence[Any]) -> list[Any]:
            with self.workers.connected():
                return list(self.workers.client.compute([keep(part) for part in chosen]))

        messages = self._wait(self._watch(submit(parts)), lambda index: submit([parts[index]])[0])
        held = list(map(pickle.loads, messages))
        for stored in held:
            self.work.adopt(stored.file)
        self.count(rounds=1, bytes_written=sum(stored.size for stored in held))
        return held

    @contextmanager
    def scheduler(self) -> Iterator[None]:
        with dask.config.set(scheduler=self._get):
            yield

    def in_one_place[T](self, job: Callable[[Runner], T]) -> T:
        with self.stage("on one worker"):
            ((result, seconds),) = self.map(tasks.run_alone, [job])
        self.seconds["on one worker"] -= sum(seconds.values())
        self.seconds |= seconds
        return cast(T, result)

    def take_over[T](self, value: T) -> T:
        return value  # what is in this process's memory is written when a round first needs it

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self.workers.refresh()
        self.threads = len(self.workers.threads)
        with super().stage(name):
            yield
            self._count_own_traffic()

    def check_fit(self, fit: MemoryFit) -> None:
        for facts in self.workers.facts.values():
            fit.check_worker(facts["memory_limit"], facts["nthreads"])

    def describe(self) -> dict[str, Any]:
        return {"kind": "cluster", "workers": len(set(self.workers.threads)), "threads": self.threads}

    def close(self) -> None:
        super().close()
        cache.forget(f"driver-{self._name}")
        with suppress(Exception):  # workers that cannot be told drop the blocks after a while
            self._release()
            if self.progress is not None:
                self.workers.client.unsubscribe_topic(tasks.COMPILING_TOPIC)
            self.workers.tell_all(tasks.end_run, self._name)

    def _get(self, graph: Any, keys: list[Any], **options: Any) -> Any:
        """The client's own `get` would wait for ever once the workers are gone."""
        flat = list(flatten(keys))
        with self.workers.connected():
            futures = self.workers.client.get(graph, flat, sync=False, **options)
        try:
            return nested_get(keys, dict(zip(flat, self._wait(self._watch(futures)), strict=True)))
        finally:
            self._release()

    def _submit(self, common: bytes, batches: list[list[bytes]], first_thread: int = 0) -> list[Any]:
        client = self.workers.client
        keys = [f"mesograph-{self._stage}-{self._name}-{next(self._tasks)}" for _ in batches]
        # The function goes by name, so that the scheduler need not have this package.
        function = Task(None, pkgutil.resolve_name, f"{tasks.__name__}:{tasks.run_task.__name__}")
        pins = islice(cycle(self.workers.threads), first_thread, None)
        layers = {
            key: MaterializedLayer(
                {key: Task(key, operator.call, function, common, batch)}, {"workers": [pin]}
            )
            for key, batch, pin in zip(keys, batches, pins, strict=False)
        }
        graph = HighLevelGraph(layers, {name: set() for name in layers})
        with self.workers.connected():
            return list(client.get(graph, keys, sync=False, allow_other_workers=True))

    def _watch(self, futures: list[Any]) -> Pending:
        # The client sends at most one message in 10 ms. Releasing the last round any sooner would take that
        # turn, and hold this one up.
        self._release()
        self._futures = futures
        return self._gather()

    def _gather(self) -> Pending:
        futures = list(self._futures)

        async def finish() -> list[Any]:
            # After a failure too, wait for all: the others would write on while we clear up.
            return await asyncio.gather(*futures, return_exceptions=True)

        return asyncio.run_coroutine_threadsafe(finish(), self.workers.client.loop.asyncio_loop)

    def _release(self) -> None:
        while self._futures:
            self._futures.pop().release()

    def _wait(self, running: Pending, submit_again: Callable[[int], Any] | None = None) -> list[Any]:
        moving = time.monotonic()
        try:
            while not concurrent.futures.wait([running], WATCH_SECONDS).done:
                self.workers.refresh()
                for address in self.workers.silent():
                    self.say(f"The worker at {address} is silent. Waiting for it, or for Dask to drop it.")
                if submit_again is not None and (stranded := self.workers.stranded(self._futures)):
                    running.cancel()
                    for index in stranded:
                        old, self._futures[index] = self._futures[index], submit_again(index)
                        old.release()
                    running = self._gather()
                else:
                    moving = self.workers.check_stall(moving)
        finally:
            running.cancel()
        for answer in running.result():
            if isinstance(answer, KilledWorker):
                raise RunError(
                    f"Workers kept dying on one step of `{self._stage}`, which usually means too little "
                    f"memory. {MORE_MEMORY}"
                ) from answer
            if isinstance(
                answer, concurrent.futures.CancelledError | asyncio.CancelledError | CommClosedError
            ):
                raise RunError(self.workers.lost()) from answer
            if isinstance(answer, BaseException):
                raise answer
        return running.result()

    def _count_own_traffic(self) -> None:
        (read, written), self._counted = self._counted, (cache.account.read, cache.account.written)
        self.count(bytes_read=self._counted[0] - read, bytes_written=self._counted[1] - written)
