"""The `score` job: the tables of `communities` for the user's own partition."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts, Ids
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, one_chunk
from mesograph.distributed_algos.graph.components import components, largest_first
from mesograph.distributed_algos.graph.ids import comparable, is_text
from mesograph.distributed_algos.partitions.profile import intersection
from mesograph.distributed_algos.scales.judging import judge
from mesograph.distributed_algos.scales.regions import graph_regions
from mesograph.distributed_algos.scales.scale import Scale, Scales
from mesograph.engine.runner import Runner
from mesograph.errors import InputError
from mesograph.io import storage
from mesograph.io.graph import Coded, Graph, align, names_of, node_table
from mesograph.io.input_nodes import InputNodes
from mesograph.io.memberships import read_memberships
from mesograph.io.readers import fingerprint
from mesograph.io.results.folder import find_summary
from mesograph.io.subgraph import numbered_rows
from mesograph.io.wording import counted
from mesograph.jobs.tables.communities import community_tables, scales_summary
from mesograph.jobs.tables.outcome import Outcome
from mesograph.options import InputOptions, ScoreOptions

NAME = "The partition"


class Partition(NamedTuple):
    labels: Ids
    ids: Counts  # of each label, in the tables
    names: pa.Array | None  # of each label, where the user's are not ids
    notes: tuple[str, ...]


def labels_version(labels: Any) -> str | None:
    """Changes when the labels' files do. None for labels in memory."""
    if not isinstance(labels, str | os.PathLike):
        return None
    with storage.reaching(url := storage.absolute(labels), "read"):
        found = find_summary(url)
    return str(found[0]["created"]) if found else fingerprint(labels, InputOptions())


def with_labels_read(options: ScoreOptions, listed: InputNodes | None) -> ScoreOptions:
    """With `labels` as a table. This is done in the client, which alone has the user's own objects."""
    table = read_memberships(_keyed(options.labels, listed), options.scale, NAME)
    return options.model_copy(update={"labels": table})


def run(graph: Graph, options: ScoreOptions, runner: Runner) -> Outcome:
    with runner.stage("labels"):
        labels, ids, names, notes = _partition(graph, options.labels, runner)
    with runner.stage("significance"):
        count = len(ids)
        regional = graph_regions(graph.structure, graph.component, runner)
        significant = judge(regional, intersection(labels, graph.component), runner).significant
        pieces = components(graph.structure.blocks, graph.structure.nodes, runner, within=labels)
        broken = len(np.unique(labels[np.bincount(pieces)[pieces] < np.bincount(labels)[labels]]))
    if broken:
        notes += (f"Not connected: {counted(broken, 'community')} of {count:,}.",)
    with runner.stage("tables"):
        communities, edges, profiles = community_tables(graph, [labels], 0, runner, [ids])
        if names is not None:
            communities = communities.add_column(3, "name", names)
        columns = dict.fromkeys(("community", "scale_1"), Coded(labels, ids))
        tables = {
            "nodes": node_table(graph, columns, runner, profiles[0].node_columns),
            "communities": [runner.share(communities)],
            "community_edges": edges,
        }
    found = Scales([Scale(labels, {"given": count})], 0, significant, notes)
    return Outcome(
        tables, scales_summary(graph, None, found, profiles) | {"disconnected_communities": broken}
    )


def _keyed(labels: Any, listed: InputNodes | None) -> Any:
    """Labels that go by position, or by nodes that the tables only spell, keyed by the column `node`."""
    is_series = hasattr(labels, "index") and hasattr(labels, "to_dict") and labels.ndim == 1
    if listed is not None and listed.originals is not None and (is_series or isinstance(labels, Mapping)):
        nodes, communities = zip(*labels.items(), strict=True) if len(labels) else ((), ())
        return dict(zip(listed.ids_of(nodes), communities, strict=True))
    if not isinstance(labels, list | tuple | np.ndarray) or not len(labels):
        return labels
    if isinstance(labels[0], Collection) and not isinstance(labels[0], str | bytes):
        return [listed.ids_of(each) for each in labels] if listed else labels
    if listed is None or len(labels) != len(listed.numbers):
        has = (
            "this input puts its nodes in no order"
            if listed is None
            else f"there are {len(listed.numbers):,}"
        )
        raise InputError(
            f"{counted(len(labels), 'label')} were given without their nodes, and {has}. "
            "Give a dict or a Series by node."
        )
    return listed.ids.append_column("community", pa.array(labels, from_pandas=True))


