"""The short summary that a job prints."""

from __future__ import annotations

from mesograph.io.result import Result
from mesograph.io.storage import redact


def digest(result: Result, repeated: bool) -> str:
    summary = result.summary
    lines = [summary["input"]["description"], *summary["notes"], *summary["approximations"]]
    return redact("\n".join(lines))
