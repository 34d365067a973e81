"""The Python calls.

A call runs on `client`, else on the current `distributed.Client`, else on threads, and returns when it is
computed. Its keywords are the fields of the model above it, so an option that is added to `options.py` is a
keyword at once. These models are never made: they say what Python takes beyond the command line.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

from pydantic import Field

from mesograph.cli.jobs import run_shown
from mesograph.cli.progress import showing_progress
from mesograph.engine.threads import ThreadRunner
from mesograph.errors import InputError
from mesograph.io.graph import Graph
from mesograph.io.result import Result, read_result
from mesograph.io.storage import redact
from mesograph.jobs.placement import Workload, open_runner
from mesograph.jobs.session import load_graph
from mesograph.jobs.tools.generator_options import CircleOptions, HierarchyOptions, LfrOptions
from mesograph.keywords import Path, keywords_of
from mesograph.options import (
    CommunitiesOptions,
    InputOptions,
    OverlapOptions,
    RunOptions,
    ScoreOptions,
    SpectrumOptions,
    StatsOptions,
    TrackOptions,
    pick,
    refuse_unknown,
)
lazy from mesograph.jobs.tables import line_graph as lines
lazy from mesograph.jobs.tools import export as exporting
lazy from mesograph.jobs.tools import generate as generating

# Python takes paths, dates and results where the command line has only text.
# mypy: disable-error-code="assignment"

OF_A_FOLDER = ("overwrite", "report")


class Running(RunOptions):
    work_dir: Path | None = None
    quiet: bool = True
    client: Any = Field(None, description="The `distributed.Client` to run on. By default the current one.")


class Input(InputOptions):
    nodes: Path | None = None
    since: str | float | date | None = None
    until: str | float | date | None = None


class Reading(Input, Running): ...


class Job(Input, Running):
    out: Path | None = Field(None, description="A folder or URL, to which the workers write the result.")


class Communities(CommunitiesOptions, Job):
    previous: Result | Path | None = None


class Overlap(OverlapOptions, Job):
    previous: Result | Path | None = None


class Track(TrackOptions, Job):
    previous: Result | Path | None = None
    every: str | float = ""
    window: str | float | None = None


class Score(ScoreOptions, Job): ...


class Spectrum(SpectrumOptions, Job): ...


class Stats(StatsOptions, Job): ...


class Generate(LfrOptions, HierarchyOptions, CircleOptions, Running): ...


class Export(Running):
    scale: int | None = Field(None, description="The scale. By default the recommended one.")
    top: int | None = Field(None, description="Keep only so many of the largest communities.")
    community: int | None = Field(None, description="Write this community's own graph. It needs `edges`.")
    edges: Any = Field(None, description="The input that the result was computed from.")


@keywords_of(Reading, without=OF_A_FOLDER)
def read_graph(edges: Any, **options: Any) -> Graph:
    """Number, merge and partition the edges once, for any number of jobs.

    Parameters
    ----------
    edges : path, URL, graph, matrix or table
        A file, a folder of parts, a glob or a URL; a NetworkX or igraph graph; an AnnData; a SciPy matrix; a
        pandas, Polars, DuckDB, Arrow or Dask table; or an array or list of pairs.

    Returns
    -------
    Graph
        What every other call takes in place of `edges`.

    Examples
    --------
    >>> import mesograph as mg, networkx as nx
    >>> mg.read_graph(nx.karate_club_graph(), unweighted=True)
    <Graph: 34 nodes, 78 edges, undirected, unweighted>
    """
    with _reading("read_graph", edges, options) as runner:
        return runner.keep(load_graph(edges, pick(InputOptions, options), runner))


@keywords_of(Communities)
def communities(edges: Any, **options: Any) -> Result:
    """Find communities of nodes, at each scale that the graph has.

    Parameters
    ----------
    edges : Graph, or anything that `read_graph` takes
        The graph.

    Returns
    -------
    Result
        `labels()` gives each node's community, and the tables `nodes` and `communities` say more.

    Examples
    --------
    >>> import mesograph as mg, networkx as nx
    >>> result = mg.communities(nx.barbell_graph(4, 0))
    >>> result.labels().tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
    """
    return _run("communities", edges, options)


@keywords_of(Overlap)
def overlap(edges: Any, **options: Any) -> Result:
    """Find fuzzy, overlapping communities, from the line graph.

    Parameters
    ----------
    edges : Graph, or anything that `read_graph` takes
        The graph.

    Returns
    -------
    Result
        Its table `memberships` has each node's share in each of its communities.

    Examples
    --------
    >>> import mesograph as mg, networkx as nx
    >>> cliques = nx.compose(nx.complete_graph(range(8)), nx.complete_graph(range(7, 16)))
    >>> set.intersection(*mg.overlap(cliques).to_sets())
    {7}
    """
    return _run("overlap", edges, options)


@keywords_of(Track)
def track(edges: Any, **options: Any) -> Result:
    """Follow communities through the windows of an event log, with ids that last.

    Parameters
    ----------
    edges : path, URL or table
        The event log: edges, and a column of times that `time` names.

    Returns
    -------
    Result
        `timeline` has each node's community in each window, and `changes` the births, merges and splits. Its
        other tables are those of `communities`, for the last window.

    Examples
    --------
    >>> import mesograph as mg, networkx as nx
    >>> import pandas as pd
    >>> edges = nx.to_pandas_edgelist(nx.barbell_graph(4, 0))
    >>> log = pd.concat([edges.assign(year=2020), edges.assign(year=2021)])
    >>> mg.track(log, time="year", every=1).changes["event"].compute().tolist()
    ['continued', 'continued']
    """
    return _run("track", edges, options)


@keywords_of(Score)
def score(edges: Any, labels: Any, **options: Any) -> Result:
    """Describe your own partition with the tables of `communities`, and say whether it is significant.

    Parameters
    ----------
    edges : Graph, or anything that `read_graph` takes
        The graph.
    labels : table, path, Series, dict, list of sets, sequence or Result
        Each node's community. A plain sequence is in the order of the nodes of a graph object or matrix.

    Returns
    -------
    Result
        It has one scale, in which a node without a label is a community of its own.

    Examples
    --------
    >>> import mesograph as mg, networkx as nx
    >>> graph = nx.karate_club_graph()
    >>> result = mg.score(graph, dict(graph.nodes(data="club")))
    >>> round(result.summary["modularity"], 3), result.communities["name"].compute().tolist()
    (0.391, ['Mr. Hi', 'Officer'])
    """
    return _run("score", edges, {**options, "labels": labels})


@keywords_of(Spectrum)
def spectrum(edges: Any, **options: Any) -> Result:
    """Find the leading eigenpairs and the spectral density.

    Parameters
    ----------
    edges : Graph, or anything that `read_graph` takes
        The graph.

    Returns
    -------
    Result
        It has `eigenvalues`, and the eigenvectors in its table `embedding`.

    Examples
    --------
    >>> import mesograph as mg, networkx as nx
    >>> mg.spectrum(nx.karate_club_graph(), top=3, unweighted=True).eigenvalues.round(2).tolist()
    [0.9, 0.74, 0.63]
    """
    return _run("spectrum", edges, options)


@keywords_of(Stats)
def stats(edges: Any, **options: Any) -> Result:
    """Count degrees and components, and estimate the size of the line graph and each job's memory.

    Parameters
    ----------
    edges : Graph, or anything that `read_graph` takes
        The graph.

    Returns
    -------
    Result
        The figures are in its `summary`, and those of each node in its table `nodes`.

    Examples
    --------
    >>> import mesograph as mg, networkx as nx
    >>> mg.stats(nx.karate_club_graph()).summary["degree"]["max"]
    17
    """
    return _run("stats", edges, options)


@keywords_of(Reading, without=OF_A_FOLDER)
def line_graph(edges: Any, **options: Any) -> "lines.LineGraph":  # noqa: UP037 (or signatures would import it)
    """Build the weighted line graph, which has a node for each link.

    Parameters
    ----------
    edges : Graph, or anything that `read_graph` takes
        The graph.

    Returns
    -------
    LineGraph
        Its `matrix` is a Dask array of sparse blocks, with a row for each link.

    Examples
    --------
    >>> import mesograph as mg, networkx as nx
    >>> mg.line_graph(nx.karate_club_graph()).matrix.shape
    (78, 78)
    """
    with _reading("line_graph", edges, options) as runner:
        return runner.keep(lines.line_graph(load_graph(edges, pick(InputOptions, options), runner), runner))


@keywords_of(Generate, without=["report"])
def generate(kind: str, out: Path | None = None, **options: Any) -> "generating.Benchmark":  # noqa: UP037
    """Make a graph with planted communities.

    Parameters
    ----------
    kind : {"lfr", "hierarchical", "clique-circle"}
        The model. Each takes only its own options.
    out : path or URL, optional
        A folder, to which the workers write the edges and the truth.

    Returns
    -------
    Benchmark
        Its `edges` and `truth` are Arrow tables or, given `out`, their paths.

    Examples
    --------
    >>> import mesograph as mg
    >>> mg.generate("lfr", nodes=500, mixing=0.2).truth.num_rows
    500
    """
    with showing_progress(options.get("quiet", True)) as progress:
        return generating.generate(kind, out, progress=progress, **options)


@keywords_of(Export, without=["report"])
def export(result: Result | Path, file: Path, **options: Any) -> tuple[int, int]:
    """Write the graph of communities or, given `edges` and `community`, that of one community, as GraphML.

    Parameters
    ----------
    result : Result, path or URL
        A result that has communities, or its folder.
    file : path or URL
        The file to write. Its name ends in `.graphml`.

    Returns
    -------
    tuple of int
        How many nodes and edges were written.

    Examples
    --------
    >>> import mesograph as mg, networkx as nx
    >>> mg.export(mg.communities(nx.barbell_graph(4, 0)), "communities.graphml")
    (2, 1)
    """
    with showing_progress(options.get("quiet", True)) as progress:
        return exporting.export(result, file, progress=progress, **options)


@contextmanager
def _reading(call: str, edges: Any, options: dict[str, Any]) -> Iterator[ThreadRunner]:
    refuse_unknown(options, call, [name for name in Reading.model_fields if name not in OF_A_FOLDER])
    run = pick(RunOptions, {"quiet": True, **options})
    with (
        showing_progress(run.quiet) as progress,
        open_runner(run, options.get("client"), None, Workload(edges), progress) as runner,
    ):
        yield runner


def _run(job: str, edges: Any, options: dict[str, Any]) -> Result:
    out, client = options.pop("out", None), options.pop("client", None)
    if isinstance(previous := options.get("previous"), Result):
        if previous.location is None:
            raise InputError("`previous` is read from a result folder. Call its write() first.")
        if read_result(previous.location).summary["created"] != previous.summary["created"]:
            raise InputError(
                redact(f"{previous.location} was replaced after `previous` was opened. Read it again.")
            )
        options["previous"] = previous.location
    return run_shown(job, edges, out, {"quiet": True, **options}, client)
