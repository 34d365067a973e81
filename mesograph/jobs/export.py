"""The graph of communities, or one community, as GraphML for Gephi."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts, Flags, Floats
from mesograph.distributed_algos.graph import Rows
from mesograph.distributed_algos.runner import Held, Runner, hold
from mesograph.errors import InputError
from mesograph.io import storage
from mesograph.io.aggregates import Aggregates
from mesograph.io.graph import Graph, align, names_of
from mesograph.io.graphml import graphml
from mesograph.io.memberships import scale_number
from mesograph.io.result import Result, read_result
from mesograph.jobs.options import InputOptions, RunOptions, pick, validate
from mesograph.jobs.runners import open_runner
from mesograph.jobs.session import load_graph

MOST_ELEMENTS = 1_000_000  # nodes and edges, which is about what Gephi can draw


def export(
    result: Result | str | os.PathLike[str],
    file: str | os.PathLike[str],
    *,
    scale: int | None = None,
    top: int | None = None,
    community: int | None = None,
    edges: Any = None,
    client: Any = None,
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
        members = _members(Aggregates(result), scale, community)
        with open_runner(run, client) as runner:
            stored = {} if isinstance(edges, Graph) else result.summary["options"]
            graph = load_graph(edges, pick(InputOptions, stored), runner)
            _check_same(graph, result)
            nodes, ties = _one_community(graph, members, runner)
    text = graphml(nodes, ties, result.summary["input"]["directed"])
    with storage.reaching(url, "write"):
        storage.write_text(url, text)
    return nodes.num_rows, ties.num_rows


def _check_target(url: str, overwrite: bool) -> None:
    shown = storage.redact(url)
    if not url.lower().endswith(".graphml"):
        raise InputError(f"{shown} would be GraphML. Give a name that ends in .graphml.")
    if storage.exists(url) and not overwrite:
        raise InputError(f"{shown} exists. Add --overwrite to replace it.")


def _check_same(graph: Graph, result: Result) -> None:
    given, expected = ((facts["nodes"], facts["edges"]) for facts in (graph.summary, result.summary["input"]))
    if given != expected:
        raise InputError(
            f"These edges make {given[0]:,} nodes and {given[1]:,} edges, and the result is of {expected[0]:,} "
            f"and {expected[1]:,}. Give the input that it was computed from."
        )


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
    for part in aggregates.rows("community_edges", scale):
        source, target = pc.field("from_community"), pc.field("to_community")
        part = part.select(["from_community", "to_community", "weight", "expected"])
        ties.append(part.filter((source != target) & source.isin(kept) & target.isin(kept)))
        _check_size(count + sum(map(len, ties)), remedy)
    best = table["top_labels" if "top_labels" in table.column_names else "top_nodes"].to_pylist()
    labels = [
        f"{number}: {names[0]}" if names else str(number) for number, names in zip(kept, best, strict=True)
    ]
    table = table.drop_columns(["community", "recommended"]).add_column(0, "community", kept)
    return table.append_column("label", pa.array(labels)), pa.concat_tables(ties)


def _members(aggregates: Aggregates, scale: int, community: int) -> pa.Table:
    result = aggregates.result
    if "memberships" in result.tables:
        parts, column = aggregates.rows("memberships", scale), "community"
    else:
        parts, column = result.batches("nodes"), f"scale_{scale}"
    table = pa.concat_tables(part.filter(pc.field(column) == community) for part in parts)
    if not table.num_rows:
        raise InputError(f"There is no community {community} at scale {scale}. See communities.parquet.")
    _check_size(table.num_rows, "Choose a smaller community, or a finer --scale.")
    return table


def _one_community(graph: Graph, members: pa.Table, runner: Runner) -> tuple[pa.Table, pa.Table]:
    keys = members.select([name for name in ("node", "side") if name in members.column_names])
    numbered = keys.append_column("row", pa.array(np.arange(keys.num_rows)))
    row = align(graph, [runner.share(numbered)], ["row"], runner)["row"]
    inside = np.flatnonzero(row >= 0)
    if len(inside) < members.num_rows:
        raise InputError("These edges lack nodes of the result. Give the input that it was computed from.")
    pieces = runner.map(partial(_edges_among, runner.share(row >= 0)), graph.structure.blocks)
    _check_size(
        len(inside) + sum(count for count, _ in pieces), "Choose a smaller community or finer --scale."
    )
    source, target, weight = map(np.concatenate, zip(*(piece.get() for _, piece in pieces), strict=True))

    names, members = names_of(graph, inside, runner), members.take(row[inside])
    ids = label = names["node"].cast(pa.string())
    if "label" in names.column_names:
        label = pc.coalesce(names["label"].cast(pa.string()), ids)
    if "side" in names.column_names:
        ids = pc.binary_join_element_wise(names["side"].cast(pa.string()), ids, ":")
    columns = {name: members[name] for name in members.column_names if name != "node"}
    ends = {
        "source": ids.take(np.searchsorted(inside, source)),
        "target": ids.take(np.searchsorted(inside, target)),
    }
    return pa.table({"id": ids, **columns, "label": label}), pa.table({**ends, "weight": weight})


def _edges_among(shared: Held[Flags], block: Held[Rows]) -> tuple[int, Held[tuple[Counts, Counts, Floats]]]:
    rows, inside = block.get(), shared.get()
    entry = np.flatnonzero(np.repeat(inside[rows.nodes], np.diff(rows.indptr)) & inside[rows.indices])
    source, target = rows.first + np.searchsorted(rows.indptr, entry, "right") - 1, rows.indices[entry]
    weight = rows.weights[entry] if len(rows.weights) else np.ones(len(entry))
    once = weight > 0 if len(rows.reverse) else source <= target
    return int(once.sum()), hold((source[once], target[once].astype(np.int64), weight[once]))
