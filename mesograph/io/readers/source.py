"""What every reader hands to ingest: parts that workers can read, and how the input is to be understood."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from numpy.typing import NDArray

from mesograph.distributed_algos.graph.ids import value_type
from mesograph.engine.runner import Held, Runner
from mesograph.errors import InputError
from mesograph.io.readers.columns import Columns, labels_of, unused
from mesograph.io.readers.files import File
from mesograph.options import InputOptions

BATCH_ROWS = 1 << 18
PART_ROWS = 1 << 20
ENDS = ("source", "target")
ID_ROLES = (*ENDS, "node")


class CutInsideRow(InputError):
    """A fault in a range of a text file, which may only have been cut inside a quoted field."""


class Request(NamedTuple):
    """Files of one format, and what they are read for."""

    files: Sequence[File]
    name: str
    columns: Columns
    options: InputOptions
    runner: Runner


class Part(NamedTuple):
    """Rows that one worker reads. Its batches name their columns by role: `source`, `target`, `weight` …"""

    read: Callable[[], Iterable[pa.Table]]
    file: str  # as messages name it
    labels: dict[str, str]  # each role's column, as messages name it
    rows: int  # for text, an estimate
    first_row: int | None = None  # None where it is known only once the file's earlier parts are read


class Source(NamedTuple):
    name: str
    format: str
    parts: list[Part]
    labels: dict[str, str]
    id_types: set[tuple[str, pa.DataType]]  # by role. Null stands for text, which may spell integers.
    unused: Sequence[str] = ()  # columns that might have been meant as the weight
    directed: bool | None = None  # what the format declares
    bipartite: bool = False  # likewise
    unless_mirrored: bool = False  # the format says "directed" of lists that have each edge both ways too
    nodes: pa.Table | None = None  # the format's own list: `node`, maybe `side` and `label`, and attributes
    objects: NDArray[Any] | None = None  # those nodes, where `node` only spells them
    unsplit: Sequence[Part] = ()  # the same rows by whole files, for when a cut falls inside a row


def open_held(
    tables: Iterable[tuple[Held[pa.Table], int, pa.Schema]],
    names: Sequence[str],
    picks: dict[str, int],
    name: str,
    kind: str,
) -> Source:
    """Tables of the picked columns that the workers hold already, each with its length and schema."""
    labels, filled = labels_of(names, picks), [table for table in tables if table[1]]
    parts = [Part(partial(_batches, held), name, labels, rows) for held, rows, _ in filled]
    types = {(f.name, value_type(f.type)) for *_, schema in filled for f in schema if f.name in ID_ROLES}
    return Source(name, kind, parts, labels, types, unused(names, picks))


def open_picked(
    table: pa.Table, names: Sequence[str], picks: dict[str, int], name: str, kind: str, runner: Runner
) -> Source:
    """Hand the picked columns of a table of the driver's to the workers, a part at a time."""
    slices = [table.slice(start, PART_ROWS) for start in range(0, table.num_rows, PART_ROWS)]
    return open_held([(runner.share(s), s.num_rows, s.schema) for s in slices], names, picks, name, kind)


def joined(sources: Iterable[Source | None], name: str, kind: str) -> Source:
    """The files of a folder as one input. None stands for a file with no rows."""
    opened = [source for source in sources if source is not None]
    if not opened:
        return Source(name, kind, [], {}, set())
    first = opened[0]
    for other in opened:
        if odd := set(first.labels) ^ set(other.labels):
            having, lacking = (first, other) if odd & set(first.labels) else (other, first)
            column = having.labels[min(odd & set(having.labels))]
            raise InputError(
                f"{having.name} has the column `{column}`, and {lacking.name} does not. "
                "Give every part the same columns, or pick the parts with a glob."
            )
    return first._replace(
        name=name,
        parts=[part for source in opened for part in source.parts],
        id_types=set().union(*(source.id_types for source in opened)),
        unsplit=[part for source in opened for part in source.unsplit],
    )


def _batches(held: Held[pa.Table]) -> Iterable[pa.Table]:
    table = held.get()
    return [table.slice(start, BATCH_ROWS) for start in range(0, table.num_rows, BATCH_ROWS)]
