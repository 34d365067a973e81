"""Waits for the workers that a batch system starts in its own time."""

import time
from collections.abc import Callable

lazy from distributed import Client

from mesograph.jobs.batch.job_file import Allocation

LONGEST_PAUSE = 10.0


def await_workers(client: Client, allocation: Allocation, expected: Callable[[], int]) -> int:
    """Wait until all the workers that can still come are there, or the time is up. Returns how many came."""
    deadline = time.monotonic() + 60 * allocation.wait_minutes
    pause = 0.5
    while True:
        time.sleep(pause)
        arrived = len(client.nthreads())
        if arrived >= expected() or time.monotonic() > deadline:
            return arrived
        pause = min(1.2 * pause, LONGEST_PAUSE)
