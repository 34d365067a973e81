"""`mesograph run`."""

from datetime import date, datetime
from pathlib import Path
from typing import Annotated

import typer

from mesograph.cli.jobs import run_shown
from mesograph.errors import InputError
lazy from mesograph.jobs.batch import running
lazy from mesograph.jobs.batch.job_file import JobFile, read_job_file

YEARS = range(1000, 9001)  # with room for any shift that a placeholder can make
RunDate = Annotated[
    datetime | None,
    typer.Option("--date", formats=["%Y-%m-%d"], help="The date that {date} stands for. By default, today."),
]


def day_of(moment: datetime | None) -> date:
    if moment and moment.year not in YEARS:
        raise InputError(f"--date {moment.date()}: give a year from {YEARS[0]} to {YEARS[-1]}.")
    return moment.date() if moment else date.today()


def command(
    job_file: Annotated[str, typer.Argument(metavar="JOB.toml", help="The job file.")],
    on: RunDate = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the input and output, print the plan, and stop.")
    ] = False,
    submitted: Annotated[
        bool, typer.Option("--submitted", hidden=True, help="The argument is the job as `submit` packed it.")
    ] = False,
) -> None:
    """Run the job that a job file describes."""
    if submitted:
        job = JobFile.model_validate_json(job_file)
        plan = running.resolve(job, day_of(on))
        with running.workers_for(job, plan) as client:
            run_shown(*plan, client)
    elif dry_run:
        print(running.describe(read_job_file(Path(job_file)), day_of(on)))
    else:
        run_shown(*running.resolve(read_job_file(Path(job_file)), day_of(on)))
