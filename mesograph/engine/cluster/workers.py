"""The workers of a run: which there are, and whether they are fit for it."""

import asyncio
import math
import pkgutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple

from distributed.client import ClosedClientError

from mesograph import __version__
from mesograph.errors import RunError

SILENT_SECONDS = 60.0
MORE_MEMORY = "Give each worker more, or fewer threads, and run the job again."


class Needs(NamedTuple):
    """What a run asks of each worker."""

    memory: Callable[[int | None, int], None] | None = None  # refuses a memory limit, for so many threads
    storage: Callable[[], str | None] | None = None  # runs on the worker, and says what it cannot reach


class Workers:
    def __init__(self, client: Any, timeout: float, needs: Needs) -> None:
        self.client = client
        self.threads: list[str] = []  # each thread's worker
        self.facts: dict[str, dict[str, Any]] = {}
        self._heard: dict[str, tuple[float, float]] = {}  # a heartbeat's time by the scheduler, and by us
        self._timeout, self._needs, self._refreshed = timeout, needs, -math.inf
        self._address = client.scheduler.address if client.scheduler else "its address"
        self.refresh()

    def refresh(self, after: float = 0) -> None:
        """Wait until some worker can work, and check the newcomers. At most once in `after` seconds."""
        if time.monotonic() - self._refreshed < after:
            return
        deadline, demand = time.monotonic() + self._timeout, None
        while True:
            with self.connected():
                present = self._call(self.client.scheduler.identity, n_workers=-1)["workers"]
            self._admit([address for address in present if address not in self.facts], present)
            for address in self.facts.keys() - present.keys():
                self.client.loop.add_callback(_hang_up, self.client.rpc, address)
            self.facts = {address: present[address] for address in self.facts if address in present}
            if any(map(_can_work, self.facts.values())):
                break
            if time.monotonic() > deadline:
                raise RunError(self._idle())
            with self.connected():  # an adaptive cluster starts a worker only for a task
                demand = demand or self.client.submit(int, key=f"mesograph-wait-{uuid.uuid4().hex}")
            time.sleep(0.2)
        # A worker that replaces another takes its place, so that the others keep their blocks.
        fresh = [address for address in self.facts if address not in self.threads]
        known = dict.fromkeys(self.threads)
        order = [name if name in self.facts else fresh.pop(0) if fresh else None for name in known]
        self.threads = [
            name for name in [*order, *fresh] if name for _ in range(self.facts[name]["nthreads"])
        ]
        self._refreshed = time.monotonic()

    def check_stall(self, since: float) -> float:
        """When the cluster last had a task that could run, given that it had one at `since`.

        Dask offers a softly pinned task that once found no worker only to its own, and takes none from a
        paused worker. Ours are placed again. If paused workers keep a collection's tasks, this gives up.
        """

        def place_again(dask_scheduler: Any) -> list[str]:  # local, so that it is sent by value
            busy = [worker for worker in dask_scheduler.workers.values() if worker.processing]
            paused = [worker for worker in busy if worker.status.name == "paused" and not worker.executing]
            stuck = [*dask_scheduler.unrunnable, *(task for worker in paused for task in worker.processing)]
            ours = [task.key for task in stuck if task.loose_restrictions and "mesograph-" in str(task.key)]
            if dask_scheduler.running:
                dask_scheduler.transitions(dict.fromkeys(ours, "released"), "mesograph-place-again")
            return [worker.address for worker in paused] if len(paused) == len(busy) else []

        with self.connected():
            holding_up = self._call(self.client.run_on_scheduler, place_again)
        if not holding_up:
            return time.monotonic()
        if time.monotonic() - since > self._timeout:
            raise RunError(
                f"For {self._timeout:g} s the worker at {min(holding_up)} has had no free memory for its "
                f"tasks. {MORE_MEMORY}"
            )
        return since

    def silent(self) -> Iterator[str]:
        """The workers that have sent no heartbeat for a long time. Call it after each refresh of a wait."""
        for address, facts in self.facts.items():
            beat, since = self._heard.get(address, (None, 0.0))
            if beat != facts["last_seen"]:
                self._heard[address] = facts["last_seen"], time.monotonic()
            elif time.monotonic() - since > SILENT_SECONDS:
                yield address

    @contextmanager
    def connected(self) -> Iterator[None]:
        if self.client.scheduler is None or self.client.status != "running":
            raise RunError(self.lost())
        try:
            yield
        except (OSError, ClosedClientError, asyncio.CancelledError) as error:
            raise RunError(self.lost()) from error

    def lost(self) -> str:
        return f"Lost the Dask scheduler at {self._address}. Run the job again once it is up."

    def _call(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        return self.client.sync(function, *arguments, callback_timeout=max(60, self._timeout), **keywords)

    def _ask(self, addresses: list[str], function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """The answers of those workers that are still there."""
        with self.connected():
            answers = self._call(self.client.run, function, *arguments, workers=addresses, on_error="return")
        return {address: answer for address, answer in answers.items() if not isinstance(answer, OSError)}

    def _admit(self, newcomers: list[str], present: dict[str, dict[str, Any]]) -> None:
        if not newcomers:
            return
        if self._needs.memory:  # first, since a worker that is far too small dies of importing the package
            for address in newcomers:
                self._needs.memory(present[address]["memory_limit"], present[address]["nthreads"])
        versions = self._ask(newcomers, pkgutil.resolve_name, "mesograph:__version__")
        for address, version in versions.items():
            if version != __version__:
                has = (
                    f"cannot import mesograph ({version})"
                    if isinstance(version, Exception)
                    else f"has {version}"
                )
                raise RunError(
                    f"The worker at {address} {has}, and this process has mesograph {__version__}. "
                    "Install that version on every worker, and restart them."
                )
        problems = self._ask(newcomers, _probe, self._needs.storage)
        for address, problem in problems.items():
            if isinstance(problem, Exception):
                raise RunError(f"The worker at {address} cannot load mesograph: {problem}")
            if problem is not None:
                raise RunError(
                    f"The worker at {address} {problem}.\nPut the input, the output and the work directory "
                    "(--work-dir) on storage that all workers share, under the same path or URL, and give "
                    "the workers its credentials."
                )
        self.facts |= {address: present[address] for address in sorted(versions.keys() & problems.keys())}

    def _idle(self) -> str:
        if self.facts:
            return f"For {self._timeout:g} s no worker has had the free memory to take a task. {MORE_MEMORY}"
        return (
            f"The Dask scheduler at {self._address} has had no workers for {self._timeout:g} s. "
            f"Start some with `dask worker {self._address}`, or wait longer with --timeout."
        )


def _hang_up(connections: Any, address: str) -> None:
    """The client would wait for ever on a frozen worker, even once the scheduler has dropped it."""
    for connection in connections.occupied.get(address, ()):
        connection.abort()
    connections.remove(address)


def _can_work(facts: dict[str, Any]) -> bool:
    """A worker that is paused for lack of memory may still finish the task that filled it."""
    return facts["status"] == "running" or bool(facts["metrics"].get("task_counts", {}).get("executing"))


def _probe(storage: Callable[[], str | None] | None) -> str | None:
    import_module("mesograph.engine.cluster.tasks")
    return storage() if storage else None
