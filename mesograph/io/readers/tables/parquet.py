"""Parquet files, folders and hive partitions. A part is a run of row groups."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.parquet as pq

from mesograph.distributed_algos.arrow import as_arrow
from mesograph.distributed_algos.graph.ids import value_type
from mesograph.errors import InputError
from mesograph.io.readers.columns import Columns, labels_of, unused
from mesograph.io.readers.files import File
from mesograph.io.readers.source import BATCH_ROWS, ID_ROLES, Part, Request, Source, joined
from mesograph.io.readers.window import Window, window_of

MOST_PARTS_OF_A_FILE = 256  # each one parses the whole footer


def open_parquet(kind: str, request: Request) -> Source:
    open_file = partial(_open_file, request.columns, window_of(request.options))
    return joined(request.runner.map(open_file, request.files), request.name, kind)


def _reader(stream: Any) -> Any:
    # In nanoseconds, Spark's INT96 times would wrap round after the year 2262.
    return pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 22, coerce_int96_timestamp_unit="us")


def _open_file(columns: Columns, window: Window | None, file: File) -> Source | None:
    """None for a file with no rows: some writers give those no usable columns."""
    file = file.examined()
    with file.open(seekable=True) as stream:
        try:
            footer = _reader(stream)
        except pa.ArrowInvalid:
            raise InputError(
                f"{file.name} is not a whole Parquet file. Copy or write it again, or, if it is not part of "
                "the input, pick the parts with a glob such as 'FOLDER/*.parquet'."
            ) from None
        metadata, schema = footer.metadata, footer.schema_arrow
    if not metadata.num_rows:
        return None
    partition = {key: value for key, value in file.partition.items() if key not in schema.names}
    names = [*schema.names, *partition]
    picks = columns.pick(names, file.name)
    labels = labels_of(names, picks)
    id_types = {
        (role, pa.null() if labels[role] in partition else value_type(schema.field(picks[role]).type))
        for role in ID_ROLES
        if role in picks
    }
    parts = []
    part_rows = max(BATCH_ROWS, metadata.num_rows // (MOST_PARTS_OF_A_FILE if file.is_seekable else 1))
    for groups, first_row in _runs(metadata, part_rows, window, labels.get("time"), partition):
        rows = sum(metadata.row_group(group).num_rows for group in groups)
        parts.append(
            Part(partial(_read, file, groups, labels, partition), file.name, labels, rows, first_row)
        )
    return Source(file.name, "Parquet", parts, labels, id_types, unused(names, picks))


def _runs(
    metadata: Any, part_rows: int, window: Window | None, time: str | None, partition: dict[str, str | None]
) -> list[tuple[list[int], int]]:
    """Consecutive row groups that may reach into the window, each run with its first row."""
    day = partition.get(str(time))
    if window and day is not None and not window.holds(pa.array([day]), f"The folder key `{time}`")[0]:
        return []
    runs: list[tuple[list[int], int]] = []
    start = 0
    for at in range(metadata.num_row_groups):
        group = metadata.row_group(at)
        if group.num_rows and not (window is not None and _is_outside(group, window, time)):
            if runs and runs[-1][0][-1] == at - 1 and start - runs[-1][1] < part_rows:
                runs[-1][0].append(at)
            else:
                runs.append(([at], start))
        start += group.num_rows
    return runs


def _is_outside(group: Any, window: Window, time: str | None) -> bool:
    chunks = (group.column(at) for at in range(group.num_columns))
    known = next((chunk.statistics for chunk in chunks if chunk.path_in_schema == time), None)
    return bool(known and known.has_min_max and known.null_count == 0 and window.misses(known.min, known.max))


def _read(
    file: File, groups: list[int], labels: dict[str, str], partition: dict[str, str | None]
) -> Iterator[pa.Table]:
    stored = [label for label in labels.values() if label not in partition]
    with file.open(seekable=True) as stream:
        for batch in _reader(stream).iter_batches(BATCH_ROWS, groups, stored, use_threads=False):
            arrays = [
                _repeated(partition[label], batch.num_rows) if label in partition else batch.column(label)
                for label in labels.values()
            ]
            yield pa.Table.from_arrays(arrays, list(labels))


def _repeated(value: str | None, rows: int) -> pa.Array:
    return pa.array([value], pa.string()).take(as_arrow(np.zeros(rows, np.int8)))
