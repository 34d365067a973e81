"""Text that holds the run's date: `{date}`, `{date-7d}`, `{date:%Y/%m/%d}`."""

import glob
import re
from datetime import date, timedelta
from functools import partial

from mesograph.errors import InputError
from mesograph.io.results.folder import STAGING, SUMMARY
from mesograph.io.storage import locate

PLACEHOLDER = re.compile(r"\{date(?:([+-]\d{1,5})d)?(?::([^{}]+))?\}")
LOOK_BACK_DAYS = 20 * 366


def check_placeholders(text: str) -> None:
    if stray := re.search(r"\{[^{}]*\}", PLACEHOLDER.sub("", text)):
        raise InputError(
            f"{stray[0]} is not a placeholder. Write {{date}}, {{date-7d}} or {{date:%Y/%m/%d}}."
        )


def fill(text: str, day: date) -> str:
    return PLACEHOLDER.sub(partial(_format, day), text)


def _format(day: date, placeholder: re.Match[str]) -> str:
    shift, layout = placeholder.groups()
    return (day + timedelta(days=int(shift or 0))).strftime(layout or "%Y-%m-%d")


def latest_result(output: str, day: date) -> str | None:
    """The latest whole result that a run before `day` left at `output`, other than in `day`'s own folder."""
    storage, path = locate(output)
    any_date = PLACEHOLDER.sub(lambda found: re.sub("[^/]+", "*", _format(day, found)), glob.escape(path))
    # A run that was killed while publishing has given out its ids too. Its summary is still staged.
    staged = {found.rsplit("/", 2)[0] for found in storage.glob(f"{any_date}/{STAGING}*/{SUMMARY}")}
    results = staged | {found.rsplit("/", 1)[0] for found in storage.glob(f"{any_date}/{SUMMARY}")}
    results.discard(fill(path, day))
    earlier_days = (day - timedelta(days=days) for days in range(1, LOOK_BACK_DAYS))
    return next((fill(output, earlier) for earlier in earlier_days if fill(path, earlier) in results), None)
