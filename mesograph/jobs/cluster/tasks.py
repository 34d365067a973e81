"""What travels to a worker for one thread of a round, and what the worker does with it."""

import io
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import psutil
import pyarrow as pa
lazy from distributed import get_worker

from mesograph.engine.progress import on_compile
from mesograph.engine.runner import InMemory, Runner
from mesograph.io import storage
from mesograph.io.block_cache import cache
from mesograph.io.stored import BlockFile, FileWriter, Stored, Written
from mesograph.jobs.cluster.threads import SingleThreadedBlas

COMPILING_TOPIC = "mesograph-compiling"
IDLE_WORKER_BYTES = 350 << 20
CACHE_SHARE = 0.5  # of a worker's memory limit, less what it takes when idle
CROWDED_SHARE = 0.7  # Dask stops giving a worker tasks at 0.8
LARGEST_INLINE_BYTES = 1 << 18

_blas = SingleThreadedBlas()


class Round(NamedTuple):
    """What all the threads of a round have in common."""

    owner: str
    number: int
    folder: str
    live: list[int]
    function: bytes


class TaskReport(NamedTuple):
    results: list[bytes]
    file: BlockFile | None
    read: int
    written: int
    worker: str


class Packer:
    """Pickles messages between the driver and workers, in which what is held goes by way of a file.

    So do arrays and tables once they are large or have used up the `allowance`, to spare the scheduler.
    """

    def __init__(self, writer: FileWriter, allowance: int | None = None) -> None:
        self._writer = writer
        self._allowance = allowance
        self._bulky: dict[int, tuple[Any, Stored]] = {}
        self.stored: list[Any] = []  # these must outlive the round

    def pack(self, value: Any) -> bytes:
        message = io.BytesIO()
        _Pickler(message, self._reduce).dump(value)
        return message.getvalue()

    def _reduce(self, value: Any) -> Any:
        if isinstance(value, InMemory):
            self.stored.append(self._writer.store(value))
            return self.stored[-1].__reduce__()
        plain = isinstance(value, pa.Table) or (type(value) is np.ndarray and value.dtype.kind not in "OV")
        if self._allowance is None or not plain:
            return None
        # Pickling a slice of a table takes all of its buffers.
        size = value.nbytes if isinstance(value, np.ndarray) else value.get_total_buffer_size()
        if size <= min(LARGEST_INLINE_BYTES, self._allowance):
            self._allowance -= size
            return None
        if id(value) not in self._bulky:
            self._bulky[id(value)] = value, self._writer.put(value)
        return Stored.get, (self._bulky[id(value)][1],)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, reduce: Callable[[Any], Any]) -> None:
        super().__init__(file, protocol=pickle.HIGHEST_PROTOCOL)
        self._reduce = reduce

    def reducer_override(self, value: Any) -> Any:
        return self._reduce(value) or super().reducer_override(value)


def run_task(common: bytes, rows: list[bytes]) -> bytes:
    worker = get_worker()
    limit = worker.memory_manager.memory_limit or psutil.virtual_memory().total
    order: Round = pickle.loads(common)
    capacity = int(CACHE_SHARE * max(0, limit - IDLE_WORKER_BYTES))
    cache.begin_round(order.owner, order.number, set(order.live), capacity)
    account = cache.account
    account.read = account.written = 0
    function = pickle.loads(order.function)
    _blas.hold()
    announce = partial(worker.log_event, COMPILING_TOPIC, None)
    make_room = partial(_make_room, worker.monitor.get_process_memory, limit)
    results = []
    with FileWriter(order.folder, Written()) as writer, on_compile(announce):
        for result in function(_unpacked(rows, make_room)):
            results.append(Packer(writer).pack(result))
    report = TaskReport(results, writer.file, account.read, account.written, worker.address)
    return pickle.dumps(report, pickle.HIGHEST_PROTOCOL)


def run_alone[T](job: Callable[[Runner], T]) -> tuple[T, dict[str, float]]:
    runner = Runner()
    return job(runner), runner.seconds


def keep(folder: str, value: Any) -> bytes:
    """Write the result of some other Dask task to the work directory."""
    with FileWriter(folder, Written()) as writer:
        return Packer(writer).pack(InMemory(value))


def end_run(owner: str) -> None:
    cache.forget(owner)
    _blas.release()
    pa.default_memory_pool().release_unused()


def probe(folder: str, needed: list[str]) -> str | None:
    """What stops this worker from using the run's storage, if anything."""
    try:
        for url in needed:
            if not storage.exists(url):
                return f"cannot see {url}"
        name = f"{folder}/{storage.unique_name()}"
        storage.write_text(name, "")
        storage.remove(name)
    except Exception as error:
        return f"cannot use the storage ({error})"
    return None


def _unpacked(rows: list[bytes], make_room: Callable[[], None]) -> Iterator[Any]:
    for row in rows:
        make_room()
        yield pickle.loads(row)
    make_room()


def _make_room(used: Callable[[], int], limit: int) -> None:
    """Give up cached blocks when everything else in this process has left less room than was planned."""
    if used() > CROWDED_SHARE * limit:
        pa.default_memory_pool().release_unused()
        cache.shrink(cache.size - (used() - int(CROWDED_SHARE * limit)))
