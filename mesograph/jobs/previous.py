"""Starting from an earlier result, and keeping its community ids."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, as_table
from mesograph.distributed_algos.graph.degrees import degrees
from mesograph.distributed_algos.partitions import matching
from mesograph.engine.runner import Runner
from mesograph.errors import InputError
from mesograph.io.graph import Graph, align
from mesograph.io.result import read_result
from mesograph.io.storage import redact

MEASURES = ("degree", "strength", "internal_strength")
TINY = np.finfo(float).tiny


class Previous(NamedTuple):
    summary: dict[str, Any]
    labels: list[Ids]  # each earlier scale on this graph's nodes, numbered without gaps; −1 for a new node
    ids: list[Counts]  # the id of each label, and then those of the communities that have no node here
    recommended: int  # an index into `labels`
    change: Floats  # the share of each node's strength that has come or gone: 1 if new, or not recorded
    internal: Floats  # its earlier internal strength, as a share of its strength now; NaN if not recorded

    def followed(self) -> Previous:
        """With the recommended scale alone."""
        at = self.recommended
        summary = self.summary | {"scales": self.summary["scales"][at : at + 1]}
        return self._replace(summary=summary, labels=[self.labels[at]], ids=[self.ids[at]], recommended=0)


class Kept(NamedTuple):
    ids: list[Counts]  # for each scale, the id of each label
    changes: pa.Table
    summary: dict[str, Any]


def load_previous(path: str, graph: Graph, runner: Runner) -> Previous:
    with runner.stage("read"):
        return _load(path, graph, runner)


def _load(path: str, graph: Graph, runner: Runner) -> Previous:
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
    measures = [name for name in MEASURES if name in known]
    earlier = align(graph, list(result.parts["nodes"]), columns + measures, runner)
    labels, ids = zip(
        *(
            numbered_ids(earlier[column], community[scale == number])
            for number, column in zip(scales, columns, strict=True)
        ),
        strict=True,
    )
    chosen = scales.index(scale[recommended.argmax()])
    return Previous(result.summary, list(labels), list(ids), chosen, *measure_change(graph, earlier, runner))


def numbered_ids(of_nodes: Counts, listed: Counts) -> tuple[Ids, Counts]:
    """A scale's `labels` and `ids`, from each node's id or −1, and the ids that the earlier result lists."""
    here = np.unique(of_nodes)
    here = here[here >= 0]
    if len(here) and here[-1] < 4 * len(of_nodes):  # a look-up is several times faster than a search
        number = np.full(here[-1] + 2, matching.NONE, np.int32)
        number[here] = np.arange(len(here))
        labels = number[of_nodes]
    else:
        labels = np.where(of_nodes < 0, matching.NONE, np.searchsorted(here, of_nodes)).astype(np.int32)
    return labels, np.concatenate([here, np.setdiff1d(listed, here)]).astype(np.int64)


def measure_change(graph: Graph, earlier: dict[str, NDArray[Any]], runner: Runner) -> tuple[Floats, Floats]:
    """A `Previous`'s `change` and `internal`, from those of the `MEASURES` that the earlier nodes have."""
    unknown = np.full(graph.structure.nodes, np.nan)
    if "degree" not in earlier:
        return np.ones(len(unknown)), unknown
    now, before = degrees(graph.structure, runner), earlier["strength"]
    by_strength = abs(now.strength - before) / np.maximum(np.maximum(now.strength, before), TINY)
    by_degree = abs(now.degree - earlier["degree"]) / np.maximum(np.maximum(now.degree, earlier["degree"]), 1)
    change = np.maximum(np.where(by_strength < 1e-12, 0, by_strength), by_degree)
    with np.errstate(over="ignore"):
        internal = earlier.get("internal_strength", unknown) / np.maximum(now.strength, TINY)
    return np.nan_to_num(change, nan=1.0), internal


def keep_ids(previous: Previous, labels: list[Ids], recommended: int = -1, afresh: str | None = None) -> Kept:
    """The two recommended scales are matched, so that `community` keeps as many ids as it can.

    `afresh` says why the earlier partition was given up, if it was.
    """
    counts, recommended = [int(scale.max()) + 1 for scale in labels], recommended % len(labels)
    # One counter serves all scales and is handed down, so that no id returns, even if the scales shift.
    next_id = max(int(ids.max(initial=-1)) + 1 for ids in previous.ids)
    next_id = max(next_id, previous.summary.get("previous", previous.summary).get("next_id", 0))
    partners = matching.pair_scales(
        [len(ids) for ids in previous.ids], counts, previous.recommended, recommended
    )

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
    shared = int(np.count_nonzero(previous.labels[previous.recommended] >= 0))
    summary = {
        "afresh": afresh,
        "moved_nodes": scales[recommended]["moved_nodes"],
        "next_id": next_id,
        "shared_nodes": shared,
        "new_nodes": len(labels[0]) - shared,
        "absent_nodes": previous.summary["input"]["nodes"] - shared,
        "scales": scales,
    }
    return Kept(kept, pa.concat_tables(tables), {"previous": summary})


def _changes_table(scale: int, changes: matching.Changes, earlier_ids: Counts, ids: Counts) -> pa.Table:
    def named(labels: Counts, names: Counts) -> pa.Array:
        return pa.concat_arrays([pa.nulls(1, pa.int64()), as_arrow(names)]).take(as_arrow(labels + 1))

    return as_table(
        {
            "scale": np.full(len(changes.event), scale, np.int32),
            "previous": named(changes.earlier, earlier_ids),
            "community": named(changes.later, ids),
            "event": pa.array(matching.EVENTS).take(as_arrow(changes.event)),
            "shared": changes.shared,
            "joined": changes.joined,
            "left": changes.left,
        }
    )
