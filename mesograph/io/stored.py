"""Held values that live in files, so that no process has the only copy.

A file is a run of records. A record is the raw bytes of a value's arrays and Arrow tables, then its layout in
JSON, then the length of that. A reference to it has its place and its checksum.
"""

import json
import math
import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Literal, Self
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import aligned_bytes
from mesograph.engine.nested import flatten, map_leaves, unflatten
from mesograph.engine.runner import Held, InMemory
from mesograph.errors import RunError
from mesograph.io import storage
from mesograph.io.block_cache import cache

ALIGNMENT = 64
TRAILER = 8

# A process has one object for each file and each value, whose lifetime says whether it is still needed.
_files: WeakValueDictionary[str, BlockFile] = WeakValueDictionary()
_references: WeakValueDictionary[int, Any] = WeakValueDictionary()
_registry = threading.RLock()


class BlockFile:
    def __init__(self, url: str) -> None:
        self.url = url
        self.lease: object = None  # in the driver, what keeps its folder from being deleted

    def __reduce__(self) -> tuple[Any, ...]:
        return block_file, (self.url,)


class Stored:
    """A reference to one record. `inner` are the held values that the value itself refers to."""

    def __init__(
        self, key: int, file: BlockFile, offset: int, size: int, checksum: int, inner: Sequence[Held[Any]]
    ) -> None:
        self.key, self.file, self.offset, self.size, self.checksum = key, file, offset, size, checksum
        self.inner = inner

    def __reduce__(self) -> tuple[Any, ...]:
        return reference, (Stored, self.key, self.file, self.offset, self.size, self.checksum, self.inner)

    def get(self) -> Any:
        return cache.fetch(self.key, lambda: (self._load(), self.size))

    def read(self) -> NDArray[np.uint8]:
        """The record's bytes, verified."""
        record = aligned_bytes(self.size)
        with storage.reaching(self.file.url, "read the work file", RunError):
            fs, path = storage.locate(self.file.url)
            with fs.open(path, "rb", cache_type="none") as file:
                file.seek(self.offset)
                found = file.readinto(record.data)
        cache.account.read += found
        if found != self.size or xxhash.xxh3_64_intdigest(record.data) != self.checksum:
            raise RunError(f"The work file {storage.redact(self.file.url)} is damaged. Run the job again.")
        return record

    def _load(self) -> Any:
        record = self.read()
        length = int.from_bytes(record[-TRAILER:].tobytes(), "little")
        layout, leaves = json.loads(record[-TRAILER - length : -TRAILER].tobytes())
        return unflatten(layout, [self._leaf(record, *leaf) for leaf in leaves])

    def _leaf(self, record: NDArray[np.uint8], kind: str, start: int, *form: Any) -> Any:
        if kind == "held":
            return self.inner[start]
        if kind == "table":
            return pa.ipc.open_stream(pa.py_buffer(record[start : start + form[0]])).read_all()
        dtype, shape, order = form
        return np.frombuffer(record, dtype, math.prod(shape), start).reshape(shape, order=order)


class Joined:
    """Arrays end to end, put together once in each process that asks."""

    def __init__(self, key: int, inner: Sequence[Held[Any]]) -> None:
        self.key, self.inner = key, inner

    def __reduce__(self) -> tuple[Any, ...]:
        return reference, (Joined, self.key, self.inner)

    def get(self) -> Any:
        return cache.fetch(self.key, self._load)

    def _load(self) -> tuple[NDArray[Any], int]:
        pieces = [piece.get() for piece in self.inner]
        shape, dtype = (sum(map(len, pieces)), *pieces[0].shape[1:]), np.result_type(*pieces)
        room = aligned_bytes(math.prod(shape) * dtype.itemsize)
        return np.concatenate(pieces, out=room.view(dtype).reshape(shape)), room.nbytes


Written = WeakKeyDictionary[InMemory[Any], Stored]


