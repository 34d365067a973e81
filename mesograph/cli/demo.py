"""`mesograph demo`."""

from typing import Annotated, Any

import typer

from mesograph.cli.flags import with_options
from mesograph.options import RunOptions
lazy from mesograph.cli.jobs import run_shown
lazy from mesograph.cli.progress import showing_progress
lazy from mesograph.io.results.folder import REPORT, refuse_inside_result
lazy from mesograph.io.storage import absolute, redact
lazy from mesograph.jobs.tools.compare import compare
lazy from mesograph.jobs.tools.generate import generate

FIELDS, TEAMS, TEAM_SIZE = 6, 8, 50


@with_options(RunOptions, without=("report", "overwrite", "checkpoint_seconds"))
def command(
    out: Annotated[str, typer.Argument(help="A folder for the graph and its result.")] = "mesograph-demo",
    **options: Any,
) -> None:
    """Plant two scales of communities in a graph, find them, and draw the report."""
    refuse_inside_result(absolute(f"{out}/graph"))
    options |= {"overwrite": True}
    shape = {"groups": (FIELDS, TEAMS), "size": TEAM_SIZE, "degrees": (1.5, 4.5, 9.5)}
    with showing_progress(options["quiet"]) as progress:
        edges, truth, _ = generate("hierarchical", f"{out}/graph", **shape, progress=progress, **options)
    result = run_shown("communities", edges, f"{out}/result", {**options, "report": True})
    if options["quiet"]:
        return
    print(f"\nThe graph was planted with {FIELDS} groups of {TEAMS} groups of {TEAM_SIZE} nodes.")
    for level, planted in enumerate((FIELDS, FIELDS * TEAMS), 1):
        found = min(result.summary["scales"], key=lambda scale: abs(scale["communities"] - planted))
        score = compare(result, truth, scale_a=found["scale"], scale_b=level).ami
        print(f"Scale {found['scale']} agrees with the {planted} planted groups: AMI {score:.3f}.")
    print(redact(f"Open {result.location}/{REPORT} in a browser."))
    print("For your own graph: mesograph communities EDGES OUT --report")
