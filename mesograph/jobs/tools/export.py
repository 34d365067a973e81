"""The graph of communities, or one community, as GraphML for Gephi."""

import math
import os
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts, Flags, Floats
from mesograph.distributed_algos.graph.blocks import Rows
from mesograph.distributed_algos.graph.ids import first_ids
from mesograph.engine.progress import Progress
from mesograph.engine.runner import Held, Runner, hold
from mesograph.engine.threads import ThreadRunner
from mesograph.errors import InputError
from mesograph.io import storage
from mesograph.io.graph import Graph, align
from mesograph.io.outages import retried
from mesograph.io.result import Result, read_result
from mesograph.io.results.aggregates import Aggregates
from mesograph.io.results.graphml import as_text, graphml, joined
from mesograph.io.results.members import community_rows, scale_number
from mesograph.jobs.placement import open_runner
from mesograph.jobs.session import load_graph
from mesograph.options import InputOptions, RunOptions, pick, validate

MOST_ELEMENTS = 10_000_000  # nodes and edges: a gigabyte of GraphML
SMALLER = "Choose a smaller community, or a finer --scale."


def export(
    result: Result | str | os.PathLike[str],
    file: str | os.PathLike[str],
    *,
    scale: int | None = None,
    top: int | None = None,
    community: int | None = None,
    edges: Any = None,
    client: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> tuple[int, int]:
    """Write the graph of the `top` largest communities or, given the `edges` again, that of one `community`.

    The edges are read as they were for the result. Returns how many nodes and edges were written.
    """
    run = validate(RunOptions, {"quiet": True, **options}, "export")
    result = result if isinstance(result, Result) else read_result(result)
    scale, url = scale_number(result, scale), storage.absolute(file)
    if (community is None) != (edges is None):
        raise InputError("One community takes both --community and --edges, as a result holds no edge list.")
    if top is not None and (top < 1 or community is not None):
        raise InputError("--top takes a number from 1, and applies only to the graph of communities.")
    _check_target(url, run.overwrite)
    if community is None:
        nodes, ties = _community_graph(Aggregates(result), scale, top)
    else:
        members = _members(result, scale, community)
        with open_runner(run, client, progress=progress) as runner:
            nodes, ties = _one_community(read_again(edges, result, runner), members, runner)
    with storage.reaching(url, "write"):
        _write(url, nodes, ties, result.summary["input"]["directed"])
    return nodes.num_rows, ties.num_rows


@retried
def _write(url: str, nodes: pa.Table, ties: pa.Table, directed: bool) -> None:
    with storage.replacing(url) as file:
        for piece in graphml(nodes, ties, directed):
            file.write(piece)


def _check_target(url: str, overwrite: bool) -> None:
    shown = storage.redact(url)
    if not url.lower().endswith(".graphml"):
        raise InputError(f"{shown} would be GraphML. Give a name that ends in .graphml.")
    if storage.exists(url) and not overwrite:
        raise InputError(f"{shown} exists. Add --overwrite to replace it.")


def read_again(edges: Any, result: Result, runner: ThreadRunner) -> Graph:
    """The graph that `result` was computed from. Edges that give another graph are refused."""
    # The result has the labels, so the table of nodes that gave them need not still be there.
    options = {} if isinstance(edges, Graph) else {**result.summary["options"], "nodes": None}
    if options and "last_window" in result.summary:
        window = result.summary["windows"][result.summary["last_window"]]
        options |= {"since": str(window["start"]), "until": str(window["end"])}
    graph = load_graph(edges, pick(InputOptions, options), runner)
    given, expected = graph.summary, result.summary["input"]
    if not all(math.isclose(given[key], expected[key]) for key in ("edges", "total_weight", "directed")):
        raise InputError(
            f"These are {given['edges']:,} edges of weight {given['total_weight']:g}, and the result has "
            f"{expected['edges']:,} of {expected['total_weight']:g}. Give the input it was computed from."
        )
    return graph


def _check_size(elements: int, remedy: str) -> None:
    if elements > MOST_ELEMENTS:
        raise InputError(f"That is over {MOST_ELEMENTS:,} nodes and edges, too many to draw. {remedy}")


def _community_graph(aggregates: Aggregates, scale: int, top: int | None) -> tuple[pa.Table, pa.Table]:
    remedy = "Keep the largest communities with --top, or choose a coarser --scale."
    count = aggregates.summary["scales"][scale - 1]["communities"]
    _check_size(count := min(count, top or count), remedy)
    table = aggregates.largest(scale, count)
    kept = table["community"].combine_chunks()
    ties: list[pa.Table] = []
    columns = ["from_community", "to_community", "weight", "expected"]
    for part in aggregates.rows("community_edges", scale, columns, from_community=kept, to_community=kept):
        ties.append(part.filter(pc.field("from_community") != pc.field("to_community")))
        _check_size(count + sum(map(len, ties)), remedy)
    table = table.drop_columns(["community", "recommended"]).add_column(0, "community", kept)
    return table.append_column("label", _community_labels(table)), pa.concat_tables(ties)


def _community_labels(table: pa.Table) -> pa.Array:
    """Each community's number, with the label or else the id of its best-connected member."""
    label = number = as_text(table["community"])
    for name in ("top_nodes", "top_labels"):
        if name in table.column_names:
            best = as_text(first_ids(table[name].combine_chunks(), 1))
            label = pc.if_else(pc.equal(best, ""), label, joined(number, ": ", best))
    return label


def _members(result: Result, scale: int, community: int) -> pa.Table:
    table = community_rows(result, scale, community)
    if not table.num_rows:
        raise InputError(f"There is no community {community} at scale {scale}. See communities.parquet.")
    _check_size(table.num_rows, SMALLER)
    return table


def edges_among(graph: Graph, members: pa.Table, runner: Runner) -> tuple[Counts, Counts, Floats]:
    """The edges between these nodes: the rows of `members` at their two ends, and their weights."""
    keys = [name for name in ("node", "side") if name in members.column_names]
    numbered = members.select(keys).append_column("row", pa.array(np.arange(members.num_rows)))
    row = align(graph, [runner.share(numbered)], ["row"], runner)["row"]
    pieces = runner.map(partial(_edges_of_block, runner.share(row >= 0)), graph.structure.blocks)
    _check_size(members.num_rows + sum(count for count, _ in pieces), SMALLER)
    source, target, weight = map(np.concatenate, zip(*(piece.get() for _, piece in pieces), strict=True))
    return row[source], row[target], weight


def _one_community(graph: Graph, members: pa.Table, runner: Runner) -> tuple[pa.Table, pa.Table]:
    source, target, weight = edges_among(graph, members, runner)
    ids = as_text(members["node"])
    columns = {name: members[name] for name in members.column_names if name != "node"}
    columns["label"] = pc.coalesce(as_text(columns.get("label", ids)), ids)
    if "side" in columns:
        ids = joined(as_text(columns["side"]), ":", ids)
    ties = {"source": ids.take(source), "target": ids.take(target), "weight": weight}
    return pa.table({"id": ids, **columns}), pa.table(ties)


def _edges_of_block(
    shared: Held[Flags], block: Held[Rows]
) -> tuple[int, Held[tuple[Counts, Counts, Floats]]]:
    rows, inside = block.get(), shared.get()
    entry = np.flatnonzero(np.repeat(inside[rows.nodes], np.diff(rows.indptr)) & inside[rows.indices])
    source, target = rows.first + np.searchsorted(rows.indptr, entry, "right") - 1, rows.indices[entry]
    weight = rows.weights[entry] if len(rows.weights) else np.ones(len(entry))
    once = weight > 0 if len(rows.reverse) else source <= target
    return int(once.sum()), hold((source[once], target[once].astype(np.int64), weight[once]))
