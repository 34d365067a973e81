"""What every reader hands to ingest: parts that workers can read, and how the input is to be understood."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Literal, NamedTuple, Protocol

import pyarrow as pa

from mesograph.engine.runner import Held, Runner

BATCH_ROWS = 1 << 18
PART_ROWS = 1 << 20
ID_ROLES = ("source", "target", "node")


class Reading(Protocol):
    """The options that say how to read an input."""

    source: str | int | None
    target: str | int | None
    weight: str | int | None
    unweighted: bool
    directed: bool | None
    duplicates: Literal["sum", "max"]
    encoding: str
    header: bool | None
    nodes: str | None
    bipartite: bool
    time: str | None
    since: str | None
    until: str | None


class Part(NamedTuple):
    """Rows that one worker reads. Its batches name their columns by role: `source`, `target`, `weight` …"""

    read: Callable[[], Iterable[pa.Table]]
    file: str  # as messages name it
    labels: dict[str, str]  # each role's column, as messages name it
    rows: int  # for text, an estimate
    first_row: int | None  # None where it is known only once the file's earlier parts are read


class Source(NamedTuple):
    name: str
    format: str
    parts: list[Part]
    labels: dict[str, str]
    id_types: list[pa.DataType]  # of the id columns. Null stands for text, which may spell integers.
    unused: Sequence[str] = ()  # columns that might have been meant as the weight
    directed: bool | None = None  # what the format declares
    bipartite: bool = False  # likewise
    nodes: Sequence[Part] = ()  # the format's own list: `node`, and maybe `side` and `label`


def held_parts(tables: Iterable[tuple[Held[pa.Table], int]], name: str, labels: dict[str, str]) -> list[Part]:
    """Parts for tables that the workers hold already, each given with its length."""
    return [Part(partial(_held_batches, table), name, labels, rows, None) for table, rows in tables]


def staged_parts(table: pa.Table, name: str, labels: dict[str, str], runner: Runner) -> list[Part]:
    """Hand a table of the driver's to the workers, a part at a time."""
    slices = [table.slice(start, PART_ROWS) for start in range(0, table.num_rows, PART_ROWS)]
    return held_parts([(runner.share(rows), rows.num_rows) for rows in slices], name, labels)


def _held_batches(held: Held[pa.Table]) -> Iterable[pa.Table]:
    table = held.get()
    return [table.slice(start, BATCH_ROWS) for start in range(0, table.num_rows, BATCH_ROWS)]
