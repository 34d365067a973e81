"""Rows of measurements: choosing them, saving each as it ends, and printing their table."""

import json
import platform
import re
import sys
import time
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import charts
from harness import FailedRunError
from inputs import CACHE, CHECKOUT, MissingDataError

PAGE = CHECKOUT / "docs" / "overlap-method.md"  # the one page that holds tables of measurements
VERDICTS = {True: "met", False: "**missed**", None: ""}
LIBRARIES = ("dask", "numba", "scipy", "scikit-learn", "igraph", "networkit")


class Line(NamedTuple):
    work: str
    ours: str = ""
    peer: str = ""
    measured: str = ""
    target: str = ""
    met: bool | None = None
    point: dict | None = None  # for one of the charts

    def cells(self):
        return [*self[:5], VERDICTS[None if self.met is None else bool(self.met)]]


HEADINGS = ["Work", "Mesograph", "Beside", "Measured", "Target", "Verdict"]


def markdown(headings, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def setting():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return (
        f"Measured on {date.today()} on two cores ({processor[1] if processor else platform.machine()}), "
        f"with Python {platform.python_version()}, {versions}."
    )


def publish(marker, text):
    """Replace what the page has between `<!-- marker -->` and `<!-- /marker -->`."""
    before, opening, rest = PAGE.read_text().partition(f"<!-- {marker} -->")
    _, closing, after = rest.partition(f"<!-- /{marker} -->")
    if not closing:
        raise SystemExit(f"{PAGE} has no pair of <!-- {marker} --> and <!-- /{marker} --> lines.")
    PAGE.write_text(f"{before}{opening}\n{text}\n{closing}{after}")


def parse_arguments(parser, rows):
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all: {', '.join(rows)}")
    parser.add_argument("--quick", action="store_true", help="use small graphs, and leave the docs alone")
    parser.add_argument(
        "--seed", type=int, default=int(f"{date.today():%Y%m%d}"), help="by default, the date"
    )
    parser.add_argument("--table", action="store_true", help="run nothing, and print the saved rows")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(rows):
        parser.error(f"no row is called {', '.join(unknown)}. The rows are {', '.join(rows)}.")
    arguments.rows = [] if arguments.table else arguments.rows or list(rows)
    return arguments


class SavedRows:
    """One row can be run again alone, and the table is still whole."""

    def __init__(self, name, arguments):
        self.quick = arguments.quick
        self.setting = f"{setting()} Seed {arguments.seed}."
        self.failed = False
        self.folder = CACHE / (f"{name}-quick" if self.quick else name)
        self.folder.mkdir(parents=True, exist_ok=True)

    def measure(self, name, lines):
        print(time.strftime("%X"), name, file=sys.stderr)
        cells, points = [], []
        try:
            for line in lines:
                cells.append(line.cells() if isinstance(line, Line) else line)
                points += filter(None, [getattr(line, "point", None)])
                print("   ", " | ".join(cells[-1]), file=sys.stderr)
        except MissingDataError as error:
            cells.append(Line(name, measured=f"not run: {error}").cells())
        except FailedRunError as error:
            print(error, file=sys.stderr)
            cells.append(Line(name, measured="a run failed", met=False).cells())
            self.failed = True
        (self.folder / name).write_text(
            json.dumps({"cells": cells, "points": points, "setting": self.setting})
        )

    def write(self, headings, names, *notes):
        if rows := [json.loads(path.read_text()) for name in names if (path := self.folder / name).exists()]:
            cells = [line for row in rows for line in row["cells"]]
            text = "\n\n".join(
                [markdown(headings, cells), *notes, *dict.fromkeys(row["setting"] for row in rows)]
            )
            print(text, end="\n\n")
            if not self.quick:
                charts.draw_all()
