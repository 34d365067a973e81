"""What lists of nodes add to a graph: labels, attributes and the input's own order."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, as_table
from mesograph.distributed_algos.graph.blocks import Rows
from mesograph.distributed_algos.graph.ids import is_hashed, is_text
from mesograph.engine.runner import Held, Runner, hold
from mesograph.errors import InputError
from mesograph.io.graph import Graph, look_up
from mesograph.io.input_nodes import InputNodes
from mesograph.io.readers.checks import MISSING, NUMBER, PLAIN_ID, integers, plain_column, spelt, without
from mesograph.io.readers.columns import ATTRIBUTE
from mesograph.io.readers.source import Part, Source, open_picked

KEYS = ("node", "side")
PLACE = "place"


class _Described(NamedTuple):
    names: Held[pa.Table]
    attributes: Held[pa.Table] | None
    places: Counts | None  # of its nodes in the input's own list
    matched: bool  # whether `--nodes` lists one of its nodes that has an edge


def own_node_parts(source: Source, runner: Runner) -> list[Part]:
    """The ids in a format's own list of nodes, for ingest."""
    if source.nodes is None:
        return []
    keys = [key for key in KEYS if key in source.nodes.column_names]
    picks = {key: at for at, key in enumerate(keys)}
    return open_picked(source.nodes.select(keys), keys, picks, source.name, source.format, runner).parts


def with_node_lists(
    graph: Graph, source: Source, listed: Source | None, side: int | None, runner: Runner
) -> Graph:
    """`listed` is the table of `--nodes`, whose columns win. A projection has the nodes of one `side`."""
    own, objects = source.nodes, source.objects
    if own is not None and side is not None:
        kept = as_numpy(own["side"]) == side
        own, objects = (
            own.filter(as_arrow(kept)).drop_columns("side"),
            None if objects is None else objects[kept],
        )
    keys = [key for key in KEYS if own is not None and key in own.column_names]
    if listed is None and (own is None or (own.column_names == keys and _is_in_order(own))):
        if own is None:
            return graph
        return graph._replace(input_nodes=InputNodes(np.arange(len(own), dtype=np.int32), own, objects))
    given = (
        None if listed is None else runner.map(_rows, [part.read for part in listed.unsplit or listed.parts])
    )
    untyped = listed is not None and listed.format.startswith("text")
    size = -(-len(graph.names) // runner.threads)
    runs = [slice(start, start + size) for start in range(0, len(graph.names), size)]
    describe = partial(_describe, given, untyped, side, None if own is None else runner.share(own))
    found = runner.map(
        describe, [graph.names[run] for run in runs], [graph.structure.blocks[r] for r in runs]
    )
    blocks = [block for run in found for block in run]
    if listed is not None and given and not any(block.matched for block in blocks):
        theirs, ours = given[0].get()[0]["node"][0].as_py(), _first_linked(graph)
        raise InputError(
            f"No id of {listed.name} matches a node that has an edge. Its ids look like {theirs!r}, and "
            f"those of {source.name} like {ours!r}. List the nodes under the ids that the edges use."
        )
    attributes = [block.attributes for block in blocks if block.attributes is not None]
    graph = graph._replace(names=[block.names for block in blocks], attributes=attributes or None)
    if own is None:
        return graph
    places = np.concatenate([block.places for block in blocks if block.places is not None])
    numbers = np.empty(own.num_rows, np.int32)
    numbers[places[places >= 0]] = np.flatnonzero(places >= 0)
    return graph._replace(input_nodes=InputNodes(numbers, own.select(keys), objects))


def _is_in_order(nodes: pa.Table) -> bool:
    """Whether the graph numbers them as they are listed, as it does ascending integers."""
    if "side" in nodes.column_names or not pa.types.is_integer(nodes["node"].type):
        return False
    ids = as_numpy(nodes["node"])
    return bool((ids[1:] > ids[:-1]).all())


def _first_linked(graph: Graph) -> object:
    for names, rows in zip(graph.names, graph.structure.blocks, strict=True):
        if len(linked := np.flatnonzero(np.diff(rows.get().indptr))):
            return names.get()["node"][int(linked[0])].as_py()
    return None


def _rows(read: Callable[[], Iterable[pa.Table]]) -> Held[list[pa.Table]]:
    return hold(list(read()))


def _describe(
    given: Sequence[Held[list[pa.Table]]] | None,
    untyped: bool,
    side: int | None,
    own: Held[pa.Table] | None,
    names: Sequence[Held[pa.Table]],
    blocks: Sequence[Held[Rows]],
) -> list[_Described]:
    """For a run of blocks."""
    listed = [table for held in given or () for table in held.get()]
    columns: dict[str, pa.Array] = {}
    places: list[Counts | None] = []
    for tables, typed in ((listed, not untyped), ([own.get()] if own else [], True)):
        if not tables:
            places.append(None)
            continue
        table = _whole(tables, names[0].get()["node"].type, side, typed)
        further = [name for name in table.column_names if name not in KEYS]
        found = look_up(names, [table], further)
        places.append(as_numpy(pc.coalesce(plain_column(found[PLACE]), as_arrow(np.full(len(found), -1)))))
        for name in further[:-1]:
            column = plain_column(found[name])
            earlier = columns.setdefault(name, column)
            if name == "label":
                columns[name] = pc.coalesce(earlier, column)
    described, start = [], 0
    for held, block in zip(names, blocks, strict=True):
        table = held.get()
        span = slice(start, start := start + table.num_rows)
        further_columns = {
            name.removeprefix(ATTRIBUTE): c[span] for name, c in columns.items() if name != "label"
        }
        in_list, in_own = (None if each is None else each[span] for each in places)
        described.append(
            _Described(
                hold(table.append_column("label", columns["label"][span])) if "label" in columns else held,
                hold(as_table(further_columns)) if further_columns else None,
                in_own,
                in_list is not None and bool(np.diff(block.get().indptr)[in_list >= 0].any()),
            )
        )
    return described


def _whole(tables: Sequence[pa.Table], kind: pa.DataType, side: int | None, typed: bool) -> pa.Table:
    """One list of nodes, with each row's place in it last."""
    table = pa.concat_tables(tables, promote_options="permissive")
    if side is not None and "side" in table.column_names:
        table = table.filter(as_arrow(as_numpy(table["side"].cast(pa.int8())) == side))
    columns = {name: plain_column(table[name]) for name in table.column_names}
    if is_text(columns["node"].type) and not is_hashed(kind):
        columns["node"] = integers(columns["node"], kind)[0]
    if "label" in columns:
        columns["label"] = without(columns["label"].cast(pa.string()), "")
    for name in columns:
        if not typed and name.startswith(ATTRIBUTE):
            columns[name] = _typed(columns[name])
    return as_table(columns | {PLACE: np.arange(table.num_rows)})


def _typed(column: pa.Array) -> pa.Array:
    """A column of a text file as numbers, if that is what it holds. Codes such as `007` stay text."""
    numbers = without(column, MISSING)
    present = as_numpy(numbers.is_valid())
    if present.any() and not spelt(numbers, r"0\d.*").any():
        whole = spelt(numbers, PLAIN_ID)[present].all()
        if whole or spelt(numbers, NUMBER)[present].all():
            with suppress(pa.ArrowInvalid):
                return numbers.cast(pa.int64() if whole else pa.float64())
    return without(column, "")
