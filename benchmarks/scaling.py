"""How far a job scales out, measured on few cores: `python scaling.py JOB EDGES OUT WORKERS` is one run.

With a core for each process, a job would take about the processor time of the driver, the scheduler and the
busiest worker together. That leaves out the network's delay and uneven rounds, so it is an upper bound on
the speed-up. No workers stands for one thread.
"""

import json
import os
import re
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from calls import load_kernels
from table import Line

import mesograph as mg
from mesograph.engine.cluster.clients import open_client
from mesograph.engine.cluster.workers import Needs
from mesograph.options import RunOptions

BILLION = 10**9
TARGETS = {"communities": 5, "overlap": 5, "spectrum": 3}


class Cost(NamedTuple):
    serial: float  # seconds of the driver and the scheduler
    worker: float  # seconds of the busiest one
    memory: float  # bytes that the fullest one gained

    @property
    def seconds(self):
        return self.serial + self.worker


def measure(job, edges, out, workers):
    with ExitStack() as stack:
        where, processes = {"threads": 1}, [psutil.Process()]
        if workers:
            run = RunOptions(workers=workers, threads=1, memory_limit="8GB")
            where = {"client": stack.enter_context(open_client(run, Needs()))}
            processes += map(psutil.Process, where["client"].run(os.getpid).values())
            where["client"].run(load_kernels, job)
        load_kernels(job)

        def spent():
            return np.array([sum(process.cpu_times()[:2]) for process in processes])

        before = spent()
        time.sleep(2)
        idle = (spent() - before) / 2
        resident = np.array([_status(process, "VmRSS") for process in processes])
        for process in processes:
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the peak
        before, began = spent(), time.perf_counter()
        getattr(mg, job)(edges, out=Path(out, "result"), **where)
        seconds = spent() - before - idle * (time.perf_counter() - began)
        gained = np.array([_status(process, "VmHWM") for process in processes]) - resident
    if not workers:
        return Cost(0.0, seconds[0], float(gained[0]))
    return Cost(seconds[0], seconds[1:].max(), float(gained[1:].max()))


def _status(process, key):
    return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def cost(harness, job, graph, workers):
    return Cost(
        **harness.best(lambda out: [sys.executable, __file__, job, graph.edges, out, workers]).summary
    )


def _speed_up(harness, job, graph, workers):
    alone, spread = (cost(harness, job, graph, count) for count in (0, workers))
    gain, share = alone.seconds / spread.seconds, spread.memory / alone.memory
    return Line(
        f"`{job}` on {workers} workers, {graph.name}",
        f"{spread.serial:.1f} s serial, {spread.worker:.1f} s on the busiest worker",
        f"one thread: {alone.seconds:.1f} s, {alone.memory / 1e9:.2f} GB",
        f"{gain:.2f}x, and {share:.2f} of the memory",
        f"{TARGETS[job]}x, and at most 0.2" if workers == 8 else "",
        (gain >= TARGETS[job] and share <= 0.2) if workers == 8 else None,
        {"chart": "scaling", "series": f"{job}, {graph.name}", "workers": workers, "speed-up": gain},
    )


def scale_out(harness, graphs):
    for job, graph in [("overlap", graphs.planted(10)), ("spectrum", graphs.groups(10))]:
        yield _speed_up(harness, job, graph, 8)


def scale_out_large(harness, graphs):
    for graph in (graphs.planted(50), graphs.hubs(10), graphs.public("com-dblp")):
        yield _speed_up(harness, "communities", graph, 8)


def sizing(harness, graphs):
    """Each part has a fixed cost and one for each edge. The serial part grows with the workers, and a
    worker's has a term that no more of them share."""
    small, large, fitted = graphs.planted(10), graphs.planted(30), (4, 8)
    for workers in (2, *fitted, 16):
        yield _speed_up(harness, "communities", large, workers)
    costs = np.array([[cost(harness, "communities", each, n) for each in (small, large)] for n in fitted])
    sizes = [
        json.loads((each.edges.parent / "benchmark.json").read_text())["edges"] for each in (small, large)
    ]

    def predicted(edges, workers):
        at_size = np.array([np.polyval(np.polyfit(sizes, each, 1), edges) for each in costs])
        serial = np.polyval(np.polyfit(fitted, at_size[:, 0], 1), workers)
        return Cost(serial, *np.polyval(np.polyfit(np.divide(1, fitted), at_size[:, 1:], 1), 1 / workers))

    eight, sixteen = (cost(harness, "communities", large, workers) for workers in (8, 16))
    falls = 1 - sixteen.worker / eight.worker, 1 - sixteen.memory / eight.memory
    measured = "{:.0%} in time, {:.0%} in memory".format(*falls)
    yield Line("A worker's fall from 8 to 16", measured=measured, target="a third", met=min(falls) >= 1 / 3)
    seconds = predicted(sizes[1], 16).seconds
    error = seconds / sixteen.seconds - 1
    cells = f"predicted {seconds:.1f} s", f"measured {sixteen.seconds:.1f} s", f"{error:+.0%}"
    yield Line(f"16 workers, from 4 and 8, {large.name}", *cells, "within 30%", abs(error) <= 0.3)
    for workers in (4, 8, 16):
        serial, worker, memory = predicted(BILLION, workers)
        estimate = (
            f"{serial / 60:.1f} min serial, {worker / 60:.1f} min and {memory / 1e9:.0f} GB on a worker"
        )
        yield Line(f"A billion edges on {workers} workers, estimated", measured=estimate)


if __name__ == "__main__":
    job, edges, out, workers = sys.argv[1:]
    Path(out).mkdir()
    Path(out, "summary.json").write_text(json.dumps(measure(job, edges, out, int(workers))._asdict()))
