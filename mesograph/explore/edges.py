"""The input's edges, read again in the background, where the input is at hand and small enough."""

import os
import threading
from concurrent.futures import Future
from functools import cached_property
from typing import Any

import pyarrow as pa

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.errors import InputError
from mesograph.io.result import Result
from mesograph.options import InputOptions, RunOptions, pick
lazy from mesograph.io.graph import Graph
lazy from mesograph.io.readers.discovery import find_files
lazy from mesograph.jobs.memory import guess_size
lazy from mesograph.jobs.placement import open_runner
lazy from mesograph.jobs.tools.export import edges_among, read_again

# The graph is held in memory, and each drawing passes over all of it.
MOST_NODES, MOST_EDGES = 1_000_000, 5_000_000
MOST_BYTES = 25_000_000  # of a file whose rows cannot be counted before it is read
TOO_LARGE = (
    f"The input is too large to hold here: the limit is {MOST_NODES:,} nodes and {MOST_EDGES:,} rows. "
    "`mesograph export --community` writes one community's edges."
)


class Edges:
    def __init__(self, result: Result) -> None:
        self.result = result
        self._graph: Future[Graph] = Future()
        self._started = threading.Lock()
        # Release 0.1.0 kept only the name as it was typed, which may still hold from the current folder.
        self._path: str | None = result.summary.get("input_path", result.summary["input"]["name"])

    @cached_property
    def _obstacle(self) -> str | None:
        graph = self.result.summary["input"]
        # A URL has lost its credentials, and no address that a summary names is ever contacted.
        if self._path is None or "://" in self._path or "::" in self._path:
            return "The input was not a file on this machine, so its edges cannot be drawn."
        if graph["nodes"] > MOST_NODES or max(graph["rows"], graph["edges"]) > MOST_EDGES:
            return TOO_LARGE
        if not os.path.exists(self._path) and not any(mark in self._path for mark in "*?["):
            return f"The input is no longer at {self._path}, so its edges cannot be drawn."
        return None

    @property
    def obstacle(self) -> str | None:
        """Why the edges cannot be had, as far as is known yet."""
        if self._graph.done() and (error := self._graph.exception()):
            return f"The input's edges cannot be drawn. {error}"
        return self._obstacle

    def start_reading(self) -> None:
        if self._obstacle is None and self._started.acquire(blocking=False):
            threading.Thread(target=self._read, daemon=True).start()

    def among(self, members: pa.Table, patience: float) -> tuple[Counts, Counts, Floats]:
        """The edges between these nodes. Raises TimeoutError while the input is still being read."""
        self.start_reading()
        if self._obstacle or self._graph.exception(patience):
            raise InputError(self.obstacle)
        with _runner() as runner:
            return edges_among(runner.take_over(self._graph.result()), members, runner)

    def _read(self) -> None:
        try:
            # The file may have grown since, or the result may be of a short window of a long log.
            whole = {**self.result.summary["options"], "nodes": None, "since": None, "until": None}
            size = guess_size(self._path, pick(InputOptions, whole))
            stored = sum(file.size for file in find_files(str(self._path)))
            if stored > MOST_BYTES if size is None else size.rows > MOST_EDGES:
                raise InputError(TOO_LARGE)
            with _runner() as runner:
                self._graph.set_result(read_again(self._path, self.result, runner))
        except Exception as error:  # the page that wants the edges reports it
            self._graph.set_exception(error)


def _runner() -> Any:
    return open_runner(RunOptions.model_validate({"quiet": True, "threads": 1}))
