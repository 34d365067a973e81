"""The Python calls.

Each takes a path, a URL, a NetworkX graph, a SciPy matrix, a pandas, Arrow or Dask table, or a `Graph`.
Options are those of the command line, as keywords: `all_components=True` for `--all-components`. A call runs
on `client`, else on the current `distributed.Client`, else on threads, and returns when it is computed. It
prints nothing unless `quiet=False`. Given `out`, a job has the workers write its result folder there.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

lazy from distributed import Client

from mesograph.cli.jobs import run_shown
from mesograph.cli.progress import showing_progress
from mesograph.engine.threads import ThreadRunner
from mesograph.errors import InputError
from mesograph.io.graph import Graph
from mesograph.io.result import Result, read_result
from mesograph.io.storage import redact
from mesograph.jobs.placement import Workload, open_runner
from mesograph.jobs.session import load_graph
from mesograph.options import InputOptions, RunOptions, pick, refuse_unknown
lazy from mesograph.jobs.tables.line_graph import LineGraph
lazy from mesograph.jobs.tables.line_graph import line_graph as build
lazy from mesograph.jobs.tools import export as exporting
lazy from mesograph.jobs.tools import generate as generating
lazy from mesograph.jobs.tools.generate import Benchmark

Out = str | os.PathLike[str] | None


def read_graph(edges: Any, *, client: Client | None = None, **options: Any) -> Graph:
    """Number, merge and partition the edges once, for any number of jobs."""
    with _reading("read_graph", edges, client, options) as runner:
        return runner.keep(load_graph(edges, pick(InputOptions, options), runner))


def communities(edges: Any, *, out: Out = None, client: Client | None = None, **options: Any) -> Result:
    """Communities of nodes, at each scale that the graph has."""
    return _run("communities", edges, out, client, options)


def overlap(edges: Any, *, out: Out = None, client: Client | None = None, **options: Any) -> Result:
    """Fuzzy, overlapping communities, from the line graph."""
    return _run("overlap", edges, out, client, options)


def spectrum(edges: Any, *, out: Out = None, client: Client | None = None, **options: Any) -> Result:
    """Leading eigenpairs and the spectral density."""
    return _run("spectrum", edges, out, client, options)


def stats(edges: Any, *, out: Out = None, client: Client | None = None, **options: Any) -> Result:
    """Degree statistics, components, the size of the line graph, and a memory estimate for each job."""
    return _run("stats", edges, out, client, options)


def line_graph(edges: Any, *, client: Client | None = None, **options: Any) -> LineGraph:
    """The weighted line graph. Its `matrix` is a Dask array of sparse blocks, with a row for each link."""
    with _reading("line_graph", edges, client, options) as runner:
        return runner.keep(build(load_graph(edges, pick(InputOptions, options), runner), runner))


def generate(kind: str, out: Out = None, *, client: Client | None = None, **options: Any) -> Benchmark:
    """A graph with planted communities: `lfr`, `hierarchical` or `clique-circle`."""
    with showing_progress(options.get("quiet", True)) as progress:
        return generating.generate(kind, out, client=client, progress=progress, **options)


def export(
    result: Result | str | os.PathLike[str], file: str | os.PathLike[str], **options: Any
) -> tuple[int, int]:
    """Write the graph of communities or, given `edges` and `community`, that of one community, as GraphML."""
    with showing_progress(options.get("quiet", True)) as progress:
        return exporting.export(result, file, progress=progress, **options)


@contextmanager
def _reading(call: str, edges: Any, client: Client | None, options: dict[str, Any]) -> Iterator[ThreadRunner]:
    running = [name for name in RunOptions.model_fields if name not in ("overwrite", "report")]
    refuse_unknown(options, call, [*InputOptions.model_fields, *running])
    run = pick(RunOptions, {"quiet": True, **options})
    with (
        showing_progress(run.quiet) as progress,
        open_runner(run, client, None, Workload(edges), progress) as runner,
    ):
        yield runner


def _run(job: str, edges: Any, out: Out, client: Client | None, options: dict[str, Any]) -> Result:
    if isinstance(previous := options.get("previous"), Result):
        if previous.location is None:
            raise InputError("`previous` is read from a result folder. Call its write() first.")
        if read_result(previous.location).summary["created"] != previous.summary["created"]:
            raise InputError(
                redact(f"{previous.location} was replaced after `previous` was opened. Read it again.")
            )
        options["previous"] = previous.location
    return run_shown(job, edges, out, {"quiet": True, **options}, client)
