"""Measures speed and memory beside the peers, and draws the charts of docs/performance.md."""

import argparse
import compileall
import os
import sys
import sysconfig
import tempfile
from pathlib import Path

import limits
import objects
import races
import scaling
import table
from harness import CORES, Harness
from inputs import CACHE, CHECKOUT, Graphs

ROWS = {
    row.__name__.replace("_", "-"): row
    for row in (
        races.eigenpairs,
        races.spectral,
        races.optimiser,
        races.fastest_leiden,
        races.whole_command,
        objects.from_objects,
        races.infomap,
        races.em_sweep,
        races.overlap,
        limits.workers,
        limits.real_graphs,
        limits.ten_million,
        limits.scale,
        limits.limited_workers,
        limits.small_work,
        scaling.sizing,
        scaling.scale_out,
        scaling.scale_out_large,
        limits.largest,
        limits.resuming,
    )
}
METHOD = (
    "*In Python* is the call on a graph that is already loaded: the whole job with its tables, except in the"
    " rows of eigenpairs and of the optimiser, which time that stage. *As a command*, *as a script* and "
    "*whole* are a process from Parquet to Parquet. Where there are several peers, the fastest is shown. A "
    "peer that is cut off counts at that time, and with a perfect score. Short runs are the best of three, "
    "on both sides. *planted* has communities of 20 to 100 nodes, *groups* about 50 large ones, and *hubs* "
    "degrees up to a twentieth of the nodes; all have mean degree 20 and mixing 0.3."
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, default=40, help="seconds at which a slow peer is cut off")
    arguments = table.parse_arguments(parser, ROWS)
    saved = table.SavedRows("speed", arguments)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    for folder in (sysconfig.get_path("purelib"), CHECKOUT / "mesograph"):  # as an ordinary install does
        compileall.compile_dir(folder, quiet=2, workers=CORES)
    graphs = Graphs(arguments.seed, arguments.quick)
    for name in arguments.rows:
        # A machine's speed drifts, so no row compares with a run of an earlier one.
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            saved.measure(name, ROWS[name](Harness(Path(scratch), arguments.limit), graphs))
    saved.write(table.HEADINGS, ROWS, METHOD)
    return int(saved.failed)


if __name__ == "__main__":
    sys.exit(main())
