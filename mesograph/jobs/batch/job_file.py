"""The job file: what to run, on which paths, and with what cluster."""

import os
import tomllib
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field, ValidationError, model_validator
lazy from dask.utils import parse_bytes

from mesograph.errors import InputError
from mesograph.io.storage import redact
from mesograph.jobs.batch.dates import check_placeholders, fill
from mesograph.options import JOBS, InputOptions, Options, RunOptions, parse_settings, refuse_unknown

LATEST = "latest"
PATH_OPTIONS = ("labels", "nodes", "previous", "work_dir")


def _size(text: str) -> str:
    if parse_bytes(text) < 2**20:
        raise ValueError('give a size with its unit, such as "16GiB"')
    return text


Size = Annotated[str, AfterValidator(_size)]
Line = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$")]
Word = Annotated[str, Field(pattern=r"^\w[\w.:,@/-]*$")]


class Section(Options):
    @model_validator(mode="before")
    @classmethod
    def _suggest_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            refuse_unknown(values, "this table", list(cls.model_fields))
        return values


class Allocation(Section):
    """What to ask of a batch system."""

    workers: int = Field(2, ge=1)
    threads: int = Field(2, ge=1)
    memory: Size = "8GiB"
    driver_memory: Size = "4GiB"
    wait_minutes: float = Field(60, gt=0)


class Slurm(Allocation):
    time: Word = "04:00:00"
    partition: Word | None = None
    account: Word | None = None
    interface: Word | None = None
    logs: Line = "logs"
    sbatch: list[Annotated[str, Field(pattern=r"^--[^\x00-\x1f]+$")]] = Field([])
    tls: bool = True


class Kubernetes(Allocation):
    image: Word
    namespace: Word | None = None
    service_account: Word | None = None
    secrets: list[Word] = Field([])
    volumes: dict[Annotated[str, Field(pattern="^/")], Word] = Field({})
    network_policy: bool = True


class Cluster(Section):
    threads: int | None = None
    workers: int | None = None
    memory_limit: str | None = None
    scheduler: str | None = None
    work_dir: str | None = None
    slurm: Slurm | None = None
    kubernetes: Kubernetes | None = None


class Plan(NamedTuple):
    """A job file on one date: the arguments of `run_job`."""

    job: str
    edges: str
    out: str
    options: dict[str, Any]


class JobFile(Section):
    job: Literal["communities", "overlap", "score", "spectrum", "stats", "track"]
    input: Line
    output: Line
    directory: str = "."
    options: dict[str, Any] = Field({})
    cluster: Cluster = Cluster()

    @model_validator(mode="before")
    @classmethod
    def _place_options(cls, values: Any) -> Any:
        models: list[type[Options]] = [*JOBS.values(), InputOptions, RunOptions]
        for model in models:
            if stray := sorted(model.model_fields.keys() & values):
                raise ValueError(f"`{stray[0]}` belongs under [options].")
        return values

    def path(self, text: str) -> str:
        """Relative paths start at the job's directory, so they mean the same from cron or a batch node."""
        return text if "://" in text else str(Path(self.directory, os.path.expanduser(text)))

    def plan(self, day: date) -> Plan:
        """Put in the date. Nothing is read, so `previous` may still be `latest`."""
        running = self.cluster.model_dump(exclude={"slurm", "kubernetes"}, exclude_none=True)
        if twice := sorted(running.keys() & self.options.keys()):
            raise InputError(f"`{twice[0]}` is under both [options] and [cluster]. Keep one.")
        values = {**self.options, **running, "input": self.input, "output": self.output}
        for key, value in values.items():
            is_path = key in ("input", "output", *PATH_OPTIONS) and (key, value) != ("previous", LATEST)
            if isinstance(value, str) and (is_path or key in ("since", "until")):
                check_placeholders(value)
                values[key] = self.path(fill(value, day)) if is_path else fill(value, day)
        plan = Plan(self.job, values.pop("input"), values.pop("output"), values)
        parse_settings(plan.job, plan.options)
        return plan

    def run_arguments(self, day: date, system: str) -> list[str]:
        """The arguments that run this job under a batch system, whatever becomes of its file meanwhile."""
        job = self.model_copy(update={"options": _without_local(self.options)})
        plan = job.plan(day)
        for text in (plan.edges, plan.out, job.cluster.work_dir, *job.options.values()):
            if isinstance(text, str) and redact(text) != text:
                raise InputError(
                    f"{redact(text)} holds credentials, which others could read in a submitted job. "
                    "Give them in the environment or, on Kubernetes, under `secrets`."
                )
        keep: Any = {**dict.fromkeys(JobFile.model_fields, True), "cluster": {"work_dir", system}}
        text = job.model_dump_json(include=keep, exclude_defaults=True)
        return ["run", "--submitted", text, "--date", day.isoformat()]


def _without_local(options: dict[str, Any]) -> dict[str, Any]:
    """The batch system brings the workers, so the options that would start or name others are left out."""
    local = Cluster.model_fields.keys() - {"work_dir"}
    return {key: value for key, value in options.items() if key not in local}


def read_job_file(path: Path) -> JobFile:
    try:
        job = JobFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        faults = [
            ": ".join(filter(None, [str(path), ".".join(map(str, fault["loc"])), fault["msg"]]))
            for fault in error.errors()
        ]
        raise InputError("\n".join(faults).replace("Value error, ", "")) from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a TOML job file in UTF-8: {error}") from None
    directory = path.absolute().parent / os.path.expanduser(job.directory)
    return job.model_copy(update={"directory": str(directory)})
