"""The `overlap` job."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mesograph.distributed_algos.components import in_tiny_component, largest_first
from mesograph.distributed_algos.multilevel.level import first_level
from mesograph.distributed_algos.multilevel.optimiser import optimise
from mesograph.distributed_algos.overlap import number
from mesograph.distributed_algos.overlap.em_kernels import SLOTS
from mesograph.distributed_algos.overlap.ends import Links, find_links
from mesograph.distributed_algos.overlap.levels import (
    SETTINGS,
    Communities,
    coarser_groups,
    coarser_level,
    finest_level,
)
from mesograph.distributed_algos.overlap.line_graph import LineGraph, build_line_graph
from mesograph.distributed_algos.overlap.lobes import part_lobes
from mesograph.distributed_algos.runner import Runner
from mesograph.distributed_algos.scales.auto import find_scales
from mesograph.distributed_algos.scales.scale import Scale, Scales
from mesograph.distributed_algos.scales.update import Updater
from mesograph.io.graph import Graph
from mesograph.jobs.community_tables import check_count, scales_summary
from mesograph.jobs.options import OverlapOptions
from mesograph.jobs.outcome import Outcome
from mesograph.jobs.overlap_line_graph import describe
from mesograph.jobs.overlap_tables import overlap_tables
from mesograph.jobs.previous import Previous, keep_ids, load_previous


class Start(NamedTuple):
    """The node communities that EM starts from."""

    found: Scales  # the recommended scale starts the finest level, and those before it the coarser ones
    summary: dict[str, Any]

    @property
    def scale(self) -> Scale:
        return self.found.scales[self.found.recommended]

    def with_scale(self, scale: Scale) -> Start:
        scales = [*self.found.scales[: self.found.recommended], scale]
        return self._replace(found=self.found._replace(scales=scales))

    def with_note(self, note: str) -> Start:
        return self._replace(found=self.found._replace(notes=(*self.found.notes, note)))


def run(graph: Graph, options: OverlapOptions, runner: Runner) -> Outcome:
    check_count(graph, options.k)
    previous = load_previous(options.previous, graph, runner) if options.previous else None
    with runner.stage("line graph"):
        links = runner.once(partial(find_links, graph.structure, runner))
    start = Start(_node_scales(graph, links, options, options.k, runner), {})
    free = options.k is None and options.k_rule == "auto"
    if free and options.model == "auto" and links.total:
        with runner.stage("shared nodes"):
            labels = runner.once(
                partial(part_lobes, graph.structure, start.scale.labels, options.seed, runner)
            )
        start = start.with_scale(start.scale._replace(labels=labels))
    with runner.stage("line graph"):
        line = runner.once(partial(build_line_graph, links, runner))
    if options.k_rule != "auto" and links.total:
        start = (_by_markov if options.k_rule == "markov" else _by_mdl)(graph, line, start, options, runner)
    if previous is not None:
        start = _continued(graph, start, previous, not free, options.seed, runner)

    sizeable = ~in_tiny_component(graph.component)
    finest = finest_level(line, start.scale.labels, options.model, not free, sizeable, runner)
    levels = _hierarchy(graph, line, finest, start.found, options, runner)
    if len(levels) < options.levels:
        start = start.with_note(
            f"Only {len(levels)} of {options.levels} levels exist: nothing is left to join."
        )

    with runner.stage("tables"):
        kept = keep_ids(previous, [level.primary for level in levels]) if previous is not None else None
        ids = kept.ids if kept else [np.arange(len(level.links)) for level in levels]
        tables, profiles, patterns = overlap_tables(graph, line, levels, ids, runner)
    scales = [
        Scale(level.primary, {"granularity": links.total / len(finer.links)})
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


def _node_scales(
    graph: Graph, links: Links, options: OverlapOptions, k: int | None, runner: Runner
) -> Scales:
    if not links.total:
        return Scales([Scale(graph.component, {"components": graph.structure.nodes})], 0, False)
    found = find_scales(graph.structure, graph.component, runner, options.seed, k, None, options.levels > 1)
    # A hierarchy is built upwards, so it begins low enough to pass through the scales that the graph has.
    return found._replace(recommended=min(max(found.recommended, options.levels - 1), len(found.scales) - 1))


def _by_markov(graph: Graph, line: LineGraph, start: Start, options: OverlapOptions, runner: Runner) -> Start:
    largest, labels = graph.component == 0, start.scale.labels
    with runner.stage("markov"):
        expected = len(np.unique(labels[largest]))
        values = runner.once(partial(number.walk_eigenvalues, line, largest, expected, options.seed, runner))
    steps = number.stabilities(values)
    counts = [{"communities": count, "stability": stability} for count, stability in steps.items()]
    start = start._replace(summary={"markov": {"eigenvalues": values.tolist(), "counts": counts}})
    if not steps:
        return start.with_note(
            f"No count of 2 to {max(len(values) - 1, 2)} ever has the largest gap of the walk on the line graph, "
            "so the count is that of the node communities."
        )
    count = max(steps, key=steps.__getitem__)
    others = len(np.unique(labels[~largest & ~in_tiny_component(graph.component)]))
    found = _node_scales(graph, line.links, options, min(count, int(largest.sum())) + others, runner)
    return start.with_scale(Scale(found.labels[0], {"markov": steps[count]}))


def _by_mdl(graph: Graph, line: LineGraph, start: Start, options: OverlapOptions, runner: Runner) -> Start:
    with runner.stage("mdl"):
        level = first_level(graph.structure, "modularity", runner, graph.component)
        partition_at = partial(optimise, level, seed=options.seed, runner=runner)
        sizeable = ~in_tiny_component(graph.component)
        best = number.shortest_description(
            line, start.scale.labels, partition_at, sizeable, SETTINGS[options.model], runner
        )
    tried = [{"communities": count, "description_length": length} for count, length in sorted(best.lengths)]
    scale = Scale(best.labels, {"mdl": min(length for _, length in best.lengths)})
    return start.with_scale(scale)._replace(summary={"mdl": tried})


def _continued(
    graph: Graph, start: Start, previous: Previous, exact: bool, seed: int, runner: Runner
) -> Start:
    """The earlier run's primary communities, repaired where the graph has changed."""
    fresh = Scales([start.scale], 0, start.found.significant)
    with runner.stage("previous"):
        updater = Updater(first_level(graph.structure, "modularity", runner), None, None, exact, seed, runner)
        repaired = updater.scales(fresh, [previous.labels[previous.recommended]], 0, previous.changed, False)
    return start.with_scale(start.scale._replace(labels=largest_first(repaired.labels[0])))


def _hierarchy(
    graph: Graph, line: LineGraph, finest: Communities, found: Scales, options: OverlapOptions, runner: Runner
) -> list[Communities]:
    """The levels, from coarse to fine."""
    levels = [finest]
    if options.levels == 1 or not line.links.total:
        return levels
    with runner.stage("levels"):
        level = first_level(graph.structure, "modularity", runner, graph.component)
        sizeable, hints = ~in_tiny_component(graph.component), found.labels[: found.recommended]
        while len(levels) < options.levels:
            hint = hints.pop() if hints else None
            groups = coarser_groups(level, levels[0].primary, hint, sizeable, options.seed, runner)
            if groups is None:
                break
            levels.insert(0, coarser_level(line, levels[0], groups, runner))
    return levels


def _summary(line: LineGraph, levels: list[Communities], options: OverlapOptions) -> dict[str, Any]:
    finest = levels[-1]
    facts, approximations = describe(line)
    if len(finest.links) > SLOTS:
        approximations.append(f"EM weighed each link's {SLOTS} best-supported communities, not all of them.")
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
