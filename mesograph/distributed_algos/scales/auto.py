"""The scales that a graph has, with nothing to tune."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Ids
from mesograph.distributed_algos.graph.blocks import BlockGraph
from mesograph.distributed_algos.leiden.count import settle, with_count
from mesograph.distributed_algos.leiden.level import first_level, is_weighted
from mesograph.distributed_algos.leiden.optimiser import optimise
from mesograph.distributed_algos.partitions.profile import modularity
from mesograph.distributed_algos.scales.description import saving_of
from mesograph.distributed_algos.scales.hierarchy import around, inserted
from mesograph.distributed_algos.scales.methods import (
    LOPSIDED,
    components_stand_out,
    is_significant,
    whole_where_tied,
)
from mesograph.distributed_algos.scales.regions import Regions, component_regions
from mesograph.distributed_algos.scales.scale import Scale, Scales
from mesograph.distributed_algos.scales.spectral_evidence import STEPS, SpectralEvidence
from mesograph.distributed_algos.scales.split import NEAR_BEST, Split, best_of, best_split, mixed, polished
from mesograph.distributed_algos.scales.tiers import by_tiers
from mesograph.distributed_algos.spectral.matrices import Matrix
from mesograph.engine.runner import Runner

CLUMP = 10  # nodes
DECISIVE = 10.0  # nats
WIDE_GAP = 0.6  # of the widest one's width
# The density costs as much as the search. Where that saves this many nats an edge, the spectrum has no faint
# communities to rescue, so a large graph gets a coarser density and a very large one none.
BEYOND_DOUBT = 1.0
LARGEST_WITH_DENSITY = 1 << 23  # entries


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
    search = partial(_search, runner=runner, seed=seed, k=k, matrix=matrix, nested=nested)
    return by_tiers(graph, component, search, seed, runner)


def _search(
    graph: BlockGraph,
    component: Ids,
    runner: Runner,
    seed: int,
    k: int | None,
    matrix: Matrix | None,
    nested: bool,
) -> Scales:
    with runner.stage("communities"):
        level = first_level(graph, "modularity", runner)
        regional, power = component_regions(level, component, runner)
        split = _without_heavy_fringe(graph, best_split(regional, seed, runner), runner)
        if k is not None:
            labels = mixed(split.significant[component], split.labels, component)
            if split.significant.any() and k <= labels.max() + 1 <= 1.25 * k:
                labels = settle(regional.level, labels, k, seed, runner)
            else:
                labels = with_count(
                    level, k, seed, runner, judge=lambda each: saving_of(regional, each, runner).sum()
                )
            return Scales([Scale(labels, {"requested": k})], 0, is_significant(regional, labels, runner))
        del level

    found = _described(graph, regional, split, seed, nested, runner)
    saving = split.saving[split.significant].sum()
    beyond_doubt = saving > BEYOND_DOUBT * regional.weight.sum() / (2 * regional.dispersion)
    if matrix and beyond_doubt and graph.entries > LARGEST_WITH_DENSITY:
        note = "The communities are beyond doubt, so the spectrum was not consulted."
        found = found._replace(notes=(note,))
    elif matrix:
        steps = STEPS // 2 if beyond_doubt and graph.entries > LARGEST_WITH_DENSITY // 8 else STEPS
        found = _with_gaps(
            found, SpectralEvidence(graph, component, matrix, seed, runner, steps), regional, split, nested
        )
    if power < 1 and found.significant:
        note = f"The weights vary so widely that the search took them to the power {power:g}."
        found = found._replace(notes=(*found.notes, note))
    return found


def _described(
    graph: BlockGraph, regional: Regions, split: Split, seed: int, nested: bool, runner: Runner
) -> Scales:
    """The scales for which the description length speaks."""
    component = regional.region
    with runner.stage("scales"):
        alone = bool((component == 0).mean() >= LOPSIDED)
        labels = runner.once(partial(_with_fallback, graph, component, split, alone, seed, runner))
        if not split.significant.any():
            apart = components_stand_out(regional, labels)
            evidence = {"components": len(regional.weight)} if apart else {"multilevel": 1.0}
            return Scales([Scale(labels, dict(evidence))], 0, apart)
        middle = Scale(labels, {"description_length": float(split.saving[split.significant].sum())})
        scales, position = around(regional, middle, seed, runner) if nested else ([middle], 0)
        return Scales(scales, position, True)


def _with_fallback(
    graph: BlockGraph, component: Ids, split: Split, alone: bool, seed: int, runner: Runner
) -> Ids:
    """The significant splits, and elsewhere each component's own partition at resolution 1.

    A component that is decisively without structure stays whole, since it is a community itself, unless it is
    `alone`: nearly all of the graph.
    """
    open_question = ~split.significant & (split.saving > -DECISIVE)
    open_question[0] |= alone and not split.significant[0]
    labels = mixed(split.significant[component], split.labels, component)
    if open_question.any():
        level = first_level(graph, "modularity", runner, component)
        plain = whole_where_tied(level, optimise(level, 1.0, seed, runner), component, 1.0, runner)
        labels = mixed(open_question[component], plain, labels)
    return labels


def _without_heavy_fringe(graph: BlockGraph, split: Split, runner: Runner) -> Split:
    """A few outlying weights are surprising to the model, but the clumps that they tie make no scale."""
    sizes = np.sort(np.bincount(split.labels))
    fringe = len(sizes) > 1 and sizes[-1] >= LOPSIDED * graph.nodes and sizes[-2] <= CLUMP
    if fringe and split.significant[0] and is_weighted(graph, runner):
        return split._replace(saving=np.minimum(split.saving, 0))
    return split


def _with_gaps(
    found: Scales, spectral: SpectralEvidence, regional: Regions, split: Split, nested: bool
) -> Scales:
    """Let the spectrum confirm the scales, better them, or add to them."""
    graph, seed, runner = spectral.graph, spectral.seed, spectral.runner
    middle = found.scales[found.recommended]
    known = [scale.count for scale in found.scales] if found.significant else []
    extra = [
        scale
        for scale in spectral.scales_besides(
            known, regional.level, WIDE_GAP, settled=middle.count if known else 0
        )
        if np.bincount(scale.labels).max() < LOPSIDED * graph.nodes
    ]
    if extra:
        with runner.stage("scales"):
            best = _with_candidates(split, extra, spectral.is_widest, regional, seed, runner)
            best = _without_heavy_fringe(graph, best, runner)
        if best.significant.any() and not np.array_equal(best.saving, split.saving):
            extra += [middle] * found.significant
            found = _described(graph, regional, best, seed, nested, runner)
        elif not found.significant:
            found = Scales(extra[:1], 0, True)
    scales, chosen = found.scales, found.scales[found.recommended].count
    for scale in extra if nested else []:
        scales = inserted(scales, scale)
    if found.significant:
        scales = [scale._replace(evidence=scale.evidence | spectral.support(scale.count)) for scale in scales]
    position = [scale.count for scale in scales].index(chosen)
    return found._replace(
        scales=scales, recommended=_recommended(scales, position, spectral), spectra=spectral.spectra()
    )


def _recommended(scales: list[Scale], position: int, spectral: SpectralEvidence) -> int:
    """The scale at `position`, unless no gap marks it and the nearest that has one is about as modular.

    Cutting up a smooth region, as in a graph of nearest neighbours, shortens the description too.
    """
    marked = [index for index, scale in enumerate(scales) if spectral.support(scale.count)]
    nearest = min(marked, key=lambda index: abs(index - position), default=position)
    if nearest == position:
        return position
    theirs, ours = (
        modularity(spectral.graph, scales[at].labels, spectral.runner) for at in (nearest, position)
    )
    return nearest if theirs >= NEAR_BEST * ours else position


def _with_candidates(
    split: Split,
    candidates: list[Scale],
    is_widest: Callable[[int], bool],
    regional: Regions,
    seed: int,
    runner: Runner,
) -> Split:
    """The best of these. The widest gap's need only come close, since two kinds of evidence speak for it."""
    splits = [polished(regional, scale.labels, seed, runner)[0] for scale in candidates]
    best = best_of(regional, [split, *splits])
    for each in splits:
        saving = each.saving[each.significant].sum()
        if is_widest(int(each.labels.max()) + 1) and saving > NEAR_BEST * best.saving[best.significant].sum():
            return each
    return best
