"""How link communities are tied to each other (Eq. 3), and the pattern that each one follows.

With `Z` the links' communities and `n_k` their sizes, `Φ_ks = (ZᵀWZ)_ks / (n_k n_s)` and `Ψ_ks = Φ_sk`.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.leiden.contraction import merge_groups
from mesograph.distributed_algos.leiden.level import Links as Sums
from mesograph.distributed_algos.overlap.assignment import Assignment
from mesograph.distributed_algos.overlap.ends import Ends, map_and_free
from mesograph.distributed_algos.overlap.line_graph import LineGraph, Squares
from mesograph.distributed_algos.overlap.link_matrix import block_sums
from mesograph.distributed_algos.partitions.profile import Profile
from mesograph.engine.runner import Held, Runner, hold

PATTERNS = ("hub", "authority", "bridge", "community", "outlier")
SEVERAL = 3
WELL_ABOVE = 2.0  # times chance
SLIGHT = 0.03  # of the smaller inner weight: among thousands of communities, any shared node beats chance


class Pairs(NamedTuple):
    """Pairs of communities whose links meet, in both orders."""

    source: Ids
    target: Ids
    forward: Floats  # Φ
    backward: Floats  # Ψ


class Coupling(NamedTuple):
    blocks: list[Held[Pairs]]
    importance: Floats
    own: Floats  # each community's Φ with itself
    chance: float  # the mean entry of W between links of different communities


Sides = list[list[Held[Sums]]]  # blocks of `ZᵀWZ` and, if directed, of its transpose, over one pattern


def link_sums(line: LineGraph, assignments: list[Held[Assignment]], sizes: Counts, runner: Runner) -> Sides:
    task = partial(_block_sums, line.links.directed, len(sizes))
    rows = list(zip(line.links.ends, line.squares, assignments, strict=True))
    parts = zip(*map_and_free(runner, task, rows), strict=True)
    return merged(list(map(list, parts)), np.arange(len(sizes), dtype=np.int32), sizes, runner)


def merged(sides: Sides, parent: Ids, sizes: Counts, runner: Runner) -> Sides:
    """The sums for the `parent` of each community. `sizes` are the parents' links."""
    return [merge_groups(side, _read, parent, sizes.astype(float) + 1, runner)[0] for side in sides]


def couple(sides: Sides, sizes: Counts, runner: Runner) -> Coupling:
    blocks, totals = zip(*runner.map(partial(_pairs, runner.share(sizes)), sides[0], sides[-1]), strict=True)
    importance, own, between = np.sum(totals, axis=0)
    apart = float(sizes.sum()) ** 2 - float((sizes.astype(float) ** 2).sum())
    return Coupling(list(blocks), importance, own, float(between.sum()) / apart if apart > 0 else 0.0)


def patterns(coupling: Coupling, profile: Profile, edge_weight: float, runner: Runner) -> Ids:
    """For each community, the first of `PATTERNS` that fits.

    One community points to another where their coupling is above chance, and the edges that run that way are
    well above it. Chance spreads what lies between communities by their sizes. `edge_weight` is the mean.
    """
    count, volume = len(profile.sizes), profile.outgoing + profile.incoming
    total = float(profile.outgoing.sum()) or 1.0
    inner = np.zeros(count)
    for nodes, weights in runner.map(_inner_weights, profile.between):
        inner[nodes] = weights
    part = volume / (2 * total)
    between = max(total - inner.sum(), 1e-9 * total) / max(1 - (part**2).sum(), 1e-12)
    heavy = runner.map(
        partial(_heavy_pairs, runner.share((part, inner)), between, edge_weight), profile.between
    )
    candidates = runner.share(np.concatenate(heavy))
    tied = np.concatenate(runner.map(partial(_coupled_pairs, candidates, coupling.chance), coupling.blocks))
    points_to, pointed_at = (np.bincount(end, minlength=count) for end in (tied >> 32, tied & 0xFFFFFFFF))
    expected = profile.outgoing / total * profile.incoming
    cohesive = (coupling.own > 0) & (inner >= expected * (1 - 1e-9))
    fits = [points_to >= SEVERAL, pointed_at >= SEVERAL, (points_to + pointed_at > 0) & ~cohesive, cohesive]
    return np.select(fits, range(len(fits)), len(fits)).astype(np.int32)


def _read(block: Held[Sums]) -> Sums:
    return block.get()


def _block_sums(
    directed: bool, count: int, ends: Held[Ends], block: Held[Squares], assignment: Held[Assignment]
) -> list[Held[Sums]]:
    leaves = ends.get().leaves[: None if directed else 0]
    sums = block_sums(block.get(), leaves, assignment.get().community, count)
    matrices = [side.tocsr() for side in (sums, sums.T)[: 1 + directed]]
    return [
        hold(Sums(0, m.indptr.astype(np.int64), m.indices.astype(np.int32), m.data.copy())) for m in matrices
    ]


def _pairs(shared_sizes: Held[Counts], ahead: Held[Sums], behind: Held[Sums]) -> tuple[Held[Pairs], Floats]:
    sizes, sums, transposed = shared_sizes.get().astype(float), ahead.get(), behind.get()
    meet = sums.weights + transposed.weights > 0
    source, target, weights = sums.sources[meet], sums.indices[meet], sums.weights[meet]
    scale = sizes[source] * sizes[target]
    pairs = Pairs(source, target, weights / scale, transposed.weights[meet] / scale)
    parts = pairs.forward + pairs.backward, pairs.forward * (source == target), weights * (source != target)
    return hold(pairs), np.array([np.bincount(source, part, len(sizes)) for part in parts], float)


def _inner_weights(block: Held[Sums]) -> tuple[Ids, Floats]:
    sums = block.get()
    own = sums.sources == sums.indices
    return sums.indices[own], sums.weights[own]


def _heavy_pairs(
    shared: Held[tuple[Floats, Floats]], between: float, edge_weight: float, block: Held[Sums]
) -> Counts:
    """The pairs with so many edges that chance would rarely give any pair as many."""
    sums, (part, inner) = block.get(), shared.get()
    expected = between * part[sums.sources] * part[sums.indices]
    above = (sums.sources != sums.indices) & (sums.weights > WELL_ABOVE * expected) & (expected > 0)
    above &= sums.weights >= SLIGHT * np.minimum(inner[sums.sources], inner[sums.indices])
    seen, expected = sums.weights[above] / edge_weight, expected[above] / edge_weight
    surprising = seen * np.log(seen / expected) - seen + expected > math.log(20 * len(part) ** 2)
    keys: Counts = (sums.sources[above].astype(np.int64) << 32 | sums.indices[above])[surprising]
    return keys


def _coupled_pairs(candidates: Held[Counts], chance: float, block: Held[Pairs]) -> Counts:
    pairs = block.get()
    keys = (pairs.source.astype(np.int64) << 32 | pairs.target)[pairs.forward + pairs.backward > 2 * chance]
    coupled: Counts = keys[np.isin(keys, candidates.get())]
    return coupled
