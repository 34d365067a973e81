"""Cutting a `Graph` down to some of its nodes. `Graph.subgraph` puts these steps together."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from mesograph.distributed_algos.arrays import Counts, Flags
from mesograph.distributed_algos.arrow import as_arrow, as_numpy
from mesograph.distributed_algos.graph.blocks import BlockGraph, spans, strengths
from mesograph.distributed_algos.graph.components import components
from mesograph.distributed_algos.graph.degrees import degrees
from mesograph.distributed_algos.graph.induced import induced
from mesograph.engine.runner import Held, InMemory, Runner
from mesograph.errors import InputError
from mesograph.io.input_nodes import InputNodes
from mesograph.io.wording import counted


def wanted_nodes(nodes: Any, listed: InputNodes | None, bipartite: bool) -> pa.Table:
    """The distinct `node`, and maybe `side`, with each one's `row` here."""
    if isinstance(nodes, str | bytes) or not isinstance(nodes, Iterable | pa.Table):
        raise InputError(f"subgraph() takes a collection of nodes, and not {nodes!r:.80}.")
    try:
        if hasattr(nodes, "columns"):
            table = pa.table(nodes)
            table = table.select(["node", "side"] if "side" in table.column_names else ["node"])
        else:
            ids = nodes.to_pylist() if hasattr(nodes, "to_pylist") else nodes
            ids = listed.ids_of(ids) if listed else list(ids)
            sided = bipartite and ids and isinstance(ids[0], tuple)
            table = (
                pa.table(list(zip(*ids, strict=True)), ["side", "node"]) if sided else pa.table({"node": ids})
            )
        if not table.num_rows:
            raise InputError("subgraph() was given no nodes.")
        table = table.group_by(table.column_names, use_threads=False).aggregate([])
    except (KeyError, pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(
            f"subgraph() takes ids of the graph, or a table with a column `node`: {error}"
        ) from None
    return numbered_rows(table, bipartite)


def numbered_rows(table: pa.Table, bipartite: bool) -> pa.Table:
    """With each one's `row`. In a bipartite graph, an id without a side stands for the nodes of both."""
    table = table.append_column("row", as_arrow(np.arange(table.num_rows)))
    if not bipartite or "side" in table.column_names:
        return table
    sides = (as_arrow(np.full(table.num_rows, side, np.int8)) for side in (0, 1))
    return pa.concat_tables([table.append_column("side", side) for side in sides])


def kept_nodes(wanted: pa.Table, row: Counts) -> Flags:
    """`row` has, for each node of the graph, its row in `wanted`, or −1."""
    if len(missing := np.setdiff1d(as_numpy(wanted["row"]), row)):
        first = wanted["node"][int(missing[0])].as_py()
        raise InputError(
            f"The graph lacks {counted(len(missing), 'node')} of those given, such as {first!r}."
        )
    return row >= 0


def cut_fields(graph: Any, keep: Flags, runner: Runner) -> dict[str, Any]:
    """The fields of the `Graph` that these nodes induce."""
    structure = induced(graph.structure, keep.astype(np.int32) - 1, runner)
    if not structure.entries:
        raise InputError(f"There is no edge among the {counted(structure.nodes, 'node')} given.")

    def cut(tables: Sequence[Held[pa.Table]]) -> list[Held[pa.Table]]:
        blocks = zip(tables, spans(graph.structure.bounds), strict=True)
        whole = pa.concat_tables(
            [held.get().filter(as_arrow(keep[span])) for held, span in blocks if keep[span].any()],
            promote_options="permissive",
        )
        return [InMemory(whole[first:last].combine_chunks()) for first, last in pairwise(structure.bounds)]

    component = components(structure.blocks, structure.nodes, runner)
    return {
        "structure": structure,
        "names": cut(graph.names),
        "component": component,
        "summary": _summary(graph.summary, structure, int(component.max()) + 1, runner),
        "input_nodes": graph.input_nodes and _cut_listed(graph.input_nodes, keep),
        "attributes": graph.attributes and cut(graph.attributes),
    }


def _cut_listed(listed: InputNodes, keep: Flags) -> InputNodes:
    kept = keep[listed.numbers]
    numbers = (np.cumsum(keep, dtype=np.int32) - 1)[listed.numbers[kept]]
    originals = None if listed.originals is None else listed.originals[kept]
    return InputNodes(numbers, listed.ids.filter(as_arrow(kept)), originals)


def _summary(whole: dict[str, Any], structure: BlockGraph, count: int, runner: Runner) -> dict[str, Any]:
    each = degrees(structure, runner)
    edges, loops = int(each.degree.sum()) // 2, int(np.count_nonzero(strengths(structure, runner).loops))
    sizes = f"{counted(structure.nodes, 'node')} and {counted(edges, 'edge')}"
    return whole | {
        "rows": edges,
        "nodes": structure.nodes,
        "edges": edges,
        "total_weight": float(each.strength.sum()) / 2,
        "self_loops": loops,
        "components": count,
        "merged_rows": 0,
        "zero_weight_edges": 0,
        "description": f"A subgraph of {sizes}. {whole['description']}",
    }
