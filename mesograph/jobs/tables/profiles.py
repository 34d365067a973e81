"""The `profiles` table: the values of the nodes' attributes that mark each community out."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, as_table, one_chunk
from mesograph.engine.runner import Held, Runner, hold

MOST_NUMBERS = 12  # a numeric attribute with more distinct values is cut into ranges
RANGES = 5
LEAST_LIFT = 1.2
CHANCE = 0.1  # a bound on the rows that an attribute with no bearing on the communities gets at one scale


def profile_table(
    attributes: Sequence[Held[pa.Table]], nodes: Sequence[Held[pa.Table]], scales: int, runner: Runner
) -> pa.Table:
    """Both have a part for each block. One task has one attribute and one scale, for all the nodes."""
    names = [f"scale_{number}" for number in range(1, scales + 1)]
    values, labels = zip(*runner.map(partial(_columns, names), attributes, nodes), strict=True)
    tasks = [
        (name, number, [block[name] for block in values], [block[scale] for block in labels])
        for name in values[0]
        for number, scale in enumerate(names, 1)
    ]
    table = pa.concat_tables(runner.map(_marking_values, *zip(*tasks, strict=True)))
    order = [("scale", "ascending"), ("community", "ascending"), ("evidence", "descending")]
    return table.take(pc.sort_indices(table, order)).drop_columns("evidence")


def _columns(
    scales: list[str], attributes: Held[pa.Table], nodes: Held[pa.Table]
) -> tuple[dict[str, Held[pa.Table]], ...]:
    return tuple(
        {name: hold(table.select([name])) for name in table.column_names}
        for table in (attributes.get(), nodes.get().select(scales))
    )


def _whole(pieces: Sequence[Held[pa.Table]]) -> pa.Array:
    return one_chunk(pa.concat_tables([piece.get() for piece in pieces], promote_options="permissive")[0])


def _marking_values(
    attribute: str, scale: int, values: Sequence[Held[pa.Table]], labels: Sequence[Held[pa.Table]]
) -> pa.Table:
    ids, community, sizes = np.unique(as_numpy(_whole(labels)), return_inverse=True, return_counts=True)
    node, code, words = _coded(_whole(values))
    pairs, inside = np.unique(community[node].astype(np.int64) << 32 | code, return_counts=True)
    owner, value = pairs >> 32, pairs & 0xFFFFFFFF
    size, everywhere, total = sizes[owner], np.bincount(code)[value], len(community)
    lift = inside / size / (everywhere / total)
    evidence = _log_likelihood_ratio(inside, size, everywhere, total)
    needed = math.log(max(len(ids) * len(words), 1) / CHANCE)
    kept = np.flatnonzero((inside > 1) & (lift >= LEAST_LIFT) & (evidence > needed))
    columns = {
        "scale": np.full(len(kept), scale),
        "community": ids[owner[kept]].astype(np.int64),
        "attribute": pa.repeat(pa.scalar(attribute, pa.string()), len(kept)),
        "value": words.take(as_arrow(value[kept])),
    }
    return as_table(columns | {"nodes": inside[kept], "lift": lift[kept], "evidence": evidence[kept]})


def _log_likelihood_ratio(inside: Counts, size: Counts, everywhere: Counts, total: int) -> Floats:
    """Of the 2 × 2 table of being in the community and having the value, against independence."""

    def sum_of(*counts: Any) -> Any:
        return sum(count * np.log(np.maximum(count, 1)) for count in counts)

    cells = sum_of(inside, size - inside, everywhere - inside, total - size - everywhere + inside)
    ratio: Floats = cells - sum_of(size, total - size, everywhere, total - everywhere) + sum_of(total)
    return ratio


def _coded(column: pa.Array) -> tuple[Counts, NDArray[Any], pa.Array]:
    """A row for each value that a node has: the node, and the value's place among the words."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    node = np.arange(len(column))
    if listed := pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        node, column = as_numpy(pc.list_parent_indices(column)), pc.list_flatten(column)
    kind = column.type
    if pa.types.is_nested(kind) or pa.types.is_null(kind) or kind in (pa.binary(), pa.large_binary()):
        return node[:0], node[:0], pa.nulls(0, pa.string())
    present = pc.invert(pc.is_null(column, nan_is_null=True))
    node, column = node[as_numpy(present)], column.filter(present)
    ordered = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_temporal(kind)
    coded = column.dictionary_encode()
    code, words = as_numpy(coded.indices), coded.dictionary.cast(pa.string())
    if ordered and len(words) > MOST_NUMBERS:
        code, words = _in_ranges(code, coded.dictionary)
    if listed:  # a value counts once for a node
        node, code = np.divmod(np.unique(node.astype(np.int64) << 32 | code), 1 << 32)
    return node, code, words


def _in_ranges(code: NDArray[Any], values: pa.Array) -> tuple[NDArray[Any], pa.Array]:
    """Ranges that hold about as many nodes each, named by their ends."""
    order = as_numpy(pc.sort_indices(values)).astype(np.int64)
    counts = np.bincount(code)[order]
    middles = np.cumsum(counts) - counts / 2
    _, firsts, ranges = np.unique(middles * RANGES // len(code), return_index=True, return_inverse=True)
    ends = (values.take(as_arrow(order[at])).to_pylist() for at in (firsts, np.append(firsts[1:], 0) - 1))
    shown = ([f"{end:.6g}" if isinstance(end, float) else str(end) for end in each] for each in ends)
    words = [low if low == high else f"{low} to {high}" for low, high in zip(*shown, strict=True)]
    return ranges[np.argsort(order)][code], pa.array(words, pa.string())
