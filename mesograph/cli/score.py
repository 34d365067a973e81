"""`mesograph score`."""

from typing import Annotated, Any

import typer

from mesograph.cli.flags import with_options
from mesograph.cli.jobs import EDGES, OUT, run_shown
from mesograph.options import InputOptions, RunOptions, ScoreOptions


@with_options(ScoreOptions, InputOptions, RunOptions, without=["labels"])
def command(
    edges: Annotated[str, typer.Argument(help=EDGES)],
    labels: Annotated[str, typer.Argument(help=ScoreOptions.model_fields["labels"].description)],
    out: Annotated[str, typer.Argument(help=OUT)],
    **options: Any,
) -> None:
    """Describe your own partition, and say whether it is significant."""
    run_shown("score", edges, out, {**options, "labels": labels})
