"""The files behind a path, a folder, a glob or a URL."""

import glob
import os
import re
from contextlib import suppress
from typing import Any

from mesograph.errors import InputError
from mesograph.io.readers.files import File, is_hidden, version_of
from mesograph.io.storage import OBJECT_STORES, absolute, is_local, locate, reaching, redact
lazy from mesograph.io.readers.tables.delta import current_files

Listing = dict[str, dict[str, Any]]
# What marks the folder of a table whose files include those of removed rows.
TABLE_MARKS = {
    "Delta": r"_delta_log",
    "Hudi": r"\.hoodie(_partition_metadata.*)?",
    "Iceberg": r"metadata/.*\.metadata\.json(\.gz)?",
}


def find_files(location: str | os.PathLike[str]) -> list[File]:
    """In order of name, without empty files and what writers leave beside the data (`_SUCCESS`, `.crc`)."""
    given = os.path.expanduser(os.fspath(location))
    name, local = redact(given), is_local(given)
    fs, path = locate(given)
    url = absolute(given) if local else given
    with reaching(name, "read"):
        if fs.isfile(path):
            return [_file(fs, url, path, "", name, fs.info(path))]
        folder = path.rstrip("/")
        if fs.isdir(path):
            matches = {folder: {"type": "directory"}}
        elif glob.has_magic(path):
            folder = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
            matches = fs.glob(path, detail=True)
            if glob.has_magic(above := path.rpartition("/")[0]) and not _is_flat(fs):
                for at, info in fs.glob(above, detail=True).items():
                    if info["type"] == "directory" and not is_hidden(at[len(folder) :]):
                        fs.ls(at)  # raises where `glob` has passed over a folder
            if local:  # fsspec follows no link to a folder
                matches |= {at: fs.info(at) for at in glob.glob(path, recursive=True)}
        else:
            matches = {path: fs.info(path)}  # raises the storage's own reason
        found = _expanded(fs, matches, len(folder), set() if local else None)
        for root, kind in _tables(fs, found, folder).items():
            if kind != "Delta":
                raise InputError(
                    f"{name} is or holds part of an Apache {kind} table, whose files also hold removed rows. "
                    f"Write its rows as plain Parquet, or load them with {kind}'s library and pass the table."
                )
            found = current_files(fs, root, found, name, whole=root == path.rstrip("/"))
        below = len(path) - len(folder)
        stem = name[: max(len(name) - below, 0)] if glob.has_magic(path[len(folder) :]) else name.rstrip("/")
        files = [
            _file(fs, url, at, at[len(folder) :], stem + at[len(folder) + (not stem) :], info)
            for at, info in sorted(found.items())
        ]
    if not files:
        raise InputError(f"{name} holds or matches no data file. Check the path.")
    return files


def _expanded(fs: Any, entries: Listing, hidden_from: int, seen: set[str] | None) -> Listing:
    """The files among these and under them. Links are followed, and what two paths lead to counts once."""
    files: Listing = {}
    for at, info in sorted(entries.items(), key=lambda entry: (bool(entry[1].get("islink")), entry[0])):
        if is_hidden(at[hidden_from:]):
            continue
        if seen is not None:
            if (real := os.path.realpath(at)) in seen:
                continue
            seen.add(real)
        info = fs.info(at) if info.get("islink") else info
        if info["type"] == "directory":
            # Where there are folders, `find` passes over those that it cannot list.
            listing = fs.find(at, detail=True).values() if _is_flat(fs) else fs.ls(f"{at}/", detail=True)
            inside = {entry["name"].rstrip("/"): entry for entry in listing}
            files |= _expanded(fs, {k: v for k, v in inside.items() if k != at}, hidden_from, seen)
        elif info["type"] == "file" and info["size"] != 0:
            files[at] = info
    return files


def _is_flat(fs: Any) -> bool:
    return not OBJECT_STORES.isdisjoint([fs.protocol] if isinstance(fs.protocol, str) else fs.protocol)


def _tables(fs: Any, files: Listing, top: str) -> dict[str, str]:
    """The table formats that these files belong to, by the table's folder."""
    folders = {re.sub(r"(/[^/]*=[^/]*)*/[^/]*$", "", at) for at in files}
    # Delta may put each file under a random prefix.
    folders |= {at.rpartition("/")[0] for at in folders if at.startswith(f"{top}/")}
    folders |= {at.rpartition("/data/")[0] for at in files if "/data/" in at}
    tables = {}
    for folder in sorted(folders):
        with suppress(FileNotFoundError, PermissionError):  # it may lie above the input
            names = [at[len(folder) :].strip("/") for at in fs.ls(folder or "/", detail=False)]
            if "metadata" in names:
                names += [at[len(folder) :].strip("/") for at in fs.ls(f"{folder}/metadata", detail=False)]
            for kind, mark in TABLE_MARKS.items():
                if any(re.fullmatch(mark, name) for name in names):
                    tables[folder] = kind
    return tables


def _file(fs: Any, url: str, path: str, below: str, name: str, info: dict[str, Any]) -> File:
    if on_the_web := "http" in fs.protocol:
        info = info if info["size"] else fs.info(path)  # a page of links gives no sizes
    size = info["size"] or 0
    ranges = bool(size) and _serves_ranges(fs, path) if on_the_web else info["size"] is not None
    return File(url, path, below, redact(name), size, version_of(info), info.get("ino", 0), ranges)


def _serves_ranges(fs: Any, path: str) -> bool:
    with suppress(ValueError), fs.open(path, cache_type="none") as stream:  # fsspec has no exception for it
        stream.seek(1)
        return bool(stream.read(1))
    return False
