"""Held values as Dask futures, and the task graphs that make and use them."""

import asyncio
import math
import operator
import pickle
import pkgutil
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from distributed import Scheduler

from mesograph.engine.buffers import aligned_bytes
from mesograph.engine.cluster import tasks
from mesograph.engine.records import Stored
from mesograph.engine.runner import Held, InMemory, hold

# Values that a task does not want are left behind once they come to this many bytes: on another worker, to
# save sending them, and on its own, so that Dask can spill them.
UNWANTED_ELSEWHERE, UNWANTED_NEARBY = 1 << 20, 1 << 25
SCATTER_SECONDS = 0.05  # to find the worker. With 0, a direct scatter gives up before it has looked.

_keys = count()
_sources: WeakValueDictionary[str, Source] = WeakValueDictionary()


class Source(list[Held[Any]]):
    """The values of a task that depends on no other. The driver keeps them while any derive from them."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def bundle(self) -> tasks.Bundle:
        return tasks.Bundle([held.get() for held in self])


class Output:
    """One task's bundle of values. Dask keeps it for as long as the driver refers to this."""

    def __init__(
        self, key: str, worker: str, sizes: list[int], sources: frozenset[Source], future: Any = None
    ) -> None:
        self.key, self.worker, self.sizes, self.sources = key, worker, sizes, sources
        self.copies = {worker}
        self.future = future  # none until it is submitted

    @property
    def is_usable(self) -> bool:
        return self.future is not None and self.future.status not in ("cancelled", "error")


