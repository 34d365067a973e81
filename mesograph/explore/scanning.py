"""Finding and fetching rows of a result's tables, a row group and a column at a time."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts
from mesograph.distributed_algos.arrow import as_arrow, as_numpy
from mesograph.distributed_algos.graph.ids import comparable
from mesograph.io.results.tables import ParquetPart, integer_ranges

BATCH_ROWS = 1 << 14
NAMES = ("node", "label")
# Each thread holds a row group's columns, so more would cost memory.
THREADS = ThreadPoolExecutor(min(os.process_cpu_count() or 1, 4), "scan")


class KeptNames:
    """Ids and labels, which are by far the slowest to decode, stay in memory while there is room.

    None is dropped for another: every scan goes through them in the same order, and would always miss.
    """

    def __init__(self, room: int) -> None:
        self.columns: dict[tuple[str, int, str], pa.ChunkedArray] = {}
        self.room = room  # bytes
        self.lock = threading.Lock()

    def offer(self, key: tuple[str, int, str], column: pa.ChunkedArray) -> None:
        with self.lock:
            if key[2] in NAMES and key not in self.columns and column.nbytes <= self.room:
                self.room -= column.nbytes
                # A copy, since the reader's buffers have room to spare.
                self.columns[key] = pa.chunked_array([pa.concat_arrays(column.chunks)])


class RowGroup(NamedTuple):
    part: ParquetPart
    number: int
    rows: int
    ranges: dict[str, tuple[int, int]]  # the least and greatest value of each column of integers
    kept: KeptNames

    def read(self, columns: Sequence[str], rows: Counts | None = None) -> dict[str, pa.ChunkedArray]:
        """These columns, at all rows or at some ascending ones."""
        keys = {name: (self.part.url, self.number, name) for name in columns}
        found = {name: self.kept.columns[key] for name, key in keys.items() if key in self.kept.columns}
        if rows is not None:
            found = {name: column.take(as_arrow(rows)) for name, column in found.items()}
        if stored := [name for name in columns if name not in found]:
            table = self._whole(stored) if rows is None else self._some(rows, stored)
            found |= {name: table[name] for name in stored}
            for name in stored if rows is None else ():
                self.kept.offer(keys[name], table[name])
        return found

    def _whole(self, columns: Sequence[str]) -> pa.Table:
        return self.part.reading(lambda file: file.read_row_group(self.number, columns, use_threads=False))

    def _some(self, rows: Counts, columns: Sequence[str]) -> pa.Table:
        """Nothing is decoded beyond the last of the rows."""

        def take(reader: Any) -> pa.Table:
            taken, first = [], 0
            for batch in reader.iter_batches(BATCH_ROWS, [self.number], columns, use_threads=False):
                start, stop = np.searchsorted(rows, [first, first + len(batch)])
                taken.append(batch.take(as_arrow(rows[start:stop] - first)))
                first += len(batch)
                if stop == len(rows):
                    break
            return pa.Table.from_batches(taken).combine_chunks()

        return self.part.reading(take)


class Picked(NamedTuple):
    """Some rows of a row group."""

    group: RowGroup
    rows: Counts | None = None  # ascending; None for all of them
    beside: pa.Table | None = None  # their values in columns from elsewhere

    @property
    def size(self) -> int:
        return self.group.rows if self.rows is None else len(self.rows)

    def fetch(self, columns: Sequence[str]) -> pa.Table:
        beside = self.beside
        found = {} if beside is None else dict(zip(beside.column_names, beside.columns, strict=True))
        found |= self.group.read([name for name in columns if name not in found], self.rows)
        return pa.Table.from_arrays([found[name] for name in columns], list(columns))

    def only(self, places: Counts) -> Picked:
        """Those at these ascending places among the picked."""
        beside = None if self.beside is None else self.beside.take(as_arrow(places))
        return Picked(self.group, places if self.rows is None else self.rows[places], beside)


class StoredTable:
    """One table of a result. Its rows stay in its files until they are asked for."""

    def __init__(self, parts: Sequence[ParquetPart], kept_bytes: int = 0) -> None:
        kept = KeptNames(kept_bytes)
        self.groups: list[RowGroup] = []
        for part in parts:
            self.schema, metadata = part.reading(lambda reader: (reader.schema_arrow, reader.metadata))
            footers = map(metadata.row_group, range(metadata.num_row_groups))
            self.groups += [
                RowGroup(part, number, footer.num_rows, integer_ranges(footer), kept)
                for number, footer in enumerate(footers)
                if footer.num_rows
            ]

    def having(self, *columns: str) -> list[str]:
        return [name for name in columns if name in self.schema.names]

    def where(self, **wanted: Any) -> list[Picked]:
        """The rows in which each named column has this value, or one in this Arrow array."""
        return [picked for picked in each(partial(pick, wanted), self.groups) if picked.size]

    def fetch(self, picked: Sequence[Picked], columns: Sequence[str]) -> pa.Table:
        if not picked:
            return pa.Table.from_batches([], pa.schema([self.schema.field(name) for name in columns]))
        return pa.concat_tables(each(lambda rows: rows.fetch(columns), picked))

    def select(self, columns: Sequence[str] | None = None, /, **wanted: Any) -> pa.Table:
        return self.fetch(self.where(**wanted), columns or self.schema.names)


def each[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    return list(THREADS.map(function, items))


def pick(wanted: dict[str, Any], group: RowGroup) -> Picked:
    """The rows of one row group that `StoredTable.where` asks for."""
    nothing, open_questions = Picked(group, np.empty(0, np.int64)), {}
    for name, values in wanted.items():
        values = as_arrow(np.array([values])) if isinstance(values, int) else values
        if not len(values):
            return nothing
        if name in group.ranges:
            numbers, (least, greatest) = as_numpy(values), group.ranges[name]
            values = as_arrow(numbers[(numbers >= least) & (numbers <= greatest)])
            if not len(values):
                return nothing
            if least == greatest:
                continue
        open_questions[name] = values
    picked = Picked(group)
    for name, values in open_questions.items():
        column = comparable(picked.fetch([name])[0])
        values = values.cast(column.type)
        matches = pc.equal(column, values[0]) if len(values) == 1 else pc.is_in(column, values)
        picked = picked.only(places_of(matches))
        if not picked.size:
            break
    return picked


def places_of(flags: pa.Array | pa.ChunkedArray) -> Counts:
    return as_numpy(pc.indices_nonzero(flags)).astype(np.int32)
