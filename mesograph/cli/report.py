"""`mesograph report`."""

from typing import Annotated

import typer

lazy from mesograph.io.report.page import write_report
lazy from mesograph.io.result import read_result
lazy from mesograph.io.results.folder import REPORT
lazy from mesograph.io.storage import redact


def command(out: Annotated[str, typer.Argument(help="The folder or URL of a result.")]) -> None:
    """Draw report.html, one self-contained page, in a result's folder."""
    result = read_result(out)
    write_report(result, f"{result.location}/{REPORT}")
    print(redact(f"Report: {result.location}/{REPORT}"))
