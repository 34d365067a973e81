"""Runs a job on Slurm: one batch job for the driver, which starts one for each worker."""

import getpass
import math
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import date
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dask.utils import parse_bytes
lazy from dask_jobqueue import SLURMCluster
lazy from distributed import Client, Security

from mesograph.errors import InputError, RunError
from mesograph.jobs.batch.job_file import JobFile, Slurm
from mesograph.jobs.batch.waiting import await_workers
lazy from mesograph.engine.cluster.tls import IsolatedSecurity

LOG = "mesograph-%j.log"
WORKER_LOG = "mesograph-worker-%j.log"
UNFINISHED = ("COMPLETING", "STAGE_OUT")
# Dask's status pages have no login, so they stay on each node's loopback.
PRIVATE_PAGES = "127.0.0.1:0"


def batch_script(job: JobFile, slurm: Slurm, day: date) -> str:
    """The driver's script. It is submitted from the log folder."""
    flags = [
        f"--job-name=mesograph-{job.job}",
        f"--output={LOG}",
        "--ntasks=1",
        "--cpus-per-task=1",
        f"--mem={math.ceil(parse_bytes(slurm.driver_memory) / 2**20)}M",
    ]
    command = [sys.executable, "-m", "mesograph", *job.run_arguments(day, "slurm")]
    directives = [f"#SBATCH {directive}" for directive in _directives(flags, slurm)]
    return "\n".join(["#!/bin/sh", *directives, f"exec {shlex.join(command)}", ""])


def _directives(flags: list[str], slurm: Slurm) -> list[str]:
    shared = {"time": slurm.time, "partition": slurm.partition, "account": slurm.account}
    flags = [*flags, *(f"--{name}={value}" for name, value in shared.items() if value), *slurm.sbatch]
    return [shlex.quote(flag) for flag in flags]


def submit(script: str, logs: Path, wait: bool) -> int:
    """Print the job's id and log. With `wait`, return its exit status, and cancel it if interrupted."""
    if shutil.which("sbatch") is None:
        raise InputError("There is no `sbatch` here. Submit from a login node, or use `mesograph run`.")
    if not all(map(find_spec, ["dask_jobqueue", "cryptography"])):
        raise InputError("Slurm needs the `slurm` extra: pip install '.[slurm]' in Mesograph's checkout.")
    if {"%", "\\"} & set(str(logs.resolve())):
        raise InputError(f"Slurm would take the % or \\ in {logs} for a pattern. Name another as `logs`.")
    try:
        logs.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the log folder: {error}. Name another as `logs`.") from None

    command = ["sbatch", "--parsable", *(["--wait"] if wait else [])]
    pipe = subprocess.PIPE
    # In a session of its own, sbatch outlives a Ctrl-C for long enough to say which job to cancel.
    with subprocess.Popen(
        command, cwd=logs, stdin=pipe, stdout=pipe, text=True, start_new_session=True
    ) as sbatch:
        assert sbatch.stdin
        assert sbatch.stdout
        answer = None
        try:
            with sbatch.stdin:
                sbatch.stdin.write(script)
            answer = sbatch.stdout.readline()
            if job_id := _job_id(answer):
                print(f"Submitted Slurm job {job_id}\nLog: {logs / LOG.replace('%j', job_id)}", flush=True)
            status = sbatch.wait()
        except BaseException:
            if job_id := _job_id(sbatch.stdout.readline() if answer is None else answer):
                subprocess.run(["scancel", job_id], check=False)
            sbatch.terminate()
            raise
    if not job_id:
        raise RunError("Slurm refused the job, for the reason above. Check [cluster.slurm] in the job file.")
    if not wait:
        return status
    # sbatch passes on the job's exit code, which stays 0 if the job never started.
    state = _final_state(answer)
    if state == "COMPLETED":
        return 0
    if status and state in ("FAILED", None):
        return status
    ending = f"ended as {state}" if state else "ended, and neither `squeue` nor `sacct` can say how"
    raise RunError(f"Slurm job {job_id} {ending}. Submit it again with the same --date to go on.")


