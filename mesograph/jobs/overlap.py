"""The `overlap` job."""

from functools import cache, partial
from typing import Any

import numpy as np

from mesograph.distributed_algos.arrays import Ids
from mesograph.distributed_algos.graph.components import in_tiny_component
from mesograph.distributed_algos.leiden.level import first_level
from mesograph.distributed_algos.leiden.optimiser import optimise
from mesograph.distributed_algos.overlap import line_graph, number
from mesograph.distributed_algos.overlap.coupling import link_sums
from mesograph.distributed_algos.overlap.description import is_significant
from mesograph.distributed_algos.overlap.ends import find_links
from mesograph.distributed_algos.overlap.levels import (
    SETTINGS,
    Communities,
    evident_levels,
    finest_level,
    fitted_levels,
)
from mesograph.distributed_algos.overlap.line_graph import LineGraph
from mesograph.distributed_algos.overlap.membership import MOST_MEMBERSHIPS
from mesograph.distributed_algos.overlap.start import Layout, Start, find_start, lay_out
from mesograph.distributed_algos.partitions.profile import intersection
from mesograph.distributed_algos.scales.auto import find_scales
from mesograph.distributed_algos.scales.scale import Scale, Scales
from mesograph.distributed_algos.updates.hierarchy import majorities
from mesograph.distributed_algos.updates.repair import with_new_alone
from mesograph.engine.runner import Runner
from mesograph.io.graph import Graph, align
from mesograph.io.result import read_result
from mesograph.jobs.previous import Previous, keep_ids, load_previous
from mesograph.jobs.tables.communities import check_count, scales_summary
from mesograph.jobs.tables.line_graph import describe
from mesograph.jobs.tables.outcome import Outcome
from mesograph.jobs.tables.overlap import overlap_tables
from mesograph.jobs.updating import continued
from mesograph.options import OverlapOptions


def run(graph: Graph, options: OverlapOptions, runner: Runner) -> Outcome:
    check_count(graph, options.k)
    previous = load_previous(options.previous, graph, runner) if options.previous else None
    with runner.stage("regions"):
        layout = runner.once(partial(lay_out, graph.structure, options.seed, runner))
    with runner.stage("line graph"):
        line = runner.once(partial(_line_graph, graph, layout, options, runner))
    exact, afresh = options.k is not None or options.k_rule != "auto", None
    if previous is None:
        start, weighed = _start(graph, layout.regions, line, options, runner)
    else:
        start, weighed, afresh = _continued(graph, layout.regions, line, previous, options, runner)
    finest = finest_level(line, start, options.model, exact, ~in_tiny_component(graph.component), runner)

    with runner.stage("levels"):
        levels, whole = [finest], (graph.structure, graph.component)
        if options.levels:
            levels = fitted_levels(*whole, line, finest, start.coarser, options.levels, options.seed, runner)
        elif not exact and options.model == "auto":
            levels = evident_levels(*whole, line.links, finest, start.coarser, options.seed, runner)

    with runner.stage("tables"):
        kept = keep_ids(previous, [level.primary for level in levels], -1, afresh) if previous else None
        ids = kept.ids if kept else [np.arange(len(level.links)) for level in levels]
        sums = runner.once(partial(link_sums, line, finest.assignments, finest.links, runner))
        line = line._replace(links=line.links._replace(twins=[]), squares=[])  # most of the job's memory
        tables, profiles, patterns = overlap_tables(
            graph, line.links, levels, sums, ids, start.labels, options.levels is not None, runner
        )
    summary = scales_summary(graph, options.k, _scales(line, levels, options), profiles)
    summary |= weighed | _summary(line, levels, options) | {"patterns": patterns}
    for scale, level in zip(summary["scales"], levels, strict=True):
        scale["log_likelihood"] = level.likelihoods
    if kept:
        tables["changes"] = [runner.share(kept.changes)]
        summary |= kept.summary
    return Outcome(tables, summary)


def _line_graph(graph: Graph, layout: Layout, options: OverlapOptions, runner: Runner) -> LineGraph:
    links = find_links(graph.structure, layout.nodes, layout.bounds, runner)
    free = line_graph.PAPERS_FREE_ENTRIES if options.model == "paper" else line_graph.FREE_ENTRIES
    return line_graph.build_line_graph(links, line_graph.square_width(links.degrees, free), runner)


def _start(
    graph: Graph, regions: Ids, line: LineGraph, options: OverlapOptions, runner: Runner
) -> tuple[Start, dict[str, Any]]:
    """The start by the rule for the count, and what the summary says of the counts that the rule weighed."""
    if not line.links.total:
        return Start(graph.component, {"components": graph.structure.nodes}, [], []), {}
    if options.k is not None:
        return Start(_exactly(graph, options.k, options, runner), {"requested": options.k}, [regions], []), {}
    with runner.stage("em"):
        whole = graph.structure, graph.component
        start = runner.once(partial(find_start, *whole, regions, line, options.seed, runner))
    if options.k_rule == "auto":
        return start, {}
    return (_by_markov if options.k_rule == "markov" else _by_mdl)(graph, line, start, options, runner)


