"""Rounds on a Dask cluster.

A task calls the round's function for a few rows, and what they hold is its future's value. Later tasks depend
on those futures, so Dask moves the values, spills them, frees them, and computes them again if they are lost.
"""

import asyncio
import concurrent.futures
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import batched
from typing import Any, cast

import dask
import numpy as np
import pyarrow as pa
from dask.core import flatten
from dask.local import nested_get
from distributed import KilledWorker
from distributed.comm import CommClosedError
from numpy.typing import NDArray

from mesograph.engine.cluster import tasks
from mesograph.engine.cluster.futures import (
    Joined,
    Output,
    Remote,
    TaskGraph,
    by_output,
    concatenated,
    is_reference,
)
from mesograph.engine.cluster.workers import MORE_MEMORY, Workers
from mesograph.engine.nested import leaves_of, map_leaves, size_of
from mesograph.engine.progress import COMPILING, Progress
from mesograph.engine.records import Folder, Stored, write_records
from mesograph.engine.runner import Held, InMemory, Runner, shares
from mesograph.engine.threads import ThreadRunner
from mesograph.errors import RunError

# A task's inputs must all be in memory at once: at most so many rows, and this share of its thread's memory.
MOST_ROWS, TASK_SHARE, NO_LIMIT = 4, 0.1, 1 << 40
LIGHT_BYTES = 1 << 26  # of a thread's rows
LARGEST_INLINE_BYTES, INLINE_BYTES = 1 << 16, 1 << 21  # of one value in a task, and of all in a round
REPLICA_SHARE = 0.15  # of a worker's memory. Dask may count a replica twice, with what it was made of.
WATCH_SECONDS = 2.0
LOST = (concurrent.futures.CancelledError, asyncio.CancelledError, CommClosedError)

type Batch = tuple[str, Sequence[tuple[Any, ...]]]  # a worker, and the rows of one task


