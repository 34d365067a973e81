"""Parts of a level, so that work is in proportion to what has changed."""

from functools import partial
from typing import Any

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags, Ids, Singles
from mesograph.distributed_algos.compiled import kernel
from mesograph.distributed_algos.graph.blocks import BlockGraph, subgraph
from mesograph.distributed_algos.leiden.level import NO_IDS, Level, Links, links_of
from mesograph.distributed_algos.leiden.optimiser import connected
from mesograph.distributed_algos.scales.regions import mixed
from mesograph.engine.runner import Held, Runner, hold


def rows_of(level: Level, nodes: Flags, runner: Runner, within: Ids = NO_IDS) -> Level:
    """The level in which only these nodes see their edges: all, or those inside a community of `within`."""
    if nodes.all() and not len(within):
        return level
    copied = runner.map(partial(_rows, runner.share((nodes, within))), level.blocks)
    return level._replace(blocks=[block for block, _ in copied], entries=sum(count for _, count in copied))


def insides(level: Level, nodes: Flags, labels: Ids, runner: Runner) -> Level:
    """These whole communities alone, with no edge between two. Their nodes keep their order and masses."""
    cut = rows_of(level, nodes, runner, labels)
    part = subgraph(BlockGraph(cut.blocks, cut.bounds, False, cut.entries), nodes, runner)
    mass = level.mass.get()[nodes]
    weight = level.weight * float(mass.sum() / (level.mass.get().sum() or 1.0))
    return Level(part.blocks, part.bounds, part.entries, runner.share(mass), weight)


def strengthened(level: Level, labels: Ids, factor: float, runner: Runner) -> Level:
    """With the weights inside these communities multiplied."""
    return level._replace(blocks=runner.map(partial(_strengthen, runner.share(labels), factor), level.blocks))


def _strengthen(shared: Held[Ids], factor: float, block: Held[Any]) -> Held[Links]:
    links, labels = links_of(block), shared.get()
    factors = np.where(labels[links.sources] == labels[links.indices], np.float32(factor), np.float32(1))
    return hold(links._replace(weights=factors * links.weights if len(links.weights) else factors))


def holding(labels: Ids, nodes: Flags) -> Flags:
    """Marks the communities' nodes, for each community that holds one of these."""
    held = np.zeros(int(labels.max()) + 1, bool)
    held[labels[nodes]] = True
    return held[labels]


def reconnected(level: Level, labels: Ids, nodes: Flags, runner: Runner) -> Ids:
    """Split the communities of these nodes into their connected pieces."""
    doubted = holding(labels, nodes)
    if 2 * np.count_nonzero(doubted) > level.nodes:
        return connected(level, labels, runner)
    return mixed(doubted, connected(rows_of(level, doubted, runner), labels, runner), labels)


def _rows(shared: Held[tuple[Flags, Ids]], block: Held[Any]) -> tuple[Held[Links], int]:
    links, (nodes, within) = links_of(block), shared.get()
    rows = np.flatnonzero(nodes[links.nodes])
    room = int((links.indptr[rows + 1] - links.indptr[rows]).sum())
    lengths, indices = np.zeros_like(links.indptr), np.empty(room, np.int32)
    weights = np.empty(min(room, len(links.weights)), np.float32)
    count = _copy_rows(*links, rows, within, lengths, indices, weights)
    return hold(Links(links.first, np.cumsum(lengths), indices[:count], weights[:count])), count


@kernel
def _copy_rows(
    first: int,
    indptr: Counts,
    indices: Ids,
    weights: Singles,
    rows: Counts,
    within: Ids,
    lengths: Counts,
    copied: Ids,
    copied_weights: Singles,
) -> int:
    count = 0
    for row in rows:
        start = count
        for entry in range(indptr[row], indptr[row + 1]):
            copied[count] = indices[entry]
            if len(weights):
                copied_weights[count] = weights[entry]
            count += not len(within) or within[indices[entry]] == within[first + row]
        lengths[row + 1] = count - start
    return count