def _exactly(graph: Graph, k: int, options: OverlapOptions, runner: Runner) -> Ids:
    return find_scales(graph.structure, graph.component, runner, options.seed, k).labels[0]


def _by_markov(
    graph: Graph, line: LineGraph, start: Start, options: OverlapOptions, runner: Runner
) -> tuple[Start, dict[str, Any]]:
    largest = graph.component == 0
    with runner.stage("markov"):
        values = runner.once(
            partial(number.walk_eigenvalues, line, start.labels, largest, options.seed, runner)
        )
    steps = number.stabilities(values)
    counts = [{"communities": count, "stability": stability} for count, stability in steps.items()]
    weighed = {"markov": {"eigenvalues": values.tolist(), "counts": counts}}
    if not steps:
        return start, weighed
    count = max(steps, key=steps.__getitem__)
    others = len(np.unique(start.labels[~largest & ~in_tiny_component(graph.component)]))
    labels = _exactly(graph, min(count, int(largest.sum())) + others, options, runner)
    return start._replace(labels=labels, evidence={"markov": steps[count]}), weighed


def _by_mdl(
    graph: Graph, line: LineGraph, start: Start, options: OverlapOptions, runner: Runner
) -> tuple[Start, dict[str, Any]]:
    with runner.stage("mdl"):
        level = first_level(graph.structure, "modularity", runner, graph.component)
        partition_at = partial(optimise, level, seed=options.seed, runner=runner)
        sizeable = ~in_tiny_component(graph.component)
        best = number.shortest_description(
            line, start.labels, partition_at, sizeable, SETTINGS[options.model], runner
        )
    tried = [{"communities": count, "description_length": length} for count, length in sorted(best.lengths)]
    shortest = min(length for _, length in best.lengths)
    return start._replace(labels=best.labels, evidence={"mdl": shortest}), {"mdl": tried}


def _continued(
    graph: Graph, regions: Ids, line: LineGraph, previous: Previous, options: OverlapOptions, runner: Runner
) -> tuple[Start, dict[str, Any], str | None]:
    """The earlier run's start, updated where the graph has changed. Where it has not, the fit repeats."""
    fresh = cache(partial(_start, graph, regions, line, options, runner))

    def search() -> Scales:
        return Scales([Scale(fresh()[0].labels, {})], 0, False)

    earlier = previous.followed()
    if options.previous and previous.summary["command"] == "overlap":
        column = align(graph, list(read_result(options.previous).parts["nodes"]), ["start"], runner)["start"]
        earlier = earlier._replace(labels=[column.astype(np.int32)], internal=np.full(len(column), np.nan))
    found, afresh = continued(graph, earlier, options, search, runner)
    if afresh:
        return *fresh(), afresh
    [(labels, evidence)] = found.scales
    if options.k_rule != "auto":
        evidence = earlier.summary["scales"][0]["figures"] | evidence
    coarser = [
        intersection(with_new_alone(majorities(labels, each))[labels], graph.component)
        for each in previous.labels[: previous.recommended]
    ]
    return Start(labels, evidence, coarser or [regions], []), {}, None


def _scales(line: LineGraph, levels: list[Communities], options: OverlapOptions) -> Scales:
    links, notes = line.links, []
    significant = any(
        is_significant(links, level.primary[links.nodes], level.totals) for level in levels[::-1]
    )
    if options.k_rule == "markov" and "markov" not in levels[-1].evidence:
        notes.append(
            "No count above 1 ever has the largest gap among the leading eigenvalues of the walk on the line "
            "graph, so the count is that of --k-rule auto."
        )
    if options.levels and len(levels) < options.levels:
        notes.append(
            f"Only {len(levels)} of {options.levels} levels exist: a coarser one would split no component."
        )
    scales = [Scale(level.primary, level.evidence) for level in levels]
    return Scales(scales, len(levels) - 1, significant, tuple(notes))


def _summary(line: LineGraph, levels: list[Communities], options: OverlapOptions) -> dict[str, Any]:
    finest = levels[-1]
    facts, approximations = describe(line)
    if options.model == "paper" and len(finest.links) > (slots := SETTINGS["paper"].slots):
        approximations.append(f"EM weighed each link's {slots} best-supported communities, not all of them.")
    if options.k_rule == "markov" and line.links.total > number.MOST_LINKS:
        approximations.append("The walk of --k-rule markov went between link communities, not single links.")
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
