"""A window of an event log: `--time`, `--since` and `--until`."""

import math
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Flags
from mesograph.distributed_algos.arrow import as_numpy
from mesograph.distributed_algos.graph.ids import is_text
from mesograph.errors import InputError
from mesograph.options import InputOptions

Bound = int | float | datetime

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Unix times since 1973 show their unit: seconds, milli-, micro- and nanoseconds start at these.
UNIT_STARTS = 10.0 ** np.array([8, 11, 14, 17])
MICROSECONDS_PER_UNIT = 10.0 ** np.array([6, 3, 0, -3])
TIME_SPELLINGS = [
    pa.int64(),
    pa.float64(),
    *(pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")),
]
# Other spellings that put the year first, and so cannot be mistaken: 2024/3/4, 2024.03.04 9:00:00 UTC.
RESPELLINGS = {r"^(\d{4})[/.](\d\d?)[/.]": r"\1-\2-", r"([- T])(\d)\b": r"\10\2", r" (UTC|GMT)$": "Z"}


class Window(NamedTuple):
    """From `since`, up to but not including `until`. A time with no zone is UTC."""

    since: Bound | None
    until: Bound | None

    def holds(self, column: pa.Array, where: str) -> Flags:
        """Marks the times inside. The column has no nulls."""
        times = self.comparable(column, where)
        inside = np.ones(len(times), bool)
        if self.since is not None:
            inside &= times >= as_number(self.since)
        if self.until is not None:
            inside &= times < as_number(self.until)
        return inside

    def misses(self, earliest: Any, latest: Any) -> bool:
        """Whether a row group's statistics show that none of its rows is inside."""
        if isinstance(earliest, date) and self._dated:
            earliest, latest = (as_number(datetime.fromisoformat(t.isoformat())) for t in (earliest, latest))
        elif self._dated or not isinstance(earliest, int | float):
            return False
        early = self.since is not None and latest < as_number(self.since)
        return early or (self.until is not None and earliest >= as_number(self.until))

    @property
    def _dated(self) -> bool:
        return any(isinstance(bound, datetime) for bound in self)

    def comparable(self, column: pa.Array, where: str) -> NDArray[Any]:
        kind = column.type
        if not (pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_floating(kind)):
            column = parsed_times(column, where)
        if pa.types.is_temporal(column.type):
            if not self._dated:
                raise InputError(
                    f"{where} holds dates. Give --since and --until as dates, such as 2024-01-31."
                )
            return as_numpy(column.cast(pa.timestamp("us", getattr(column.type, "tz", None)), safe=False))
        numbers = as_numpy(column)
        if not self._dated:
            return numbers
        if len(numbers) and numbers.min() < UNIT_STARTS[0]:
            raise InputError(
                f"{where} holds numbers such as {numbers.min()}, which is no Unix time since 1973. "
                "Give --since and --until as numbers in that column's own terms."
            )
        units = np.searchsorted(UNIT_STARTS, numbers, side="right") - 1
        # Nanoseconds are divided as integers, since a float would round them.
        return np.asarray(np.where(units < 3, numbers * MICROSECONDS_PER_UNIT[units], numbers // 1000))


def window_of(options: InputOptions) -> Window | None:
    if options.since is None and options.until is None:
        return None
    if options.time is None:
        raise InputError("--since and --until need --time, to name the column that holds each event's time.")
    window = Window(_bound("--since", options.since), _bound("--until", options.until))
    if window.since is not None and window.until is not None:
        if isinstance(window.since, datetime) != isinstance(window.until, datetime):
            raise InputError("Give --since and --until both as dates, or both as numbers.")
        if as_number(window.since) >= as_number(window.until):
            raise InputError(f"--since {options.since} must be earlier than --until {options.until}.")
    return window


def _bound(option: str, text: str | None) -> Bound | None:
    if text is None:
        return None
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if math.isfinite(float(text)):
            return float(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text.replace("/", "-"))
    raise InputError(f"{option} {text}: give a number, or a time such as 2024-01-31 or 2024-01-31T09:00Z.")


def as_number(bound: Bound) -> int | float:
    """A date as microseconds since 1970."""
    if not isinstance(bound, datetime):
        return bound
    return (bound.replace(tzinfo=bound.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)


def parsed_times(column: pa.Array, where: str, respelt: bool = False) -> pa.Array:
    cause = ""
    for kind in TIME_SPELLINGS:
        try:
            return column.slice(0, 1).cast(kind) and column.cast(kind)  # failing on every row is slow
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            cause = str(error).split(" as a scalar")[0] if kind == pa.timestamp("us") else cause
    if is_text(column.type) and not respelt:
        for pattern, replacement in RESPELLINGS.items():
            column = pc.replace_substring_regex(column, pattern, replacement)
        return parsed_times(column, where, respelt=True)
    raise InputError(
        f"{where} must hold numbers or ISO 8601 times (2024-01-31, 2024-01-31T09:00:00), all with a zone or "
        f"all without. {cause}"
    )
