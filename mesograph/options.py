"""The options of each job: one definition for the command line, job files and Python."""

import os
import re
from collections.abc import Mapping
from datetime import date
from typing import Any, Literal, NamedTuple, Self, dataclass_transform
lazy from difflib import get_close_matches

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from mesograph.errors import InputError

Matrix = Literal["correlation", "covariance"]


@dataclass_transform(kw_only_default=True)  # so that type checkers take any `Field(...)` for a default
class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)

    def given(self, *names: str) -> list[str]:
        """Those of the named options that differ from their defaults, spelt as on the command line."""
        fields = type(self).model_fields
        return [flag(name) for name in names if getattr(self, name) != fields[name].default]

    def refuse(self, reason: str, *names: str) -> None:
        """Refuse the named options, which would otherwise be ignored."""
        if given := self.given(*names):
            raise ValueError(f"{' and '.join(given)} {reason}")


class InputOptions(Options):
    """How the edges are read."""

    source: str | int | None = Field(
        None, description="The first node's column: its name, or position from 0."
    )
    target: str | int | None = Field(None, description="The second node's column.")
    weight: str | int | None = Field(None, description="The weight's column.")
    unweighted: bool = Field(False, description="Let every edge weigh 1, after repeats are merged.")
    directed: bool | None = Field(None, description="By default what the format declares, else undirected.")
    duplicates: Literal["sum", "max"] = Field("sum", description="How the weights of repeated rows merge.")
    encoding: str = Field("utf-8", description="The encoding of a text file.")
    delimiter: str | None = Field(
        None,
        description="The separator in a text file: a character, `tab` or `space`. By default it is inferred.",
    )
    header: bool | None = Field(
        None, description="Whether a text file's first row names its columns. By default it is inferred."
    )
    nodes: str | None = Field(None, description="A table of `node`, and maybe `label` and attributes.")
    bipartite: bool = Field(False, description="The two columns are different kinds of thing.")
    project: Literal["source", "target"] | None = Field(
        None, description="Of a table such as author and paper: join this column's ids where they share one."
    )
    time: str | None = Field(None, description="The time column of an event log.")
    since: str | None = Field(None, description="Keep the events at or after this time.")
    until: str | None = Field(None, description="Keep the events before this time.")

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        found = {"tab": "\t", "\\t": "\t", "space": " "}.get(given or "", given)
        if found is not None and (len(found) != 1 or not found.isascii() or found in '"#%\r\n\0'):
            raise ValueError("give `tab`, `space`, or one ASCII character that is no quote, # or %")
        return found

    @model_validator(mode="after")
    def _projection_makes_its_own_edges(self) -> Self:
        if self.project is not None:
            reason = (
                "cannot be used with --project, whose edges are undirected and have weights of their own."
            )
            self.refuse(reason, "weight", "duplicates", "bipartite", *["directed"] * bool(self.directed))
        return self

    @model_validator(mode="after")
    def _window_has_a_column(self) -> Self:
        if self.time is None:
            self.refuse("cannot be used without --time, which names the column of times.", "since", "until")
        return self


class RunOptions(Options):
    """Where and how a job runs. None of these changes its answer."""

    threads: int | None = Field(
        None, ge=1, description="Threads to use (in each worker, with --workers). By default, all the cores."
    )
    workers: int | None = Field(None, ge=1, description="Run on this many local worker processes.")
    scheduler: str | None = Field(None, description="Run on the Dask scheduler at this address.")
    memory_limit: str | None = Field(None, description="Memory for each of the --workers, such as 4GB.")
    timeout: float = Field(
        15.0,
        gt=0,
        allow_inf_nan=False,
        description="Seconds to wait for a scheduler, or for it to have workers.",
    )
    work_dir: str | None = Field(None, description="A folder or URL for checkpoints.")
    checkpoint_seconds: float | None = Field(
        None, ge=0, description="Seconds between checkpoints. By default 1, or more where saving is slow."
    )
    overwrite: bool = Field(False, description="Replace an earlier result.")
    quiet: bool = Field(False, description="Print nothing but errors.")
    report: bool = Field(False, description="Draw report.html too.")

    @model_validator(mode="after")
    def _one_place_to_run(self) -> Self:
        if self.scheduler is not None:
            reason = "cannot be used with --scheduler, whose workers are set up where they are started."
            self.refuse(reason, "threads", "workers", "memory_limit")
        if self.workers is None:
            self.refuse("applies to worker processes. Add --workers N, or leave it out.", "memory_limit")
        return self


class JobOptions(Options):
    seed: int = Field(0, ge=0, lt=2**31, description="The same graph and seed give the same answer.")


class StatsOptions(JobOptions):
    pass


class SpectrumOptions(JobOptions):
    top: int = Field(32, ge=0, description="How many of the largest eigenpairs to find.")
    bottom: int = Field(0, ge=0, description="How many of the smallest eigenpairs to find.")
    matrix: Matrix = Field("correlation", description="Which matrix to solve.")
    tol: float = Field(1e-4, gt=0, lt=1, description="The largest residual, relative to |λ|max.")
    max_iterations: int = Field(2000, ge=1, description="Give up after this many Lanczos steps.")
    all_components: bool = Field(False, description="Solve the whole graph, not its largest component.")

    @model_validator(mode="after")
    def _something_to_find(self) -> Self:
        if self.top + self.bottom == 0:
            raise ValueError("--top and --bottom are both 0. Ask for at least one eigenpair.")
        return self


