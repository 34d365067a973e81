"""Choosing where a job runs and where it keeps its checkpoints."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from mesograph.engine import machine
from mesograph.engine.checkpoints import Checkpointer
from mesograph.engine.collections import current_client
from mesograph.engine.progress import Progress
from mesograph.engine.threads import ThreadRunner, blas
from mesograph.errors import InputError
from mesograph.io import storage
from mesograph.io.work_dir import SUFFIX, WorkDir, unreachable
from mesograph.jobs.fit import MemoryFit
from mesograph.options import RunOptions
lazy from mesograph.engine.cluster.clients import open_client, seceded
lazy from mesograph.engine.cluster.runner import ClusterRunner
lazy from mesograph.engine.cluster.workers import Needs, Workers


class Workload(NamedTuple):
    """What is known of a job before it starts."""

    edges: Any = None  # which workers must be able to see
    identity: str | None = None  # with this, loops are saved in the work directory, if any, and resumed
    fit: MemoryFit | None = None
    long: bool = False  # so it has checkpoints beside a local output, even on threads


@contextmanager
def open_runner(
    run: RunOptions,
    client: Any = None,
    out: str | None = None,
    workload: Workload | None = None,
    progress: Progress | None = None,
) -> Iterator[ThreadRunner]:
    """A runner on threads or on a cluster, as `run`, `client` or the current client asks.

    With `out`, the caller writes there before leaving. Without, what it takes along goes through `keep`.
    """
    client, workload = _given_client(run, client), workload or Workload()
    on_cluster = client is not None or run.workers is not None or run.scheduler is not None
    out = None if out is None else storage.absolute(out)
    lasting = run.work_dir is not None or (
        out is not None and (on_cluster or (workload.long and storage.is_local(out)))
    )
    if run.checkpoint_seconds is not None and not lasting:
        raise InputError("--checkpoint-seconds needs a folder for the checkpoints. Add --work-dir.")
    identity = workload.identity if lasting else None
    with ExitStack() as stack:
        stack.enter_context(blas)
        work = None
        if identity is not None or (lasting and on_cluster):
            name = identity and _work_name(out or identity)
            work = stack.enter_context(WorkDir(_work_root(run, out), name, outlived=out is None))

        def keeping() -> WorkDir:
            """Without a work directory, on this machine's disk, which the workers need not see."""
            return work or stack.enter_context(WorkDir(tempfile.mkdtemp(SUFFIX), None, True, shared=False))

        runner: ThreadRunner
        if on_cluster:
            folder = work.blocks if work else None
            needed = [*_visible(folder), *_visible(workload.edges), *_visible(out)]
            memory = workload.fit.check_worker if workload.fit else None
            needs = Needs(memory, partial(unreachable, folder, needed))
            client = client or stack.enter_context(open_client(run, needs))
            stack.enter_context(seceded())
            runner = ClusterRunner(Workers(client, run.timeout, needs), keeping, progress)
        else:
            runner = ThreadRunner(run.threads or machine.cpu_count(), progress)
        stack.enter_context(closing(runner))
        check_fit(workload, runner)
        if work is not None:
            _resume(runner, work, Checkpointer(work, identity, runner, run.checkpoint_seconds))
        yield runner


def check_fit(workload: Workload, runner: ThreadRunner) -> None:
    if workload.fit is not None:
        for limit, threads in runner.worker_sizes():
            workload.fit.check_worker(limit, threads)
        if runner.shares_memory:
            workload.fit.check_process(runner.threads)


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
    if client is None and not chosen:
        client = current_client()
    if client is not None and client.asynchronous:
        raise InputError("Jobs wait for their result, so they need a client without asynchronous=True.")
    return client


def _work_root(run: RunOptions, out: str | None) -> str:
    if run.work_dir is not None:
        return storage.absolute(run.work_dir)
    assert out is not None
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


def _resume(runner: ThreadRunner, work: WorkDir, checkpoints: Checkpointer) -> None:
    restored = checkpoints.restore()
    work.inherited.clear()
    runner.checkpoints, runner.resumed = checkpoints, bool(restored)
    if restored:
        runner.say("Resuming from the checkpoint in the work directory.")
    elif restored is not None:
        runner.say("The checkpoint is damaged, or its input or options have changed. Starting afresh.")
