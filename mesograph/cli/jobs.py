"""The commands of the four jobs, and running one with its progress and summary shown."""

import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any

lazy import typer

from mesograph.options import JOBS, InputOptions, RunOptions, parse_settings
lazy from mesograph.cli.flags import with_options
lazy from mesograph.cli.progress import showing_progress
lazy from mesograph.cli.summary import digest
lazy from mesograph.io.result import Result
lazy from mesograph.jobs.session import run_job

EDGES = "An edge list: a file, a folder of parts, a glob or a URL."
OUT = "The folder or URL for the result."


def run_shown(
    job: str, edges: Any, out: str | os.PathLike[str] | None, options: Mapping[str, Any], client: Any = None
) -> Result:
    """Run a job and, unless it is quiet, print its progress and a summary."""
    settings = parse_settings(job, options)
    with showing_progress(settings.run.quiet) as progress:
        run = run_job(settings, edges, out, client, progress)
    if not settings.run.quiet:
        print(digest(*run), flush=True)
    return run.result


def job_command(job: str) -> Callable[..., None]:
    @with_options(JOBS[job], InputOptions, RunOptions)
    def command(
        edges: Annotated[str, typer.Argument(help=EDGES)],
        out: Annotated[str, typer.Argument(help=OUT)],
        **options: Any,
    ) -> None:
        run_shown(job, edges, out, options)

    return command
