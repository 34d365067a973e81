"""Splitting the communities that have too many nodes, and no others."""

from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags, Ids
from mesograph.distributed_algos.graph.blocks import BlockGraph, row_lengths
from mesograph.distributed_algos.graph.components import components, largest_first
from mesograph.distributed_algos.graph.induced import induced
from mesograph.distributed_algos.leiden.level import first_level
from mesograph.distributed_algos.leiden.optimiser import optimise
from mesograph.distributed_algos.partitions.profile import intersection
from mesograph.distributed_algos.scales.methods import whole_where_tied
from mesograph.engine.runner import Runner


def bounded_scales(graph: BlockGraph, scales: list[Ids], most: int, seed: int, runner: Runner) -> list[Ids]:
    """Scales from coarse to fine, with no community of over `most` nodes.

    One that is too large gives way to its parts at the next scale, so scales that nested still do.
    """
    bounded = [_bounded(graph, scales[-1], most, seed, runner)]
    for labels in reversed(scales[:-1]):
        if (large := _too_large(labels, most)).any():
            labels = _replaced(labels, large, intersection(labels[large], bounded[0][large]))
        bounded.insert(0, labels)
    return bounded


def _bounded(graph: BlockGraph, labels: Ids, most: int, seed: int, runner: Runner) -> Ids:
    """Each pass works on what the last one left too large."""
    nodes, parts = np.arange(graph.nodes), labels
    while (large := _too_large(parts, most)).any():
        graph = runner.once(partial(induced, graph, np.where(large, parts, -1), runner))
        parts = runner.once(partial(_split, graph, largest_first(parts[large]), most, seed, runner))
        labels = _replaced(labels, nodes := nodes[large], parts)
    return labels


def _split(graph: BlockGraph, community: Ids, most: int, seed: int, runner: Runner) -> Ids:
    """Connected parts of each community, by the modularity that it has as a graph of its own."""
    level = first_level(graph, "modularity", runner, community)
    parts = whole_where_tied(level, optimise(level, 1.0, seed, runner), community, 1.0, runner)
    sizes = np.bincount(community)[community]
    whole = np.bincount(parts)[parts] == sizes
    if not whole.any():
        return parts
    # A clique or a star has no parts to find. Taking turns by degree gives each piece some of its hubs.
    order = np.lexsort((-row_lengths(graph, runner), community))
    rank = np.empty(graph.nodes, np.int32)
    rank[order] = np.arange(graph.nodes)
    turn = np.where(whole, rank % -(-sizes // most), 0).astype(np.int32)
    return components(graph.blocks, graph.nodes, runner, within=intersection(parts, turn))


def _too_large(labels: Ids, most: int) -> Flags:
    large: Flags = np.bincount(labels) > most
    return large[labels]


def _replaced(labels: Ids, nodes: Flags | Counts, parts: Ids) -> Ids:
    labels = labels.copy()
    labels[nodes] = labels.max() + 1 + parts
    return largest_first(labels)
