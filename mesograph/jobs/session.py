"""One run of a job, from its edges to its result."""

import hashlib
import json
import os
import platform
import sys
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from mesograph import __version__
from mesograph.engine.progress import Progress
from mesograph.engine.runner import Held, Runner, hold
from mesograph.engine.threads import ThreadRunner
from mesograph.errors import InputError
from mesograph.io import storage
from mesograph.io.claim import Claim
from mesograph.io.graph import Graph
from mesograph.io.readers import fingerprint, read_edges
from mesograph.io.result import Result, read_result
from mesograph.io.results import folder as result_folder
from mesograph.jobs.fit import MemoryFit
from mesograph.jobs.placement import Workload, check_fit, clear_work, open_runner
from mesograph.jobs.stats import degree_table
from mesograph.jobs.tables.outcome import Outcome
from mesograph.options import InputOptions, JobOptions, ScoreOptions, Settings, TrackOptions
lazy from mesograph.io.report.page import write_report
lazy from mesograph.jobs import track
lazy from mesograph.jobs.score import labels_version, with_labels_read
lazy from mesograph.jobs.tables.profiles import profile_table

LIBRARIES = ("dask", "dask_ml", "distributed", "numba", "numpy", "pyarrow", "scipy")


class Identity(NamedTuple):
    hash: str | None  # of all that decides the answer. None for an input that cannot be recognised again.
    follows: str | None  # when the previous result was created


class Run(NamedTuple):
    result: Result
    repeated: bool = False  # the output held this very result already
    drew_report: bool = False


def run_job(
    settings: Settings,
    edges: Any,
    out: str | os.PathLike[str] | None,
    client: Any = None,
    progress: Progress | None = None,
) -> Run:
    """Run a job and, given `out`, publish its result there."""
    if out is None:
        if given := settings.run.given("overwrite", "report"):
            raise InputError(f"{' and '.join(given)} can only be used with a folder to write to: add out=.")
        identity = _identify(settings, edges, None)
        workload = Workload(edges, identity.hash, MemoryFit(settings.job, edges, settings.input))
        with open_runner(settings.run, client, None, workload, progress) as runner:
            result = _compute(settings, workload, identity, runner)
            tables, result.summary["tables"] = {}, {}
            for name, parts in result.parts.items():
                tables[name], rows = zip(*runner.map(_made, parts), strict=True)
                result.summary["tables"][name] = [{"rows": count} for count in rows]
            result.parts = runner.keep(tables)
        return Run(result)
    return _run_into(settings, edges, _output(out), client, progress)


def check_job(settings: Settings, edges: Any, out: str | os.PathLike[str]) -> bool:
    """Refuse an output that the job may not write to. True if it already holds this very result."""
    out = _output(out)
    return _check(settings, edges, out, _identify(settings, edges, out))


def is_done(settings: Settings, edges: Any, out: str) -> bool:
    """The same answer as `check_job`, without its refusals."""
    out = _output(out)
    return _holds(out, _identify(settings, edges, out))


def load_graph(edges: Any, options: InputOptions, runner: ThreadRunner) -> Graph:
    if not isinstance(edges, Graph):
        return runner.once(lambda: read_edges(edges, options, runner))
    if given := options.given(*InputOptions.model_fields):
        raise InputError(
            f"This graph has been read already. Give {' and '.join(given)} to read_graph instead."
        )
    return runner.take_over(edges)


def _run_into(settings: Settings, edges: Any, out: str, client: Any, progress: Progress | None) -> Run:
    identity, report = _identify(settings, edges, out), f"{out}/{result_folder.REPORT}"

    def lacks_report() -> bool:
        return settings.run.report and not storage.exists(report)

    if _check(settings, edges, out, identity) and not lacks_report() and result_folder.is_at_rest(out):
        return Run(read_result(out), repeated=True)
    with Claim(out) as claim:
        result_folder.recover(out)
        repeated = _check(settings, edges, out, identity)  # another run may have ended since the first look
        if repeated:
            clear_work(settings.run, out)
        else:
            workload = Workload(edges, identity.hash, MemoryFit(settings.job, edges, settings.input))
            workload = workload._replace(long=settings.job == "track")
            with open_runner(settings.run, client, out, workload, progress) as runner:
                computed = _compute(settings, workload, identity, runner)
                result_folder.check_replaceable(out, settings.run.overwrite)
                result_folder.publish(claim, computed.summary, computed.parts, runner)
        result = read_result(out)
        result.input_nodes = None if repeated else computed.input_nodes
        if drew_report := lacks_report():  # publishing removes the report of the result that it replaces
            write_report(result, report)
    return Run(result, repeated, drew_report)


def _output(out: str | os.PathLike[str]) -> str:
    if not os.fspath(out):
        raise InputError("The output's name is empty. Give a new or empty folder.")
    return storage.absolute(out)


