"""How a result lies in its folder, and how it is replaced so that a kill leaves one whole result.

Everything is first written to a staging folder, summary.json last. Publishing then removes the old
summary.json, moves the files into place, and moves the new summary.json. In between, the staged summary
stands for the result, each of whose files is in one of the two places; the next run completes the move.
"""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from mesograph.engine.runner import Held, Runner
from mesograph.errors import InputError, RunError
from mesograph.io import claim, storage
from mesograph.io.outages import retried
from mesograph.io.results.columns import described

FORMAT_VERSION = 1
SUMMARY = "summary.json"
REPORT = "report.html"
STAGING = ".mesograph-staging-"
LEFT_BY_THE_SYSTEM = {".DS_Store", "Thumbs.db", "lost+found"}
CREATED = b"mesograph.created"  # in each file's metadata, where it ties the file to its summary

Summary = dict[str, Any]


def find_summary(out: str) -> tuple[Summary, str] | None:
    """The summary of the result in `out`, and the folder that it was in: `out`, or one being published."""
    if (summary := _summary_in(out)) is not None:
        return summary, out
    for folder in _stagings(out):
        if (summary := _summary_in(folder)) is not None:
            return summary, folder
    return None


def part_urls(out: str, summary: Summary, summary_folder: str) -> dict[str, list[str]]:
    staged = storage.files_under(summary_folder) if summary_folder != out else {}
    return {
        name: [f"{summary_folder if part['file'] in staged else out}/{part['file']}" for part in parts]
        for name, parts in summary["tables"].items()
    }


def is_whole(out: str) -> bool:
    """Whether `out` holds a result, with every file at the size that it was written."""
    found = find_summary(out)
    return found is not None and _all_there(found[0], out, found[1])


def is_at_rest(out: str) -> bool:
    """Whether no run is writing to `out`, and none was killed while it did."""
    with storage.reaching(out, "write to"):
        return not any(name.startswith((STAGING, claim.PREFIX)) for name in storage.names_in(out))


def _all_there(summary: Summary, *folders: str) -> bool:
    present = {item for folder in set(folders) for item in storage.files_under(folder).items()}
    return _sizes(summary).items() <= present


def check_replaceable(out: str, overwrite: bool) -> None:
    """Refuse a folder that holds anything but a result, and a result unless it may be replaced."""
    shown = storage.redact(out)
    refuse_inside_result(out)
    with storage.reaching(out, "write to"):
        fs, path = storage.locate(out)
        if fs.isfile(path):
            raise InputError(f"{shown} is a file. A result is a folder: give a new or empty one.")
        found = find_summary(out)
        ours = set() if found is None else {SUMMARY, REPORT, *_sizes(found[0]), *found[0].get("replaces", [])}
        if foreign := _foreign(out, ours):
            more = f" and {len(foreign) - 3} more" if len(foreign) > 3 else ""
            raise InputError(
                f"{shown} holds files that are not part of a result ({', '.join(foreign[:3])}{more}), and "
                "those are never overwritten. Choose a new or empty folder, or move them away."
            )
    if found is not None and not overwrite:
        raise InputError(
            f"{shown} already holds a result that differs in its input, options or files. "
            "Choose another folder, or add --overwrite to replace it."
        )


def refuse_inside_result(url: str) -> None:
    """A folder there would keep that result from being replaced, or be deleted with it."""
    for folder in storage.parents(url):
        # Credentials often reach only the output's own prefix.
        with storage.reaching(url, "write to"), suppress(PermissionError, IsADirectoryError):
            if _summary_in(folder) is not None:
                raise InputError(
                    storage.redact(f"{url} is inside the result {folder}. Choose a folder outside it.")
                )


def recover(out: str) -> None:
    """Under a claim: complete a publication that was cut short, and drop what was only half staged."""
    with storage.reaching(out, "write to"):
        found = find_summary(out)
        if found is not None and found[1] != out:
            _move_into_place(out, *found)
        for name in storage.names_in(out):
            if name.startswith(STAGING) or _is_report_draft(name):
                storage.remove(f"{out}/{name}")


