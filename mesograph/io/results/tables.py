"""A summary, and tables in parts that are read when they are asked for."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import pyarrow as pa
lazy import pyarrow.parquet as pq

from mesograph.engine.runner import Held
from mesograph.errors import InputError
from mesograph.io import storage
from mesograph.io.outages import retried
from mesograph.io.results import folder as result_folder


class ParquetPart(NamedTuple):
    """One file of a table."""

    url: str
    size: int  # in bytes, as the summary has it
    created: str  # likewise

    def get(self, columns: Sequence[str] | None = None) -> pa.Table:
        return self.reading(lambda reader: reader.read(columns))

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

    def batches(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """A table as Arrow, one part at a time."""
        if name not in self.parts:
            raise InputError(f"A result of `{self.summary['command']}` has no table {name!r}.")
        return (_read(part, columns) for part in self.parts[name])

    def arrow(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        """A whole table, in this process."""
        return pa.concat_tables(self.batches(name, columns))


def _read(part: Held[pa.Table], columns: Sequence[str] | None) -> pa.Table:
    table = part.get(columns) if isinstance(part, ParquetPart) else part.get()
    return table if columns is None else table.select(list(columns))
