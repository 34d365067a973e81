"""`mesograph compare`."""

import json
from typing import Annotated

import typer

lazy from mesograph.io.wording import counted
lazy from mesograph.jobs.tools.compare import compare

SOURCE = "A result folder, or a Parquet or delimited table of node and community."


def command(
    a: Annotated[str, typer.Argument(help=SOURCE)],
    b: Annotated[str, typer.Argument(help=SOURCE)],
    scale_a: Annotated[int | None, typer.Option(help="The scale of A. By default, the recommended.")] = None,
    scale_b: Annotated[int | None, typer.Option(help="The scale of B.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score how far two sets of communities agree: NMI, AMI, ARI and overlapping NMI."""
    found = compare(a, b, scale_a=scale_a, scale_b=scale_b)
    if as_json:
        print(json.dumps(found._asdict()))
        return
    scores = {"NMI": found.nmi, "AMI": found.ami, "ARI": found.ari, "overlapping NMI": found.overlapping_nmi}
    for name, score in scores.items():
        print(f"{name:<16}", "undefined, as the communities overlap" if score is None else f"{score:.4f}")
    print(
        f"A has {counted(found.nodes_a, 'node')} in {counted(found.communities_a, 'community')}, "
        f"and B has {found.nodes_b:,} in {found.communities_b:,}."
    )
    if found.shared_nodes < max(found.nodes_a, found.nodes_b):
        print(f"They share {counted(found.shared_nodes, 'node')}. Only the last score counts the others.")
