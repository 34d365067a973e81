"""Connected components, of a whole graph or within each community."""

from collections.abc import Sequence
from functools import partial
from itertools import batched
from typing import Any

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags, Ids
from mesograph.distributed_algos.compiled import inline, kernel, prefetch_ahead
from mesograph.engine.runner import Held, Runner, hold

TINY_SHARE = 0.01


def components(blocks: Sequence[Held[Any]], nodes: int, runner: Runner, within: Ids | None = None) -> Ids:
    """Number the weak components from 0, largest first. With `within`, only edges inside a community count.

    A block is anything with a symmetric pattern in `first`, `indptr` and `indices`.
    """
    labels = runner.share(np.empty(0, np.int32) if within is None else within)
    forests = runner.map(partial(_spanning_forest, nodes, labels), runner.per_thread(blocks))
    while len(forests) > 2:
        forests = runner.map(_held_union, batched(forests, 2, strict=False))
    return runner.map(_numbered_union, [forests])[0]


def joined_by(partner: Ids) -> Ids:
    """The groups that form when each node joins its partner, largest first."""
    parent = np.arange(len(partner), dtype=np.int32)
    _join(partner, parent)
    return largest_first(parent)


def largest_first(labels: Ids) -> Ids:
    """Renumber groups from 0 by falling size. Groups of one size keep their order."""
    sizes = np.bincount(labels)
    used = np.flatnonzero(sizes)
    number = np.empty(len(sizes), np.int32)
    number[used[np.argsort(-sizes[used], kind="stable")]] = np.arange(len(used))
    return number[labels]


def in_tiny_component(component: Ids) -> Flags:
    """Marks the nodes whose component has under 1% of the largest one's size."""
    sizes = np.bincount(component)
    tiny: Flags = sizes < TINY_SHARE * sizes.max()
    return tiny[component]


def _spanning_forest(nodes: int, labels: Held[Ids], blocks: Sequence[Held[Any]]) -> Held[Ids]:
    parent = np.arange(nodes, dtype=np.int32)
    for block in blocks:
        rows = block.get()
        _connect(rows.first, rows.indptr, rows.indices, labels.get(), parent)
    return hold(parent)


def _union(forests: Sequence[Held[Ids]]) -> Ids:
    parent = forests[0].get().copy()
    _join(forests[-1].get(), parent)
    return parent


def _held_union(forests: Sequence[Held[Ids]]) -> Held[Ids]:
    return hold(_union(forests))


def _numbered_union(forests: Sequence[Held[Ids]]) -> Ids:
    return largest_first(_union(forests))


@inline
def _root(parent: Ids, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def _connect(first: int, indptr: Counts, indices: Ids, labels: Ids, parent: Ids) -> None:
    """Union-find in which a set's root is its lowest node, whatever the edges' order."""
    for row in range(len(indptr) - 1):
        node = first + row
        mine = _root(parent, node)
        for entry in range(indptr[row], indptr[row + 1]):
            if len(labels):
                prefetch_ahead(labels, indices, entry)
            prefetch_ahead(parent, indices, entry)
            other = int(indices[entry])
            if other >= node:  # the pattern is symmetric, so the other row has this edge too
                continue
            if (len(labels) and labels[other] != labels[node]) or parent[other] == mine:
                continue
            theirs = _root(parent, other)
            parent[max(mine, theirs)] = min(mine, theirs)
            mine = min(mine, theirs)


@kernel
def _join(partner: Ids, parent: Ids) -> None:
    """Unite each node with its partner, and leave all pointing at their roots."""
    for node in range(len(parent)):
        prefetch_ahead(parent, partner, node)
        prefetch_ahead(parent, parent, node)
        if parent[partner[node]] != parent[node]:
            mine, theirs = _root(parent, node), _root(parent, partner[node])
            parent[max(mine, theirs)] = min(mine, theirs)
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]
