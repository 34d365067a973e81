"""The `input` part of a summary, with the line that says how the input was read."""

from typing import Any

from mesograph.distributed_algos.graph.building import Ingested, MergeRules
from mesograph.distributed_algos.graph.projection import Projection
from mesograph.io.readers.source import ENDS, Source
from mesograph.io.wording import counted
from mesograph.options import InputOptions

MOST_UNUSED = 3


def summarise(
    source: Source,
    options: InputOptions,
    rules: MergeRules,
    built: Ingested,
    components: int,
    projection: Projection | None,
) -> dict[str, Any]:
    summary = {
        "rows": built.rows,
        "nodes": built.structure.nodes,
        "edges": built.edges,
        "directed": rules.directed,
        "weighted": "weight" in source.labels or not built.all_ones,
        "total_weight": built.total_weight,
        "self_loops": built.loops,
        "merged_rows": built.rows - built.distinct,
        "components": components,
        "zero_weight_edges": built.distinct - built.edges,
        "both_directions": built.mirrored,
        "bipartite": rules.sides > 1,
        "text_ids": built.text_ids,
        "name": source.name,
        "format": source.format,
        "columns": source.labels,
        "projection": projection and projection._asdict(),
        "approximations": projection.approximations if projection else [],
    }
    clauses = [
        _columns(source, options, rules, built),
        "text ids" if built.text_ids else "integer ids",
        _direction(source, options, rules),
        _weight(source, options, built),
        _merging(options, built),
    ]
    if projection:
        kept, shared = (_column(source, end) for end in ENDS[:: 1 if options.project == "source" else -1])
        clauses[0] = f"{kept}, joined through {counted(projection.groups, 'id')} of {shared}"
        weights = "a group of n adds 1 / (n − 1) to each of its pairs"
        clauses[2:] = ["undirected", "unweighted" if options.unweighted else weights]
    sizes = ", ".join(
        map(
            counted,
            (projection.rows if projection else built.rows, built.structure.nodes, built.edges),
            ("row", "node", "edge"),
            strict=True,
        )
    )
    return summary | {"description": f"Read {source.name} ({source.format}): {sizes}; {'; '.join(clauses)}."}


def _column(source: Source, role: str) -> str:
    label = source.labels[role]
    return f"column {label}" if label.isdecimal() else f"`{label}`"


def _columns(source: Source, options: InputOptions, rules: MergeRules, built: Ingested) -> str:
    ends = [_column(source, "source"), _column(source, "target")]
    if rules.sides > 1:
        ends = [f"{end} (side {side}, {counted(built.sizes[side], 'node')})" for side, end in enumerate(ends)]
    text = "bipartite, " * (rules.sides > 1) + (" to " if rules.directed else " and ").join(ends)
    if options.since is None and options.until is None:
        return text
    bounds = {"from": options.since, "before": options.until}
    limits = " and ".join(f"{word} {bound}" for word, bound in bounds.items() if bound is not None)
    return f"{text}, with {_column(source, 'time')} {limits}"


def _direction(source: Source, options: InputOptions, rules: MergeRules) -> str:
    direction = "directed" if rules.directed else "undirected"
    if options.directed is not None:
        return direction
    if source.directed and not rules.directed:
        return "undirected, since every arc has its reverse"
    if source.directed is not None:
        return f"{direction}, as it declares"
    return "undirected (assumed: give --directed if edges have a direction)"


def _weight(source: Source, options: InputOptions, built: Ingested) -> str:
    if "weight" in source.labels:
        dropped = built.distinct - built.edges
        return (
            f"weights from {_column(source, 'weight')}"
            + f", {counted(dropped, 'edge')} of weight 0 left out" * (dropped > 0)
        )
    text = "unweighted" if built.all_ones else "weighted by the count of rows"
    if options.unweighted or not source.unused:
        return text
    others = ", ".join(f"`{name}`" for name in source.unused[:MOST_UNUSED]) + " …" * (
        len(source.unused) > MOST_UNUSED
    )
    return f"{text} (not used: {others}; see --weight)"


def _merging(options: InputOptions, built: Ingested) -> str:
    merged = built.rows - built.distinct
    if not merged:
        return "no rows merged"
    text = f"{counted(merged, 'row')} merged"
    if built.mirrored:
        return f"{text} (every edge is listed in both directions, and counts once)"
    return text if options.unweighted else f"{text} by {options.duplicates}"
