"""Parting communities that hang together by single nodes.

A partition must cut all the links that a shared node has on one side, so it prefers to leave a small group
joined to the large one that it touches. A cover pays nothing for that cut, and should start with the two
apart. Weights and directions play no part here.
"""

from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids
from mesograph.distributed_algos.graph.blocks import BlockGraph, Rows, row_lengths, subgraph
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.leiden.level import first_level, links_of
from mesograph.distributed_algos.leiden.optimiser import optimise
from mesograph.distributed_algos.partitions.profile import parents
from mesograph.engine.runner import Held, Runner, hold

MOST_ROUNDS = 3
DENSE, DENSE_PART = 0.15, 0.5  # shares of the pairs of nodes that are linked
CLIQUISH = (
    0.25  # the mean similarity of a node's neighbours, below which a search for separate groups is wasted
)
FEWEST_NODES = 5  # two triangles that share one


def split_at_shared_nodes(
    graph: BlockGraph, labels: Ids, similarity: Floats, seed: int, runner: Runner
) -> Ids:
    """Split each dense community by modularity, and keep the split where its parts are separate groups.

    That is where each part is denser still, and no more nodes than there are parts touch all the cut edges.
    Sparse communities are left alone: most have some group dangling from them, which is a finer scale.
    `similarity` is that of each node's neighbours.
    """
    labels, nodes, regions = labels.copy(), np.arange(len(labels)), labels
    tried = (np.bincount(labels, similarity) >= CLIQUISH * np.bincount(labels))[labels]
    for _ in range(MOST_ROUNDS):
        graph = _inside(graph, regions, runner)
        dense = _density(regions, row_lengths(graph, runner)) >= DENSE
        tried &= (dense & (np.bincount(regions) >= FEWEST_NODES))[regions]
        if not tried.any():
            break
        graph, nodes, regions = subgraph(graph, tried, runner), nodes[tried], largest_first(regions[tried])
        parts = optimise(first_level(graph, "modularity", runner, regions), 1.0, seed, runner)
        tried = _meets_at_single_nodes(graph, regions, parts, runner)[regions]
        labels[nodes[tried]] = labels.max() + 1 + parts[tried]
        regions = parts
    return largest_first(labels)


def _meets_at_single_nodes(graph: BlockGraph, regions: Ids, parts: Ids, runner: Runner) -> Flags:
    inner = row_lengths(_inside(graph, parts, runner), runner)
    cut = row_lengths(graph, runner) - inner
    yielded = np.concatenate(runner.map(partial(_yielded_edges, runner.share((parts, cut))), graph.blocks))
    is_tree = np.bincount(parts, inner / 2 + yielded) < np.bincount(parts)
    feeble = is_tree | (_density(parts, inner) < DENSE_PART)
    region_of_part = parents(parts, regions)
    count, shared = np.bincount(region_of_part), np.bincount(regions, cut > yielded)
    separable: Flags = (count > 1) & (shared <= count) & (np.bincount(region_of_part, feeble) == 0)
    return separable


def _density(labels: Ids, inner: Ids) -> Floats:
    sizes = np.bincount(labels)
    return np.bincount(labels, inner) / np.maximum(sizes * (sizes - 1.0), 1)


def _inside(graph: BlockGraph, labels: Ids, runner: Runner) -> BlockGraph:
    """The plain graph of the edges within communities."""
    blocks, entries = zip(*runner.map(partial(_inside_rows, runner.share(labels)), graph.blocks), strict=True)
    return BlockGraph(list(blocks), graph.bounds, False, sum(entries))


def _inside_rows(shared_labels: Held[Ids], block: Held[Rows]) -> tuple[Held[Rows], int]:
    rows, labels = links_of(block), shared_labels.get()
    sources = rows.sources
    kept = np.flatnonzero((labels.take(sources) == labels.take(rows.indices)) & (sources != rows.indices))
    indptr = np.searchsorted(kept, rows.indptr)
    return hold(Rows(rows.first, indptr, rows.indices[kept], np.empty(0), np.empty(0))), len(kept)


def _yielded_edges(shared: Held[tuple[Ids, Ids]], block: Held[Rows]) -> Counts:
    """Each node's cut edges that go to a node with more of them, which is then the one to be shared."""
    (parts, cuts), rows = shared.get(), links_of(block)
    cut = parts[rows.sources] != parts[rows.indices]
    near, far = rows.sources[cut], rows.indices[cut]
    yields = (cuts[near] < cuts[far]) | ((cuts[near] == cuts[far]) & (near > far))
    return np.bincount(near[yields] - rows.first, minlength=len(rows.indptr) - 1)
