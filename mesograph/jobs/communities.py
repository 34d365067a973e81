"""The `communities` job."""

from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Floats, Ids, sum_by
from mesograph.distributed_algos.arrow import as_arrow
from mesograph.distributed_algos.partitions.profile import likeness
from mesograph.distributed_algos.scales.auto import find_scales
from mesograph.distributed_algos.scales.methods import multilevel_scales, spectral_scales
from mesograph.distributed_algos.scales.scale import Scale, Scales, apart
from mesograph.engine.runner import Runner
from mesograph.io.graph import Coded, Graph, node_table
from mesograph.jobs.max_size import within_size
from mesograph.jobs.previous import Kept, Previous, keep_ids, load_previous
from mesograph.jobs.spectrum import density_table, spectrum_table
from mesograph.jobs.tables.communities import check_count, community_tables, scales_summary
from mesograph.jobs.tables.outcome import Outcome
from mesograph.jobs.updating import continued
from mesograph.options import CommunitiesOptions


def run(graph: Graph, options: CommunitiesOptions, runner: Runner) -> Outcome:
    check_count(graph, options.k)
    previous = load_previous(options.previous, graph, runner) if options.previous else None
    return described(graph, options, *solved(graph, options, previous, runner), runner)


def solved(
    graph: Graph, options: CommunitiesOptions, previous: Previous | None, runner: Runner, nested: bool = True
) -> tuple[Scales, Kept | None]:
    """By a search, or by an update that keeps the earlier ids. Without `nested`, one scale is enough."""
    search = partial(_search, graph, options, options.seed, runner, nested)
    if previous is None:
        return search(), None
    found, afresh = continued(graph, previous, options, search, runner)
    found = within_size(graph.structure, found, options.max_size, options.seed, runner)
    with runner.stage("ids"):
        return found, keep_ids(previous, found.labels, found.recommended, afresh)


def described(
    graph: Graph, options: CommunitiesOptions, found: Scales, kept: Kept | None, runner: Runner
) -> Outcome:
    stability = _stability(graph, options, found, runner)

    with runner.stage("tables"):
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


def _search(
    graph: Graph, options: CommunitiesOptions, seed: int, runner: Runner, nested: bool = True
) -> Scales:
    found = _by_method(graph, options, seed, runner, nested)
    if not nested:
        found = found._replace(scales=[found.scales[found.recommended]], recommended=0)
    return within_size(graph.structure, found, options.max_size, seed, runner)


def _by_method(graph: Graph, options: CommunitiesOptions, seed: int, runner: Runner, nested: bool) -> Scales:
    arguments = (graph.structure, graph.component, runner, seed, options.k)
    if not graph.structure.entries:
        return Scales([Scale(graph.component, {"components": graph.structure.nodes})], 0, False)
    if options.method == "multilevel":
        return multilevel_scales(*arguments, options.objective, options.resolution)
    if options.method == "spectral":
        return spectral_scales(*arguments, options.matrix)
    return find_scales(*arguments, options.matrix, nested)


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
