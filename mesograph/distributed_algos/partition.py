"""What there is to say about a partition: its communities, the edges between them, and each node's place."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Floats, Ids, sum_by
from mesograph.distributed_algos.compiled import kernel, weight_at
from mesograph.distributed_algos.graph import BlockGraph, Rows, Strengths, strengths
from mesograph.distributed_algos.multilevel.contraction import merge_groups
from mesograph.distributed_algos.multilevel.level import Links
from mesograph.distributed_algos.runner import Held, Runner, hold

TOP_NODES = 5


class Profile(NamedTuple):
    """Columns with a row for each community. Loops count as NetworkX counts them."""

    sizes: Counts
    internal_weight: Floats
    outgoing: Floats  # summed over its nodes; both are the volume, if undirected
    incoming: Floats
    conductance: Floats
    modularity: float
    top_nodes: Ids  # a row for each community, filled up with −1
    between: list[Held[Links]]  # the graph of communities: sums of A, with a row for each community
    internal_strength: Floats  # of each node; empty unless asked for
    participation: Floats


def profile(
    graph: BlockGraph, labels: Ids, runner: Runner, *, of_nodes: bool = True, sums: Strengths | None = None
) -> Profile:
    """Labels are numbered from 0. `sums` are the graph's strengths, if they are at hand."""
    sums = sums or strengths(graph, runner)
    sizes = np.bincount(labels)
    count = len(sizes)
    task = partial(_node_ties, runner.share(labels), count, of_nodes)
    inward, internal, participation = map(
        np.concatenate, zip(*(t.get() for t in runner.map(task, graph.blocks)), strict=True)
    )
    top_nodes = np.full((count, TOP_NODES), -1, np.int32)
    _strongest(labels, inward, top_nodes)

    inner, outgoing = sum_by(labels, inward), sum_by(labels, sums.outgoing)
    if graph.directed:
        incoming = sum_by(labels, sums.incoming)
    else:
        incoming = outgoing = outgoing + sum_by(labels, sums.loops)
    total = float(outgoing.sum())
    modularity = (
        float(inner.sum() / total - ((outgoing / total) * (incoming / total)).sum()) if total else 0.0
    )
    volume = outgoing + incoming
    smaller = np.minimum(volume, 2 * total - volume)
    cut = np.maximum(volume - 2 * inner, 0)
    conductance = np.divide(cut, smaller, out=np.zeros(count), where=smaller > 1e-12 * total).clip(max=1)
    between = merge_groups(graph.blocks, _forward, labels, sizes.astype(float), runner)[0]
    internal_weight = inner if graph.directed else inner / 2
    return Profile(
        sizes,
        internal_weight,
        outgoing,
        incoming,
        conductance,
        modularity,
        top_nodes,
        between,
        internal,
        participation,
    )


def modularity(graph: BlockGraph, labels: Ids, runner: Runner) -> float:
    return profile(graph, labels, runner, of_nodes=False).modularity


def overlaps(first: Ids, second: Ids) -> tuple[Ids, Ids, Counts]:
    """The pairs of labels that occur together, in order, and how often."""
    pairs, shared = np.unique(first.astype(np.int64) << 32 | second, return_counts=True)
    return (pairs >> 32).astype(np.int32), (pairs & 0xFFFFFFFF).astype(np.int32), shared


def parents(fine: Ids, coarse: Ids) -> Ids:
    """For each fine community, the coarse one that holds most of it."""
    parent = np.zeros(int(fine.max()) + 1, np.int32)
    parent[fine] = coarse
    if not np.array_equal(parent[fine], coarse):
        child, holder, shared = overlaps(fine, coarse)
        order = np.lexsort((-shared, child))
        firsts = order[np.flatnonzero(np.diff(child, prepend=-1))]
        parent[child[firsts]] = holder[firsts]
    return parent


def intersection(first: Ids, second: Ids) -> Ids:
    """A community for each pair of labels."""
    return np.unique(first.astype(np.int64) << 32 | second, return_inverse=True)[1].astype(np.int32)


def likeness(first: Ids, second: Ids) -> Floats:
    """For each node, the Jaccard index of its two communities."""
    both = intersection(first, second)
    shared = np.bincount(both)[both]
    jaccard: Floats = shared / (np.bincount(first)[first] + np.bincount(second)[second] - shared)
    return jaccard


def _forward(block: Held[Any]) -> Links:
    return Links(*block.get()[:4])


def _node_ties(
    labels: Held[Ids], count: int, of_nodes: bool, block: Held[Rows]
) -> Held[tuple[Floats, Floats, Floats]]:
    rows = block.get()
    inward = np.empty(len(rows.indptr) - 1)
    internal, participation = (np.zeros(len(inward) * of_nodes) for _ in range(2))
    _sum_ties(*rows, labels.get(), np.zeros(count), inward, internal, participation)
    return hold((inward, internal, participation))


@kernel
def _sum_ties(
    first: int,
    indptr: Counts,
    indices: Ids,
    weights: Floats,
    reverse: Floats,
    labels: Ids,
    ties: Floats,
    inward: Floats,
    internal: Floats,
    participation: Floats,
) -> None:
    directed = len(reverse) > 0
    arriving = reverse if directed else weights
    for row in range(len(inward)):
        node = first + row
        own = labels[node]
        received = strength = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            other = indices[np.uint64(entry)]
            community = labels[np.uint64(other)]
            weight = weight_at(arriving, entry) * (2.0 if other == node and not directed else 1.0)
            received += weight * (community == own)
            if len(internal):
                weight += weights[np.uint64(entry)] if directed else 0.0
                ties[np.uint64(community)] += weight
                strength += weight
        inward[row] = received
        if strength > 0:
            internal[row] = ties[own]
            focus = 0.0
            for entry in range(indptr[row], indptr[row + 1]):
                place = np.uint64(labels[np.uint64(indices[np.uint64(entry)])])
                share = ties[place] / strength
                focus += share * share
                ties[place] = 0.0
            participation[row] = max(1 - focus, 0.0)


@kernel
def _strongest(labels: Ids, score: Floats, top: Ids) -> None:
    for node in range(len(labels)):
        best = top[labels[node]]
        place = len(best)
        while place > 0 and (best[place - 1] < 0 or score[best[place - 1]] < score[node]):
            place -= 1
            if place + 1 < len(best):
                best[place + 1] = best[place]
        if place < len(best):
            best[place] = node
