"""The `communities` job."""

import math
from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Floats, Ids, sum_by
from mesograph.distributed_algos.arrow import as_arrow
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.leiden.level import first_level
from mesograph.distributed_algos.partitions.profile import likeness, modularity
from mesograph.distributed_algos.scales.auto import find_scales
from mesograph.distributed_algos.scales.methods import multilevel_scales, spectral_scales
from mesograph.distributed_algos.scales.regions import component_regions
from mesograph.distributed_algos.scales.scale import Scale, Scales, apart
from mesograph.distributed_algos.scales.update import Updater
from mesograph.engine.runner import Runner
from mesograph.io.graph import Coded, Graph, node_table
from mesograph.jobs.max_size import within_size
from mesograph.jobs.previous import Previous, keep_ids, load_previous
from mesograph.jobs.spectrum import density_table, spectrum_table
from mesograph.jobs.tables.communities import check_count, community_tables, scales_summary
from mesograph.jobs.tables.outcome import Outcome
from mesograph.options import CommunitiesOptions


def run(graph: Graph, options: CommunitiesOptions, runner: Runner) -> Outcome:
    check_count(graph, options.k)
    previous = load_previous(options.previous, graph, runner) if options.previous else None
    found = _search(graph, options, options.seed, runner)
    if previous is not None:
        with runner.stage("previous"):
            found = _continued(graph, options, found, previous, runner)
        found = within_size(graph.structure, found, options.max_size, options.seed, runner)
    stability = _stability(graph, options, found, runner)

    with runner.stage("tables"):
        kept = keep_ids(previous, found.labels) if previous is not None else None
        ids = kept.ids if kept else [np.arange(scale.count) for scale in found.scales]
        communities, edges, profiles = community_tables(graph, found.labels, found.recommended, runner, ids)
        scales = {
            f"scale_{index + 1}": Coded(labels, ids[index]) for index, labels in enumerate(found.labels)
        }
        columns: dict[str, Coded | Floats] = {"community": scales[f"scale_{found.recommended + 1}"], **scales}
        if stability:
            columns["stability"] = stability[found.recommended]
            means = [
                sum_by(labels, each) / np.bincount(labels)
                for labels, each in zip(found.labels, stability, strict=True)
            ]
            communities = communities.append_column("stability", as_arrow(np.concatenate(means)))
        tables = {
            "nodes": node_table(graph, columns, runner, profiles[found.recommended].node_columns),
            "communities": [runner.share(communities)],
            "community_edges": edges,
        }
        summary = {"method": options.method} | scales_summary(graph, options.k, found, profiles)
        if kept:
            tables["changes"] = [runner.share(kept.changes)]
            summary |= kept.summary
        if found.spectra is not None:
            summary["gaps"] = [gap._asdict() for gap in found.spectra.gaps[:10]]
            if found.spectra.density is not None:
                tables["density"] = [runner.share(density_table(found.spectra.density))]
            if found.spectra.pairs is not None:
                tables["spectrum"] = [runner.share(spectrum_table(found.spectra.pairs))]
    return Outcome(tables, summary)


def _search(graph: Graph, options: CommunitiesOptions, seed: int, runner: Runner) -> Scales:
    found = _by_method(graph, options, seed, runner)
    return within_size(graph.structure, found, options.max_size, seed, runner)


def _by_method(graph: Graph, options: CommunitiesOptions, seed: int, runner: Runner) -> Scales:
    arguments = (graph.structure, graph.component, runner, seed, options.k)
    if not graph.structure.entries:
        return Scales([Scale(graph.component, {"components": graph.structure.nodes})], 0, False)
    if options.method == "multilevel":
        return multilevel_scales(*arguments, options.objective, options.resolution)
    if options.method == "spectral":
        return spectral_scales(*arguments, options.matrix)
    return find_scales(*arguments, options.matrix)


def _continued(
    graph: Graph, options: CommunitiesOptions, fresh: Scales, previous: Previous, runner: Runner
) -> Scales:
    """The earlier run's scales, repaired where the graph has changed."""
    if _nothing_changed(graph, options, previous, runner):
        scales = [
            Scale(largest_first(labels), earlier["figures"])
            for labels, earlier in zip(previous.labels, previous.summary["scales"], strict=True)
        ]
        return fresh._replace(
            scales=scales, recommended=previous.recommended, significant=previous.summary["significant"]
        )
    level = first_level(graph.structure, options.objective, runner)
    free = options.k is None
    nested = free and options.method == "auto"
    regional = component_regions(level, graph.component, runner) if nested and fresh.significant else None
    resolution = options.resolution if free and options.method == "multilevel" else None
    updater = Updater(level, regional, resolution, not free, options.seed, runner)
    return updater.scales(fresh, previous.labels, previous.recommended, previous.changed)


def _nothing_changed(graph: Graph, options: CommunitiesOptions, previous: Previous, runner: Runner) -> bool:
    earlier = previous.summary
    deciding = options.model_dump(exclude={"seed", "previous", "stability"})
    return (
        earlier["command"] == "communities"
        and all(earlier["options"].get(name) == value for name, value in deciding.items())
        and not previous.changed.any()
        # Edges can be rewired without changing any node's degree.
        and math.isclose(
            modularity(graph.structure, largest_first(previous.labels[previous.recommended]), runner),
            earlier["modularity"],
            abs_tol=1e-9,
        )
    )


def _stability(graph: Graph, options: CommunitiesOptions, found: Scales, runner: Runner) -> list[Floats]:
    """At each scale, how alike each node's community is in further runs, on average."""

    def compared(seed: int) -> list[Floats]:
        others = _search(graph, options, seed, runner).scales
        return [
            likeness(scale.labels, _nearest(others, scale.count, graph.component)) for scale in found.scales
        ]

    totals = [np.zeros(graph.structure.nodes) for _ in found.scales] if options.stability else []
    for run_number in range(1, options.stability + 1):
        for total, each in zip(
            totals, runner.once(partial(compared, options.seed + 7919 * run_number)), strict=True
        ):
            total += each
    return [total / options.stability for total in totals]


def _nearest(scales: list[Scale], count: int, component: Ids) -> Ids:
    return min(scales, key=lambda scale: apart(scale.count, count, component)).labels
