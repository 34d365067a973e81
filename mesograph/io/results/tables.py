"""A summary, and tables in parts that are read when they are asked for."""

import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from mesograph.engine.runner import Held
from mesograph.errors import InputError
from mesograph.io import storage
from mesograph.io.input_nodes import InputNodes
from mesograph.io.outages import retried
from mesograph.io.results import folder as result_folder

type Where = Mapping[str, Any]  # for each of some columns, the values that a row may have


class ParquetPart(NamedTuple):
    """One file of a table."""

    url: str
    size: int  # in bytes, as the summary has it
    created: str  # likewise

    def get(self, columns: Sequence[str] | None = None, where: Where | None = None) -> pa.Table:
        return self.reading(
            lambda reader: _read_where(reader, columns, where) if where else reader.read(columns)
        )

    def reading[T](self, use: Callable[[Any], T]) -> T:
        """What `use` makes of the open Parquet file."""

        @retried
        def read(_url: str) -> T:
            with self._open() as reader:
                return use(reader)

        with storage.reaching(self.url, "read"):
            return read(self.url)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        fs, path = storage.locate(self.url)
        with (
            suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError),
            fs.open(path, "rb") as file,
        ):
            file.seek(0, os.SEEK_END)  # over SFTP this returns nothing
            if file.tell() == self.size:
                # Reading ahead pays only on remote storage. On a disk it is one more copy.
                reader = pq.ParquetFile(file, pre_buffer=not storage.is_local(self.url))
                created = self.created.encode()
                if (reader.metadata.metadata or {}).get(result_folder.CREATED, created) == created:
                    yield reader
                    return
        raise InputError(
            f"{storage.redact(self.url)} is missing, or is not the file that its summary describes. If the "
            "result was replaced after it was opened, read it again; otherwise run its job again."
        )


class Tables:
    input_nodes: InputNodes | None = None  # known only to the call that read the input

    def __init__(
        self,
        summary: dict[str, Any],
        parts: Mapping[str, Sequence[Held[pa.Table]]],
        location: str | None = None,
    ) -> None:
        self.summary = summary
        self.parts = parts
        self.location = location

    @property
    def tables(self) -> list[str]:
        return list(self.parts)

    def batches(
        self, name: str, columns: Sequence[str] | None = None, where: Where | None = None
    ) -> Iterator[pa.Table]:
        """A table as Arrow, one part at a time.

        Parameters
        ----------
        name : str
            One of `tables`.
        columns : list of str, optional
            Read only these.
        where : dict, optional
            For each of some columns, the values that a row may have.

        Examples
        --------
        >>> import mesograph as mg, networkx as nx
        >>> sum(part.num_rows for part in mg.stats(nx.path_graph(3)).batches("nodes"))
        3
        """
        if name not in self.parts:
            raise InputError(f"A result of `{self.summary['command']}` has no table {name!r}.")
        return (_read(part, columns, where) for part in self.parts[name])

    def arrow(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        """A whole table as Arrow, in this process.

        Parameters
        ----------
        name : str
            One of `tables`.
        columns : list of str, optional
            Read only these.

        Examples
        --------
        >>> import mesograph as mg, networkx as nx
        >>> mg.stats(nx.path_graph(3)).arrow("nodes", ["degree"]).to_pydict()
        {'degree': [1, 2, 1]}
        """
        return pa.concat_tables(self.batches(name, columns))


def _read(part: Held[pa.Table], columns: Sequence[str] | None, where: Where | None) -> pa.Table:
    if isinstance(part, ParquetPart):
        table = part.get(columns, where)
    else:
        table = part.get().filter(_matching(where)) if where else part.get()
    return table if columns is None else table.select(list(columns))


def _read_where(reader: pq.ParquetFile, columns: Sequence[str] | None, where: Where) -> pa.Table:
    """Row groups whose statistics rule out a match are not read."""
    needed = columns and list(dict.fromkeys([*columns, *where]))
    found = [reader.read_row_groups([], needed)]
    for group in range(reader.num_row_groups):
        ranges = integer_ranges(reader.metadata.row_group(group))
        if all(_any_between(where[name], *ranges[name]) for name in where.keys() & ranges):
            found.append(reader.read_row_group(group, needed).filter(_matching(where)))
    return pa.concat_tables(found)


def _any_between(values: Any, least: int, greatest: int) -> bool:
    numbers = np.asarray(values)
    return bool(((numbers >= least) & (numbers <= greatest)).any())


def integer_ranges(footer: Any) -> dict[str, tuple[int, int]]:
    """The least and greatest value of each column of integers in a row group."""
    columns = (footer.column(at) for at in range(footer.num_columns))
    return {
        column.path_in_schema: (known.min, known.max)
        for column in columns
        if (known := column.statistics)
        and known.logical_type.type in ("NONE", "INT")
        and known.physical_type in ("INT32", "INT64")
        and known.has_min_max
        and not known.null_count
    }


def _matching(where: Where) -> pc.Expression:
    return reduce(operator.and_, (pc.field(column).isin(values) for column, values in where.items()))
