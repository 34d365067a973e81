"""The scales that a graph has, with nothing to tune.

A community is what explains the edges better than chance does, and what another search finds again. The graph
is searched once at each of many resolutions. A partition is worth what it explains, divided by how much the
searches on either side of it disagree. The one of most worth is recommended, and the next best that are
unlike it are the other scales. It is significant if it explains more than it costs to write down. Where the
searches disagree or find nothing significant, the spectrum is asked, since a gap does not depend on luck.
"""

from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Ids
from mesograph.distributed_algos.graph.blocks import BlockGraph
from mesograph.distributed_algos.leiden.count import settle, with_count
from mesograph.distributed_algos.leiden.level import first_level
from mesograph.distributed_algos.scales import choice
from mesograph.distributed_algos.scales.choice import recommended
from mesograph.distributed_algos.scales.description import saving_of
from mesograph.distributed_algos.scales.hierarchy import nested as made_to_nest
from mesograph.distributed_algos.scales.judging import judge
from mesograph.distributed_algos.scales.regions import Regions, component_regions, graph_regions
from mesograph.distributed_algos.scales.scale import Scale, Scales
from mesograph.distributed_algos.scales.spectral_evidence import SpectralEvidence
from mesograph.distributed_algos.scales.tiers import SMALLEST_SPLIT, Search, by_tiers, without
from mesograph.distributed_algos.spectral.matrices import Matrix
from mesograph.engine.runner import Runner

NEARLY = 1.25  # times `k`: so many communities are merged down to `k`, and no others are sought


def find_scales(
    graph: BlockGraph,
    component: Ids,
    runner: Runner,
    seed: int = 0,
    k: int | None = None,
    matrix: Matrix | None = "correlation",
    nested: bool = True,
) -> Scales:
    """Exactly nested scales, or the one of `k` communities besides those of tiny components.

    Without `matrix` the spectrum is not consulted, and without `nested` only the recommended scale is sought.
    """
    search: Search = (
        partial(_with_count, k, seed, runner)
        if k is not None
        else partial(_sizeable, matrix, choice.MOST_SCALES if nested else 1, seed, runner)
    )
    return by_tiers(graph, component, search, seed, runner)


def _sizeable(
    matrix: Matrix | None, most: int, seed: int, runner: Runner, graph: BlockGraph, component: Ids
) -> Scales:
    """Components that are too small to split have no say in the scale of the others."""
    search = partial(_search, matrix, most, seed, runner)
    small = (np.bincount(component) < SMALLEST_SPLIT)[component]
    if small.all() or not small.any():
        return search(graph, component)
    found = without(graph, component, small, component, search, runner)
    with runner.stage("significance"):
        regional = graph_regions(graph, component, runner)
        apart = judge(regional, found.labels[found.recommended], runner).significant
    return found._replace(significant=found.significant or apart)


def _search(
    matrix: Matrix | None, most: int, seed: int, runner: Runner, graph: BlockGraph, component: Ids
) -> Scales:
    with runner.stage("communities"):
        regional = graph_regions(graph, component, runner)
        scales, best, verdict = recommended(regional, most, seed, runner, spectrum=matrix is not None)
    if not verdict.significant:
        alone = scales[best]
        if not matrix or alone.count <= component.max() + 1:
            return Scales([alone], 0, False)
        # Groups that are too small or faint to pay for their labels can still leave a gap.
        spectral = SpectralEvidence(graph, component, matrix, seed, runner)
        gap = spectral.support(alone.count)
        return Scales([alone._replace(evidence=alone.evidence | gap)], 0, bool(gap), (), spectral.spectra())
    with runner.stage("scales"):
        found = _nested(regional, Scales(scales, best, True), seed, runner)
    if (agreement := scales[best].evidence.get("agreement", 1.0)) < choice.FIRM:
        note = (
            f"Other searches agree with these communities to {agreement:.2f}. Their boundaries are "
            "uncertain, as in most large graphs, or arbitrary, as in a smooth region. "
            "--stability shows which are firm."
        )
        return found._replace(notes=(note,))
    return found


def _nested(regional: Regions, found: Scales, seed: int, runner: Runner) -> Scales:
    """Nesting can leave two scales the same. The one nearer to the recommended scale stays."""
    labels = made_to_nest(regional, found.labels, found.recommended, seed, runner, fresh=True)
    scales = [scale._replace(labels=each) for scale, each in zip(found.scales, labels, strict=True)]
    best = scales[found.recommended]
    inwards = [*scales[: found.recommended], *reversed(scales[found.recommended :])]
    by_count = {scale.count: scale for scale in inwards}
    counts = sorted(by_count)
    return found._replace(scales=[by_count[count] for count in counts], recommended=counts.index(best.count))


def _with_count(k: int, seed: int, runner: Runner, graph: BlockGraph, component: Ids) -> Scales:
    with runner.stage("communities"):
        level = first_level(graph, "modularity", runner)
        regional = component_regions(level, component, runner)
        [scale], _, verdict = recommended(regional, 1, seed, runner)
        if verdict.significant and k <= scale.count <= NEARLY * k:
            labels = settle(regional.level, scale.labels, k, seed, runner)
        else:
            labels = with_count(level, k, seed, runner, judge=partial(saving_of, regional, runner=runner))
        return Scales([Scale(labels, {"requested": k})], 0, judge(regional, labels, runner).significant)
