"""Parquet files, folders and hive partitions. A part is a run of row groups."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mesograph.distributed_algos.arrow import as_arrow
from mesograph.distributed_algos.graph.ids import value_type
from mesograph.engine.runner import Runner
from mesograph.errors import InputError
from mesograph.io.readers.columns import Columns, labels_of, unused
from mesograph.io.readers.files import File
from mesograph.io.readers.source import BATCH_ROWS, ID_ROLES, Part, Source
from mesograph.io.readers.window import Window

MOST_PARTS_OF_A_FILE = 256  # each one parses the whole footer
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def open_parquet(
    files: Sequence[File], name: str, columns: Columns, window: Window | None, runner: Runner
) -> Source:
    opened = [found for found in runner.map(partial(_open_file, columns, window), files) if found is not None]
    if not opened:
        return Source(name, "Parquet", [], {}, [])
    first = opened[0]
    for other in opened:
        if odd := set(first.labels) ^ set(other.labels):
            having, lacking = (first, other) if odd & set(first.labels) else (other, first)
            column = having.labels[min(odd & set(having.labels))]
            raise InputError(
                f"{having.name} has the column `{column}`, and {lacking.name} does not. "
                "Give every part the same columns, or pick the parts with a glob."
            )
    parts = [part for source in opened for part in source.parts]
    return first._replace(name=name, parts=parts, id_types=list({k for s in opened for k in s.id_types}))


def _open_file(columns: Columns, window: Window | None, file: File) -> Source | None:
    """None for a file with no rows: some writers give those no usable columns."""
    with file.open() as stream:
        try:
            footer = pq.ParquetFile(stream)
        except pa.ArrowInvalid:
            raise InputError(
                f"{file.name} is not a whole Parquet file. Copy or write it again, or, if it is not part of "
                "the input, pick the parts with a glob such as 'FOLDER/*.parquet'."
            ) from None
        metadata, schema = footer.metadata, footer.schema_arrow
    if not metadata.num_rows:
        return None
    steps = [step.split("=", 1) for step in file.below.split("/")[:-1] if "=" in step]
    partition = {unquote(k): unquote(v) for k, v in steps if k not in schema.names}
    names = [*schema.names, *partition]
    picks = columns.pick(names, file.name)
    labels = labels_of(names, picks)
    id_types = [
        pa.null() if labels[role] in partition else value_type(schema.field(picks[role]).type)
        for role in ID_ROLES
        if role in picks
    ]
    read = {role: label for role, label in labels.items() if role != "time" or window is not None}
    parts = []
    for groups, first_row in _runs(metadata, window, labels.get("time"), partition):
        rows = sum(metadata.row_group(group).num_rows for group in groups)
        parts.append(Part(partial(_read, file, groups, read, partition), file.name, labels, rows, first_row))
    return Source(file.name, "Parquet", parts, labels, id_types, unused(names, picks))


def _runs(
    metadata: Any, window: Window | None, time: str | None, partition: dict[str, str]
) -> list[tuple[list[int], int]]:
    """Consecutive row groups that may reach into the window, each run with its first row."""
    dated_folder = window is not None and time in partition and partition[time] != HIVE_NULL
    if (
        window
        and dated_folder
        and not window.holds(pa.array([partition[str(time)]]), f"The folder key `{time}`")[0]
    ):
        return []
    runs: list[tuple[list[int], int]] = []
    part_rows = max(BATCH_ROWS, metadata.num_rows // MOST_PARTS_OF_A_FILE)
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
    file: File, groups: list[int], labels: dict[str, str], partition: dict[str, str]
) -> Iterator[pa.Table]:
    stored = [label for label in labels.values() if label not in partition]
    with file.open() as stream:
        reader = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 22)
        for batch in reader.iter_batches(BATCH_ROWS, groups, stored, use_threads=False):
            arrays = [
                _repeated(partition[label], batch.num_rows) if label in partition else batch.column(label)
                for label in labels.values()
            ]
            yield pa.Table.from_arrays(arrays, list(labels))


def _repeated(value: str, rows: int) -> pa.Array:
    return pa.array([None if value == HIVE_NULL else value], pa.string()).take(
        as_arrow(np.zeros(rows, np.int8))
    )
