"""`mesograph export`."""

from typing import Annotated, Any

import typer

from mesograph.cli.flags import with_options
from mesograph.options import RunOptions
lazy from mesograph.cli.progress import showing_progress
lazy from mesograph.io.storage import redact
lazy from mesograph.io.wording import counted
lazy from mesograph.jobs.tools.export import export


@with_options(RunOptions, without=("report", "checkpoint_seconds"))
def command(
    out: Annotated[str, typer.Argument(help="The folder or URL of a result.")],
    file: Annotated[str, typer.Argument(help="The .graphml file to write.")],
    scale: Annotated[int | None, typer.Option(help="By default, the recommended scale.")] = None,
    top: Annotated[int | None, typer.Option(help="Keep only so many of the largest communities.")] = None,
    community: Annotated[int | None, typer.Option(help="Write this community's own nodes and edges.")] = None,
    edges: Annotated[str | None, typer.Option(help="For --community: the edge list again.")] = None,
    **options: Any,
) -> None:
    """Write the graph of communities, or one community, as GraphML for Gephi."""
    with showing_progress(options["quiet"]) as progress:
        nodes, ties = export(
            out, file, scale=scale, top=top, community=community, edges=edges, progress=progress, **options
        )
    if not options["quiet"]:
        kind = "community" if community is None else "node"
        print(redact(f"Wrote {counted(nodes, kind)} and {counted(ties, 'edge')} to {file}."))
