"""The tables of an `overlap` result."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.arrow import as_arrow, as_table
from mesograph.distributed_algos.graph.blocks import Rows, spans
from mesograph.distributed_algos.overlap.assignment import Assignment
from mesograph.distributed_algos.overlap.coupling import PATTERNS, Pairs, Sides, couple, merged, patterns
from mesograph.distributed_algos.overlap.cover import Cover
from mesograph.distributed_algos.overlap.ends import Ends, Links
from mesograph.distributed_algos.overlap.levels import Communities
from mesograph.distributed_algos.partitions.profile import Profile, parents
from mesograph.engine.runner import Derived, Held, Runner
from mesograph.io.graph import Graph, node_table
from mesograph.jobs.tables.communities import community_tables
from mesograph.jobs.tables.line_graph import link_names

Parts = list[Held[pa.Table]]


def overlap_tables(
    graph: Graph,
    links: Links,
    levels: list[Communities],
    sums: Sides,
    ids: list[Counts],
    start: Ids,
    every_scale: bool,
    runner: Runner,
) -> tuple[dict[str, Parts], list[Profile], dict[str, int]]:
    """The tables, each level's profile, and how often each pattern occurs at the finest level.

    `sums` are those of the finest level. Without `every_scale`, `memberships` and `links` have it alone.
    """
    finest, primaries = levels[-1], [level.primary for level in levels]
    communities, edges, profiles = community_tables(graph, primaries, len(levels) - 1, runner, ids)
    tables: defaultdict[str, Parts] = defaultdict(list, community_edges=edges)
    for scale, (level, level_ids) in enumerate(zip(levels, ids, strict=True), 1):
        whole = every_scale or level is finest
        shared = runner.share((level_ids, level.cover, level.primary))
        tables["memberships" if whole else "coarser_memberships"] += [
            Derived(_memberships, scale, shared, *block)
            for block in zip(spans(graph.structure.bounds), graph.names, strict=True)
        ]
        if whole:
            tables["links"] += _link_parts(graph, links, scale, level, level_ids, shared, runner)

    edge_weight = graph.summary["total_weight"] / max(graph.summary["edges"], 1)
    importance: list[Floats] = []
    pattern: list[Ids] = []
    finer = finest
    for index, level in reversed(list(enumerate(levels))):
        if level is not finest:
            sums, finer = merged(sums, parents(finer.primary, level.primary), level.links, runner), level
        coupling, named = couple(sums, level.links, runner), runner.share(ids[index])
        tables["coupling"][:0] = [Derived(_coupling, index + 1, named, each) for each in coupling.blocks]
        importance.insert(0, coupling.importance)
        pattern.insert(0, patterns(coupling, profiles[index], edge_weight, runner))

    link_counts = np.concatenate([level.links for level in levels])
    columns = dict(zip(communities.column_names, communities.columns, strict=True)) | {
        "size": np.concatenate([np.bincount(level.cover.community) for level in levels]),
        "primary_size": communities["size"],
        "links": link_counts,
        "prior": link_counts / max(links.total, 1),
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
    return dict(tables), profiles, dict(zip(PATTERNS, found, strict=True))


Shared = Held[tuple[Counts, Cover, Ids]]  # a level's ids, its cover and its primary communities


def _pattern_names() -> pa.Array:
    """Through buffers, since `pa.array` imports pandas."""
    offsets = np.cumsum([0, *map(len, PATTERNS)], dtype=np.int32)
    return pa.StringArray.from_buffers(
        len(PATTERNS), pa.py_buffer(offsets), pa.py_buffer("".join(PATTERNS).encode())
    )


def _memberships(scale: int, shared: Shared, span: slice, held_names: Held[pa.Table]) -> pa.Table:
    ids, cover, primary = shared.get()
    indptr = cover.indptr[span.start : span.stop + 1]
    row = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    community, share = cover.community[indptr[0] : indptr[-1]], cover.share[indptr[0] : indptr[-1]]
    order = np.lexsort((community != primary[span][row], -share, row))
    names = held_names.get().take(as_arrow(row))
    keys = {key: names[key] for key in ("node", "side") if key in names.column_names}
    columns = {"community": ids[community[order]], "share": share[order]}
    return as_table({"scale": np.full(len(row), scale)} | keys | columns)


def _link_parts(
    graph: Graph, links: Links, scale: int, level: Communities, ids: Counts, shared: Shared, runner: Runner
) -> Parts:
    rows = scale, graph.names, graph.structure.bounds
    numbering = runner.share((ids, links.nodes))
    blocks = zip(links.ends, level.assignments, strict=True)
    looped = graph.structure.blocks if graph.summary["self_loops"] else []
    return [
        *(Derived(_links, *rows, numbering, *block) for block in blocks),
        *(Derived(_loops, *rows, shared, block) for block in looped),
    ]


def _links(
    scale: int,
    names: Parts,
    bounds: Counts,
    numbering: Held[tuple[Counts, Ids]],
    block: Held[Ends],
    assignment: Held[Assignment],
) -> pa.Table:
    (ids, nodes), ends = numbering.get(), block.get()
    community, probability, chance = Assignment._make(column[ends.leaves] for column in assignment.get())
    named = link_names(names, bounds, nodes[ends.near[ends.leaves]], nodes[ends.far[ends.leaves]])
    return _link_table(scale, named, ids[community], probability.astype(float), chance.astype(float))


def _loops(scale: int, names: Parts, bounds: Counts, shared: Shared, block: Held[Rows]) -> pa.Table:
    """A loop is no link, so it follows its node."""
    (ids, cover, primary), rows = shared.get(), block.get()
    row = np.repeat(np.arange(rows.nodes.start, rows.nodes.stop, dtype=np.int32), np.diff(rows.indptr))
    loops = row[row == rows.indices]
    named, shares = link_names(names, bounds, loops, loops), cover.largest_share[cover.indptr[loops]]
    return _link_table(scale, named, ids[primary[loops]], shares, np.zeros(len(loops)))


def _link_table(
    scale: int, named: dict[str, Any], community: Counts, probability: Floats, chance: Floats
) -> pa.Table:
    columns = {"community": community, "probability": probability, "chance": chance}
    return as_table({"scale": np.full(len(community), scale)} | named | columns)


def _coupling(scale: int, ids: Held[Counts], block: Held[Pairs]) -> pa.Table:
    pairs = block.get()
    columns = {
        "scale": np.full(len(pairs.source), scale),
        "from_community": ids.get()[pairs.source],
        "to_community": ids.get()[pairs.target],
        "forward": pairs.forward,
        "backward": pairs.backward,
    }
    return as_table(columns)
