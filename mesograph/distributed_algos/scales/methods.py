"""The two methods that a user can ask for by name."""

from __future__ import annotations

from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Ids
from mesograph.distributed_algos.components import largest_first
from mesograph.distributed_algos.graph import BlockGraph
from mesograph.distributed_algos.multilevel.count import with_count
from mesograph.distributed_algos.multilevel.level import Level, Objective, first_level, quality
from mesograph.distributed_algos.multilevel.optimiser import optimise
from mesograph.distributed_algos.runner import Runner
from mesograph.distributed_algos.scales.description import least_saving, saving_of
from mesograph.distributed_algos.scales.scale import Scale, Scales
from mesograph.distributed_algos.scales.survey import EMBEDDING_RESIDUAL, Surveyor
from mesograph.distributed_algos.scales.terrain import Terrain, whole_terrain
from mesograph.distributed_algos.scales.tiers import by_tiers
from mesograph.distributed_algos.spectral.matrices import Matrix

WIDE_GAP = 0.25  # of the widest one's width
# A gap that only cuts off dangling groups gives a small share of the optimiser's modularity. One that is not
# significant must come close to it.
FAIR_SHARE, CLOSE_SHARE = 0.5, 0.95


def is_significant(terrain: Terrain, labels: Ids, runner: Runner) -> bool:
    """Whether the partition shortens the description of some component."""
    saving = saving_of(terrain, labels, runner)
    return bool(saving.max() > least_saving(len(saving)))


def _judged(level: Level, component: Ids, scale: Scale, runner: Runner) -> Scales:
    terrain = whole_terrain(level, component, runner)[0]
    return Scales([scale], 0, is_significant(terrain, scale.labels, runner))


def multilevel_scales(
    graph: BlockGraph,
    component: Ids,
    runner: Runner,
    seed: int,
    k: int | None,
    objective: Objective,
    resolution: float,
) -> Scales:
    """The optimiser's one partition: at this resolution, or with `k` communities besides tiny components."""

    def search(part: BlockGraph, region: Ids) -> Scales:
        with runner.stage("communities"):
            level = first_level(part, objective, runner)
            if k is None:
                scale = Scale(optimise(level, resolution, seed, runner), {"multilevel": resolution})
            else:
                scale = Scale(with_count(level, k, seed, runner, resolution), {"requested": k})
        with runner.stage("significance"):
            plain = level if objective == "modularity" else first_level(part, "modularity", runner)
            return _judged(plain, region, scale, runner)

    return search(graph, component) if k is None else by_tiers(graph, component, search, seed, runner)


def spectral_scales(
    graph: BlockGraph, component: Ids, runner: Runner, seed: int, k: int | None, matrix: Matrix
) -> Scales:
    """The paper's method: a scale for each significant eigengap, or the one of `k` communities."""
    return by_tiers(
        graph, component, partial(_spectral, runner=runner, seed=seed, k=k, matrix=matrix), seed, runner
    )


def _spectral(
    graph: BlockGraph, component: Ids, runner: Runner, seed: int, k: int | None, matrix: Matrix
) -> Scales:
    surveyor = Surveyor(graph, component, matrix, seed, runner)
    level = first_level(graph, "modularity", runner)
    if k is not None:
        notes: tuple[str, ...] = ()
        if k <= surveyor.components:
            labels = largest_first(component)
        elif surveyor.can_embed(k) and k < graph.nodes:
            surveyor.solve(k - 1, EMBEDDING_RESIDUAL)
            labels = surveyor.clustered(k, level)
        else:
            labels = np.zeros(1, np.int32)
        if labels.max() + 1 < k:
            notes = (f"An embedding does not serve for {k:,} communities here, so the optimiser found them.",)
            with runner.stage("communities"):
                labels = with_count(level, k, seed, runner)
        found = _judged(level, component, Scale(labels, {"requested": k}), runner)
        return found._replace(notes=notes, survey=surveyor.survey())

    marked = surveyor.scales_besides([], level, WIDE_GAP, insist=True)
    with runner.stage("communities"):
        plain = Scale(optimise(level, 1.0, seed, runner), {"multilevel": 1.0})
        best = quality(level, plain.labels, 1.0, runner)
        marked = [scale for scale in marked if quality(level, scale.labels, 1.0, runner) > FAIR_SHARE * best]
    if marked:
        order = sorted(range(len(marked)), key=lambda index: marked[index].count)
        return Scales([marked[index] for index in order], order.index(0), True, survey=surveyor.survey())

    # A small graph has gaps as wide by chance, so there the paper's rule is all that there is to go by.
    for gap in [] if surveyor.widest() else surveyor.gaps[:1]:
        scale = Scale(surveyor.clustered(gap.communities, level), {"eigengap": gap.width})
        judged = _judged(level, component, scale, runner)
        share = FAIR_SHARE if judged.significant else CLOSE_SHARE
        if quality(level, scale.labels, 1.0, runner) > share * best:
            return judged._replace(survey=surveyor.survey())
    note = "No eigengap marks a scale, so this is the optimiser's partition at resolution 1."
    return Scales([plain], 0, False, (note,), surveyor.survey())
