"""The tables that describe communities, for both jobs that find them."""

from typing import Any

import numpy as np
import pyarrow as pa

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.arrow import as_arrow, as_table
from mesograph.distributed_algos.graph.components import in_tiny_component
from mesograph.distributed_algos.leiden.level import Links
from mesograph.distributed_algos.partitions.profile import Profile, parents, profile_scales
from mesograph.distributed_algos.scales.scale import Scales
from mesograph.engine.runner import Derived, Held, Runner
from mesograph.errors import InputError
from mesograph.io.graph import Graph, names_of


def check_count(graph: Graph, k: int | None) -> None:
    if k is not None and k > graph.structure.nodes:
        raise InputError(f"--k {k} asks for more communities than the graph's {graph.structure.nodes} nodes.")


def community_tables(
    graph: Graph, scales: list[Ids], recommended: int, runner: Runner, ids: list[Counts] | None = None
) -> tuple[pa.Table, list[Held[pa.Table]], list[Profile]]:
    """The `communities` table, the parts of `community_edges`, and each scale's profile.

    Scales go from coarse to fine. `ids` gives each community's id at each scale, where that is not its label.
    """
    structure = graph.structure
    ids = ids or [np.arange(int(labels.max()) + 1) for labels in scales]
    profiles = profile_scales(structure, scales, recommended, runner)
    tables = []
    edges: list[Held[pa.Table]] = []
    for index, (labels, found) in enumerate(zip(scales, profiles, strict=True)):
        count = len(found.sizes)
        parent = (
            as_arrow(ids[index - 1][parents(labels, scales[index - 1])])
            if index
            else pa.nulls(count, pa.int64())
        )
        pairs = found.sizes * (found.sizes - 1) / (1 if structure.directed else 2)
        columns = {
            "scale": np.full(count, index + 1),
            "recommended": np.full(count, index == recommended),
            "community": ids[index],
            "size": found.sizes,
            "internal_weight": found.internal_weight,
            "density": np.divide(found.internal_weight, pairs, out=np.zeros(count), where=pairs > 0),
            "conductance": found.conductance,
            "parent": parent,
        }
        tables.append(as_table(columns | _top_nodes(graph, found.top_nodes, runner)))
        totals = runner.share((ids[index], found.outgoing, found.incoming, found.internal_weight))
        edges += [Derived(_edge_table, index + 1, structure.directed, totals, each) for each in found.between]
    return pa.concat_tables(tables), edges, profiles


def scales_summary(graph: Graph, k: int | None, found: Scales, profiles: list[Profile]) -> dict[str, Any]:
    """The part of summary.json that describes the scales."""
    chosen = profiles[found.recommended]
    tiny = _tiny_components(graph.component, found.labels[found.recommended])
    sizeable = len(chosen.sizes) - tiny["communities"]
    notes = list(found.notes)
    if k is not None and sizeable != k:
        cause = (
            f"no community spans two components, and there are {sizeable:,} sizeable ones"
            if sizeable > k
            else f"only {sizeable:,} nodes lie outside the tiny components"
        )
        notes.append(f"Exactly {k:,} communities could not be had: {cause}.")
    return {
        "communities": len(chosen.sizes),
        "modularity": chosen.modularity,
        "significant": found.significant,
        "recommended_scale": found.recommended + 1,
        "sizeable_communities": sizeable,
        "largest_community": int(chosen.sizes.max()),
        "tiny_components": tiny,
        "scales": [
            {
                "scale": index + 1,
                "communities": len(each.sizes),
                "modularity": each.modularity,
                "recommended": index == found.recommended,
                "evidence": next(iter(scale.evidence)),
                "figure": next(iter(scale.evidence.values())),
                "figures": scale.evidence,
            }
            for index, (scale, each) in enumerate(zip(found.scales, profiles, strict=True))
        ],
        "notes": notes,
    }


def _tiny_components(component: Ids, labels: Ids) -> dict[str, int]:
    """How much of a partition lies in components under 1% of the largest one's size."""
    tiny = in_tiny_component(component)
    return {
        "components": int(np.count_nonzero(np.bincount(component[tiny]))),
        "nodes": int(tiny.sum()),
        # One that a user gave may reach into a sizeable component too.
        "communities": int(labels.max() + 1 - np.count_nonzero(np.bincount(labels[~tiny]))),
    }


def _top_nodes(graph: Graph, top: Ids, runner: Runner) -> dict[str, Any]:
    names = names_of(graph, top[top >= 0], runner)
    offsets = as_arrow(np.concatenate([[0], np.cumsum((top >= 0).sum(axis=1))]).astype(np.int32))
    return {
        f"top_{column}s": pa.ListArray.from_arrays(offsets, names[column].combine_chunks())
        for column in names.column_names
    }


def _edge_table(
    scale: int, directed: bool, totals: Held[tuple[Counts, Floats, Floats, Floats]], block: Held[Links]
) -> pa.Table:
    links = block.get()
    ids, outgoing, incoming, internal = totals.get()
    sources = links.sources
    keep = np.flatnonzero(links.weights > 0 if directed else sources <= links.indices)
    sources, targets = sources[keep], links.indices[keep]
    weight, expected = links.weights[keep], outgoing[sources] * (incoming[targets] / (outgoing.sum() or 1.0))
    first, second = ids[sources], ids[targets]
    if not directed:
        inside = np.flatnonzero(sources == targets)
        weight[inside] = internal[sources[inside]]
        expected[inside] /= 2
        first, second = np.minimum(first, second), np.maximum(first, second)
    columns = {"from_community": first, "to_community": second, "weight": weight, "expected": expected}
    return as_table({"scale": np.full(len(keep), scale)} | columns)
