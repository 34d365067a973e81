"""The windows of `track`: `--every` and `--window`, laid over the times of a log."""

import calendar
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from mesograph.errors import InputError
from mesograph.io.readers.window import EPOCH, Bound, Window

MOST_WINDOWS = 10_000
MONTHS = {"mo": 1, "y": 12}
LENGTHS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}


class Period(NamedTuple):
    amount: Decimal  # exact, so that ten tenths end at one
    unit: str  # empty for the column's own

    @classmethod
    def parse(cls, text: str) -> Period:
        number = text.rstrip("hdwmoy")
        return cls(Decimal(number), text[len(number) :])

    def after(self, start: Bound, times: int = 1) -> Bound:
        """A month after 31 January is the last of February."""
        amount = self.amount * times
        if not isinstance(start, datetime):
            total = Decimal(str(start)) + amount
            return int(total) if total == int(total) else float(total)
        if self.unit in LENGTHS:
            return start + float(amount) * LENGTHS[self.unit]
        year, month = divmod(12 * start.year + start.month - 1 + int(amount) * MONTHS[self.unit], 12)
        return start.replace(year, month + 1, min(start.day, calendar.monthrange(year, month + 1)[1]))

    def floor(self, time: Bound) -> Bound:
        """The start of the hour, day, month or year that holds this time."""
        if not isinstance(time, datetime):
            return time
        time = time.replace(hour=time.hour if self.unit == "h" else 0, minute=0, second=0, microsecond=0)
        return (
            time.replace(month=1 if self.unit == "y" else time.month, day=1) if self.unit in MONTHS else time
        )


def as_time(microseconds: float) -> datetime:
    return EPOCH + timedelta(microseconds=microseconds)


def lay_windows(
    since: Bound | None, earliest: Bound, latest: Bound, every: Period, length: Period
) -> list[Window]:
    """From `since`, or the unit that holds the earliest event, until a window ends after the latest."""
    origin = every.floor(earliest) if since is None else since
    if isinstance(origin, datetime):
        origin = origin.replace(tzinfo=origin.tzinfo or EPOCH.tzinfo)
    windows: list[Window] = []
    while len(windows) <= MOST_WINDOWS:
        try:
            start = every.after(origin, len(windows))
            end = every.after(origin, len(windows) + 1) if length == every else length.after(start)
        except OverflowError, ValueError:
            raise InputError(
                "The windows would end after the year 9999. Shorten --every or --window."
            ) from None
        if start > latest:  # type: ignore[operator]
            return windows
        windows.append(Window(start, end))
        if end > latest:  # type: ignore[operator]
            return windows
    raise InputError(
        f"The log runs from {earliest} to {latest}, which makes over {MOST_WINDOWS:,} windows. "
        "Lengthen --every, or give --since and --until."
    )
