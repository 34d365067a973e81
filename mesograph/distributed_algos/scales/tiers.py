"""Components in tiers of size, so that a tiny one never changes how a larger one is split."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Flags, Ids
from mesograph.distributed_algos.graph.blocks import BlockGraph, subgraph
from mesograph.distributed_algos.graph.components import in_tiny_component, largest_first
from mesograph.distributed_algos.scales.choice import recommended
from mesograph.distributed_algos.scales.regions import graph_regions, mixed
from mesograph.distributed_algos.scales.scale import Scales
from mesograph.engine.runner import Runner

SMALLEST_SPLIT = 4  # nodes: a smaller component is one community

type Search = Callable[[BlockGraph, Ids], Scales]


def by_tiers(graph: BlockGraph, component: Ids, search: Search, seed: int, runner: Runner) -> Scales:
    """Search the sizeable components. A tiny one is split on its own evidence, alike at every scale."""
    tiny = in_tiny_component(component)
    rest = component
    if tiny.any():
        with runner.stage("tiny components"):
            rest = runner.once(partial(_split_tiny, graph, component, tiny, seed, runner))
    return without(graph, component, tiny, rest, search, runner)


def without(
    graph: BlockGraph, component: Ids, aside: Flags, rest: Ids, search: Search, runner: Runner
) -> Scales:
    """Search all but the smallest components, which are set `aside` and get their labels from `rest`."""
    found = search(subgraph(graph, ~aside, runner), component[~aside] if aside.any() else component)
    scales = []
    for scale in found.scales:
        labels = rest + scale.count
        labels[~aside] = scale.labels
        scales.append(scale._replace(labels=largest_first(labels)))
    return found._replace(scales=scales)


def _split_tiny(graph: BlockGraph, component: Ids, left: Flags, seed: int, runner: Runner) -> Ids:
    labels = component.copy()
    left = left & (np.bincount(component)[component] >= SMALLEST_SPLIT)
    while left.any():
        tier = left.copy()
        tier[left] = ~in_tiny_component(component[left])
        part, region = subgraph(graph, tier, runner), largest_first(component[tier])
        regional = graph_regions(part, region, runner)
        [scale], _, verdict = recommended(regional, 1, seed, runner)
        labels[tier] = labels.max() + 1 + mixed(verdict.significant_regions[region], scale.labels, region)
        left &= ~tier
    return labels
