"""Runs each contender in a process of its own, and measures its time and peak memory. Linux only."""

import json
import math
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
MESOGRAPH = str(Path(sys.executable).with_name("mesograph"))
CORES = 2
# A short run is repeated, on either side, and its fastest time counts.
REPEATS, REPEAT_WITHIN_SECONDS = 3, 4.0
LONG_RUN_SECONDS = 120  # a shorter one that had to compile a kernel is run again


class FailedRunError(Exception):
    pass


class Run(NamedTuple):
    seconds: float  # the whole process
    peak: int  # bytes, of that process and not of its workers
    out: Path
    log: str
    cut_off: float | None  # the seconds after which its solver was stopped

    @property
    def compiled(self):
        return "compiling" in self.log.lower()

    @property
    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    @property
    def call(self):
        """The seconds of the solver alone. Of a run that was cut off, a lower bound on them."""
        return self.cut_off or self.summary["seconds"]["call"]


class Harness:
    """Remembers each run, so that lines which need the same one share it."""

    def __init__(self, scratch, limit):
        self.limit = limit
        self.outs = (scratch / f"run-{number}" for number in count())
        self.runs = {}

    def command(self, job, graph, **options):
        if "workers" not in options:
            options.setdefault("threads", CORES)
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in options.items()
        ]
        return self.best(lambda out: [MESOGRAPH, job, graph.edges, out, *flags])

    def python(self, call, graph, **options):
        script = [sys.executable, HERE / "calls.py", call, graph.edges]
        return self.best(lambda out: [*script, out, json.dumps(options)])

    def peer(self, names, graph, *numbers, at_least=0.0):
        """The fastest of these peers, with its name.

        A solver is cut off at the time limit, but never before `at_least`, which settles the row's verdict.
        """
        fastest = None
        for name in names:
            limit = fastest[1].call if fastest else max(self.limit, at_least)
            script = [sys.executable, HERE / "peers.py", name, graph.edges]
            run = self.best(lambda out, script=script: [*script, out, *map(str, numbers)], limit)
            if fastest is None or (not run.cut_off and run.call < fastest[1].call):
                fastest = name, run
        return fastest

    def best(self, command, limit=math.inf):
        key = tuple(command("OUT"))
        if key not in self.runs or self.runs[key].cut_off:
            runs = [self.once(command, limit)]
            if runs[0].compiled and runs[0].seconds < LONG_RUN_SECONDS:
                runs = [self.once(command, limit)]
            while len(runs) < REPEATS and sum(run.seconds for run in runs) < REPEAT_WITHIN_SECONDS:
                runs.append(self.once(command, limit))
            self.runs[key] = min(runs, key=lambda run: (bool(run.cut_off), run.seconds))
        return self.runs[key]

    def once(self, command, limit=math.inf, **environment):
        out = next(self.outs)
        arguments = [str(argument) for argument in command(out)]
        log = out.with_suffix(".log")
        peaks, cut_off = [0], threading.Event()

        def watch():
            solving_since = math.inf
            while process.returncode is None:
                # The kernel's own count, unlike getrusage, does not start from the size of this process.
                with suppress(OSError, TypeError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peaks.append(1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1]))
                if limit < solving_since == math.inf and "solving" in log.read_text():
                    solving_since = time.perf_counter()
                if time.perf_counter() - solving_since > limit and "solved" not in log.read_text():
                    cut_off.set()
                    process.kill()
                time.sleep(0.05)

        with log.open("w") as file:
            began = time.perf_counter()
            with subprocess.Popen(
                arguments, stdout=file, stderr=file, env=os.environ | environment
            ) as process:
                threading.Thread(target=watch, daemon=True).start()
                process.wait()
            seconds = time.perf_counter() - began
        if process.returncode and not cut_off.is_set():
            raise FailedRunError(
                f"{' '.join(arguments)} exited with {process.returncode}:\n{log.read_text()}"
            )
        return Run(seconds, max(peaks), out, log.read_text(), limit if cut_off.is_set() else None)
