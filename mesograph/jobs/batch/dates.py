"""Text that holds the run's date: `{date}`, `{date-7d}`, `{date:%Y/%m/%d}`."""

import re
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import cache, partial

from mesograph.errors import InputError, RunError
from mesograph.io import storage
from mesograph.io.results.folder import STAGING, SUMMARY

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


def earlier_outputs(output: str, day: date) -> Iterator[str]:
    """The folders that `output` gives for the days before `day`, latest first, other than `day`'s own."""
    seen = {fill(output, day)}
    for days in range(1, LOOK_BACK_DAYS):
        if (folder := fill(output, day - timedelta(days=days))) not in seen:
            seen.add(folder)
            yield folder


def latest_result(output: str, day: date) -> str | None:
    """The latest whole result of an earlier day. It fails on a folder that it cannot list."""
    if (dated := PLACEHOLDER.search(output)) is None:
        return None
    root = output[: output.rfind("/", 0, dated.start()) + 1]
    names_in = cache(storage.names_in)
    with storage.reaching(root, "look for the latest result in", RunError):
        folders = earlier_outputs(output, day)
        return next((folder for folder in folders if _holds_result(root, folder, names_in)), None)


def _holds_result(root: str, folder: str, names_in: Callable[[str], list[str]]) -> bool:
    at = root
    for name in filter(None, folder.removeprefix(root).split("/")):
        if name not in (".", "..") and name not in names_in(at):
            return False
        at += f"{name}/"
    # A run that was killed while publishing has given out its ids too. Its summary is still staged.
    places = [at, *(at + name for name in names_in(at) if name.startswith(STAGING))]
    return any(SUMMARY in names_in(place) for place in places)
