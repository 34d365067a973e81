"""`mesograph generate`."""

from typing import Annotated, Any

import typer

from mesograph.cli.flags import with_options
from mesograph.jobs.tools.generator_options import KINDS
from mesograph.options import RunOptions
lazy from mesograph.cli.progress import showing_progress
lazy from mesograph.io.storage import redact
lazy from mesograph.io.wording import counted
lazy from mesograph.jobs.tools.generate import generate


@with_options(*KINDS.values(), RunOptions, without=("report", "checkpoint_seconds"))
def command(
    context: typer.Context,
    kind: Annotated[str, typer.Argument(help=f"One of {', '.join(KINDS)}.")],
    out: Annotated[str, typer.Argument(help="The folder or URL for edges.parquet and truth.parquet.")],
    **options: Any,
) -> None:
    """Write a benchmark graph with its true communities."""
    sources = {name: context.get_parameter_source(name) for name in options}
    given = {name: options[name] for name, source in sources.items() if source and source.name != "DEFAULT"}
    with showing_progress(options["quiet"]) as progress:
        edges, truth, summary = generate(kind, out, progress=progress, **given)
    if not options["quiet"]:
        planted = counted(summary["communities"], "community")
        print(f"{summary['nodes']:,} nodes in {planted}, and {counted(summary['edges'], 'edge')}.")
        if summary["edges"] < 0.99 * summary["planned_edges"]:
            print(f"The degrees call for {summary['planned_edges']:,} edges, but the rest found no partner.")
        if summary.get("mixing", 0) > options["mixing"] + 0.02:
            print(f"The mixing is {summary['mixing']:.2f}, as hubs outgrow --max-size.")
        print(redact(f"Edges: {edges}\nTruth: {truth}"))
        if options["directed"]:
            print("Parquet does not declare a direction: read the edges with --directed.")
