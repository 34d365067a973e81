"""Connecting to a scheduler, or starting local workers."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

import dask
from dask.utils import parse_bytes
from distributed import Client, LocalCluster, Security, rejoin, secede
from distributed.client import ClosedClientError
from distributed.comm import get_address_host_port
from distributed.utils import silence_logging_cmgr

from mesograph.engine import machine
from mesograph.engine.cluster.tasks import TOPIC
from mesograph.engine.cluster.workers import Needs
from mesograph.errors import InputError, RunError
from mesograph.options import RunOptions

LOOPBACK = "127.0.0.1"
# A terminal sends it to every process of the job, and it is for the driver to shut the others down.
IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
CALM_COLLECTOR = "from mesograph.engine.collector import calm_collector\ncalm_collector()"
LOCAL_SETTINGS = {
    # Watching the cluster would otherwise take a tenth of a core from the job.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing": False,  # it copies blocks, for next to no gain
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.allowed-failures": 5,
    # Dask would give up for good on a worker that happens to be restarting this long after an earlier death.
    "distributed.deploy.lost-worker-timeout": "1 week",
}


def open_client(run: RunOptions, needs: Needs) -> AbstractContextManager[Client]:
    return _local_workers(run, needs) if run.scheduler is None else _connect(run.scheduler, run.timeout)


@contextmanager
def _local_workers(run: RunOptions, needs: Needs) -> Iterator[Client]:
    workers = run.workers or 1
    threads = run.threads or max(1, machine.cpu_count() // workers)
    limit = _memory_limit(run.memory_limit) if run.memory_limit else machine.memory_limit() // workers
    if needs.memory:
        needs.memory(limit, threads)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(LOCAL_SETTINGS))
        stack.enter_context(_own_environment())
        cluster = stack.enter_context(_start(workers, threads, limit))
        yield stack.enter_context(_closing(Client(cluster, set_as_default=False)))


def _start(workers: int, threads: int, limit: int, retries: int = 1) -> LocalCluster:
    """Dask replaces a worker that dies, unless it does so while starting."""
    try:
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            memory_limit=limit,
            processes=True,
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",  # the scheduler serves HTTP even with no dashboard
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            preload=[IGNORE_CTRL_C, CALM_COLLECTOR],
        )
    except RuntimeError as error:
        if retries:
            return _start(workers, threads, limit, retries - 1)
        raise RunError(
            f"The local workers did not start ({error.__cause__ or error}). "
            'A Python script that starts them must do so under `if __name__ == "__main__":`.'
        ) from error


@contextmanager
def _connect(address: str, timeout: float) -> Iterator[Client]:
    if address.startswith("tls://") and Security().get_connection_args("client")["ssl_context"] is None:
        raise InputError(
            "A tls:// scheduler needs certificates. Set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, "
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY."
        )
    try:
        get_address_host_port(address)
    except (ValueError, NotImplementedError) as error:
        raise InputError(
            f"Cannot use --scheduler {address} ({error}). Give an address such as tcp://HOST:8786."
        ) from None
    try:
        client = Client(address, timeout=timeout, set_as_default=False)
    except (OSError, RuntimeError) as error:
        raise RunError(
            f"Cannot reach the Dask scheduler at {address}: {error}\n"
            + "Check the address, that `dask scheduler` is running there, and that its port is open."
        ) from None
    # A lost scheduler is reported in one line, so Dask's tracebacks of its retries would only bury that.
    with silence_logging_cmgr(logging.CRITICAL), _closing(client):
        yield client


@contextmanager
def _closing(client: Client) -> Iterator[Client]:
    try:
        yield client
    finally:
        with suppress(ValueError, ClosedClientError):  # or a task that is still running reports to nobody
            client.unsubscribe_topic(TOPIC)
        with suppress(OSError):
            client.close()


@contextmanager
def seceded() -> Iterator[None]:
    """Inside a Dask task, give up its thread's place in the worker, which the job's own tasks may need."""
    with ExitStack() as stack:
        with suppress(ValueError, KeyError):  # this is no task, or one that has seceded already
            secede()
            stack.callback(rejoin)
        yield


def _memory_limit(text: str) -> int:
    with suppress(ValueError):
        if (limit := int(parse_bytes(text))) > 0:
            return limit
    raise InputError(f"--memory-limit cannot be {text!r}: give a size, such as 4GB.")


@contextmanager
def _own_environment() -> Iterator[None]:
    """Dask sets its workers' variables in this process, where they would outlast the run."""
    before = set(os.environ)
    try:
        yield
    finally:
        for name in set(os.environ) - before:
            del os.environ[name]