def _check(settings: Settings, edges: Any, out: str, identity: Identity) -> bool:
    shown = storage.redact(out)
    for source in (edges, settings.input.nodes, getattr(settings.options, "labels", None)):
        if isinstance(source, str | os.PathLike):
            if storage.within(os.fspath(source), out):
                raise InputError(f"{shown} holds the input. Choose a folder of its own for the result.")
            if storage.within(out, os.fspath(source)):
                raise InputError(
                    f"{shown} is inside the input, and would be read as edges. Choose another folder."
                )
    if settings.run.work_dir is not None and storage.within(settings.run.work_dir, out):
        raise InputError(f"--work-dir is inside {shown}, which holds only the result. Put it elsewhere.")
    if _holds(out, identity):
        return True
    if previous := getattr(settings.options, "previous", None):
        read_result(previous)  # only a repeat can do without it
    result_folder.check_replaceable(out, settings.run.overwrite)
    return False


def _holds(out: str, identity: Identity) -> bool:
    with storage.reaching(out, "write to"):
        found = result_folder.find_summary(out)
        same = identity.hash is not None and found is not None and found[0].get("identity") == identity.hash
        return same and result_folder.is_whole(out)


def _identify(settings: Settings, edges: Any, out: str | None) -> Identity:
    follows = _follows(getattr(settings.options, "previous", None), out)
    source = None if isinstance(edges, Graph) else fingerprint(edges, settings.input)
    if source and isinstance(settings.options, ScoreOptions):
        source = (labels := labels_version(settings.options.labels)) and source + labels
    facts = json.dumps([__version__, settings.job, source, _options(settings), follows], sort_keys=True)
    return Identity(source and hashlib.sha256(facts.encode()).hexdigest(), follows)


def _follows(previous: str | None, out: str | None) -> str | None:
    """When the previous result was created. Once that is deleted, the one in `out` still knows."""
    # A result that replaces its own predecessor is not made new by that.
    if previous is None or storage.absolute(previous) == out:
        return None
    try:
        return str(read_result(previous).summary["created"])
    except InputError:
        if out is None:
            raise
    with storage.reaching(out, "write to"):
        found = result_folder.find_summary(out)
    return found[0].get("follows") if found else None


def _options(settings: Settings) -> dict[str, Any]:
    return {**settings.input.model_dump(), **settings.options.model_dump()}


def _outcome(settings: Settings, workload: Workload, runner: ThreadRunner) -> tuple[Graph, Outcome]:
    if isinstance(settings.options, TrackOptions):
        graph, outcome = track.run(workload.edges, settings.input, settings.options, runner)
        return graph, _completed(graph, outcome, runner)
    graph = load_graph(workload.edges, settings.input, runner)
    if workload.fit is not None:
        workload.fit.learn(graph)
        check_fit(workload, runner)
    # The user's own node objects stay in this process.
    options = settings.options
    if isinstance(options, ScoreOptions):
        options = with_labels_read(options, graph.input_nodes)
    solve = partial(_solve, settings.job, graph._replace(input_nodes=None), options)
    # A graph of one block has no work to share out, so it is spared the rounds of a cluster.
    return graph, runner.in_one_place(solve) if len(graph.structure.blocks) == 1 else solve(runner)


def _compute(settings: Settings, workload: Workload, identity: Identity, runner: ThreadRunner) -> Result:
    graph, outcome = _outcome(settings, workload, runner)
    versions = {name: sys.modules[name].__version__ for name in LIBRARIES if name in sys.modules}
    summary = {
        "format_version": result_folder.FORMAT_VERSION,
        "command": settings.job,
        "created": datetime.now(UTC).isoformat(),
        "identity": identity.hash,
        "follows": identity.follows,
        "options": _options(settings),
        "input": graph.summary,
        "input_path": _local_path(workload.edges),
        "notes": [],
        **outcome.summary,
        "approximations": [
            *graph.summary.get("approximations", ()),
            *outcome.summary.get("approximations", ()),
        ],
        "versions": {"mesograph": __version__, "python": platform.python_version(), **versions},
        "seconds": runner.seconds,
        "run": {**runner.describe(), "resumed": runner.resumed},
        "traffic": runner.traffic,
    }
    result = Result(result_folder.plain(summary), outcome.tables)
    result.input_nodes = graph.input_nodes
    return result


def _local_path(edges: Any) -> str | None:
    is_local = isinstance(edges, str | os.PathLike) and storage.is_local(os.fspath(edges))
    return storage.absolute(edges) if is_local else None


def _solve(job: str, graph: Graph, options: JobOptions, runner: Runner) -> Outcome:
    return _completed(graph, import_module(f"mesograph.jobs.{job}").run(graph, options, runner), runner)


def _completed(graph: Graph, outcome: Outcome, runner: Runner) -> Outcome:
    if graph.attributes and (scales := outcome.summary.get("scales")) and "nodes" in outcome.tables:
        with runner.stage("profiles"):
            profiles = profile_table(graph.attributes, outcome.tables["nodes"], len(scales), runner)
        outcome.tables["profiles"] = [runner.share(profiles)]
    if "degrees" not in outcome.tables:
        outcome.tables["degrees"] = [runner.share(degree_table(graph, runner))]
    return outcome


def _made(part: Held[Any]) -> tuple[Held[Any], int]:
    table = part.get()
    return hold(table), table.num_rows
