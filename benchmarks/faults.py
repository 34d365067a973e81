"""Kills workers and whole jobs at random moments. Every run must end in the tables of an undisturbed one."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle, islice, product
from pathlib import Path

import psutil

import mesograph as mg

JOBS = ("communities", "overlap", "spectrum")
NO_WORK_DIR = "worker without a work directory"
VICTIMS = ("worker", "job", NO_WORK_DIR)
HANG_FACTOR = 5  # times the undisturbed run, and a minute more
CALL = """
import sys, mesograph
if __name__ == "__main__":
    getattr(mesograph, sys.argv[1])(sys.argv[2], workers=2).write(sys.argv[3])
"""


def start(job, edges, out, victim=None):
    if victim == NO_WORK_DIR:
        return psutil.Popen([sys.executable, "-c", CALL, job, edges, out], stderr=subprocess.DEVNULL)
    command = [sys.executable, "-m", "mesograph", job, edges, out, "--workers", "2", "--quiet"]
    return psutil.Popen(command, stderr=subprocess.DEVNULL)


def workers_of(process):
    with suppress(psutil.Error):
        return [
            child for child in process.children(recursive=True) if "spawn_main" in " ".join(child.cmdline())
        ]
    return []


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def end(process):
    """Kill a job but not its workers, which have to notice. True if they all do."""
    family = []
    with suppress(psutil.NoSuchProcess):
        family = process.children(recursive=True)
        process.kill()
        process.wait()
    deadline = time.monotonic() + 20
    while (survivors := list(filter(is_alive, family))) and time.monotonic() < deadline:
        time.sleep(0.1)
    for survivor in survivors:
        survivor.kill()
    return not survivors


def disturb(job, edges, out, victim, moment, patience, chance):
    """What went wrong, "" if nothing did, or None if the job was over before the kill."""
    process = start(job, edges, out, victim)
    try:
        time.sleep(moment)
        while process.poll() is None and victim != "job" and not workers_of(process):
            time.sleep(0.05)
        if process.poll() is not None:
            return f"exit status {process.returncode} before the kill" if process.returncode else None
        if victim != "job":
            with suppress(psutil.NoSuchProcess, IndexError):
                chance.choice(workers_of(process)).kill()
        elif end(process):
            process = start(job, edges, out)
        else:
            return "workers outlived their job"
        return f"exit status {process.returncode}" if process.wait(patience) else ""
    except psutil.TimeoutExpired:
        return "hung"
    finally:
        end(process)


def differences(out, expected):
    found = mg.read_result(out)
    changed = [name for name in expected.tables if not found.arrow(name).equals(expected.arrow(name))]
    left = [*out.parent.glob(f"{out.name}.*"), *out.glob(".*")]
    return ", ".join([*(f"{name} differs" for name in changed), *(f"{path.name} is left" for path in left)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--nodes", type=int, default=220_000, help="of a planted graph of mean degree 20")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    print(f"Seed {arguments.seed}", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        mg.generate(
            "lfr", folder / "graph", nodes=arguments.nodes, degree=20, max_size=100, seed=arguments.seed
        )
        edges = folder / "graph" / "edges.parquet"
        expected, seconds = {}, {}
        for job in arguments.jobs:
            expected[job] = getattr(mg, job)(edges, out=folder / job)
            for run in ("compiling", "undisturbed"):
                began = time.monotonic()
                if start(job, edges, folder / f"{job}-{run}").wait():
                    sys.exit(f"`{job}` fails on workers even when undisturbed.")
            seconds[job] = time.monotonic() - began

        failures = 0
        for number, (victim, job) in enumerate(
            islice(cycle(product(VICTIMS, arguments.jobs)), arguments.kills)
        ):
            problem = None
            while problem is None:
                moment, out = chance.uniform(0, seconds[job]), folder / f"kill-{number}-{time.monotonic_ns()}"
                problem = disturb(job, edges, out, victim, moment, HANG_FACTOR * seconds[job] + 60, chance)
            problem = problem or differences(out, expected[job])
            failures += bool(problem)
            resumed = not problem and mg.read_result(out).summary["run"]["resumed"]
            verdict = problem or ("resumed, " if resumed else "") + "same tables"
            print(f"{job}: {victim} killed at {moment:.1f} of {seconds[job]:.1f} s: {verdict}", flush=True)
    print(f"{arguments.kills - failures} of {arguments.kills} runs ended in the undisturbed tables.")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
