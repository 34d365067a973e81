"""Which rows of a batch are kept, and what is wrong with those that cannot be."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Flags, Floats
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, one_chunk
from mesograph.distributed_algos.graph.ids import is_hashed, is_id_type, is_text, value_type
from mesograph.errors import InputError
from mesograph.io.readers.source import ID_ROLES, Part
from mesograph.io.readers.window import Window

NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
DROP_OR_FILL = "Drop those rows, or fill them in."
OTHER_WEIGHT = "Mend those rows, name another column with --weight, or give --unweighted."


class Fault(NamedTuple):
    """One kind of bad value, in one column of one part."""

    role: str
    what: str  # with `{s}` for the plural
    remedy: str
    rows: int
    first: int  # from 0 within the part
    shown: str


class Checked(NamedTuple):
    ends: list[pa.Array]
    weights: Floats  # empty without a weight column
    faults: list[Fault]


def check_batch(batch: pa.Table, part: Part, start: int, window: Window | None) -> Checked:
    """The edges of a batch that lie in the window. `start` is the batch's first row within its part."""
    columns = {role: _plain(batch[role]) for role in batch.column_names}
    faults: list[Fault] = []
    rows = None

    def note(role: str, what: str, remedy: str, bad: Flags) -> None:
        if bad.any():
            at = int(bad.argmax())
            shown = ", ".join(f"{part.labels[r]} = {_shown(column[at])}" for r, column in columns.items())
            first = start + (at if rows is None else int(rows[at]))
            faults.append(Fault(role, what, remedy, int(bad.sum()), first, shown))

    if window is not None and "time" in columns:
        missing = _missing(columns["time"])
        note("time", "missing time{s}", DROP_OR_FILL, missing)
        rows = np.flatnonzero(~missing)
        times = columns["time"].take(as_arrow(rows)) if missing.any() else columns["time"]
        rows = rows[window.holds(times, _where(part, "time"))] if len(rows) else rows
        columns = {role: column.take(as_arrow(rows)) for role, column in columns.items()}
    ends = [role for role in ID_ROLES if role in columns]
    for role in ends:
        column = columns[role]
        if not is_id_type(column.type):
            raise InputError(f"{_where(part, role)} holds {column.type}. Node ids must be integers or text.")
        missing = _missing(column)
        note(role, "missing id{s} (null or empty)", DROP_OR_FILL, missing)
        if pa.types.is_floating(column.type):
            values = np.where(missing, 0, as_numpy(column))
            unfit = (values != np.floor(values)) | (
                np.abs(values) > 2.0 ** (np.finfo(values.dtype).nmant + 1)
            )
            note(role, "id{s} that no exact integer spells", "Store the ids as integers or text.", unfit)
    weights = np.empty(0)
    if "weight" in columns:
        weights = _weights(columns["weight"], _where(part, "weight"))
        if len(weights) and not 0 <= weights.min() <= weights.max() < np.inf:
            missing = _missing(columns["weight"], nan=False)
            what = (
                "unreadable weight{s} (not a number)" if is_text(columns["weight"].type) else "NaN weight{s}"
            )
            note("weight", "missing weight{s} (null or empty)", OTHER_WEIGHT, missing)
            note("weight", what, OTHER_WEIGHT, np.isnan(weights) & ~missing)
            note("weight", "infinite weight{s}", OTHER_WEIGHT, np.isinf(weights))
            note("weight", "negative weight{s}", OTHER_WEIGHT, np.isfinite(weights) & (weights < 0))
    return Checked([columns[role] for role in ends], weights, faults)


def add_faults(known: list[Fault], later: Sequence[Fault]) -> list[Fault]:
    """One fault of each kind, counting both lists' rows."""
    merged = {fault[:2]: fault for fault in known}
    for fault in later:
        earlier = merged.get(fault[:2])
        merged[fault[:2]] = earlier._replace(rows=earlier.rows + fault.rows) if earlier else fault
    return list(merged.values())


def refuse_faults(parts: Sequence[Part], rows: Sequence[int], faults: Sequence[list[Fault]]) -> None:
    """Given each part's row count and faults, raise the error that names them, if there are any."""
    by_file: dict[str, tuple[Part, list[Fault]]] = {}
    before: dict[str, int] = {}
    for part, count, found in zip(parts, rows, faults, strict=True):
        start = before.get(part.file, 0) if part.first_row is None else part.first_row
        before[part.file] = start + count
        if found:
            placed = [fault._replace(first=start + fault.first) for fault in found]
            by_file[part.file] = part, add_faults(by_file.get(part.file, (part, []))[1], placed)
    if not by_file:
        return
    (part, found), *others = by_file.values()
    lines = [
        f"{_where(part, fault.role)} has {fault.rows:,} {fault.what.format(s='s' * (fault.rows > 1))}. "
        f"The first is in row {fault.first + 1:,} of the data, counting from 1: {fault.shown}."
        for fault in found
    ]
    if others:
        more = sum(fault.rows for _, found_there in others for fault in found_there)
        lines.append(f"Other files have {more:,} more, starting with {others[0][0].file}.")
    raise InputError("\n".join([*lines, *dict.fromkeys(fault.remedy for fault in found)]))


def _where(part: Part, role: str) -> str:
    return f"{part.file}: the column `{part.labels[role]}`"


def _shown(scalar: pa.Scalar) -> str:
    value: Any = scalar.as_py()
    return "null" if value is None else repr(value[:60]) if isinstance(value, str | bytes) else str(value)


def _plain(column: pa.ChunkedArray) -> pa.Array:
    kind = value_type(column.type)
    if pa.types.is_dictionary(column.type) and kind == pa.string_view():  # Arrow cannot take from views
        column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return one_chunk(column.cast(views.get(kind, kind)))


def _missing(column: pa.Array, nan: bool = True) -> Flags:
    missing = np.zeros(len(column), bool)
    if column.null_count or pa.types.is_floating(column.type):
        missing |= as_numpy(pc.is_null(column, nan_is_null=nan))
    if is_hashed(column.type):
        missing |= as_numpy(pc.binary_length(column)) == 0
    return missing


def _weights(column: pa.Array, where: str) -> Floats:
    """NaN stands for whatever is not a number."""
    try:
        numbers = column.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        readable = pc.match_substring_regex(column, NUMBER)
        numbers = pc.if_else(readable, column, pa.nulls(len(column), column.type)).cast(pa.float64())
    except pa.ArrowNotImplementedError:
        raise InputError(f"{where} holds {column.type}, not numbers. {OTHER_WEIGHT}") from None
    weights = as_numpy(numbers)
    return np.where(as_numpy(numbers.is_null()), np.nan, weights) if numbers.null_count else weights.copy()
