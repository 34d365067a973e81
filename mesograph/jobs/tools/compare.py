"""How far two results or (node, community) tables agree."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mesograph.distributed_algos.arrays import Counts
from mesograph.distributed_algos.graph.ids import spelt_out
from mesograph.distributed_algos.partitions.agreement import Cover, overlapping_nmi, partition_scores
from mesograph.errors import InputError
from mesograph.io.memberships import read_memberships


class Comparison(NamedTuple):
    """NMI, AMI and ARI are None where a node is in several communities, with no `share` to choose one by."""

    nmi: float | None
    ami: float | None
    ari: float | None
    overlapping_nmi: float
    shared_nodes: int
    nodes_a: int
    nodes_b: int
    communities_a: int
    communities_b: int


def compare(a: Any, b: Any, *, scale_a: int | None = None, scale_b: int | None = None) -> Comparison:
    """Score two sets of communities against each other.

    Parameters
    ----------
    a, b : Result, table, path, Series, dict or list of sets
        A result or a (node, community) table, the path of either, or each node's community.
    scale_a, scale_b : int, optional
        Which scale of each. By default the recommended one.

    Returns
    -------
    Comparison
        NMI, AMI and ARI are taken over the nodes that both have, and overlapping NMI over all nodes.

    Examples
    --------
    >>> import mesograph as mg
    >>> mg.compare([{0, 1}, {2, 3}], {0: "x", 1: "x", 2: "y", 3: "y"}).ari
    1.0
    """
    tables = read_memberships(a, scale_a, "A", "--scale-a"), read_memberships(b, scale_b, "B", "--scale-b")
    numbers = _node_numbers(tables)
    nodes = int(max(map(np.max, numbers))) + 1
    covers, labels = zip(*map(_cover_and_labels, tables, numbers, [nodes] * 2, strict=True), strict=True)
    present = [np.bincount(cover.node, minlength=nodes) > 0 for cover in covers]
    shared = present[0] & present[1]
    if not shared.any():
        first, second = (table["node"][0].as_py() for table in tables)
        raise InputError(
            f"A and B share no node. The ids of A look like {first!r}, and of B like {second!r}."
        )

    nmi = ami = ari = None
    if all(label is not None for label in labels):
        nmi, ami, ari = partition_scores(labels[0][shared], labels[1][shared])
    return Comparison(
        nmi,
        ami,
        ari,
        overlapping_nmi(covers[0], covers[1], nodes),
        *(int(flags.sum()) for flags in (shared, *present)),
        *(int(cover.community.max()) + 1 for cover in covers),
    )


def _node_numbers(tables: Sequence[pa.Table]) -> list[Counts]:
    """One numbering of the nodes of both tables."""
    number = _numbers([table["node"] for table in tables])
    sided = ["side" in table.column_names for table in tables]
    if all(sided):
        side = _numbers([table["side"] for table in tables])
        number = np.unique(number * (side.max() + 1) + side, return_inverse=True)[1]
    numbers = np.split(number, [tables[0].num_rows])
    if any(sided) and not all(sided):
        node, side = numbers[sided.index(True)], _numbers([tables[sided.index(True)]["side"]])
        if np.isin(node[side == 0], node[side != 0]).any():
            raise InputError(
                f"The two sides of {'AB'[sided.index(True)]} share ids, so {'AB'[sided.index(False)]} needs "
                "a `side` column too."
            )
    return numbers


def _numbers(columns: Sequence[pa.ChunkedArray]) -> Counts:
    """Number the values of the columns, end to end, from 0. The integer 7 and the text "7" are one value."""
    signed = all(pa.types.is_signed_integer(column.type) for column in columns)
    common = pa.int64() if signed else pa.large_string()
    values = pa.concat_arrays([spelt_out(column).cast(common).combine_chunks() for column in columns])
    return np.asarray(values.dictionary_encode().indices, np.int64)


def _cover_and_labels(table: pa.Table, node: Counts, nodes: int) -> tuple[Cover, Counts | None]:
    """The distinct memberships, and each node's main community where that is known."""
    community = _numbers([table["community"]])
    count = community.max() + 1
    keys = np.sort(node * count + community)
    cover = Cover(*np.divmod(keys[np.diff(keys, prepend=-1) > 0], count))
    if (np.diff(cover.node) == 0).any():
        if "share" not in table.column_names:
            return cover, None
        order = np.argsort(-table["share"].to_numpy(), kind="stable")
        main = order[np.unique(node[order], return_index=True)[1]]
        node, community = node[main], community[main]
    labels = np.full(nodes, -1)
    labels[node] = community
    return cover, labels
