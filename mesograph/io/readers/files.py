"""The files behind a path, a folder, a glob or a URL."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from mesograph.errors import InputError
from mesograph.io.storage import absolute, is_local, locate, reaching, redact

READ_AHEAD_BYTES = 1 << 22  # s3fs's own 50 MB would fetch each part several times over
COMPRESSIONS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh\d1AY", "xz": rb"\xfd7zXZ"}
# What file systems call the marks that change with a file's content.
VERSION_KEYS = ("mtime", "created", "ETag", "etag", "LastModified", "Last-Modified", "generation", "CRC")


class File(NamedTuple):
    url: str  # of the whole input, from which each process finds the file system
    path: str
    below: str  # the path from the input's folder, which may hold hive keys
    name: str  # for messages: it holds no credential
    size: int
    version: str  # empty where the storage does not tell

    @contextmanager
    def open(self, compression: str | None = None) -> Iterator[Any]:
        with (
            reaching(self.name, "read"),
            locate(self.url)[0].open(self.path, block_size=READ_AHEAD_BYTES, compression=compression) as file,
        ):
            try:
                yield file
            except ValueError as error:
                if "range requests" not in str(error):  # fsspec has no exception for it
                    raise
                raise InputError(
                    f"The server of {self.name} does not serve parts of a file. "
                    "Download it, or put `simplecache::` before the URL."
                ) from None

    def compression(self) -> str | None:
        """By content: browsers unzip a file and keep its name, and Spark names Parquet `.gz.parquet`."""
        with self.open() as file:
            start = file.read(8)
        return next((name for name, magic in COMPRESSIONS.items() if re.match(magic, start)), None)

    @property
    def suffix(self) -> str:
        """Before that of the compression."""
        return os.path.splitext(re.sub(r"\.(gz|bz2|xz)$", "", self.name.lower()))[1][1:]


def find_files(location: str | os.PathLike[str]) -> list[File]:
    """In order of name, without empty files and what writers leave beside the data (`_SUCCESS`, `.crc`)."""
    given = os.path.expanduser(os.fspath(location))
    name = redact(given)
    fs, path = locate(given)
    url = absolute(given) if is_local(given) else given
    with reaching(name, "read"):
        if fs.isfile(path):
            return [_file(url, path, "", name, fs.info(path))]
        folder = path.rstrip("/")
        if fs.isdir(path):
            found = fs.find(path, detail=True)
        elif glob.has_magic(path):
            folder = path[: min(at for mark in "*?[" if (at := path.find(mark)) >= 0)].rpartition("/")[0]
            found = fs.glob(path, detail=True)
            for match in [match for match, info in found.items() if info["type"] == "directory"]:
                found |= fs.find(match, detail=True)
        else:
            found = {path: fs.info(path)}  # raises the storage's own reason
        found = {at: fs.info(at) if info.get("islink") else info for at, info in found.items()}
    if any("/_delta_log/" in at[len(folder) :] for at in found):
        raise InputError(
            f"{name} is a Delta table, whose folder also holds deleted rows. Write its rows as plain Parquet."
        )
    below = len(path) - len(folder)
    stem = name.rstrip("/") if not glob.has_magic(path[len(folder) :]) else name[: max(len(name) - below, 0)]
    files = [
        _file(url, at, at[len(folder) :], (stem + at[len(folder) :]) if stem else at[len(folder) + 1 :], info)
        for at, info in sorted(found.items())
        if info["type"] == "file" and info["size"] != 0 and not _is_hidden(at[len(folder) :])
    ]
    if not files:
        raise InputError(f"{name} holds or matches no data file. Check the path.")
    return files


def _file(url: str, path: str, below: str, name: str, info: dict[str, Any]) -> File:
    version = " ".join(str(info[key]) for key in VERSION_KEYS if key in info)
    return File(url, path, below, redact(name), info["size"] or 0, version)


def _is_hidden(relative: str) -> bool:
    return any(step.startswith((".", "_")) and "=" not in step for step in relative.split("/"))
