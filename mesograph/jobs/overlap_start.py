"""The node communities that `overlap` starts from, which settle how many communities it finds."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mesograph.distributed_algos.graph.blocks import subgraph
from mesograph.distributed_algos.graph.components import in_tiny_component, largest_first
from mesograph.distributed_algos.leiden.count import natural_resolution
from mesograph.distributed_algos.leiden.level import first_level
from mesograph.distributed_algos.leiden.optimiser import optimise
from mesograph.distributed_algos.overlap import number
from mesograph.distributed_algos.overlap.articulation import split_at_shared_nodes
from mesograph.distributed_algos.overlap.description import saving
from mesograph.distributed_algos.overlap.levels import SETTINGS, Communities
from mesograph.distributed_algos.overlap.line_graph import LineGraph, mean_similarities
from mesograph.distributed_algos.scales.auto import find_scales
from mesograph.distributed_algos.scales.scale import Scale, Scales
from mesograph.distributed_algos.scales.update import Updater
from mesograph.engine.runner import Runner
from mesograph.io.graph import Graph, align
from mesograph.io.result import read_result
from mesograph.jobs.previous import Previous
from mesograph.options import OverlapOptions

# Resolutions of modularity: a start that amounts to less than the first is tried against one at the second.
COARSE, FINER = 0.9, 1.5
DECISIVE = 10.0  # nats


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


def choose_start(
    graph: Graph,
    line: LineGraph,
    options: OverlapOptions,
    fit: Callable[[Start], Communities],
    runner: Runner,
) -> tuple[Start, Communities | None]:
    """The start by the rule for the count, and its fit if choosing took one."""
    if not line.links.total:
        alone = Scale(graph.component, {"components": graph.structure.nodes})
        return Start(Scales([alone], 0, False), {}), None
    start = Start(_node_scales(graph, options, options.k, runner), {})
    if options.k_rule != "auto":
        rule = _by_markov if options.k_rule == "markov" else _by_mdl
        return rule(graph, line, start, options, runner), None
    if options.k is not None or options.model == "paper":
        return start, None
    return _by_cover(graph, line, start, fit, options.seed, runner)


def continued(
    graph: Graph, start: Start, previous: Previous, exact: bool, options: OverlapOptions, runner: Runner
) -> Start:
    """The earlier run's start, repaired where the graph has changed. Where it has not, the fit repeats."""
    earlier = previous.labels[previous.recommended]
    with runner.stage("previous"):
        if options.previous and previous.summary["command"] == "overlap":
            nodes = list(read_result(options.previous).parts["nodes"])
            earlier = align(graph, nodes, ["start"], runner)["start"].astype(np.int32)
        level = first_level(graph.structure, "modularity", runner)
        fresh = Scales([start.scale], 0, start.found.significant)
        updater = Updater(level, None, None, exact, options.seed, runner)
        repaired = updater.scales(fresh, [earlier], 0, previous.changed)
    return start.with_scale(start.scale._replace(labels=largest_first(repaired.labels[0])))


def _by_cover(
    graph: Graph,
    line: LineGraph,
    start: Start,
    fit: Callable[[Start], Communities],
    seed: int,
    runner: Runner,
) -> tuple[Start, Communities | None]:
    """Communities that overlap much look like one to a partition, so a coarse start must beat a finer one."""
    sizeable = ~in_tiny_component(graph.component)
    with runner.stage("shared nodes"):
        part = subgraph(graph.structure, sizeable, runner)
        level = first_level(part, "modularity", runner)
        coarse = (
            start.found.significant
            and natural_resolution(level, start.scale.labels[sizeable], runner) < COARSE
        )
        similarity = mean_similarities(line, runner)
        labels = runner.once(
            partial(split_at_shared_nodes, graph.structure, start.scale.labels, similarity, seed, runner)
        )
        start = start.with_scale(start.scale._replace(labels=labels))
        if not coarse:
            return start, None
        labels = labels.copy()
        labels[sizeable] = labels.max() + 1 + runner.once(partial(optimise, level, FINER, seed, runner))
        finer = Scale(largest_first(labels), {})
    fits = fit(start), fit(start.with_scale(finer))
    with runner.stage("memberships"):
        saved = saving(line.links, fits[0].model, fits[1].model, sizeable, runner)
    if saved <= DECISIVE:
        return start, fits[0]
    scales = [*start.found.scales, finer._replace(evidence={"description_length": saved})]
    return start._replace(found=start.found._replace(scales=scales, recommended=len(scales) - 1)), fits[1]


def _node_scales(graph: Graph, options: OverlapOptions, k: int | None, runner: Runner) -> Scales:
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
            f"No count of 2 to {max(len(values) - 1, 2)} ever has the largest gap of the walk on the line "
            "graph, so the count is that of the node communities."
        )
    count = max(steps, key=steps.__getitem__)
    others = len(np.unique(labels[~largest & ~in_tiny_component(graph.component)]))
    found = _node_scales(graph, options, min(count, int(largest.sum())) + others, runner)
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
