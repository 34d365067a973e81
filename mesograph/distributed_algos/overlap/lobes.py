"""Parting communities that hang together by single nodes.

A partition must cut all the links that a shared node has on one side, so it prefers to leave a small group
joined to the large one that it touches. A cover pays nothing for that cut, and should start with the two apart.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags, Ids
from mesograph.distributed_algos.components import largest_first
from mesograph.distributed_algos.multilevel.optimiser import optimise
from mesograph.distributed_algos.overlap.ends import Ends, Links
from mesograph.distributed_algos.runner import Held, Runner
from mesograph.distributed_algos.scales.terrain import Terrain, insides, label_of_groups

MOST_ROUNDS = 3


def part_lobes(terrain: Terrain, links: Links, labels: Ids, seed: int, runner: Runner) -> Ids:
    """Split each community by modularity, and keep the split where its parts are lobes.

    That is where no more nodes than there are parts touch all the cut links, and no part is a mere tree.
    """
    alone = np.arange(len(labels), dtype=np.int32)
    open_ = np.ones(len(labels), bool)
    for _ in range(MOST_ROUNDS):
        regions = largest_first(np.where(open_, labels, labels.max() + 1 + alone))
        parts = optimise(insides(terrain, regions, runner).level, 1.0, seed, runner)
        open_ = _has_lobes(links, regions, parts, runner)[regions]
        if not open_.any():
            break
        labels = largest_first(np.where(open_, labels.max() + 1 + parts, labels))
    return labels


def _has_lobes(links: Links, regions: Ids, parts: Ids, runner: Runner) -> Flags:
    placed = runner.share((regions, parts))
    inner, cut = np.concatenate(runner.map(partial(_count_links, placed), links.ends), axis=1)
    yielded = np.concatenate(runner.map(partial(_yielded_links, placed, runner.share(cut)), links.ends))
    is_tree = np.bincount(parts, inner / 2 + yielded) < np.bincount(parts)
    region_of_part = label_of_groups(parts, regions)
    count, shared = np.bincount(region_of_part), np.bincount(regions, cut > yielded)
    lobed: Flags = (count > 1) & (shared <= count) & (np.bincount(region_of_part, is_tree) == 0)
    return lobed


def _classify(placed: Held[tuple[Ids, Ids]], ends: Ends) -> tuple[Ids, Flags, Flags]:
    """Each end's node, whether its link is inside a part, and whether it is cut by the split."""
    (regions, parts), near = placed.get(), ends.near
    inner = parts[near] == parts[ends.far]
    return near, inner, ~inner & (regions[near] == regions[ends.far])


def _count_links(placed: Held[tuple[Ids, Ids]], block: Held[Ends]) -> Counts:
    ends = block.get()
    near, *kinds = _classify(placed, ends)
    return np.array([np.bincount(near[kind] - ends.first, minlength=len(ends.indptr) - 1) for kind in kinds])


def _yielded_links(placed: Held[tuple[Ids, Ids]], cuts: Held[Counts], block: Held[Ends]) -> Counts:
    """Each node's cut links that go to a node with more of them, which is then the one to be shared."""
    ends = block.get()
    near, _, cut = _classify(placed, ends)
    near, far = near[cut], ends.far[cut]
    mine, theirs = cuts.get()[near], cuts.get()[far]
    yields = (mine < theirs) | ((mine == theirs) & (near > far))
    return np.bincount(near[yields] - ends.first, minlength=len(ends.indptr) - 1)