class ClusterRunner(ThreadRunner):
    """`keeping` opens the folder for values that must outlive the cluster."""

    alone_below = 1 << 22
    shares_memory = False

    def __init__(
        self, workers: Workers, keeping: Callable[[], Folder], progress: Progress | None = None
    ) -> None:
        super().__init__(len(workers.threads), progress)
        self.workers, self._keeping = workers, keeping
        self._rounds = 0
        self._graph = TaskGraph(workers.client, self._fetch_one, self.count)
        self._graph.channel.on_compile[:] = [partial(self.say, COMPILING)] if progress else []

    def map[T](self, function: Callable[..., T], *columns: Iterable[Any]) -> list[T]:
        """Each thread gets consecutive rows: unless they are light, in several tasks."""
        rows = list(zip(*columns, strict=True))
        self._refresh(WATCH_SECONDS)
        threads, weight = self.workers.threads, size_of(rows)
        # An adaptive cluster grows only when it has more tasks than threads, but each costs the scheduler.
        light = 0 < weight <= LIGHT_BYTES * len(threads)
        wanted = len(rows) if light else min(MOST_ROWS, math.ceil(math.sqrt(len(rows) / len(threads))))
        size = min(wanted, int(len(rows) * self._task_bytes() / (weight or 1))) or 1
        batches = [
            (worker, batch)
            for worker, share in zip(threads, shares(rows, len(threads)), strict=True)
            for batch in batched(share, size, strict=False)
        ]
        return self._round(function, batches)

    def per_thread[T](self, blocks: Sequence[T]) -> list[Sequence[T]]:
        """Several for each thread, where one would leave Dask nothing to spill."""
        each = math.ceil(size_of(list(blocks)) / self.threads / self._task_bytes()) or 1
        return [share for share in shares(blocks, each * self.threads) if share]

    def separate(self, groups: Iterable[Any]) -> None:
        """All at once, or each round would have Dask load a spilled output again for a few of its values."""
        for group in groups:
            self._graph.narrow(list(filter(self.has_lineage, leaves_of(group))), None)

    def join(self, pieces: Sequence[Held[NDArray[Any]]]) -> Held[NDArray[Any]]:
        return pieces[0] if len(pieces) == 1 else Joined(pieces, concatenated)

    def replicate[T](self, values: Sequence[Held[T]]) -> Held[list[T]] | None:
        room = REPLICA_SHARE * min(limit or 0 for limit, _ in self.worker_sizes())
        return Joined(values, list) if self.threads > 1 and size_of(list(values)) <= room else None

    def adopt(self, parts: Sequence[Any]) -> list[Held[Any]]:
        with self.workers.connected():
            bundles = self.workers.client.compute([dask.delayed(tasks.adopt)(part) for part in parts])
        self._wait(partial(_finish, bundles))
        self.count(rounds=1)
        anywhere = self.workers.threads[0]
        return [self._graph.remote(Output(each.key, anywhere, [0], frozenset(), each), 0) for each in bundles]

    @contextmanager
    def scheduler(self) -> Iterator[None]:
        with dask.config.set(scheduler=self._get):
            yield

    def in_one_place[T](self, job: Callable[[Runner], T]) -> T:
        with self.stage("on one worker"):
            ((result, seconds),) = self.map(_run_alone, [job])
        self.seconds["on one worker"] -= sum(seconds.values())
        self.seconds |= seconds
        return cast(T, result)

    def take_over[T](self, value: T) -> T:
        return value  # it goes to the workers when a round first needs it

    def has_lineage(self, value: Any) -> bool:
        return isinstance(value, Remote)

    def keep[T](self, value: T) -> T:
        remote = list(filter(self.has_lineage, leaves_of(value)))
        self.save(remote, self._keeping())
        stored = {held: Stored(self.records[held]) for held in remote}
        self._graph.channel.placed.update({kept: held for held, kept in stored.items()})
        return map_leaves(lambda leaf: stored[leaf] if self.has_lineage(leaf) else leaf, value)

    def save(self, values: Iterable[Held[Any]], folder: Folder) -> None:
        """The workers' values come back as tasks that depend on no other, which cuts their lineage."""
        unsaved = self.unsaved(values)
        super().save([held for held in unsaved if not isinstance(held, Remote)], folder)
        groups = list(by_output([held for held in unsaved if isinstance(held, Remote)]).values())
        files = [folder.file() for _ in groups]
        if all(file.shared for file in files):
            batches = [
                (each[0].output.worker, [(file, each)]) for file, each in zip(files, groups, strict=True)
            ]
            written = self._round(write_records, batches)
        else:
            written = [
                write_records(file, map(InMemory, self._fetch(each)))
                for file, each in zip(files, groups, strict=True)
            ]
        for file, group, places in zip(files, groups, written, strict=True):
            self._note_saved(group, file, places)
        renewed = [
            self._graph.add_source(
                [Stored(self.records[held]) for held in group], group[0].output.worker, group
            )
            for group in groups
        ]
        self._complete([group[0].output for group in renewed])
        for group, new in zip(groups, renewed, strict=True):
            for held, root in zip(group, new, strict=True):
                held.output, held.index = root.output, root.index

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._refresh(WATCH_SECONDS / 4)
        outer, self._graph.stage = self._graph.stage, name
        with super().stage(name):
            yield
        self._graph.stage = outer

    def describe(self) -> dict[str, Any]:
        return {"kind": "cluster", "workers": len(set(self.workers.threads)), "threads": self.threads}

    def worker_sizes(self) -> list[tuple[int | None, int]]:
        return [(facts["memory_limit"], facts["nthreads"]) for facts in self.workers.facts.values()]

    def _task_bytes(self) -> float:
        return TASK_SHARE * min((limit or NO_LIMIT) / threads for limit, threads in self.worker_sizes())

    def _refresh(self, after: float) -> None:
        self.workers.refresh(after)
        self.threads = len(self.workers.threads)

    def _round[T](self, function: Callable[..., T], batches: Sequence[Batch]) -> list[T]:
        if not batches:
            return []
        allowance = INLINE_BYTES

        def is_held(value: Any) -> bool:
            nonlocal allowance
            if type(value) not in (InMemory, np.ndarray, pa.Table):
                return is_reference(value)
            if (size := value.nbytes) > min(LARGEST_INLINE_BYTES, allowance):
                return True
            allowance -= size * (type(value) is not InMemory)  # its arrays are asked about in their turn
            return False

        common = tasks.Packer(function, [], is_held)
        packed = [tasks.Packer(rows, common.held, is_held) for _, rows in batches]
        # The first task's worker is sent what all share, and passes it on, so they take turns at being first.
        turn, outputs = self._rounds % len(batches), {}
        for at in [*range(turn, len(batches)), *range(turn)]:
            worker, rows = batches[at][0], packed[at]
            outputs[at] = self._graph.add_rows(_name(function), worker, common.pickle, rows.pickle, rows.held)
        self._rounds += 1
        self.count(rounds=1)
        in_order = [outputs[at] for at in range(len(batches))]
        results = []
        for output, (message, *large), rows in zip(in_order, self._results(in_order), packed, strict=True):
            made = [self._graph.remote(output, index) for index in range(1, len(output.sizes))]
            results += tasks.unpack(message, [*rows.held, *made], large)
        return results

    def _results(self, outputs: Sequence[Output]) -> list[Any]:
        """Run these tasks, and return each one's results: a pickle, and the bytes of its large arrays."""
        heard = self._graph.channel.reports
        heard.update((output.key, None) for output in outputs)
        try:
            self._complete(outputs)
        finally:
            news = [heard.pop(output.key) for output in outputs]
        reports = [tasks.Report(*each) for each in news]
        if any(report.worker != output.worker for output, report in zip(outputs, reports, strict=True)):
            self._refresh(0)
        large = []
        for output, report in zip(outputs, reports, strict=True):
            output.worker, output.copies, output.sizes = report.worker, {report.worker}, report.sizes
            self.count(bytes_sent=len(report.results or b""))
            large += [] if report.results else [self._graph.remote(output, 0)]
        fetched = iter(self._fetch(large))
        return [[report.results] if report.results else next(fetched) for report in reports]

    def _fetch(self, values: Sequence[Remote]) -> list[Any]:
        if not values:
            return []
        self._graph.narrow(values, None)
        outputs = list(by_output(values))
        self._complete(outputs)
        self.count(bytes_sent=sum(sum(output.sizes) for output in outputs))
        bundles = dict(zip(outputs, self._gather([output.future for output in outputs]), strict=True))
        return [bundles[each.output].values[each.index] for each in values]

    def _fetch_one(self, value: Remote) -> Any:
        return self._fetch([value])[0]

    def _complete(self, outputs: Sequence[Output]) -> None:
        async def submit_and_finish() -> None:
            await self._graph.submit()
            await _finish([output.future for output in outputs])

        if outputs:
            self._wait(submit_and_finish)

    def _gather(self, futures: list[Any]) -> list[Any]:
        gather = partial(self.workers.client.gather, futures, direct=self._graph.direct)
        return cast(list[Any], self._wait(gather))

    def _get(self, graph: Any, keys: list[Any], **options: Any) -> Any:
        """The client's own `get` would wait for ever once the workers are gone."""
        flat = list(flatten(keys))
        with self.workers.connected():
            futures = self.workers.client.get(graph, flat, sync=False, **options)
        self._wait(partial(_finish, futures))
        return nested_get(keys, dict(zip(flat, self._gather(futures), strict=True)))

    def _wait[T](self, start: Callable[[], Awaitable[T]]) -> T:
        """Run something on the client's event loop, and watch the workers meanwhile."""

        async def run() -> T:
            return await start()

        with self.workers.connected():
            running = asyncio.run_coroutine_threadsafe(run(), self.workers.client.loop.asyncio_loop)
        try:
            moving = time.monotonic()
            while not concurrent.futures.wait([running], WATCH_SECONDS).done:
                self.workers.refresh()
                for address in self.workers.silent():
                    self.say(f"The worker at {address} is silent. Waiting for it, or for Dask to drop it.")
                moving = self.workers.check_stall(moving)
            return running.result()
        except KilledWorker as error:
            raise RunError(
                f"Workers kept dying on one step of `{self._stage}`, which usually means too little "
                f"memory. {MORE_MEMORY}"
            ) from error
        except LOST as error:
            raise RunError(self.workers.lost()) from error
        finally:
            running.cancel()


async def _finish(futures: list[Any]) -> None:
    """After a failure too, wait for all: the others would write on while we clear up."""
    for future in futures:
        await future.exception()
    if failed := [future for future in futures if future.status in ("error", "cancelled")]:
        error = await failed[0].exception() or concurrent.futures.CancelledError()
        for future in futures:  # the client would keep the error, and through its traceback the whole graph
            future.release()
        raise error


def _run_alone[T](job: Callable[[Runner], T]) -> tuple[T, dict[str, float]]:
    runner = Runner()
    return job(runner), runner.seconds


def _name(function: Callable[..., Any]) -> str:
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__name__", "round").strip("<>")
