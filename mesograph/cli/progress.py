"""Progress on standard error: bars on a terminal, and otherwise log lines with times."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from mesograph.engine.progress import COMPILING, on_compile
from mesograph.io.storage import redact

LOG_SECONDS = 10.0


class LogLines:
    def __init__(self) -> None:
        self._stage = ""
        self._logged = time.monotonic()
        self._said: set[str] = set()
        self._lock = threading.Lock()

    def begin(self, stage: str) -> None:
        self._stage = stage
        self._write(f"{stage}: started")

    def advance(self, note: str, fraction: float | None) -> None:
        if time.monotonic() - self._logged >= LOG_SECONDS:
            self._write(f"{self._stage}: {note}" + ("" if fraction is None else f" ({fraction:.0%})"))

    def end(self, stage: str, seconds: float) -> None:
        self._write(f"{stage}: done in {seconds:.1f} s")

    def say(self, sentence: str) -> None:
        """Say something once, whatever the stage."""
        with self._lock:
            if sentence not in self._said:
                self._said.add(sentence)
                self._write(redact(sentence))

    def _write(self, line: str) -> None:
        self._logged = time.monotonic()
        print(time.strftime("%Y-%m-%d %H:%M:%S"), line, file=sys.stderr, flush=True)


class Bars(LogLines):
    def __init__(self) -> None:
        super().__init__()
        stage, note = (
            TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[note]}")
        )
        self.display = Progress(
            stage,
            BarColumn(24),
            TimeElapsedColumn(),
            note,
            console=Console(stderr=True),
            redirect_stdout=False,
        )

    def begin(self, stage: str) -> None:
        self.display.add_task(stage, total=None, note="")

    def advance(self, note: str, fraction: float | None) -> None:
        # Rich stops the clock of a full bar, and only `end` knows that a stage is over.
        total, done = (None, None) if fraction is None else (1, min(fraction, 0.99))
        for task in self.display.task_ids[-1:]:
            self.display.update(task, note=note, total=total, completed=done)

    def end(self, stage: str, seconds: float) -> None:
        self.display.update(self.display.task_ids[-1], total=1, completed=1, note="")

    def _write(self, line: str) -> None:
        self.display.console.print(line, markup=False, highlight=False)


@contextmanager
def showing_progress(quiet: bool) -> Iterator[LogLines | None]:
    if quiet:
        yield None
        return
    with ExitStack() as stack:
        progress = Bars() if sys.stderr.isatty() else LogLines()
        if isinstance(progress, Bars):
            stack.enter_context(progress.display)
        stack.enter_context(on_compile(lambda: progress.say(COMPILING)))
        yield progress
