"""Tables that Arrow loads whole: Arrow IPC, ORC and JSON Lines files, and streams from other libraries."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
lazy import pyarrow.json as arrow_json
lazy import pyarrow.orc as arrow_orc

from mesograph.engine.runner import Held, Runner, hold
from mesograph.errors import InputError
from mesograph.io.readers.columns import Columns
from mesograph.io.readers.files import File
from mesograph.io.readers.source import Request, Source, joined, open_held, open_picked

Loaded = tuple[tuple[Held[pa.Table], int, pa.Schema], list[str], dict[str, int]]


def load_ipc(file: File) -> pa.Table:
    content = file.content()
    table = (pa.ipc.open_file if content.startswith(b"ARROW1") else pa.ipc.open_stream)(content).read_all()
    table.validate(full=True)  # Arrow trusts the offsets in the file
    return table


def load_orc(file: File) -> pa.Table:
    return arrow_orc.read_table(pa.BufferReader(file.content()))


def load_json_lines(file: File) -> pa.Table:
    """A field of a nested object is a column such as `start.id`."""
    options = arrow_json.ReadOptions(use_threads=False, block_size=1 << 24)
    table = arrow_json.read_json(pa.BufferReader(file.content()), options).flatten()
    table.validate(full=True)
    return table.rename_columns([name.removeprefix("properties.") for name in table.column_names])


def open_loaded(load: Callable[[File], pa.Table], kind: str, request: Request) -> Source:
    """One worker loads each file."""
    loaded = request.runner.map(partial(_load, load, kind, request.columns), request.files)
    sources = [
        found and open_held([found[0]], found[1], found[2], file.name, kind)
        for file, found in zip(request.files, loaded, strict=True)
    ]
    return joined(sources, request.name, kind)


def _load(load: Callable[[File], pa.Table], kind: str, columns: Columns, file: File) -> Loaded | None:
    try:
        table = load(file.examined())
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{file.name} is not valid {kind}: {error}") from None
    if not table.num_rows:
        return None
    for key, value in file.partition.items():
        if key not in table.column_names:
            table = table.append_column(key, pa.repeat(pa.scalar(value, pa.string()), table.num_rows))
    names = table.column_names
    picks = columns.pick(names, file.name)
    picked = table.select(list(picks.values())).rename_columns(list(picks))
    return (hold(picked), picked.num_rows, picked.schema), names, picks


def open_stream(stream: Any, name: str, kind: str, columns: Columns, runner: Runner) -> Source:
    """Anything with `__arrow_c_stream__`. Only the picked columns are kept."""
    try:
        reader = pa.RecordBatchReader.from_stream(stream)
        names = reader.schema.names
        picks = columns.pick(names, name)
        places = list(picks.values())
        schema = pa.schema([reader.schema.field(at) for at in places])
        table = pa.Table.from_batches([batch.select(places) for batch in reader], schema)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {name} as a table: {error}") from None
    return open_picked(table.rename_columns(list(picks)), names, picks, name, kind, runner)