class Remote:
    """A value that the workers hold."""

    def __init__(self, output: Output, index: int, fetch: Callable[[Remote], Any]) -> None:
        self.output, self.index, self._fetch = output, index, fetch

    @property
    def nbytes(self) -> int:
        return self.output.sizes[self.index]

    def get(self) -> Any:
        return self._fetch(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return InMemory, (self.get(),)


class Joined:
    """Pieces that are put together once on each worker that asks."""

    def __init__(self, pieces: Sequence[Held[Any]], combine: Callable[[list[Any]], Any]) -> None:
        self.pieces, self.combine = pieces, combine
        self.on_worker: dict[str, Remote] = {}

    def get(self) -> Any:
        return self.combine([piece.get() for piece in self.pieces])


class Channel(NamedTuple):
    """What one client has on its cluster, and what its tasks have told it."""

    placed: WeakKeyDictionary[Held[Any], Remote]  # the workers' copies of values in files or in this process
    reports: dict[str, Any]  # by key, for the tasks that a round is waiting for
    on_compile: list[Callable[[], None]]


_channels: WeakKeyDictionary[Any, Channel] = WeakKeyDictionary()


def channel_of(client: Any) -> Channel:
    """It outlasts a run, since a worker that replaces a lost one may ask for a graph's blocks at any time."""
    if client not in _channels:
        _channels[client] = channel = Channel(WeakKeyDictionary(), {}, [])

        def hear(event: tuple[float, Any]) -> None:
            match event[1]:
                case [tasks.DONE, key, report] if key in channel.reports:
                    channel.reports[key] = report
                case [tasks.WANTED, key, worker] if (source := _sources.get(key)) is not None:
                    client.loop.add_callback(_deliver, client, key, source, worker)
                case [tasks.COMPILING]:
                    for listener in channel.on_compile:
                        listener()

        client.subscribe_topic(tasks.TOPIC, hear)
    return _channels[client]


async def _deliver(client: Any, key: str, source: Source, worker: str) -> None:
    bundle = await asyncio.to_thread(source.bundle)
    await client.run(tasks.deliver, key, bundle, workers=[worker], on_error="ignore")


def on_workers(values: Sequence[Held[Any]], client: Any) -> list[Remote] | None:
    """Where workers hold these values, if they hold all: in the present run, or for `client` since one."""
    placed = _channels[client].placed if client is not None and client in _channels else {}
    found = [placed.get(held) if isinstance(held, Stored) else held for held in values]
    remote = [each for each in found if isinstance(each, Remote) and each.output.is_usable]
    return remote if len(remote) == len(values) else None


class TaskGraph:
    """The tasks that are still to be submitted. Each is pinned softly, so Dask may run it elsewhere."""

    def __init__(self, client: Any, fetch: Callable[[Remote], Any], count: Callable[..., None]) -> None:
        self._client, self._fetch, self._count = client, fetch, count
        self.channel = channel_of(client)
        self.stage = "other"
        # Workers may be out of a client's reach, but not where their scheduler is in its own process.
        beside = isinstance(getattr(client.cluster, "scheduler", None), Scheduler)
        self.direct: bool | None = True if beside and client.direct_to_workers is None else None
        self._run = uuid.uuid4().hex
        self._tasks: defaultdict[tuple[str, int], dict[str, Task]] = defaultdict(
            dict
        )  # by worker and priority
        self._parted: dict[str, int] = {}  # a priority for each output that is selected from
        self._outputs: WeakValueDictionary[str, Output] = WeakValueDictionary()
        self._inputs: dict[str, Any] = {}  # their futures, which must last until the tasks are submitted
        self._to_send: defaultdict[str, dict[str, tasks.Bundle]] = defaultdict(dict)

    def add_rows(self, name: str, worker: str, function: bytes, rows: bytes, held: Sequence[Any]) -> Output:
        inputs = [self._remote(each, worker) for each in held]
        self.narrow(inputs, worker)
        outputs = {each.output: None for each in inputs}
        position = {output: at for at, output in enumerate(outputs)}
        places = [(position[each.output], each.index) for each in inputs]
        key = self._key(name)
        self._count(bytes_sent=len(function) + len(rows))
        return self._add(key, worker, [], tasks.run_rows, [key, function, rows, places], *outputs)

    def add_source(
        self, values: Sequence[Held[Any]], worker: str, earlier: Sequence[Remote] = ()
    ) -> list[Remote]:
        """Values of the driver's or of files. `earlier` are their present copies, all in one output."""
        key, source = self._key("provide"), Source(values)
        _sources[key] = source
        records = [held.record for held in values if isinstance(held, Stored) and held.record.file.shared]
        sizes = [getattr(held, "nbytes", 0) for held in values]
        hint = (earlier[0].output.key, [each.index for each in earlier]) if earlier else None
        output = self._add(key, worker, sizes, tasks.provide, [key, pickle.dumps(records), hint])
        output.sources = frozenset([source])
        if not earlier:
            self._count(**{"bytes_read" if records else "bytes_sent": sum(sizes)})
            if isinstance(values[0], InMemory):
                self._to_send[worker][key] = source.bundle()
        return [self.remote(output, index) for index in range(len(values))]

    def _add_selection(self, values: Sequence[Remote]) -> None:
        """Move these values of one output to an output of their own, on the same worker."""
        whole = values[0].output
        sizes, indices = [each.nbytes for each in values], [each.index for each in values]
        # One output's selections run together, and first, so that Dask loads it once and then frees it.
        priority = self._parted.setdefault(whole.key, 1 + len(self._parted))
        part = self._add(
            self._key("select"), whole.worker, sizes, tasks.select, [indices], whole, priority=priority
        )
        for index, each in enumerate(values):
            each.output, each.index = part, index

    def remote(self, output: Output, index: int) -> Remote:
        return Remote(output, index, self._fetch)

    async def submit(self) -> None:
        """Scattering is the quick way to run `provide`, and where it fails Dask runs the task itself."""
        if not self._tasks:
            return
        to_send, self._to_send = self._to_send, defaultdict(dict)
        scatter = partial(self._client.scatter, direct=self.direct, timeout=SCATTER_SECONDS)
        sent = await asyncio.gather(
            *(scatter(bundles, workers=[worker]) for worker, bundles in to_send.items()),
            return_exceptions=True,
        )
        layers = {
            f"{worker} {priority}": MaterializedLayer(each, {"workers": [worker], "priority": priority})
            for (worker, priority), each in self._tasks.items()
        }
        graph = HighLevelGraph(layers, {name: set() for name in layers})
        wanted = dict(self._outputs)
        futures = self._client.get(graph, list(wanted), sync=False, allow_other_workers=True)
        for output, future in zip(wanted.values(), futures, strict=True):
            output.future = future
        for done in (sent, self._tasks, self._outputs, self._inputs, self._parted):
            done.clear()

    def _key(self, name: str) -> str:
        """Dask's dashboard groups tasks by the words that their keys start with."""
        words = f"mesograph {self.stage} {name}".replace("_", " ").split()
        return "-".join([*words, f"0{self._run}", str(next(_keys))])

    def _add(
        self,
        key: str,
        worker: str,
        sizes: list[int],
        function: Any,
        arguments: list[Any],
        *inputs: Output,
        priority: int = 0,
    ) -> Output:
        # The function goes by name, so that the scheduler need not have this package.
        named = Task(None, pkgutil.resolve_name, f"{function.__module__}:{function.__name__}")
        self._tasks[worker, priority][key] = Task(
            key, operator.call, named, *arguments, *(TaskRef(i.key) for i in inputs)
        )
        self._inputs |= {each.key: each.future for each in inputs}
        self._count(bytes_sent=sum(sum(each.sizes) for each in inputs if worker not in each.copies))
        for each in inputs:
            each.copies.add(worker)
        sources = frozenset().union(*(each.sources for each in inputs))
        self._outputs[key] = output = Output(key, worker, sizes, sources)
        return output

    def _remote(self, held: Any, worker: str) -> Remote:
        if isinstance(held, Remote):
            return held
        if isinstance(held, Joined):
            if worker not in held.on_worker:
                rows = tasks.Packer([(held.combine, held.pieces)], [], is_reference)
                output = self.add_rows("join", worker, pickle.dumps(_join), rows.pickle, rows.held)
                output.sizes = [0, sum(getattr(piece, "nbytes", 0) for piece in held.pieces)]
                held.on_worker[worker] = self.remote(output, 1)
            return held.on_worker[worker]
        known = self.channel.placed.get(held)
        if known is None or not (known.output.key in self._outputs or known.output.is_usable):
            # The source must not refer to `held`, whose end lets Dask free the workers' copies.
            twin = Stored(held.record) if isinstance(held, Stored) else InMemory(held.get())
            (self.channel.placed[held],) = self.add_source([twin], worker)
        return self.channel.placed[held]

    def narrow(self, inputs: Sequence[Remote], worker: str | None) -> None:
        """Part these values from the others in their outputs, where that pays for a task on `worker`."""
        groups = by_output(inputs)
        # Where all workers exchange with all, they send side by side, but one scheduler has every selection.
        senders = 1 if worker is None else len({output.worker for output in groups}) or 1
        elsewhere = min(UNWANTED_ELSEWHERE * senders, UNWANTED_NEARBY // senders)
        for output, values in groups.items():
            wanted = sum(each.nbytes for each in values)
            allowed = UNWANTED_NEARBY if worker in output.copies else elsewhere
            if sum(output.sizes) - wanted > max(allowed, wanted // 2):
                self._add_selection(values)


def by_output(values: Sequence[Remote]) -> dict[Output, list[Remote]]:
    groups = defaultdict(list)
    for each in dict.fromkeys(values):
        groups[each.output].append(each)
    return groups


def is_reference(value: Any) -> bool:
    return isinstance(value, Remote | Joined | Stored | InMemory)


def _join(combine: Callable[[list[Any]], Any], pieces: Sequence[Held[Any]]) -> Held[Any]:
    return hold(combine([piece.get() for piece in pieces]))


def concatenated(arrays: list[Any]) -> Any:
    shape, dtype = (sum(map(len, arrays)), *arrays[0].shape[1:]), np.result_type(*arrays)
    room = aligned_bytes(math.prod(shape) * dtype.itemsize)
    return np.concatenate(arrays, out=room.view(dtype).reshape(shape))