def _final_state(answer: str) -> str | None:
    job_id, _, cluster = answer.strip().partition(";")
    job = ["--noheader", f"--jobs={job_id}", *([f"--clusters={cluster}"] if cluster else [])]
    while (state := _last_line("squeue", *job, "--states=all", "--format=%T")) in UNFINISHED:
        time.sleep(1)
    # The controller forgets a job some minutes after its end.
    state = state or _last_line("sacct", *job, "--allocations", "--parsable2", "--format=State")
    return state.partition(" ")[0] or None


def _last_line(*command: str) -> str:
    if shutil.which(command[0]) is None:
        return ""
    printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return printed.strip().rpartition("\n")[2]


def _job_id(answer: str) -> str:
    return answer.strip().partition(";")[0]


@contextmanager
def workers(slurm: Slurm) -> Iterator[Client]:
    """Inside the driver's job: a client with its workers, whose jobs are cancelled however it ends."""
    with _keys() if slurm.tls else nullcontext() as security, _workers(slurm, security) as client:
        yield client


@contextmanager
def _keys() -> Iterator[Any]:
    """TLS keys for this run alone, so that other users of the cluster cannot send it work.

    dask-jobqueue would write them out itself, but leaves their removal to the garbage collector.
    """
    made = Security.temporary().get_tls_config_for_role("worker")
    with tempfile.TemporaryDirectory(prefix=".keys-", dir=".") as folder:
        # Relative, since the workers start in this folder too and their command line is not quoted.
        paths = {part: f"{Path(folder).name}/{part}.pem" for part in ("ca_file", "cert", "key")}
        for part, path in paths.items():
            Path(path).write_text(made[part])
        roles = ("client", "scheduler", "worker")
        own = {f"tls_{role}_{part}": paths[part] for role in roles for part in ("cert", "key")}
        yield IsolatedSecurity(require_encryption=True, tls_ca_file=paths["ca_file"], **own)


@contextmanager
def _workers(slurm: Slurm, security: Any) -> Iterator[Client]:
    name = f"mesograph-worker-{uuid.uuid4().hex[:12]}"
    ours = [f"--name={name}", f"--user={getpass.getuser()}"]

    def queued() -> int:
        listing = subprocess.run(["squeue", "--noheader", *ours], capture_output=True, text=True, check=False)
        return slurm.workers if listing.returncode else len(listing.stdout.splitlines())

    cluster = SLURMCluster(
        job_name=name,
        cores=slurm.threads,
        processes=1,
        memory=slurm.memory,
        walltime=slurm.time,
        interface=slurm.interface,
        python=shlex.quote(sys.executable),
        job_extra_directives=_directives([f"--output={WORKER_LOG}"], slurm),
        worker_extra_args=["--no-dashboard", "--dashboard-address", PRIVATE_PAGES],
        scheduler_options={"dashboard_address": PRIVATE_PAGES, "dashboard": False},
        security=security,
    )
    with cluster, Client(cluster) as client:
        try:
            cluster.scale(jobs=slurm.workers)
            try:
                cluster.sync(lambda: _submitted(cluster))
            except RuntimeError as error:
                raise RunError(f"Slurm refused a worker's job. Check [cluster.slurm].\n{error}") from None
            if not await_workers(client, slurm, queued):
                raise RunError(
                    "No worker came. If their jobs are still queued, raise `wait_minutes`; "
                    f"if they ended, see {Path.cwd() / WORKER_LOG.replace('%j', '*')}."
                )
            yield client
        except BaseException:
            # Slurm kills a cancelled driver soon after warning it, so this cannot wait for an orderly close.
            subprocess.run(["scancel", *ours], check=False)
            raise


async def _submitted(cluster: object) -> None:
    await cluster  # type: ignore[misc]