class PartitionOptions(JobOptions):
    k: int | None = Field(None, ge=1, description="How many communities to find, besides tiny components.")
    previous: str | None = Field(None, description="An earlier result to start from, keeping its ids.")


class CommunitiesOptions(PartitionOptions):
    method: Literal["auto", "spectral", "multilevel"] = Field("auto", description="How to find communities.")
    matrix: Matrix = Field("correlation", description="The matrix whose spectrum marks the scales.")
    objective: Literal["modularity", "correlation", "cpm"] = Field(
        "modularity", description="What `multilevel` maximises. For `cpm`, --resolution is the least density."
    )
    resolution: float = Field(
        1.0, gt=0, allow_inf_nan=False, description="For `multilevel`: higher gives smaller communities."
    )
    max_size: int | None = Field(None, ge=1, description="Split the communities that have more nodes.")
    stability: int = Field(0, ge=0, description="Run this many more seeds, to score nodes and communities.")

    @model_validator(mode="after")
    def _fit_the_method(self) -> Self:
        if self.method == "multilevel":
            self.refuse(
                "has no effect with --method multilevel, which solves no matrix. Leave it out.", "matrix"
            )
        else:
            self.refuse("can only be used with --method multilevel.", "objective", "resolution")
        if self.k is not None:
            self.refuse("changes the number of communities, and --k fixes it. Give only one.", "max_size")
        return self


class TrackOptions(CommunitiesOptions):
    every: str = Field(
        "",
        description="How far apart windows start, as 30d (h, d, w, mo, y) or in the column's unit.",
    )
    window: str | None = Field(None, description="How long each window is. By default as long as --every.")

    @model_validator(mode="after")
    def _periods_are_lengths(self) -> Self:
        if not self.every:
            raise ValueError("track needs --every, which says how far apart windows start, such as 30d.")
        for name, text in (("--every", self.every), ("--window", self.window or self.every)):
            if not re.fullmatch(r"(?=.*[1-9])(\d+(\.\d+)?[hdw]?|\d+(mo|y))", text, re.ASCII):
                raise ValueError(
                    f"{name} cannot be {text!r:.80}: give a length above 0, such as 12h, 30d, 2w, 6mo or "
                    "1y, or a bare number in the time column's own unit. Months and years are whole."
                )
        return self


class OverlapOptions(PartitionOptions):
    k_rule: Literal["auto", "markov", "mdl"] = Field("auto", description="How to choose the number.")
    model: Literal["auto", "paper"] = Field(
        "auto",
        description="`paper` is the paper's likelihood alone, not corrected for degrees or chance links.",
    )
    levels: int | None = Field(None, ge=1, description="Fit so many levels, not the scales that stand out.")

    @model_validator(mode="after")
    def _one_way_to_choose_k(self) -> Self:
        if self.k is not None:
            self.refuse("chooses the number of communities, and --k fixes it. Give only one.", "k_rule")
        return self


class ScoreOptions(JobOptions):
    labels: Any = Field(None, description="A table of `node` and `community`, or a result's folder.")
    scale: int | None = Field(None, ge=1, description="Which scale of the labels, where they have several.")

    @model_validator(mode="after")
    def _has_labels(self) -> Self:
        if self.labels is None:
            raise ValueError("score needs `labels`: a table of `node` and `community`.")
        return self

    @field_serializer("labels")
    def _path_alone(self, labels: Any) -> str | None:
        return labels if isinstance(labels, str) else None


JOBS: dict[str, type[JobOptions]] = {
    "communities": CommunitiesOptions,
    "overlap": OverlapOptions,
    "score": ScoreOptions,
    "spectrum": SpectrumOptions,
    "stats": StatsOptions,
    "track": TrackOptions,
}


class Settings(NamedTuple):
    job: str
    input: InputOptions
    options: JobOptions
    run: RunOptions


def parse_settings(job: str, values: Mapping[str, Any]) -> Settings:
    """Check a job's options, given by name in one flat mapping."""
    if job not in JOBS:
        raise InputError(f"There is no job {job!r}. The jobs are {', '.join(JOBS)}.")
    refuse_unknown(
        values, job, [*InputOptions.model_fields, *JOBS[job].model_fields, *RunOptions.model_fields]
    )
    return Settings(job, pick(InputOptions, values), pick(JOBS[job], values), pick(RunOptions, values))


def validate[Model: Options](model: type[Model], values: Mapping[str, Any], owner: str) -> Model:
    """Check `values`, which must all be options of `model`."""
    refuse_unknown(values, owner, list(model.model_fields))
    return pick(model, values)


def refuse_unknown(values: Mapping[str, Any], owner: str, known: list[str]) -> None:
    for name in values:
        if name not in known:
            close = get_close_matches(name, known, n=1)
            remedy = f"Did you mean {close[0]!r}?" if close else f"Its options are {', '.join(known)}."
            raise InputError(f"{owner} has no option {name!r}. {remedy}")


def pick[Model: Options](model: type[Model], values: Mapping[str, Any]) -> Model:
    """Check those of `values` that belong to `model`."""
    try:
        return model(**{name: _plain(value) for name, value in values.items() if name in model.model_fields})
    except ValidationError as error:
        raise InputError("\n".join(map(_explain, error.errors()))) from None


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.isoformat() if isinstance(value, date) else value


def _explain(problem: Mapping[str, Any]) -> str:
    if not problem["loc"]:
        return str(problem["ctx"]["error"])
    reason = problem["msg"].replace("Input should", "it should").removeprefix("Value error, ")
    return f"{flag(problem['loc'][0])} cannot be {problem['input']!r:.80}: {reason}."
