"""What there is to say about a partition: its communities, the edges between them, and each node's place."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.compiled import kernel, prefetch_ahead, weight_at
from mesograph.distributed_algos.graph.blocks import BlockGraph, Rows, spans
from mesograph.distributed_algos.graph.degrees import block_degrees
from mesograph.distributed_algos.leiden.contraction import merge_groups
from mesograph.distributed_algos.leiden.kernels import add_up
from mesograph.distributed_algos.leiden.level import Links
from mesograph.engine.runner import Held, Runner, hold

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
    node_columns: list[Held[dict[str, NDArray[Any]]]]  # for each block; empty unless asked for


def profile_scales(graph: BlockGraph, scales: list[Ids], detailed: int, runner: Runner) -> list[Profile]:
    """Scales go from coarse to fine, with labels from 0. Only the `detailed` one has node columns."""
    profiles: list[Profile] = []
    for index, labels in reversed(list(enumerate(scales))):
        blocks: list[Held[Any]] = graph.blocks
        groups = labels
        if profiles:  # where scales nest, the finer graph of communities has less to add up
            parent = parents(scales[index + 1], labels)
            if np.array_equal(parent[scales[index + 1]], labels):
                blocks, groups = profiles[0].between, parent
        between = merge_groups(blocks, _forward, groups, np.bincount(labels).astype(float), runner)[0]
        profiles.insert(0, _profile(graph, labels, between, index == detailed, runner))
    return profiles


def node_profile(graph: BlockGraph, labels: Ids, runner: Runner) -> Profile:
    """With the node columns, and without the graph of communities."""
    return _profile(graph, labels, [], True, runner)


def _profile(
    graph: BlockGraph, labels: Ids, between: list[Held[Links]], of_nodes: bool, runner: Runner
) -> Profile:
    sizes = np.bincount(labels)
    count = len(sizes)
    task = partial(_node_ties, runner.share(labels), count, graph.directed, of_nodes)
    ties, node_columns = zip(*runner.map(task, graph.blocks), strict=True)
    totals = np.zeros((count, 3 if graph.directed else 2))
    top_nodes, top_ties = np.full((count, TOP_NODES), -1, np.int32), np.full((count, TOP_NODES), -1.0)
    for piece, span in zip(ties, spans(graph.bounds), strict=True):
        add_up(totals, piece, labels[span])
        _strongest(span.start, labels, piece, top_nodes, top_ties)
    del ties

    inner, outgoing, incoming = (totals[:, column].copy() for column in (0, 1, -1))
    total = float(outgoing.sum())
    modularity = (
        float(inner.sum() / total - ((outgoing / total) * (incoming / total)).sum()) if total else 0.0
    )
    volume = outgoing + incoming
    smaller = np.minimum(volume, 2 * total - volume)
    cut = np.maximum(volume - 2 * inner, 0)
    conductance = np.divide(cut, smaller, out=np.zeros(count), where=smaller > 1e-12 * total).clip(max=1)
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
        list(node_columns),
    )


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
    """A community for each pair of labels, numbered in the order of the first ones."""
    first, second = (np.ascontiguousarray(each, np.int32) for each in (first, second))
    pair, cursors = np.empty(len(first), np.int32), np.zeros(first.max(initial=0) + 2, np.int64)
    _number_pairs(first, second, cursors, np.full(second.max(initial=0) + 1, -1, np.int32), pair)
    return pair


@kernel
def _number_pairs(first: Ids, second: Ids, cursors: Counts, latest: Ids, pair: Ids) -> None:
    """A counting sort by `first`. `latest` has the last pair that was made with each second label."""
    for node in range(len(first)):
        cursors[first[node] + 1] += 1
    for label in range(1, len(cursors)):
        cursors[label] += cursors[label - 1]
    nodes = np.empty(len(first), np.int32)
    for node in range(len(first)):
        prefetch_ahead(cursors, first, node)
        nodes[cursors[first[node]]] = node
        cursors[first[node]] += 1
    count = start = 0
    for end in cursors[:-1]:
        earlier = count
        for place in range(start, end):
            prefetch_ahead(second, nodes, place)
            prefetch_ahead(pair, nodes, place)
            label = second[nodes[place]]
            if latest[label] < earlier:
                latest[label] = count
                count += 1
            pair[nodes[place]] = latest[label]
        start = end


def likeness(first: Ids, second: Ids) -> Floats:
    """For each node, the Jaccard index of its two communities."""
    both = intersection(first, second)
    shared = np.bincount(both)[both]
    jaccard: Floats = shared / (np.bincount(first)[first] + np.bincount(second)[second] - shared)
    return jaccard


def _forward(block: Held[Any]) -> Links:
    return Links(*block.get()[:4])


def _node_ties(
    labels: Held[Ids], count: int, directed: bool, of_nodes: bool, block: Held[Rows]
) -> tuple[Floats, Held[dict[str, NDArray[Any]]]]:
    """For each node, what it receives from its community and its strengths; and its columns, if wanted."""
    rows, known = block.get(), block_degrees(directed, block)
    inward = np.empty(len(rows.indptr) - 1)
    internal, participation = (np.zeros(len(inward) * of_nodes) for _ in range(2))
    _sum_ties(*rows, labels.get(), np.zeros(count), inward, internal, participation)
    columns = {
        "degree": known.degree,
        "strength": known.strength,
        "internal_strength": internal,
        "participation": participation,
    }
    ties = np.column_stack([inward, known.out_strength, known.in_strength][: 2 + directed])
    return ties, hold(columns if of_nodes else {})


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
            prefetch_ahead(labels, indices, entry)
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
def _strongest(first: int, labels: Ids, ties: Floats, top: Ids, top_ties: Floats) -> None:
    for row in range(len(ties)):
        community, tie = labels[first + row], ties[row, 0]
        place = TOP_NODES
        while place > 0 and top_ties[community, place - 1] < tie:
            place -= 1
            if place + 1 < TOP_NODES:
                top[community, place + 1] = top[community, place]
                top_ties[community, place + 1] = top_ties[community, place]
        if place < TOP_NODES:
            top[community, place], top_ties[community, place] = first + row, tie
