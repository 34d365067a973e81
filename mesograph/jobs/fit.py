"""Refusing a job that cannot fit in memory, before it spends hours finding that out."""

import math
from typing import Any

from mesograph.engine.machine import memory_limit
from mesograph.errors import InputError
from mesograph.io.graph import Graph
from mesograph.jobs.memory import GraphSize, estimate, guess_size, size_of
from mesograph.options import InputOptions

ERROR_OF_ESTIMATE = 1.3
FEWEST_NODES = 0.1  # of those guessed from the rows, so that a log with many repeats is not refused wrongly
ROUNDED_TO = 100_000_000


class MemoryFit:
    """A job's need: first from the number of rows, and then from the graph that they made."""

    def __init__(self, job: str, edges: Any, options: InputOptions) -> None:
        self._job = job
        self._size: GraphSize | None = guess_size(edges, options)
        if self._size is not None and self._size.guessed:
            self._size = self._size._replace(nodes=int(FEWEST_NODES * self._size.nodes), line_entries=0)

    def learn(self, graph: Graph) -> None:
        self._size = size_of(graph)._replace(line_entries=0)

    def check_worker(self, limit: int | None, threads: int) -> None:
        if self._size is None or not limit:
            return
        need, alone = (estimate(self._job, self._size, each).least_worker for each in (threads, 1))
        if need > limit:
            fewer = f", or {_shown(alone)} with one thread each" if _shown(alone) != _shown(need) else ""
            raise InputError(
                f"{self._needs(need)} on each worker, even with its blocks spilled to disk, "
                f"and a worker has {limit / 1e9:.2f} GB.\nWorkers of {_shown(need)} or more would fit{fewer}."
            )

    def check_process(self, threads: int) -> None:
        if self._size is None:
            return
        need = estimate(self._job, self._size, threads)
        if need.peak > ERROR_OF_ESTIMATE * (limit := memory_limit()):
            raise InputError(
                f"{self._needs(need.peak)} in one process, and there is {limit / 1e9:.2f} GB.\n"
                "With --workers or --scheduler, blocks spill to disk, "
                f"and workers of {_shown(need.least_worker)} or more would fit."
            )

    def _needs(self, size: int) -> str:
        return f"`{self._job}` on this input needs an estimated {size / 1e9:.2f} GB"


def _shown(size: int) -> str:
    return f"{math.ceil(size / ROUNDED_TO) * ROUNDED_TO / 1e9:.1f} GB"