def publish(
    held: claim.Claim, summary: Summary, tables: Mapping[str, Sequence[Held[pa.Table]]], runner: Runner
) -> None:
    """Have the workers write the tables, then replace whatever result the claimed folder holds."""
    out = held.folder
    staging = f"{out}/{STAGING}{storage.unique_name()}"
    with storage.reaching(out, "write the result to", RunError):
        try:
            with runner.stage("write"):
                files = _write_tables(staging, summary["created"], tables, runner)
            earlier = _summary_in(out)
            replaces = [] if earlier is None else sorted({REPORT, *_sizes(earlier)})
            summary = {**summary, "tables": files, "replaces": replaces}
            summary["seconds"] = {**summary["seconds"], "write": runner.seconds["write"]}
            held.confirm()
            text = json.dumps(plain(summary), indent=2, ensure_ascii=False, allow_nan=False)
            storage.write_text(f"{staging}/{SUMMARY}", text + "\n")
        except BaseException:
            with suppress(Exception):
                storage.remove(staging)
            raise
        storage.remove(f"{out}/{SUMMARY}")
        _move_into_place(out, summary, staging)


def plain(value: Any) -> Any:
    """`value` as strict JSON would give it back, without credentials."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int):
        return value
    return storage.redact(str(value)).encode(errors="backslashreplace").decode()


def _write_tables(
    staging: str, created: str, tables: Mapping[str, Sequence[Held[pa.Table]]], runner: Runner
) -> dict[str, list[dict[str, Any]]]:
    files: dict[str, list[dict[str, Any]]] = {}
    for name, parts in tables.items():
        paths = [f"{name}.parquet/part-{number:05}.parquet" for number in range(len(parts))]
        paths = [f"{name}.parquet"] if len(parts) == 1 else paths
        for path in paths[:1]:
            storage.make_parent(f"{staging}/{path}")
        files[name] = runner.map(partial(_write_part, staging, created, name), paths, parts)
    if not _all_there({"tables": files}, staging):
        raise RunError(
            "The files that the workers wrote cannot be seen from here. Use storage that all share."
        )
    return files


def _write_part(staging: str, created: str, name: str, path: str, part: Held[pa.Table]) -> dict[str, Any]:
    table = described(name, part.get()).replace_schema_metadata({CREATED: created})
    return {"file": path, "rows": table.num_rows, "bytes": _write_parquet(f"{staging}/{path}", table)}


@retried
def _write_parquet(url: str, table: pa.Table) -> int:
    # A dictionary of values that hardly repeat only takes time.
    repeating = [column for column in table.column_names if column not in ("node", "label")]
    with storage.create_in_folder(url) as file:
        pq.write_table(table, file, use_dictionary=repeating)
        return int(file.tell())


def _move_into_place(out: str, summary: Summary, staging: str) -> None:
    """Each step can be repeated, so this also completes an attempt that was killed."""
    files = _sizes(summary)
    stale = (set(summary["replaces"]) - set(files)) & set(storage.files_under(out))
    storage.remove_files(f"{out}/{path}" for path in stale)
    for folder in {f"{out}/{path.partition('/')[0]}" for path in summary["replaces"] if "/" in path}:
        storage.remove_empty(folder, folder)
    for path in files.keys() & storage.files_under(staging):
        storage.move(f"{staging}/{path}", f"{out}/{path}")
    storage.move(f"{staging}/{SUMMARY}", f"{out}/{SUMMARY}")
    storage.remove(staging)


def _foreign(out: str, ours: set[str]) -> list[str]:
    folders = {path.partition("/")[0] for path in ours if "/" in path}
    found = []
    for name in storage.names_in(out):
        if name in folders and name not in ours:
            found += [f"{name}/{inner}" for inner in storage.names_in(f"{out}/{name}")]
        elif not name.startswith((STAGING, claim.PREFIX)) and not _is_report_draft(name):
            found.append(name)
    return [path for path in found if path not in ours and path.rpartition("/")[2] not in LEFT_BY_THE_SYSTEM]


def _is_report_draft(name: str) -> bool:
    return storage.draft_of(name) == REPORT


def _sizes(summary: Summary) -> dict[str, int]:
    return {part["file"]: part["bytes"] for parts in summary["tables"].values() for part in parts}


def _stagings(out: str) -> list[str]:
    return [f"{out}/{name}" for name in storage.names_in(out) if name.startswith(STAGING)]


def _summary_in(folder: str) -> Summary | None:
    try:
        summary: Summary = json.loads(storage.read_text(f"{folder}/{SUMMARY}"))
        if summary["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{storage.redact(folder)} was written by a newer Mesograph. Upgrade to read it."
            )
        # These files get deleted and moved, so none may lead out of the folder.
        paths = [*_sizes(summary), *summary["replaces"]]
        return None if any(".." in path.split("/") for path in paths) else summary
    except InputError:
        raise
    except FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError:
        return None
