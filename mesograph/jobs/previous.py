"""Starting from an earlier result, and keeping its community ids."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mesograph.distributed_algos.arrays import Counts, Flags, Ids
from mesograph.distributed_algos.arrow import as_numpy
from mesograph.distributed_algos.graph.degrees import degrees
from mesograph.distributed_algos.partitions import matching
from mesograph.engine.runner import Runner
from mesograph.errors import InputError
from mesograph.io.graph import Graph, align
from mesograph.io.result import read_result
from mesograph.io.storage import redact


class Previous(NamedTuple):
    summary: dict[str, Any]
    labels: list[Ids]  # each earlier scale on this graph's nodes, numbered without gaps; −1 for a new node
    ids: list[Counts]  # the id of each label, and then those of the communities that have no node here
    recommended: int  # an index into `labels`
    changed: Flags  # new, or of another degree or strength; all, if the earlier result does not record them


class Kept(NamedTuple):
    ids: list[Counts]  # for each scale, the id of each label
    changes: pa.Table
    summary: dict[str, Any]


def load_previous(path: str, graph: Graph, runner: Runner) -> Previous:
    result = read_result(path)
    if "communities" not in result.tables:
        raise InputError(
            f"--previous needs a result of `communities` or `overlap`, and {redact(path)} is one of "
            f"`{result.summary['command']}`."
        )
    if result.summary["input"]["bipartite"] != graph.summary["bipartite"]:
        raise InputError(
            f"Only one of this run and {redact(path)} has --bipartite, so their ids name different nodes."
        )
    communities = result.arrow("communities", ["scale", "community", "recommended"])
    scale, community, recommended = map(as_numpy, communities.columns)
    scales = np.unique(scale).tolist()
    known = result.parts["nodes"][0].get().column_names
    columns = [f"scale_{number}" for number in scales] if "scale_1" in known else ["community"]
    measures = ["degree", "strength"] if "degree" in known else []
    earlier = align(graph, list(result.parts["nodes"]), columns + measures, runner)

    labels, ids = [], []
    for number, column in zip(scales, columns, strict=True):
        present = earlier[column] >= 0
        labels.append(np.full(len(present), matching.NONE, np.int32))
        here, labels[-1][present] = np.unique(earlier[column][present], return_inverse=True)
        ids.append(np.concatenate([here, np.setdiff1d(community[scale == number], here)]).astype(np.int64))

    changed = np.ones(graph.structure.nodes, np.bool_)
    if measures:
        now = degrees(graph.structure, runner)
        changed = (earlier["degree"] != now.degree) | ~np.isclose(earlier["strength"], now.strength, 1e-12, 0)
    return Previous(result.summary, labels, ids, scales.index(scale[recommended.argmax()]), changed)


def keep_ids(previous: Previous, labels: list[Ids], counts: list[int] | None = None) -> Kept:
    """`counts` gives the number of communities at each scale, where some may be no node's label."""
    counts = counts or [int(scale.max()) + 1 for scale in labels]
    # One counter serves all scales and is handed down, so that no id returns, even if the scales shift.
    next_id = max(int(ids.max(initial=-1)) + 1 for ids in previous.ids)
    next_id = max(next_id, previous.summary.get("previous", {}).get("next_id", 0))
    partners = matching.pair_scales([len(ids) for ids in previous.ids], counts)

    kept, tables, scales = [], [], []
    for scale, (later, count) in enumerate(zip(labels, counts, strict=True)):
        partner = partners.get(scale)
        earlier = np.full_like(later, matching.NONE) if partner is None else previous.labels[partner]
        earlier_ids = np.empty(0, np.int64) if partner is None else previous.ids[partner]
        changes = matching.follow(earlier, len(earlier_ids), later, count)
        ids = matching.inherit(changes, earlier_ids, count, next_id)
        next_id = max(next_id, int(ids.max(initial=-1)) + 1)
        kept.append(ids)
        tables.append(_changes_table(scale + 1, changes, earlier_ids, ids))
        events = np.bincount(changes.event, minlength=len(matching.EVENTS)).tolist()
        stayed = int(changes.shared[changes.event == matching.CONTINUED].sum())
        scales.append(
            {
                "scale": scale + 1,
                "previous_scale": None if partner is None else partner + 1,
                "moved_nodes": int(np.count_nonzero(earlier >= 0)) - stayed,
                **dict(zip(matching.EVENTS, events, strict=True)),
            }
        )
    shared = int(np.count_nonzero(previous.labels[0] >= 0))
    summary = {
        "next_id": next_id,
        "shared_nodes": shared,
        "new_nodes": len(labels[0]) - shared,
        "absent_nodes": previous.summary["input"]["nodes"] - shared,
        "scales": scales,
    }
    return Kept(kept, pa.concat_tables(tables), {"previous": summary})


def _changes_table(scale: int, changes: matching.Changes, earlier_ids: Counts, ids: Counts) -> pa.Table:
    def named(labels: Counts, names: Counts) -> pa.Array:
        return pa.array(names).take(pa.array(labels, mask=labels == matching.NONE))

    return pa.table(
        {
            "scale": np.full(len(changes.event), scale, np.int32),
            "previous": named(changes.earlier, earlier_ids),
            "community": named(changes.later, ids),
            "event": pa.array(matching.EVENTS).take(changes.event),
            "shared": changes.shared,
            "joined": changes.joined,
            "left": changes.left,
        }
    )
