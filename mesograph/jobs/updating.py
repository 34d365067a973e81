"""What `--previous` does in place of a search, and when it gives up."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Floats, Ids
from mesograph.distributed_algos.graph.components import in_tiny_component
from mesograph.distributed_algos.leiden.count import merge_down
from mesograph.distributed_algos.leiden.level import Level, expected_weight, first_level, inner_weights
from mesograph.distributed_algos.scales.judging import judge
from mesograph.distributed_algos.scales.regions import component_regions, mixed
from mesograph.distributed_algos.scales.scale import Scale, Scales, ratio
from mesograph.distributed_algos.updates.hierarchy import coarser_scales, finer_scales
from mesograph.distributed_algos.updates.regrouping import Resolutions
from mesograph.distributed_algos.updates.repair import FREE_ENTRIES, WEAR, Change, updated, with_new_alone
from mesograph.distributed_algos.updates.views import rows_of
from mesograph.engine.runner import Runner
from mesograph.io.graph import Graph
from mesograph.jobs.previous import Previous
from mesograph.options import CommunitiesOptions, PartitionOptions, flag

DECIDING = ("k", "k_rule", "method", "objective", "resolution", "max_size")
FEWEST_KNOWN = 0.25  # of the nodes
FADED = 0.25  # of the earlier modularity
GROWTH = 1.5  # a graph that has grown or shrunk by this factor has its resolution found again
ROUNDING = 1e-5


class Continued(NamedTuple):
    found: Scales
    afresh: str | None  # why the earlier partition was given up, if it was


def continued(
    graph: Graph, previous: Previous, options: PartitionOptions, search: Callable[[], Scales], runner: Runner
) -> Continued:
    """The earlier scales, updated for as long as the recommended one is sound, and else those of `search`."""
    with runner.stage("previous"):
        found = _obstacle(graph, previous, options) or _updated(graph, previous, options, runner)
    if isinstance(found, str):
        return Continued(search(), found)
    # Moves cannot be relied on to find the structure that a graph has gained.
    sound = found.significant and previous.summary["significant"]
    if not sound and previous.change.any() and (fresh := search()).significant:
        return Continued(fresh, "the earlier communities did not stand out from chance, and others do")
    return Continued(found, None)


def _obstacle(graph: Graph, previous: Previous, options: PartitionOptions) -> str | None:
    fields, earlier = type(options).model_fields, previous.summary["options"]
    for name in DECIDING:
        if name in fields and earlier.get(name, fields[name].default) != getattr(options, name):
            return f"{flag(name)} has changed"
    if np.mean(previous.labels[previous.recommended] >= 0) < FEWEST_KNOWN:
        return f"under {FEWEST_KNOWN:.0%} of the nodes have an earlier community"
    return None if graph.structure.entries else "the graph has no edges"


def _updated(graph: Graph, previous: Previous, options: PartitionOptions, runner: Runner) -> Scales | str:
    at, summary, seed = previous.recommended, previous.summary, options.seed
    own = options if isinstance(options, CommunitiesOptions) else CommunitiesOptions()
    plain = first_level(graph.structure, "modularity", runner)
    labels = with_new_alone(previous.labels[at])
    inner = inner_weights(plain, labels, runner)
    change = Change(_shares(plain, previous, inner), np.ones(plain.nodes))
    if not change.share.any() and summary["command"] != "score":
        earlier = zip(previous.labels, summary["scales"], strict=True)
        same = [Scale(with_new_alone(each), scale["figures"]) for each, scale in earlier]
        return Scales(same, at, summary["significant"])
    if summary["significant"] and _has_faded(plain, previous, labels, inner, runner):
        return "the earlier communities no longer fit the edges"

    given = own.resolution if own.method == "multilevel" and own.k is None else None
    kept = [_calibration(graph, scale["figures"]) for scale in summary["scales"]]
    resolutions = [
        Resolutions(given, given) if given else Resolutions(old["carried"], old["merging"]) if old else None
        for old in kept
    ]
    starts = list(zip(previous.labels, resolutions, strict=True))
    level = plain if own.objective == "modularity" else first_level(graph.structure, own.objective, runner)
    known, most = inner if level is plain else None, own.max_size or np.inf
    best = updated(level, starts[at][0], change, starts[at][1], seed, runner, inner=known, most=most)
    if options.k is not None:
        if (
            exact := _with_count(graph, level, best.labels, options.k, best.resolutions.merging, runner)
        ) is None:
            return f"fewer than {options.k:,} of the earlier communities are left"
        best = best._replace(labels=exact)
    updates = [
        *coarser_scales(level, best.labels, starts[:at], change, seed, runner),
        best,
        *finer_scales(level, best.labels, starts[at + 1 :], change, seed, runner),
    ]
    scales = []
    for (each, (splitting, merging)), old in zip(updates, kept, strict=True):
        new = {"carried": splitting, "merging": merging, "edges": graph.summary["edges"]}
        scales.append(Scale(each, {"multilevel": given} if given else old or new))
    significant = summary["significant"]
    # A slight change seldom alters the verdict, so a large graph draws lots for it, as its communities do.
    lot = np.random.default_rng([seed, plain.entries]).random()
    if not significant or plain.entries <= FREE_ENTRIES or change.share.mean() > lot * WEAR:
        significant = judge(
            component_regions(plain, graph.component, runner), best.labels, runner
        ).significant
    return Scales(scales, at, significant)


def _shares(level: Level, previous: Previous, inner: Floats) -> Floats:
    """Edges can be rewired without changing any degree, which the weight inside the community shows."""
    strength = level.mass.get().mean(axis=1) * np.sqrt(level.weight)
    drift = np.where(strength > 0, abs(inner / np.where(strength > 0, strength, 1) - previous.internal), 0)
    shares: Floats = np.maximum(previous.change, np.where(drift > ROUNDING, np.minimum(drift, 1), 0))
    return shares


def _has_faded(level: Level, previous: Previous, labels: Ids, inner: Floats, runner: Runner) -> bool:
    """Judged before any node moves, as moves would fit any edges, and on the edges among earlier nodes."""
    known = previous.labels[previous.recommended] >= 0
    chance, least = (
        expected_weight(level.mass.get(), labels) / level.weight,
        previous.summary["modularity"] * FADED,
    )
    if inner.sum() / level.weight - chance >= least:
        return False
    among = inner_weights(rows_of(level, known, runner), known.astype(np.int32), runner)
    if among.sum() < FEWEST_KNOWN * level.weight:  # too few to judge by, as where new papers cite old ones
        return False
    chance = expected_weight(among[:, None] / among.sum(), labels)
    return bool(inner[known].sum() / among.sum() - chance < least)


def _calibration(graph: Graph, figures: dict[str, Any]) -> dict[str, float]:
    """A scale keeps its resolutions, or it would drift. That holds while the graph keeps about its size."""
    if "carried" in figures and ratio(figures["edges"], graph.summary["edges"]) < GROWTH:
        return {name: figures[name] for name in ("carried", "merging", "edges")}
    return {}


def _with_count(
    graph: Graph, level: Level, labels: Ids, k: int, resolution: float, runner: Runner
) -> Ids | None:
    tiny = in_tiny_component(graph.component)
    if len(np.unique(labels[~tiny])) < k:
        return None
    whole = mixed(tiny, graph.component, labels)  # so that no merge is spent on a tiny component
    merged = merge_down(level, whole, k + len(np.unique(graph.component[tiny])), resolution, runner)
    return mixed(tiny, labels, merged)