def _partition(graph: Graph, table: pa.Table, runner: Runner) -> Partition:
    keys = [key for key in ("node", "side") if key in table.column_names]
    column = one_chunk(table["community"])
    coded = (
        column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    ).dictionary_encode()
    rows = (
        table.select(keys)
        .set_column(0, "node", comparable(table["node"]))
        .append_column("code", coded.indices)
    )
    rows = rows.group_by(keys, use_threads=False).aggregate([("code", "min"), ("code", "max")])
    rows = rows.set_column(0, "node", rows["node"].cast(table["node"].type))
    if len(torn := rows.filter(pc.field("code_min") != pc.field("code_max"))):
        raise InputError(
            f"{NAME} puts {counted(len(torn), 'node')} in more than one community, such as "
            f"{torn['node'][0].as_py()!r}. Give each node one; `mesograph compare` takes overlapping ones."
        )
    numbered = numbered_rows(rows.select(keys), graph.summary["bipartite"])
    row = align(graph, [runner.share(numbered)], ["row"], runner)["row"]
    alone = row < 0
    if alone.all():
        ours = names_of(graph, np.zeros(1, np.int64), runner)["node"][0].as_py()
        raise InputError(
            f"{NAME} has no node of the graph. Its ids look like {table['node'][0].as_py()!r}, and the "
            f"graph's like {ours!r}."
        )
    matched = np.bincount(row[~alone])
    if matched.max() > 1:
        raise InputError(f"The two sides of the graph share ids, so {NAME.lower()} needs a column `side`.")

    # Codes go by the communities' values, so that the order of the rows changes nothing.
    order = as_numpy(pc.sort_indices(coded.dictionary)).astype(np.int64)
    values = coded.dictionary.take(as_arrow(order))
    code = np.argsort(order)[as_numpy(rows["code_min"])[row]].astype(np.int32)
    code[alone] = len(values) + np.arange(np.count_nonzero(alone))
    labels = largest_first(code)
    code_of = np.empty(int(labels.max()) + 1, np.int64)
    code_of[labels] = code
    notes = []
    if alone.any():
        notes.append(
            f"Without a label, and so each a community of its own: {counted(int(alone.sum()), 'node')}."
        )
    if strangers := rows.num_rows - int(matched.sum()):
        notes.append(f"Labelled, but not in the graph, and so left out: {counted(strangers, 'node')}.")
    if (own := _as_ids(values)) is not None:
        ids = np.concatenate([own, own.max() + 1 + np.arange(np.count_nonzero(alone))])
        return Partition(labels, ids[code_of], None, tuple(notes))
    names = pa.concat_arrays([values.cast(pa.string()), pa.nulls(1, pa.string())])
    named = names.take(as_arrow(np.minimum(code_of, len(values))))
    return Partition(labels, np.arange(len(code_of)), named, tuple(notes))


def _as_ids(values: pa.Array) -> Counts | None:
    """The user's communities as they are, if they are whole numbers from 0, even in a text file."""
    if is_text(values.type) or pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        with suppress(pa.ArrowInvalid):
            ids = values.cast(pa.int64())
            if (
                ids.cast(values.type).equals(values)
                and 0 <= pc.min(ids).as_py() <= pc.max(ids).as_py() < 2**62
            ):
                return as_numpy(ids)
    return None
