"""The options of each job: one definition for the command line, job files and Python."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Matrix = Literal["correlation", "covariance"]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class InputOptions(Options):
    source: str | int | None = Field(
        None, description="The first node's column: its name, or position from 0."
    )
    target: str | int | None = Field(None, description="The second node's column.")
    weight: str | int | None = Field(None, description="The weight's column.")
    unweighted: bool = Field(False, description="Let every edge weigh 1, after repeats are merged.")
    directed: bool | None = Field(None, description="By default what the format declares, else undirected.")
    duplicates: Literal["sum", "max"] = Field("sum", description="How the weights of repeated rows merge.")
    encoding: str = Field("utf-8", description="The encoding of a text file.")
    nodes: str | None = Field(None, description="A table of `node` and maybe `label`: more nodes, and names.")
    bipartite: bool = Field(False, description="The two columns are different kinds of thing.")
    time: str | None = Field(None, description="The time column of an event log.")
    since: str | None = Field(None, description="Keep the events at or after this time.")
    until: str | None = Field(None, description="Keep the events before this time.")


class RunOptions(Options):
    """Where and how a job runs. None of these changes its answer."""

    threads: int | None = Field(None, ge=1, description="Threads to use. By default, one for each core.")
    workers: int | None = Field(None, ge=1, description="Run on this many local worker processes.")
    scheduler: str | None = Field(None, description="Run on the Dask scheduler at this address.")
    work_dir: str | None = Field(None, description="A folder or URL for blocks and checkpoints.")
    overwrite: bool = Field(False, description="Replace an earlier result.")
    quiet: bool = Field(False, description="Print nothing but errors.")
    report: bool = Field(False, description="Draw report.html too.")


class JobOptions(Options):
    seed: int = Field(0, ge=0, lt=2**31, description="The same graph and seed give the same answer.")


class StatsOptions(JobOptions):
    pass


class SpectrumOptions(JobOptions):
    top: int = Field(32, ge=0, description="How many of the largest eigenpairs to find.")
    bottom: int = Field(0, ge=0, description="How many of the smallest eigenpairs to find.")
    matrix: Matrix = Field("correlation", description="Which matrix to solve.")
    tol: float = Field(1e-4, gt=0, lt=1, description="The largest residual, relative to |λ|max.")
    all_components: bool = Field(False, description="Solve the whole graph, not its largest component.")


class PartitionOptions(JobOptions):
    k: int | None = Field(None, ge=1, description="How many communities to find, besides tiny components.")
    previous: str | None = Field(None, description="An earlier result to start from, keeping its ids.")


class CommunitiesOptions(PartitionOptions):
    method: Literal["auto", "spectral", "multilevel"] = Field("auto", description="How to find communities.")
    matrix: Matrix = Field("correlation", description="The matrix whose spectrum marks the scales.")
    objective: Literal["modularity", "correlation"] = Field(
        "modularity", description="What `multilevel` maximises."
    )
    resolution: float = Field(
        1.0, gt=0, allow_inf_nan=False, description="For `multilevel`: higher gives smaller communities."
    )
    stability: int = Field(0, ge=0, description="Run this many more seeds, to score nodes and communities.")


class OverlapOptions(PartitionOptions):
    k_rule: Literal["auto", "markov", "mdl"] = Field("auto", description="How to choose the number.")
    levels: int = Field(1, ge=1, description="How many levels of granularity to build.")
