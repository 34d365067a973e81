"""The two methods that a user can ask for by name."""

from functools import partial

from mesograph.distributed_algos.arrays import Floats, Ids, sum_by
from mesograph.distributed_algos.graph.blocks import BlockGraph
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.leiden.count import with_count
from mesograph.distributed_algos.leiden.level import (
    Level,
    Objective,
    first_level,
    group_sums,
    inner_weights,
    quality,
)
from mesograph.distributed_algos.leiden.optimiser import optimise
from mesograph.distributed_algos.scales.description import saving_of
from mesograph.distributed_algos.scales.judging import judge
from mesograph.distributed_algos.scales.regions import component_regions, label_of_groups, mixed
from mesograph.distributed_algos.scales.scale import Scale, Scales
from mesograph.distributed_algos.scales.spectral_evidence import EMBEDDING_RESIDUAL, SpectralEvidence
from mesograph.distributed_algos.scales.tiers import by_tiers
from mesograph.distributed_algos.spectral.kmeans import coverage
from mesograph.distributed_algos.spectral.matrices import Matrix
from mesograph.engine.runner import Runner

WIDE_GAP = 0.25  # of the widest one's width
# A gap that only cuts off dangling groups gives a small share of the optimiser's modularity. One that is not
# significant must come close to it.
FAIR_SHARE, CLOSE_SHARE = 0.5, 0.95
NARROW_COVER = 1 / 3  # of the nodes: eigenvectors that sit on fewer say too little about the others
TIE = 1e-6  # of a component's weight


def whole_where_tied(level: Level, labels: Ids, component: Ids, resolution: float, runner: Runner) -> Ids:
    """Undo splits that gain nothing, as in a directed star or a complete bipartite graph."""
    mass = level.mass.get()

    def inside(groups: Ids) -> tuple[Floats, Floats]:
        """For each component: the weight inside these groups, and what chance would put there."""
        expected = group_sums(groups, mass)[:, [0, -1]].prod(axis=1)
        inner = sum_by(component, inner_weights(level, groups, runner))
        return inner, sum_by(label_of_groups(groups, component), expected)

    (inner, expected), (weight, whole) = inside(labels), inside(component)
    tied = resolution * (whole - expected) - (weight - inner) <= TIE * weight
    return mixed(tied[component], component, labels)


def _judged(level: Level, component: Ids, scale: Scale, runner: Runner) -> Scales:
    regional = component_regions(level, component, runner)
    return Scales([scale], 0, judge(regional, scale.labels, runner).significant)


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
            if k is None:
                scale = scale._replace(
                    labels=whole_where_tied(level, scale.labels, region, resolution, runner)
                )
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


def _spectral_count(
    spectral: SpectralEvidence, level: Level, component: Ids, k: int
) -> tuple[Ids, tuple[str, ...]]:
    """`k` communities from the embedding, or with a note from the optimiser."""
    seed, runner = spectral.seed, spectral.runner
    if k <= spectral.components:
        return largest_first(component), ()
    if spectral.can_embed(k) and k < level.nodes:
        covered = coverage(spectral.solve(k - 1, EMBEDDING_RESIDUAL), runner)
        labels = spectral.clustered(k, level)
        if labels.max() + 1 >= k:
            if covered >= NARROW_COVER:
                return labels, ()
            note = (
                f"The leading eigenvectors sit on about {max(round(covered * level.nodes), 1):,} of "
                f"{level.nodes:,} nodes, and the optimiser's {k:,} communities describe the graph better "
                "than theirs, so these are the optimiser's."
            )
            rival = _better_than(labels, level, component, k, seed, runner)
            return (labels, ()) if rival is None else (rival, (note,))
    note = f"An embedding does not serve for {k:,} communities here, so the optimiser found them."
    with runner.stage("communities"):
        return with_count(level, k, seed, runner), (note,)


def _better_than(labels: Ids, level: Level, component: Ids, k: int, seed: int, runner: Runner) -> Ids | None:
    """The optimiser's `k` communities, if they have a shorter description. Modularity would favour halves."""
    with runner.stage("communities"):
        regional = component_regions(level, component, runner)
        saving = partial(saving_of, regional, runner=runner)
        rival = with_count(level, k, seed, runner, judge=saving)
        return rival if rival.max() + 1 >= k and saving(rival) > saving(labels) else None


def _spectral(
    graph: BlockGraph, component: Ids, runner: Runner, seed: int, k: int | None, matrix: Matrix
) -> Scales:
    spectral = SpectralEvidence(graph, component, matrix, seed, runner)
    level = first_level(graph, "modularity", runner)
    if k is not None:
        labels, notes = _spectral_count(spectral, level, component, k)
        found = _judged(level, component, Scale(labels, {"requested": k}), runner)
        return found._replace(notes=notes, spectra=spectral.spectra())

    marked = spectral.marked_scales(level, WIDE_GAP)
    with runner.stage("communities"):
        labels = whole_where_tied(level, optimise(level, 1.0, seed, runner), component, 1.0, runner)
        plain = Scale(labels, {"multilevel": 1.0})
        best = quality(level, plain.labels, 1.0, runner)
        marked = [scale for scale in marked if quality(level, scale.labels, 1.0, runner) > FAIR_SHARE * best]
    if marked:
        order = sorted(range(len(marked)), key=lambda index: marked[index].count)
        return Scales([marked[index] for index in order], order.index(0), True, spectra=spectral.spectra())

    # A small graph has gaps as wide by chance, so there the paper's rule is all that there is to go by.
    for gap in [] if spectral.widest() else spectral.gaps[:1]:
        scale = Scale(spectral.clustered(gap.communities, level), {"eigengap": gap.width})
        judged = _judged(level, component, scale, runner)
        share = FAIR_SHARE if judged.significant else CLOSE_SHARE
        if quality(level, scale.labels, 1.0, runner) > share * best:
            return judged._replace(spectra=spectral.spectra())
    note = "No eigengap marks a scale, so this is the optimiser's partition at resolution 1."
    return _judged(level, component, plain, runner)._replace(notes=(note,), spectra=spectral.spectra())
