"""Choosing where a job runs and where it keeps its blocks."""

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, NamedTuple

lazy from dask.system import CPU_COUNT

from mesograph.engine.progress import Progress
from mesograph.errors import InputError
from mesograph.io import storage
from mesograph.io.checkpoints import Checkpointer
from mesograph.io.work_dir import SUFFIX, WorkDir
from mesograph.jobs.cluster.threads import ThreadRunner
from mesograph.options import RunOptions
lazy from mesograph.jobs.cluster.clients import open_client
lazy from mesograph.jobs.cluster.runner import ClusterRunner
lazy from mesograph.jobs.cluster.workers import Workers
lazy from mesograph.jobs.fit import MemoryFit


class Workload(NamedTuple):
    """What is known of a job before it starts."""

    edges: Any = None  # which workers must be able to see
    identity: str | None = None  # with this, loops are saved in the work directory, if any, and resumed
    fit: MemoryFit | None = None


@contextmanager
def open_runner(
    run: RunOptions,
    client: Any = None,
    out: str | None = None,
    workload: Workload | None = None,
    progress: Progress | None = None,
) -> Iterator[ThreadRunner]:
    """A runner on threads or on a cluster, as `run`, `client` or the current client asks.

    With `out`, the caller writes there before leaving, and nothing that was held is needed afterwards.
    """
    client, workload = _given_client(run, client), workload or Workload()
    on_cluster = client is not None or run.workers is not None or run.scheduler is not None
    out = None if out is None else storage.absolute(out)
    lasting = run.work_dir is not None or (out is not None and on_cluster)
    if run.checkpoint_seconds is not None and not lasting:
        raise InputError("--checkpoint-seconds needs a folder for the checkpoints. Add --work-dir.")
    identity = workload.identity if lasting else None
    with ExitStack() as stack:
        work = None
        if on_cluster or identity is not None:
            name = identity and _work_name(out or identity)
            work = stack.enter_context(WorkDir(_work_root(run, out), name, outlived=out is None))
        if work is not None and on_cluster:
            client = client or stack.enter_context(open_client(run, workload.fit))
            needed = [work.blocks, *_visible(workload.edges), *_visible(out)]
            workers = Workers(client, run.timeout, work.blocks, needed, workload.fit)
            runner: ThreadRunner = ClusterRunner(workers, work, progress)
        else:
            runner = ThreadRunner(run.threads or _default_threads(workload), progress, work)
        stack.enter_context(closing(runner))
        if workload.fit is not None:
            runner.check_fit(workload.fit)
        if work is not None and identity is not None:
            _resume(runner, Checkpointer(work, identity, runner.take_over, run.checkpoint_seconds))
        yield runner


def clear_work(run: RunOptions, out: str) -> None:
    """Remove what a run left in the work directory by being killed just after it published `out`."""
    with suppress(InputError):  # there may be no place for one
        work = WorkDir(_work_root(run, out), _work_name(out), outlived=False)
        if storage.exists(work.folder):
            with work:
                pass


def _work_name(purpose: str) -> str:
    return hashlib.sha256(purpose.encode()).hexdigest()[:16]


def _given_client(run: RunOptions, client: Any) -> Any:
    chosen = run.given("threads", "workers", "scheduler")
    if client is not None and chosen:
        raise InputError(f"A client was given, so {' and '.join(chosen)} would be ignored. Give only one.")
    if client is None and not chosen and "distributed" in sys.modules:
        with suppress(ValueError):
            client = sys.modules["distributed"].default_client()
    if client is not None and client.asynchronous:
        raise InputError("Jobs wait for their result, so they need a client without asynchronous=True.")
    return client


def _default_threads(workload: Workload) -> int:
    if workload.fit is not None and workload.fit.is_tiny:
        return 1  # loading Dask would take longer than the job
    return int(CPU_COUNT)


def _work_root(run: RunOptions, out: str | None) -> str:
    if run.work_dir is not None:
        return storage.absolute(run.work_dir)
    if out is None:
        return tempfile.mkdtemp(SUFFIX)
    if "/" not in out.rpartition("://")[2]:  # beside a bucket is somebody else's bucket
        raise InputError(
            f"There is no place beside {storage.redact(out)} for a work directory. Add --work-dir."
        )
    return out + SUFFIX


def _visible(place: Any) -> list[str]:
    """The URL to look for on the workers: `place`, or the folder that a glob starts in."""
    if not isinstance(place, str | os.PathLike):
        return []
    url = storage.absolute(place)
    return [url for url in (url, re.sub(r"/[^/]*[*?\[].*", "", url)) if storage.exists(url)][:1]


def _resume(runner: ThreadRunner, checkpoints: Checkpointer) -> None:
    restored = checkpoints.restore(runner)
    runner.checkpoints, runner.resumed = checkpoints, bool(restored)
    if restored:
        runner.say("Resuming from the checkpoint in the work directory.")
    elif restored is not None:
        runner.say("The checkpoint is damaged, or its input or options have changed. Starting afresh.")
