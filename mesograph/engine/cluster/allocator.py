"""When a worker hands freed memory back to the system. Only glibc has these calls, and only it needs them.

Dask has its workers hand back all but 64 kB at once. Every array that a task makes or is sent then lies in
new pages, which costs a fifth of a job's time. So while our tasks keep coming, the allocator has its usual
limits, and memory goes back only once the worker is crowded.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mesograph.engine.heap import release

CROWDED = 0.5  # of a worker's limit. Dask would take freed memory for used, and spill or pause for nothing.
IDLE_SECONDS = 10.0
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
USUAL_TRIM, USUAL_MMAP, FIXED_MMAP = 1 << 26, 1 << 25, 1 << 17

_mallopt = getattr(ctypes.pythonapi, "mallopt", max)
_tasks_begun = 0


@contextmanager
def reusing_memory(worker: Any) -> Iterator[None]:
    global _tasks_begun
    _tasks_begun += 1
    if workers_own := os.environ.get("MALLOC_TRIM_THRESHOLD_"):
        _set_limits(USUAL_TRIM, USUAL_MMAP)
    _release_if_crowded(worker)
    try:
        yield
    finally:
        _release_if_crowded(worker)
        if workers_own:
            worker.loop.add_callback(
                worker.loop.call_later, IDLE_SECONDS, _restore, workers_own, _tasks_begun
            )


def _restore(trim: str, tasks_begun: int) -> None:
    if tasks_begun == _tasks_begun:
        _set_limits(int(trim), FIXED_MMAP)
        release()


def _set_limits(trim: int, mmap: int) -> None:
    _mallopt(M_TRIM_THRESHOLD, trim)
    _mallopt(M_MMAP_THRESHOLD, mmap)


def _release_if_crowded(worker: Any) -> None:
    limit = worker.memory_manager.memory_limit
    if limit and worker.monitor.get_process_memory() > CROWDED * limit:
        release()
