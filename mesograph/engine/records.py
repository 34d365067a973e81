"""Values in files, for checkpoints and for what must outlive a cluster.

A file is a run of records. A record is the raw bytes of a value's arrays and Arrow tables, then its layout in
JSON, then the length of that. A reference to it has its place and its checksum.
"""

import json
import math
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from mesograph.engine.nested import flatten, read_table, table_bytes, unflatten
from mesograph.engine.runner import Held, InMemory
from mesograph.errors import RunError

ALIGNMENT = 64
TRAILER = 8


class Damaged(RunError):
    """A file is missing, or is not what was written."""


class File(Protocol):
    """It lasts for as long as the driver refers to it."""

    name: str
    shared: bool  # whether workers can reach it

    def open(self, mode: str) -> AbstractContextManager[Any]: ...


class Folder(Protocol):
    def file(self, name: str | None = None) -> File:
        """A new file, or the one of this name that an earlier run left."""

    def read_checkpoint(self) -> str | None: ...

    def write_checkpoint(self, text: str | None) -> None:
        """Replace the checkpoint in one step, or delete it."""

    def sweep(self) -> None:
        """Delete the files that nothing refers to any more."""


class Place(NamedTuple):
    offset: int
    size: int
    checksum: int


class Record(NamedTuple):
    file: File
    place: Place

    def content(self) -> NDArray[np.uint8]:
        """The record's bytes, verified."""
        content = np.empty(self.place.size, np.uint8)
        with self.file.open("rb") as stream:
            stream.seek(self.place.offset)
            found = stream.readinto(content.data)
        if found != len(content) or xxhash.xxh3_64_intdigest(content.data) != self.place.checksum:
            raise Damaged(f"The work file {self.file.name} is damaged. Run the job again.")
        return content

    def read(self) -> Any:
        content = self.content()
        length = int.from_bytes(content[-TRAILER:].tobytes(), "little")
        layout, leaves = json.loads(content[-TRAILER - length : -TRAILER].tobytes())
        return unflatten(layout, [_leaf(content, *leaf) for leaf in leaves])


class Stored:
    """A held value that is in a file."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.nbytes = record.place.size

    def get(self) -> Any:
        return self.record.read()

    def __reduce__(self) -> tuple[Any, ...]:
        return (Stored, (self.record,)) if self.record.file.shared else (InMemory, (self.get(),))


def write_records(file: File, values: Iterable[Held[Any]]) -> list[Place]:
    places: list[Place] = []
    records = [_chunks(held.get()) for held in values]
    with file.open("wb") as stream:
        for chunks in records:
            checksum = xxhash.xxh3_64()
            for chunk in chunks:
                checksum.update(chunk)
                stream.write(chunk)
            offset = places[-1].offset + places[-1].size if places else 0
            places.append(Place(offset, sum(map(len, chunks)), checksum.intdigest()))
    return places


def _chunks(value: Any) -> list[Any]:
    leaves: list[Any] = []
    layout = flatten(value, leaves)
    chunks: list[Any] = []
    forms, size = [], 0
    for leaf in leaves:
        data, *form = _raw(leaf)
        forms.append([size, *form])
        chunks += [data, bytes(-len(data) % ALIGNMENT)]
        size += len(data) + len(chunks[-1])
    text = json.dumps([layout, forms]).encode()
    return [*chunks, text, len(text).to_bytes(TRAILER, "little")]


def _raw(leaf: Any) -> tuple[Any, ...]:
    """The bytes of an array or table, then its kind and what else is needed to read it."""
    if isinstance(leaf, pa.Table):
        data = memoryview(table_bytes(leaf))
        return data, "table", len(data)
    if not isinstance(leaf, np.ndarray) or leaf.dtype.kind in "OV":
        raise TypeError(f"{leaf!r:.80} cannot be held in a file: it would need a pickle")
    order: Literal["C", "F"] = "F" if np.isfortran(leaf) else "C"
    return leaf.ravel(order).view(np.uint8).data, "array", leaf.dtype.str, leaf.shape, order


def _leaf(content: NDArray[np.uint8], start: int, kind: str, *form: Any) -> Any:
    if kind == "table":
        return read_table(content[start : start + form[0]])
    dtype, shape, order = form
    return np.frombuffer(content, dtype, math.prod(shape), start).reshape(shape, order=order)
