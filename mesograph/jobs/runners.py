"""Choosing where a job runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from mesograph.jobs.options import RunOptions
from mesograph.jobs.progress import showing_progress
from mesograph.jobs.threads import ThreadRunner


@contextmanager
def open_runner(
    run: RunOptions, client: Any = None, out: str | None = None, identity: str | None = None
) -> Iterator[ThreadRunner]:
    from dask.system import CPU_COUNT

    with ExitStack() as stack:
        progress = None if run.quiet else stack.enter_context(showing_progress())
        yield stack.enter_context(closing(ThreadRunner(run.threads or CPU_COUNT, progress)))
