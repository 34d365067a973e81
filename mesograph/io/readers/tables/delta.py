"""Delta Lake tables, through `deltalake`."""

import re
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
lazy import deltalake

from mesograph.errors import InputError
from mesograph.io.readers.source import Request, Source
from mesograph.io.readers.tables.arrow import open_stream

LOG = "/_delta_log/"


def current_files(fs: Any, root: str, found: dict[str, Any], name: str, whole: bool) -> dict[str, Any]:
    """`found` without the files that the table at `root` has dropped.

    Where its files alone do not give its rows, the table is stood for by the last entry of its log.
    """
    table = _open(fs.unstrip_protocol(root), name)
    mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    if mapped or "deletionVectors" in (table.protocol().reader_features or ()):
        if not whole:
            raise InputError(
                f"{name} is part of a Delta table with deletion vectors or mapped columns. "
                "Name the table's own folder, and choose rows with --time, --since and --until."
            )
        entry = f"{root}{LOG}{table.version():020}.json"
        return {entry: fs.info(entry)}

    current = {_unquoted(path) for path in pa.table(table.get_add_actions())["path"].to_pylist()}
    kept = {at: info for at, info in found.items() if _unquoted(at[len(root) + 1 :]) in current}
    if whole and len(kept) < len(current):
        raise InputError(f"{name} lacks {len(current) - len(kept):,} of the files that its Delta log lists.")
    return kept | {at: info for at, info in found.items() if not at.startswith(f"{root}/")}


def open_delta(kind: str, request: Request) -> Source:
    rows = _open(request.files[0].url, request.name).scan()
    return open_stream(rows, request.name, kind, request.columns, request.runner)


def _unquoted(path: str) -> str:
    """Writers quote a partition's value once in its folder's name, and maybe again in the log."""
    while re.search(r"%[0-9A-Fa-f]{2}", path):
        path = unquote(path)
    return path


def _open(url: str, name: str) -> Any:
    try:
        return deltalake.DeltaTable(url.removeprefix("file://"))
    except ImportError:
        raise InputError(f"{name} is a Delta table. To read it, install `mesograph[delta]`.") from None
    except deltalake.exceptions.DeltaError as error:
        raise InputError(f"{name} is not a valid Delta table: {error}") from None
