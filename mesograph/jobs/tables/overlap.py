"""The tables of an `overlap` result."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Ids
from mesograph.distributed_algos.arrow import as_arrow, as_table
from mesograph.distributed_algos.graph.blocks import Rows, spans
from mesograph.distributed_algos.overlap.assignment import Assignment
from mesograph.distributed_algos.overlap.coupling import PATTERNS, Pairs, couple, patterns
from mesograph.distributed_algos.overlap.cover import Cover
from mesograph.distributed_algos.overlap.ends import Ends
from mesograph.distributed_algos.overlap.levels import Communities
from mesograph.distributed_algos.overlap.line_graph import LineGraph
from mesograph.distributed_algos.partitions.profile import Profile
from mesograph.engine.runner import Held, Runner, hold
from mesograph.io.graph import Graph, node_table
from mesograph.jobs.tables.communities import community_tables
from mesograph.jobs.tables.line_graph import link_names

Parts = list[Held[pa.Table]]


def overlap_tables(
    graph: Graph, line: LineGraph, levels: list[Communities], ids: list[Counts], start: Ids, runner: Runner
) -> tuple[dict[str, Parts], list[Profile], dict[str, int]]:
    """The tables, each level's profile, and how often each pattern occurs at the finest level."""
    structure, finest = graph.structure, levels[-1]
    primaries = [level.primary for level in levels]
    communities, edges, profiles = community_tables(graph, primaries, len(levels) - 1, runner, ids)
    tables: dict[str, Parts] = {"community_edges": edges, "memberships": [], "links": [], "coupling": []}
    edge_weight = graph.summary["total_weight"] / max(graph.summary["edges"], 1)
    importance, pattern = [], []
    for scale, (level, level_ids) in enumerate(zip(levels, ids, strict=True), 1):
        shared = runner.share((level_ids, level.cover, level.primary))
        tables["memberships"] += runner.map(
            partial(_memberships, scale, shared), spans(structure.bounds), graph.names
        )
        links = partial(_links, scale, shared, graph.names, structure.bounds)
        tables["links"] += runner.map(links, structure.blocks, line.links.ends, level.assignments)
        coupling = couple(line, level.assignments, level.links, runner)
        tables["coupling"] += runner.map(partial(_coupling, scale, shared), coupling.blocks)
        importance.append(coupling.importance)
        pattern.append(patterns(coupling, profiles[scale - 1], edge_weight, runner))

    link_counts = np.concatenate([level.links for level in levels])
    columns = dict(zip(communities.column_names, communities.columns, strict=True)) | {
        "size": np.concatenate([np.bincount(level.cover.community) for level in levels]),
        "primary_size": communities["size"],
        "links": link_counts,
        "prior": link_counts / max(line.links.total, 1),
        "importance": np.concatenate(importance),
        "pattern": _pattern_names().take(as_arrow(np.concatenate(pattern))),
    }
    tables["communities"] = [runner.share(as_table(columns))]

    scales = {f"scale_{index + 1}": ids[index][labels] for index, labels in enumerate(primaries)}
    of_nodes: dict[str, NDArray[Any]] = {
        "community": ids[-1][finest.primary],
        "memberships": finest.cover.counts,
        **scales,
        "start": start,
    }
    tables["nodes"] = node_table(graph, of_nodes, runner, profiles[-1].node_columns)
    found = np.bincount(pattern[-1], minlength=len(PATTERNS)).tolist()
    return tables, profiles, dict(zip(PATTERNS, found, strict=True))


Shared = Held[tuple[Counts, Cover, Ids]]  # a level's ids, its cover and its primary communities


def _pattern_names() -> pa.Array:
    """Through buffers, since `pa.array` imports pandas."""
    offsets = np.cumsum([0, *map(len, PATTERNS)], dtype=np.int32)
    return pa.StringArray.from_buffers(
        len(PATTERNS), pa.py_buffer(offsets), pa.py_buffer("".join(PATTERNS).encode())
    )


def _memberships(scale: int, shared: Shared, span: slice, held_names: Held[pa.Table]) -> Held[pa.Table]:
    ids, cover, primary = shared.get()
    indptr = cover.indptr[span.start : span.stop + 1]
    row = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    community, share = cover.community[indptr[0] : indptr[-1]], cover.share[indptr[0] : indptr[-1]]
    order = np.lexsort((community != primary[span][row], -share, row))
    names = held_names.get().take(as_arrow(row))
    keys = {key: names[key] for key in ("node", "side") if key in names.column_names}
    columns = {"community": ids[community[order]], "share": share[order]}
    return hold(as_table({"scale": np.full(len(row), scale)} | keys | columns))


def _links(
    scale: int,
    shared: Shared,
    names: list[Held[pa.Table]],
    bounds: Counts,
    block: Held[Rows],
    held_ends: Held[Ends],
    assignment: Held[Assignment],
) -> Held[pa.Table]:
    """A loop is no link, so it follows its node."""
    (ids, cover, primary), rows, ends = shared.get(), block.get(), held_ends.get()
    community, probability, chance = (column[ends.leaves] for column in assignment.get())
    row = np.repeat(np.arange(rows.nodes.start, rows.nodes.stop, dtype=np.int32), np.diff(rows.indptr))
    loops = row[row == rows.indices]
    shares = cover.largest_share[cover.indptr[loops]] if len(loops) else np.empty(0)
    source, target = (np.concatenate([nodes[ends.leaves], loops]) for nodes in (ends.near, ends.far))
    columns = {
        "scale": np.full(len(source), scale),
        **link_names(names, bounds, source, target),
        "community": ids[np.concatenate([community, primary[loops]])],
        "probability": np.concatenate([probability, shares]),
        "chance": np.concatenate([chance, np.zeros(len(loops))]),
    }
    return hold(as_table(columns))


def _coupling(scale: int, shared: Shared, block: Held[Pairs]) -> Held[pa.Table]:
    ids, pairs = shared.get()[0], block.get()
    columns = {
        "scale": np.full(len(pairs.source), scale),
        "from_community": ids[pairs.source],
        "to_community": ids[pairs.target],
        "forward": pairs.forward,
        "backward": pairs.backward,
    }
    return hold(as_table(columns))
