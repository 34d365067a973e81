"""Which memberships count: the Poisson link model of Ball, Karrer and Newman, with chance links.

Node `i` has strength `s_i` and share `a_ik` in community `k`, whose volume is `κ_k = Σ_i s_i a_ik`.
A part `μ` of all weight falls by chance, so `i` and `j` are linked at the rate

    s_i s_j (μ / Σ s + (1 − μ) Σ_k a_ik a_jk / κ_k).

Each node takes the set of communities that is most probable given its neighbours'. A membership has to
explain enough links to pay for naming it, and for thinning the node's others. Its share is then the part of
the node's links that it does explain.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
lazy import scipy.sparse as sp

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids
from mesograph.distributed_algos.graph.components import joined_by
from mesograph.distributed_algos.overlap.cover import Cover, stacked
from mesograph.distributed_algos.overlap.ends import Ends, Links
from mesograph.distributed_algos.overlap.membership_kernels import choose
from mesograph.engine.runner import Held, Runner

MOST_MEMBERSHIPS = 64
MOST_SWEEPS = 6
SETTLED = 1e-3  # the share of nodes that may still change
SAME_COMMUNITY = 0.5  # the Jaccard index from which two communities are one
FIRST_CHANCE, LEAST_CHANCE, MOST_CHANCE = 0.2, 1e-4, 0.9


class Model(NamedTuple):
    cover: Cover
    chance: float = FIRST_CHANCE  # μ
    sweeps: int = 0
    settled: bool = False


class Nodes(NamedTuple):
    strength: Floats
    counted: Flags  # the nodes that the model's overall figures are fitted to


class Evidence(NamedTuple):
    """What a sweep reads. A membership's lift is `(1 − μ) a_jk / κ_k` over the rate of chance."""

    indptr: Counts
    community: Ids
    lift: Floats
    log_lift: Floats  # ln(1 + lift)
    name_cost: Floats  # of each community: −ln of its part of all memberships
    count_cost: Floats  # of having so many memberships


def link_strengths(links: Links, runner: Runner) -> Floats:
    return np.concatenate(runner.map(_block_strengths, links.ends))


def settle(links: Links, start: Cover, nodes: Nodes, merge: bool, runner: Runner) -> Model:
    """Sweep until few nodes change. With `merge`, communities that grow alike become one."""

    def step(model: Model) -> Model:
        runner.tell(f"sweep {model.sweeps + 1}")
        swept = runner.map(partial(_sweep_block, runner.share(evidence(model, nodes))), links.ends)
        cover = stacked([block for block, _ in swept])
        by_chance = np.concatenate([part for _, part in swept])
        weights = links.degrees[nodes.counted]
        chance = float((weights * by_chance[nodes.counted]).sum() / max(weights.sum(), 1))
        cover = _merge_alike(cover) if merge else cover
        chance = min(max(chance, LEAST_CHANCE), MOST_CHANCE)
        changed = np.mean((_signature(cover) != _signature(model.cover))[nodes.counted])
        settled = bool(changed <= SETTLED and chance > 0.8 * model.chance)
        return Model(cover, chance, model.sweeps + 1, settled)

    return runner.iterate(
        partial(Model, start),
        step,
        lambda model: model.settled or model.sweeps >= MOST_SWEEPS,
    )


def evidence(model: Model, nodes: Nodes) -> Evidence:
    cover, node = model.cover, model.cover.node
    volume = np.bincount(cover.community, cover.share * nodes.strength[node])
    odds = (1 - model.chance) / model.chance * nodes.strength[nodes.counted].sum()
    lift = cover.share * np.divide(odds, volume, out=np.zeros(len(volume)), where=volume > 0)[cover.community]
    # The start has not been tested for chance, so its counts say nothing yet.
    counts = cover.counts[nodes.counted] if model.sweeps else np.empty(0, np.int64)
    members = np.bincount(cover.community, None if model.sweeps else cover.share)
    everyone = counts.sum() if model.sweeps else nodes.counted.sum()
    possible = np.arange(MOST_MEMBERSHIPS + 1)
    count_cost = -np.log(np.bincount(counts, minlength=len(possible)) + 0.5**possible)
    return Evidence(
        cover.indptr,
        cover.community,
        lift,
        np.log1p(lift),
        np.log(everyone / np.maximum(members, 1)),
        count_cost,
    )


def _block_strengths(block: Held[Ends]) -> Floats:
    ends = block.get()
    weights = ends.weights if len(ends.weights) else None
    return np.bincount(ends.near - ends.first, weights, len(ends.indptr) - 1).astype(np.float64)


def _signature(cover: Cover) -> Counts:
    """A number for each node, which tells sets of communities apart."""
    return np.add.reduceat((cover.community.astype(np.int64) + 1) ** 3, cover.indptr[:-1])


def _merge_alike(cover: Cover) -> Cover:
    member = sp.csr_array((np.ones(len(cover.community), np.int32), cover.community, cover.indptr))
    several = member[cover.counts > 1]
    shared, sizes = sp.triu(several.T @ several, 1), np.bincount(cover.community)
    alike = shared.data >= SAME_COMMUNITY * (sizes[shared.row] + sizes[shared.col] - shared.data)
    if not alike.any():
        return cover
    partner = np.arange(len(sizes), dtype=np.int32)
    np.minimum.at(partner, shared.col[alike], shared.row[alike])
    return cover.relabelled(joined_by(partner))


def _sweep_block(shared: Held[Evidence], block: Held[Ends]) -> tuple[Cover, Floats]:
    known, ends = shared.get(), block.get()
    degrees, communities = np.diff(ends.indptr), len(known.name_cost)
    # However heavy its links, a node has as much evidence as it has links.
    weights = ends.portions * np.repeat(degrees, degrees) if len(ends.weights) else ends.weights
    room = len(degrees) + len(ends.far)
    chosen = Cover(np.zeros_like(ends.indptr), np.empty(room, np.int32), np.empty(room))
    by_chance = np.zeros(len(degrees))
    scratch = np.zeros(communities), np.empty(communities, np.int32), np.empty((2, degrees.max()))
    choose(ends.first, ends.indptr, ends.far, weights, *known, *scratch, *chosen, by_chance)
    used = chosen.indptr[-1]
    return Cover(chosen.indptr, chosen.community[:used].copy(), chosen.share[:used].copy()), by_chance
