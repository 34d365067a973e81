"""The map equation (Rosvall and Bergstrom): the code length of a random walk, given a partition.

A search sees one part of a graph. `flow` is symmetric, and has the weights along which nodes may join. The
rest of a node's `volume` leaves whichever module it is in.
"""

import math

import numpy as np
from numpy.random import Generator
lazy import scipy.sparse as sp

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.compiled import inline, kernel

MOST_SWEEPS = 30
LEAST_GAIN = 1e-7  # of a node's volume, or rounding could make nodes cycle


def plogp_sum(amounts: Floats) -> float:
    amounts = amounts[amounts > 0]
    return float((amounts * np.log(amounts)).sum())


def code_length(volumes: Floats, exits: Floats) -> float:
    """In nats for each step, less the nodes' own entropy, which no partition changes."""
    volumes, exits = volumes / volumes.sum(), exits / volumes.sum()
    return plogp_sum(exits.sum(keepdims=True)) - 2 * plogp_sum(exits) + plogp_sum(exits + volumes)


def length_of(flow: sp.csr_array, volume: Floats, labels: Ids) -> float:
    volumes = np.bincount(labels, volume).astype(float)
    return code_length(volumes, volumes - contracted(flow, labels).diagonal())


def moved(flow: sp.csr_array, volume: Floats, labels: Ids, part: float, random: Generator) -> Ids:
    """Move nodes until none shortens the code. `part` is their share of the whole graph's volume."""
    labels, order = labels.astype(np.int32), random.permutation(len(labels))
    pattern = flow.indptr.astype(np.int64), flow.indices.astype(np.int32, copy=False)
    _move_nodes(*pattern, flow.data, volume, labels, order, -math.log(part or 1))
    return (np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1)[labels]


def modules(flow: sp.csr_array, volume: Floats, part: float, random: Generator) -> Ids:
    """From lone nodes: move them, search among the groups that they form, and move them again."""
    groups = moved(flow, volume, np.arange(len(volume), dtype=np.int32), part, random)
    if groups.max() + 1 == len(groups):
        return groups
    above = modules(contracted(flow, groups), np.bincount(groups, volume), part, random)
    return moved(flow, volume, above[groups], part, random)


def contracted(flow: sp.csr_array, groups: Ids) -> sp.csr_array:
    member = sp.csr_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1, dtype=np.int32)))
    return member.T.tocsr() @ (flow @ member)


@inline
def _plogp(amount: float) -> float:
    return amount * math.log(amount) if amount > 0 else 0.0


@inline
def _codebook(volume: float, exit_: float) -> float:
    return _plogp(volume + exit_) - 2 * _plogp(exit_)


@kernel
def _move_nodes(
    indptr: Counts, indices: Ids, weights: Floats, volume: Floats, labels: Ids, order: Counts, unseen: float
) -> None:
    """The rest of the graph is taken to be like this part, so it adds `unseen` to the cost of each exit."""
    count = len(labels)
    volumes, exits, leaving, lengths = np.zeros(count), np.zeros(count), volume.copy(), np.empty(count)
    for node in range(count):
        volumes[labels[node]] += volume[node]
        exits[labels[node]] += volume[node]
        for entry in range(indptr[node], indptr[node + 1]):
            exits[labels[node]] -= weights[entry] * (labels[indices[entry]] == labels[node])
            leaving[node] -= weights[entry] * (indices[entry] == node)
    for module in range(count):
        lengths[module] = _codebook(volumes[module], exits[module])
    all_exits, ties, met, waiting = (
        exits.sum(),
        np.zeros(count),
        np.empty(count, np.int32),
        np.ones(count, np.bool_),
    )
    for _ in range(MOST_SWEEPS):
        for node in order:
            if not waiting[node]:
                continue
            own, candidates, waiting[node] = labels[node], 0, False
            for entry in range(indptr[node], indptr[node + 1]):
                module = labels[np.uint32(indices[np.uint64(entry)])]
                if indices[np.uint64(entry)] != node and weights[np.uint64(entry)] > 0:
                    met[candidates] = module
                    candidates += ties[module] == 0
                    ties[module] += weights[np.uint64(entry)]
            opened = 2 * ties[own] - leaving[node]
            without = _codebook(volumes[own] - volume[node], exits[own] + opened)
            best, added = own, 0.0
            shortest = _plogp(all_exits) + lengths[own] - without - LEAST_GAIN * volume[node]
            for module in met[:candidates]:
                more, ties[module] = leaving[node] - 2 * ties[module], 0
                if module != own:
                    length = _plogp(all_exits + opened + more) + unseen * (opened + more) - lengths[module]
                    length += _codebook(volumes[module] + volume[node], exits[module] + more)
                    if length < shortest:
                        best, added, shortest = module, more, length
            if best != own:
                volumes[own], exits[own], lengths[own] = (
                    volumes[own] - volume[node],
                    exits[own] + opened,
                    without,
                )
                volumes[best], exits[best] = volumes[best] + volume[node], exits[best] + added
                lengths[best], labels[node] = _codebook(volumes[best], exits[best]), best
                all_exits += opened + added
                for other in indices[indptr[node] : indptr[node + 1]]:
                    waiting[other] |= labels[other] != best
        if not waiting.any():
            break