class FileWriter:
    """Appends values to one new file in `folder`. They can be read once it is closed."""

    def __init__(self, folder: str, written: Written) -> None:
        self.file: BlockFile | None = None  # made by the first value
        self._folder = folder
        self._written = written
        self._closing = ExitStack()
        self._offset = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with storage.reaching(self._folder, "write to the work directory", RunError):
            self._closing.close()

    def store(self, held: Held[Any]) -> Stored | Joined:
        """`held` with everything in files. What is in memory is written only the first time."""
        if isinstance(held, Stored | Joined):
            return held
        if not isinstance(held, InMemory):
            raise TypeError(f"a {type(held).__name__} cannot be held on a cluster or in a checkpoint")
        if held not in self._written:
            self._written[held] = self.put(held.value)
        return self._written[held]

    def put(self, value: Any) -> Stored:
        leaves: list[Any] = []
        layout = flatten(value, leaves)
        inner: list[Held[Any]] = []
        chunks: list[Any] = []
        forms: list[list[Any]] = []
        size = 0
        for leaf in leaves:
            if isinstance(leaf, np.ndarray | pa.Table):
                data, kind, *form = _raw(leaf)
                forms.append([kind, size, *form])
                chunks += [data, bytes(-len(data) % ALIGNMENT)]
                size += len(data) + len(chunks[-1])
            else:
                forms.append(["held", len(inner)])
                inner.append(self.store(leaf))
        text = json.dumps([layout, forms]).encode()
        stored = self._append([*chunks, text, len(text).to_bytes(TRAILER, "little")], inner)
        cache.put(stored.key, value, stored.size)
        return stored

    def _append(self, chunks: list[Any], inner: list[Held[Any]]) -> Stored:
        checksum = xxhash.xxh3_64()
        with storage.reaching(self._folder, "write to the work directory", RunError):
            if self.file is None:
                self.file = block_file(f"{self._folder}/{storage.unique_name()}")
                self._stream = self._closing.enter_context(storage.create_in_folder(self.file.url))
            for chunk in chunks:
                checksum.update(chunk)
                self._stream.write(chunk)
        offset, size = self._offset, sum(map(len, chunks))
        self._offset += size
        cache.account.written += size
        stored: Stored = reference(Stored, new_key(), self.file, offset, size, checksum.intdigest(), inner)
        return stored


def block_file(url: str) -> BlockFile:
    with _registry:
        return _files.setdefault(url, BlockFile(url))


def reference(kind: type[Stored | Joined], key: int, *facts: Any) -> Any:
    with _registry:
        return _references.setdefault(key, kind(key, *facts))


def new_key() -> int:
    return secrets.randbits(63)


def live_keys() -> list[int]:
    """The keys of the values that this process still refers to."""
    with _registry:
        return list(_references)


def records_of(held: Held[Any]) -> Iterator[Stored]:
    """Every record that `held` needs."""
    if isinstance(held, Stored):
        yield held
    for inner in getattr(held, "inner", ()):
        yield from records_of(inner)


def in_memory[T](value: T, written: Written | None = None) -> T:
    """`value` with all that it holds loaded into this process. `written` learns where each came from."""
    loaded = {stored.key: held for held, stored in (written or {}).items()}

    def load(leaf: Any) -> Any:
        if not isinstance(leaf, Stored | Joined):
            return leaf
        if leaf.key not in loaded:
            loaded[leaf.key] = InMemory(map_leaves(load, leaf.get()))
            if written is not None and isinstance(leaf, Stored):
                written[loaded[leaf.key]] = leaf
        return loaded[leaf.key]

    try:
        return map_leaves(load, value)
    finally:
        loaded.clear()  # `load` refers to itself, so this would linger until the next collection


def _raw(leaf: NDArray[Any] | pa.Table) -> tuple[Any, ...]:
    """The bytes of an array or table, then its kind and what else is needed to read it."""
    if isinstance(leaf, np.ndarray):
        if leaf.dtype.kind in "OV":
            raise TypeError(f"an array of {leaf.dtype} cannot be held")
        order: Literal["C", "F"] = "F" if np.isfortran(leaf) else "C"
        return leaf.ravel(order).view(np.uint8).data, "array", leaf.dtype.str, leaf.shape, order
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, leaf.schema) as stream:
        stream.write_table(leaf)
    data = memoryview(sink.getvalue())
    return data, "table", len(data)
