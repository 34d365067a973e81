"""The `overlap` job."""

from itertools import pairwise
from typing import Any

import numpy as np

from mesograph.distributed_algos.graph.components import in_tiny_component
from mesograph.distributed_algos.leiden.level import first_level
from mesograph.distributed_algos.overlap.em_kernels import SLOTS
from mesograph.distributed_algos.overlap.ends import find_links
from mesograph.distributed_algos.overlap.levels import (
    Communities,
    coarser_groups,
    coarser_level,
    finest_level,
    splits_a_component,
)
from mesograph.distributed_algos.overlap.line_graph import LineGraph, build_line_graph
from mesograph.distributed_algos.overlap.membership import MOST_MEMBERSHIPS
from mesograph.distributed_algos.scales.scale import Scale, Scales
from mesograph.engine.runner import Runner
from mesograph.io.graph import Graph
from mesograph.jobs.overlap_start import Start, choose_start, continued
from mesograph.jobs.previous import keep_ids, load_previous
from mesograph.jobs.tables.communities import check_count, scales_summary
from mesograph.jobs.tables.line_graph import describe
from mesograph.jobs.tables.outcome import Outcome
from mesograph.jobs.tables.overlap import overlap_tables
from mesograph.options import OverlapOptions


def run(graph: Graph, options: OverlapOptions, runner: Runner) -> Outcome:
    check_count(graph, options.k)
    previous = load_previous(options.previous, graph, runner) if options.previous else None
    with runner.stage("line graph"):
        line = runner.once(lambda: build_line_graph(find_links(graph.structure, runner), runner))
    free = options.k is None and options.k_rule == "auto"
    sizeable = ~in_tiny_component(graph.component)

    def fit(start: Start) -> Communities:
        return finest_level(line, start.scale.labels, options.model, not free, sizeable, runner)

    start, finest = choose_start(graph, line, options, fit, runner)
    if previous is not None:
        start, finest = continued(graph, start, previous, not free, options, runner), None
    finest = finest or fit(start)
    levels = _hierarchy(graph, line, finest, start.found, options, runner)
    if len(levels) < options.levels:
        start = start.with_note(
            f"Only {len(levels)} of {options.levels} levels exist: a coarser one would split no component."
        )

    with runner.stage("tables"):
        kept = keep_ids(previous, [level.primary for level in levels]) if previous is not None else None
        ids = kept.ids if kept else [np.arange(len(level.links)) for level in levels]
        tables, profiles, patterns = overlap_tables(graph, line, levels, ids, start.scale.labels, runner)
    scales = [
        Scale(level.primary, {"granularity": line.links.total / len(finer.links)})
        for level, finer in pairwise(levels)
    ]
    scales.append(Scale(finest.primary, start.scale.evidence))
    found = start.found._replace(scales=scales, recommended=len(levels) - 1)
    summary = (
        scales_summary(graph, options.k, found, profiles) | start.summary | _summary(line, levels, options)
    )
    for scale, level in zip(summary["scales"], levels, strict=True):
        scale["log_likelihood"] = level.likelihoods
    summary["patterns"] = patterns
    if kept:
        tables["changes"] = [runner.share(kept.changes)]
        summary |= kept.summary
    return Outcome(tables, summary)


def _hierarchy(
    graph: Graph, line: LineGraph, finest: Communities, found: Scales, options: OverlapOptions, runner: Runner
) -> list[Communities]:
    """The levels, from coarse to fine."""
    levels = [finest]
    if options.levels == 1 or not line.links.total:
        return levels
    with runner.stage("levels"):
        level = first_level(graph.structure, "modularity", runner, graph.component)
        hints = found.labels[: found.recommended]
        while len(levels) < options.levels:
            hint = hints.pop() if hints else None
            groups = coarser_groups(level, levels[0].primary, hint, graph.component, options.seed, runner)
            if groups is None:
                break
            coarser = coarser_level(line, levels[0], groups, runner)
            if not splits_a_component(coarser.primary, graph.component):  # EM can empty a group
                break
            levels.insert(0, coarser)
    return levels


def _summary(line: LineGraph, levels: list[Communities], options: OverlapOptions) -> dict[str, Any]:
    finest = levels[-1]
    facts, approximations = describe(line)
    if len(finest.links) > SLOTS:
        approximations.append(f"EM weighed each link's {SLOTS} best-supported communities, not all of them.")
    if full := np.count_nonzero(finest.cover.counts >= MOST_MEMBERSHIPS):
        approximations.append(f"{full:,} nodes reached the limit of {MOST_MEMBERSHIPS} memberships.")
    if not all(level.converged for level in levels):
        approximations.append("EM reached its last sweep while the likelihood was still rising.")
    return {
        "model": options.model,
        "k_rule": options.k_rule,
        "overlapping_nodes": int(np.count_nonzero(finest.cover.counts > 1)),
        "largest_community": int(np.count_nonzero(finest.cover.community == 0)),
        "line_graph": facts,
        "em": {
            "sweeps": len(finest.likelihoods),
            "log_likelihood": finest.likelihoods,
            "converged": finest.converged,
        },
        "approximations": approximations,
    }
