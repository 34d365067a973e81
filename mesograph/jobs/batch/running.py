"""What running a job file takes, here or inside a batch system."""

import os
from contextlib import AbstractContextManager, nullcontext
from datetime import date, timedelta
from typing import Any

from dask.utils import format_bytes, parse_bytes

from mesograph.engine.machine import cpu_count
from mesograph.errors import InputError
from mesograph.io import storage
from mesograph.io.readers.discovery import find_files
from mesograph.io.results.folder import find_summary, plain
from mesograph.io.wording import counted
from mesograph.jobs import memory
from mesograph.jobs.batch import kubernetes, slurm
from mesograph.jobs.batch.dates import earlier_outputs, latest_result
from mesograph.jobs.batch.job_file import LATEST, JobFile, Plan
from mesograph.jobs.fit import MemoryFit
from mesograph.jobs.session import check_job, is_done
from mesograph.options import Settings, parse_settings


def workers_for(job: JobFile, plan: Plan) -> AbstractContextManager[Any]:
    """The client of a submitted job's workers. A job that is wrong or already done queues for none."""
    settings = parse_settings(plan.job, plan.options)
    workers: AbstractContextManager[Any] = nullcontext()
    if not _check(job, plan, settings):
        if job.cluster.slurm:
            workers = slurm.workers(job.cluster.slurm)
        elif job.cluster.kubernetes:
            workers = kubernetes.workers(job.cluster.kubernetes)
    return workers


def describe(job: JobFile, day: date) -> str:
    """The plan, after the checks that need no reading of all the edges. Nothing is written."""
    plan = resolve(job, day)
    settings = parse_settings(plan.job, plan.options)
    files = find_files(plan.edges)
    size = format_bytes(sum(file.size for file in files))
    done = _check(job, plan, settings)
    options = ", ".join(f"{name} = {value}" for name, value in plan.options.items())
    lines = {
        "Job": f"{plan.job}, for {day}",
        "Input": f"{plan.edges} ({counted(len(files), 'file')}, {size})",
        "Output": plan.out + (" (this result is there already: nothing to do)" if done else ""),
        "Options": options or "the defaults",
        "Memory": _memory(job, plan, settings),
    }
    for name, allocation in (("Slurm", job.cluster.slurm), ("Kubernetes", job.cluster.kubernetes)):
        if allocation:
            workers = f"{allocation.workers} workers of {allocation.threads} threads and {allocation.memory}"
            lines[name] = f"`mesograph submit` asks for {workers}"
    return "\n".join(storage.redact(f"{name + ':':<12}{text}") for name, text in lines.items())


def resolve(job: JobFile, day: date) -> Plan:
    """The plan, with the latest earlier result looked up. The first run of a schedule has none."""
    plan = job.plan(day)
    if plan.options.get("previous") != LATEST:
        return plan

    def after(previous: str | None) -> Plan:
        return plan._replace(options={**plan.options, "previous": previous})

    def is_there(run: Plan) -> bool:
        return is_done(parse_settings(run.job, run.options), run.edges, run.out)

    with storage.reaching(plan.out, "read"):
        output = job.path(job.output)
        latest = after(latest_result(output, day))
        found = find_summary(plan.out)
        if found is None or is_there(latest):
            return latest
        recorded = found[0]["options"].get("previous")  # without its credentials, so not to be opened
        followed = next((url for url in earlier_outputs(output, day) if plain(url) == recorded), None)
        if followed and find_summary(followed) is None and is_there(after(followed)):
            return after(followed)  # which has been deleted since
    # An output without a date, or with only the month, holds an earlier day's result itself.
    return after(plan.out) if job.plan(day - timedelta(days=1)).out == plan.out else latest


def _check(job: JobFile, plan: Plan, settings: Settings) -> bool:
    """Refuse what the run would refuse at its start. True if its result is there already."""
    fit = MemoryFit(plan.job, plan.edges, settings.input)
    if check_job(settings, plan.edges, plan.out):
        return True
    _check_writable(plan.out)
    run = settings.run
    if allocation := job.cluster.slurm or job.cluster.kubernetes:
        fit.check_worker(parse_bytes(allocation.memory), allocation.threads)
    elif run.workers is None and run.scheduler is None:
        fit.check_process(run.threads or cpu_count())
    return False


def _check_writable(out: str) -> None:
    """By the permissions alone, since a dry run writes nothing."""
    if storage.is_local(out):
        folder = os.path.dirname(storage.first_missing(storage.absolute(out)))
        if not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write to {folder}. Check its permissions, or choose another output.")


def _memory(job: JobFile, plan: Plan, settings: Settings) -> str:
    size = memory.guess_size(plan.edges, settings.input)
    if size is None:
        return "not known until this format is read: see `mesograph stats`"
    allocation = job.cluster.slurm or job.cluster.kubernetes
    threads = allocation.threads if allocation else settings.run.threads or cpu_count()
    estimate = memory.estimate(plan.job, size, threads)
    return (
        f"about {format_bytes(estimate.peak)} in one process, or at least "
        f"{format_bytes(estimate.least_worker)} for each worker, judging by the rows alone"
    )
