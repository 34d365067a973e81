"""Which rows of a batch are kept, and what is wrong with those that cannot be."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts, Flags, Floats
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, one_chunk
from mesograph.distributed_algos.graph.ids import Unfit, as_ids, is_hashed, is_id_type, is_text, value_type
from mesograph.errors import InputError
from mesograph.io.readers.columns import APOC_ENDS, ATTRIBUTE, FEATURES_REMEDY
from mesograph.io.readers.source import ENDS, ID_ROLES, Part
from mesograph.io.readers.window import Window

NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
# How missing ids are written among integers, and how pandas, R and Java write integers held as floats.
MISSING = r"(?i:|na|n/a|-?nan|-?inf|<na>|null|none|nil|missing|\\N|#.*[!?A]|[-.?])"
FLOAT_ID = r"-?(0|[1-9]\d*)\.0+|-?\d(\.\d+)?[eE]\+\d\d|-?\d\.\d+E\d+"
ANY_DIGITS = r"[\p{Nd}\p{Zs}]+"  # such as full-width ones, or those beside a no-break space
EXCEL_ROUNDS_FROM = 1e11
PLAIN_ID = r"0|-?[1-9]\d*"
INEXACT = "id{s} that no exact integer spells", f"Store the ids as integers or text. {FEATURES_REMEDY}"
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


def check_batch(batch: pa.Table, part: Part, start: int, window: Window | None, kind: pa.DataType) -> Checked:
    """The edges of a batch that lie in the window. `start` is the batch's first row within its part.

    Raises `Unfit` if the ids are text that does not spell the numbers of `kind`.
    """
    columns = {role: plain_column(batch[role]) for role in batch.column_names if ATTRIBUTE not in role}
    faults: list[Fault] = []
    rows: Counts | None = None

    def note(role: str, what: str, remedy: str, bad: Flags) -> None:
        if bad.any():
            at = int(bad.argmax())
            shown = ", ".join(f"{part.labels[r]} = {_shown(column[at])}" for r, column in columns.items())
            first = start + (at if rows is None else int(rows[at]))
            faults.append(Fault(role, what, remedy, int(bad.sum()), first, shown))

    def keep(wanted: Flags) -> None:
        nonlocal rows
        if not wanted.all():
            rows = np.flatnonzero(wanted) if rows is None else rows[wanted]
            columns.update({role: column.filter(as_arrow(wanted)) for role, column in columns.items()})

    if tuple(map(part.labels.get, ENDS)) in APOC_ENDS:
        keep(~(_missing(columns["source"]) & _missing(columns["target"])))
    if window is not None and "time" in columns:
        missing = _missing(columns["time"])
        note("time", "missing time{s}", DROP_OR_FILL, missing)
        keep(~missing)
        if not missing.all():
            keep(window.holds(columns["time"], _where(part, "time")))
    ends = []
    for role in [role for role in ID_ROLES if role in columns]:
        column = columns[role]
        if not is_id_type(column.type):
            raise InputError(f"{_where(part, role)} holds {column.type}. Node ids must be integers or text.")
        missing, inexact = _missing(column), np.zeros(0, bool)
        if is_text(column.type) and not is_hashed(kind):
            column, missing, inexact = integers(column, kind)
        elif pa.types.is_floating(column.type):
            inexact = _is_inexact(np.where(missing, 0, as_numpy(column)))
        note(role, "missing id{s} (null or empty)", DROP_OR_FILL, missing)
        note(role, *INEXACT, inexact)
        ends.append(column)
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
    if "mutual" in columns and not faults:  # in a directed graph, an undirected edge is an arc each way
        back = pc.and_(columns["mutual"], pc.not_equal(*ends))
        ends = [pa.concat_arrays([one, other.filter(back)]) for one, other in (ends, ends[::-1])]
        weights = np.concatenate([weights, weights[as_numpy(back)]]) if len(weights) else weights
    return Checked(ends, weights, faults)


def spelt(column: pa.Array, pattern: str) -> Flags:
    """Marks the values that match a pattern from end to end."""
    return as_numpy(pc.and_kleene(pc.match_substring_regex(column, f"^(?:{pattern})$"), column.is_valid()))


def without(column: pa.Array, pattern: str) -> pa.Array:
    """With nulls for the values that match a pattern."""
    return pc.if_else(as_arrow(spelt(column, pattern)), pa.nulls(len(column), column.type), column)


def integers(column: pa.Array, kind: pa.DataType) -> tuple[pa.Array, Flags, Flags]:
    """Text as ids of a numeric type, and which of them are missing, and which have lost digits."""
    missing, inexact = _missing(column), np.zeros(len(column), bool)
    if not missing.any():
        with suppress(Unfit):
            return as_ids(column, kind), missing, inexact
    missing, floats = missing | spelt(column, MISSING), spelt(column, FLOAT_ID)
    inexact = spelt(column, ANY_DIGITS) & ~spelt(column, "[[:ascii:]]*")
    as_ids(column.filter(as_arrow(~missing & ~floats & ~inexact)), kind)
    pointed = column.filter(as_arrow(floats))
    values = as_numpy(pointed.cast(pa.float64()))
    if (values != np.floor(values)).any():
        raise Unfit
    inexact[floats] = _is_inexact(values) | (spelt(pointed, r".*E\+.*") & (values >= EXCEL_ROUNDS_FROM))
    if missing.any() or inexact.any():
        return column, missing, inexact
    whole = as_arrow(values.astype(np.int64)).cast(column.type)
    return as_ids(pc.replace_with_mask(column, as_arrow(floats), whole), kind), missing, inexact


def _is_inexact(values: Floats) -> Flags:
    return np.asarray(
        (values != np.floor(values)) | (abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1))
    )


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


def plain_column(column: pa.ChunkedArray) -> pa.Array:
    kind = value_type(column.type)
    if pa.types.is_dictionary(column.type) and kind == pa.string_view():  # Arrow cannot take from views
        column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return one_chunk(column.cast(views.get(kind, kind)))


def _missing(column: pa.Array, nan: bool = True) -> Flags:
    missing = np.zeros(len(column), bool)
    if column.null_count or pa.types.is_floating(column.type):
        missing |= as_numpy(pc.is_null(column, nan_is_null=nan))
    if is_hashed(column.type) and column.type != pa.uuid():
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
