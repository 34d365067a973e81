"""`mesograph submit`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from mesograph.cli.run import RunDate, day_of
from mesograph.errors import InputError
lazy from mesograph.jobs.batch import kubernetes, slurm
lazy from mesograph.jobs.batch.job_file import read_job_file


class System(StrEnum):
    slurm = "slurm"
    kubernetes = "kubernetes"


def command(
    job_file: Annotated[Path, typer.Argument(metavar="JOB.toml", help="The job file.")],
    on: RunDate = None,
    to: Annotated[System | None, typer.Option(help="Which system, if the job file describes both.")] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for the Slurm job, and exit with its status.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the Slurm script, and submit nothing.")
    ] = False,
) -> None:
    """Hand a job file to Slurm, or print its Kubernetes manifest."""
    job, day = read_job_file(job_file), day_of(on)
    on_slurm = job.cluster.slurm if to != System.kubernetes else None
    on_kubernetes = job.cluster.kubernetes if to != System.slurm else None
    if on_slurm and on_kubernetes:
        raise InputError(f"{job_file} describes both systems. Choose with --to slurm or --to kubernetes.")
    if on_kubernetes:
        if wait:
            raise InputError("--wait is for Slurm. Apply the manifest, then use `kubectl wait`.")
        print(kubernetes.manifest(job, on_kubernetes, job_file.stem, day), end="")
    elif on_slurm:
        script = slurm.batch_script(job, on_slurm, day)
        if dry_run:
            print(script, end="")
        elif status := slurm.submit(script, Path(job.path(on_slurm.logs)), wait):
            raise typer.Exit(status)
    else:
        tables = " or ".join(f"[cluster.{system}]" for system in ([to] if to else System))
        raise InputError(f"{job_file} has no {tables}. Add one, or run the job here with `mesograph run`.")
