"""What a task is handed, what a worker does with it, and what it leaves for Dask to keep."""

import io
import pickle
import queue
from collections.abc import Buffer, Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pyarrow as pa
from distributed import get_worker
from numpy.typing import NDArray

from mesograph.engine.cluster.allocator import reusing_memory
from mesograph.engine.nested import map_leaves, read_table, size_of, table_bytes
from mesograph.engine.progress import on_compile
from mesograph.engine.records import Record
from mesograph.engine.runner import Held, InMemory
from mesograph.engine.threads import blas

REPORTED_BYTES = 1 << 15  # smaller results go with the news that a task is done, which spares a round trip
ANSWER_SECONDS = 600.0
TOPIC = "mesograph"  # one for all runs, since the scheduler keeps each topic's latest events for good
COMPILING, DONE, WANTED = "compiling", "done", "wanted"

type Bytes = NDArray[np.uint8]

_deliveries: dict[str, queue.SimpleQueue[Bundle]] = {}


class Bundle:
    """The values that one task holds. This is what Dask moves, spills and frees."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values

    def __sizeof__(self) -> int:
        return size_of(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (map_leaves(_leave, self.values),)


class _Stream:
    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def __reduce__(self) -> tuple[Any, ...]:
        return _table_from, (table_bytes(self._table),)


def _leave(leaf: Any) -> Any:
    return _Stream(leaf) if isinstance(leaf, pa.Table) else leaf


def _arrive(values: list[Any]) -> Bundle:
    """Copies. A view would keep all of the buffer that it came in, and may be out of line for the kernels."""
    return Bundle(map_leaves(lambda leaf: leaf.copy("K") if _is_array(leaf) else leaf, values))


def _table_from(content: Buffer) -> pa.Table:
    return read_table(bytes(content))


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind not in "OV"


class Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles a message without its held values, which it lists in `held` and refers to by position.

    `is_held` picks those. It is asked of arrays and tables too, which arrive as they were either way.
    Given `large`, the bytes of large arrays are listed there, and not copied into the pickle.
    """

    def __init__(
        self,
        message: Any,
        held: Sequence[Any],
        is_held: Callable[[Any], bool],
        large: list[Bytes] | None = None,
    ) -> None:
        def is_copied(buffer: pickle.PickleBuffer) -> bool:
            if large is None or buffer.raw().nbytes <= REPORTED_BYTES:
                return True
            large.append(np.frombuffer(buffer.raw(), np.uint8))
            return False

        stream = io.BytesIO()
        super().__init__(stream, protocol=pickle.HIGHEST_PROTOCOL, buffer_callback=is_copied)
        self.held, self._is_held = list(held), is_held
        self._positions = {id(each): position for position, each in enumerate(held)}
        self.dump(message)
        self.pickle = stream.getvalue()
        del self._is_held
        self.clear_memo()

    def reducer_override(self, value: Any) -> Any:
        if not self._is_held(value):
            return (
                _Stream(value).__reduce__()
                if isinstance(value, pa.Table)
                else super().reducer_override(value)
            )
        if isinstance(value, np.ndarray | pa.Table):
            return methodcaller("get"), (InMemory(value),)
        if id(value) not in self._positions:
            self._positions[id(value)] = len(self.held)
            self.held.append(value)
        return _held_at, (self._positions[id(value)],)


def _held_at(position: int) -> Any:
    raise NotImplementedError("`unpack` puts the held value in its place")


def unpack(message: Buffer, held: Sequence[Held[Any]], large: Sequence[Buffer] = ()) -> Any:
    return _Unpacker(message, held, large).load()


class _Unpacker(pickle.Unpickler):
    def __init__(self, message: Buffer, held: Sequence[Held[Any]], large: Sequence[Buffer]) -> None:
        super().__init__(io.BytesIO(message), buffers=large)
        self._held = held

    def find_class(self, module: str, name: str) -> Any:
        wanted = (module, name) == (__name__, _held_at.__name__)
        return self._held.__getitem__ if wanted else super().find_class(module, name)


class Report(NamedTuple):
    """What the driver hears of a task."""

    worker: str
    sizes: list[int]  # of the values in its bundle: the pickled results, and then those that it holds
    results: bytes | None  # if they are small


def run_rows(
    key: str, function: bytes, rows: bytes, inputs: list[tuple[int, int]], *bundles: Bundle
) -> Bundle:
    """Call a round's function for some rows. `inputs` has each held value's bundle, and its place there."""
    worker = get_worker()
    given = [InMemory(bundles[bundle].values[index]) for bundle, index in inputs]
    with blas, reusing_memory(worker), on_compile(partial(worker.log_event, TOPIC, [COMPILING])):
        call = unpack(function, given)
        results = [call(*row) for row in unpack(rows, given)]
    large: list[Bytes] = []
    packed = Packer(results, given, lambda value: isinstance(value, InMemory), large)
    message = [np.frombuffer(packed.pickle, np.uint8), *large]
    values = [message, *(held.get() for held in packed.held[len(given) :])]
    small = packed.pickle if len(packed.pickle) <= REPORTED_BYTES and not large else None
    worker.log_event(TOPIC, [DONE, key, [worker.address, list(map(size_of, values)), small]])
    return Bundle(values)


def adopt(value: Any) -> Bundle:
    return Bundle([value])


def select(indices: list[int], bundle: Bundle) -> Bundle:
    return Bundle([bundle.values[index] for index in indices])


def provide(key: str, records: bytes, earlier: tuple[Any, list[int]] | None) -> Bundle:
    """Values that depend on no task: from their records, or else from the driver.

    Just after they were saved, they are still on this worker, under an `earlier` key.
    """
    worker = get_worker()
    if earlier is not None and (bundle := worker.data.get(earlier[0])) is not None:
        return select(earlier[1], bundle)
    saved: list[Record] = pickle.loads(records)
    if saved:
        return Bundle([record.read() for record in saved])
    delivery = _deliveries[key] = queue.SimpleQueue[Bundle]()
    try:
        worker.log_event(TOPIC, [WANTED, key, worker.address])
        return delivery.get(timeout=ANSWER_SECONDS)
    finally:
        _deliveries.pop(key, None)


def deliver(key: str, bundle: Bundle) -> None:
    if (delivery := _deliveries.get(key)) is not None:
        delivery.put(bundle)
