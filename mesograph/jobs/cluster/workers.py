"""The workers of a run: who they are, whether they are fit for it, and which threads each has."""

import asyncio
import pkgutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from distributed.client import ClosedClientError

from mesograph import __version__
from mesograph.errors import RunError
from mesograph.io import storage
from mesograph.jobs.cluster.tasks import probe
from mesograph.jobs.fit import MemoryFit

PARTING_SECONDS = 3.0
SILENT_SECONDS = 60.0
MORE_MEMORY = "Give each worker more, or fewer threads, and run the job again."


class Workers:
    """`needed` are the URLs that each worker must see, and `folder` is where each must be able to write."""

    def __init__(
        self, client: Any, timeout: float, folder: str, needed: list[str], fit: MemoryFit | None = None
    ) -> None:
        self.client = client
        self.threads: list[str] = []  # each thread's worker
        self.facts: dict[str, dict[str, Any]] = {}
        self._heard: dict[str, tuple[float, float]] = {}  # a heartbeat's time by the scheduler, and by us
        self._timeout, self._folder, self._needed, self._fit = timeout, folder, needed, fit
        self._address = storage.redact(client.scheduler.address) if client.scheduler else "its address"
        self.refresh()

    def refresh(self) -> None:
        """Wait until some worker can work, check the newcomers, and put them in place of those who left."""
        deadline = time.monotonic() + self._timeout
        while True:
            with self.connected():
                present = self._call(self.client.scheduler.identity, n_workers=-1)["workers"]
            self._admit([address for address in present if address not in self.facts], present)
            self.facts = {address: present[address] for address in self.facts if address in present}
            if any(map(_can_work, self.facts.values())):
                break
            if time.monotonic() > deadline:
                raise RunError(self._idle())
            time.sleep(0.2)
        # Each worker's first thread comes before any second one, so that a short round spreads out.
        slots = sorted(
            (slot, name) for name, facts in self.facts.items() for slot in range(facts["nthreads"])
        )
        taken = Counter(self.threads)
        free = [name for slot, name in slots if slot >= taken[name]]
        kept = [name if name in self.facts else free.pop(0) if free else None for name in self.threads]
        self.threads = [name for name in [*kept, *free] if name is not None]

    def stranded(self, futures: list[Any]) -> list[int]:
        """The positions of the tasks that wait in vain, though some worker could run them.

        Dask offers a task that once found no worker only to its own, and takes none from a paused worker.
        """
        if not any(facts["status"] == "running" for facts in self.facts.values()):
            return []
        keys = [future.key for future in futures]
        with self.connected():
            states = self._call(self.client.scheduler.get_task_status, keys=keys)
        stuck = {key for address, given in self._given().items() if self._is_paused(address) for key in given}
        return [index for index, key in enumerate(keys) if key in stuck or states[key] == "no-worker"]

    def check_stall(self, since: float) -> float:
        """When the cluster last had a task that could run, given that it had one at `since`.

        A collection's inner tasks cannot be submitted again, so this gives up if paused workers keep them.
        """
        given = self._given()
        if not given or not all(map(self._is_paused, given)):
            return time.monotonic()
        if time.monotonic() - since > self._timeout:
            raise RunError(
                f"For {self._timeout:g} s the worker at {min(given)} has had no free memory for its tasks. "
                + MORE_MEMORY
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

    def tell_all(self, function: Callable[..., None], *arguments: Any) -> None:
        self.client.sync(
            self.client.run, function, *arguments, on_error="ignore", callback_timeout=PARTING_SECONDS
        )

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

    def _is_paused(self, address: str) -> bool:
        return address in self.facts and not _can_work(self.facts[address])

    def _given(self) -> dict[str, list[Any]]:
        """The keys of each busy worker's tasks. The scheduler is asked only when some worker is paused."""
        if not any(map(self._is_paused, self.facts)):
            return {}
        with self.connected():
            given = self._call(self.client.scheduler.processing)
        return {address: keys for address, keys in given.items() if keys}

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
        if self._fit is not None:  # first, since a worker that is far too small dies of importing the package
            for address in newcomers:
                self._fit.check_worker(present[address]["memory_limit"], present[address]["nthreads"])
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
        for address, problem in self._ask(newcomers, probe, self._folder, self._needed).items():
            if isinstance(problem, Exception):
                raise RunError(f"The worker at {address} cannot load mesograph: {problem}")
            if problem is not None:
                raise RunError(
                    storage.redact(f"The worker at {address} {problem}.\n")
                    + "Put the input, the output and the work directory (--work-dir) on storage that all "
                    "workers share, under the same path or URL, and give the workers its credentials."
                )
            if address in versions:
                self.facts[address] = present[address]

    def _idle(self) -> str:
        if self.facts:
            return f"For {self._timeout:g} s no worker has had the free memory to take a task. {MORE_MEMORY}"
        return (
            f"The Dask scheduler at {self._address} has had no workers for {self._timeout:g} s. "
            f"Start some with `dask worker {self._address}`, or wait longer with --timeout."
        )


def _can_work(facts: dict[str, Any]) -> bool:
    """A worker that is paused for lack of memory may still finish the task that filled it."""
    return facts["status"] == "running" or bool(facts["metrics"].get("task_counts", {}).get("executing"))
