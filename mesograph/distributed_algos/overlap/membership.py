"""Which memberships count: the Poisson link model of Ball, Karrer and Newman, with chance links.

Node `i` has strength `s_i` and share `a_ik` in community `k`, whose volume is `κ_k = Σ_i s_i a_ik`.
A part `μ` of all weight falls by chance, so `i` and `j` are linked at the rate

    s_i s_j (μ / Σ s + (1 − μ) Σ_k a_ik a_jk / κ_k).

Each node takes the set of communities that is most probable given its neighbours'. A membership has to
explain enough links to pay for naming it, and for thinning the node's others. Its share is then the part of
the node's links that it does explain. A hub links to many communities, and so says nothing
of its neighbours'.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids
from mesograph.distributed_algos.overlap.cover import Cover, stacked
from mesograph.distributed_algos.overlap.ends import Ends, Links
from mesograph.distributed_algos.overlap.membership_kernels import FEW, choose
from mesograph.engine.runner import Held, Runner

MOST_MEMBERSHIPS = 64
MOST_SWEEPS = 6
SETTLED = 1e-3  # the share of nodes that may still change
LEAST_CHANCE, MOST_CHANCE = 1e-4, 0.9


class Model(NamedTuple):
    cover: Cover
    chance: float  # μ
    hubs: Flags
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
    log_chance: float


def settle(links: Links, start: Model, nodes: Nodes, runner: Runner) -> Model:
    """Sweep until few nodes change, and then once more for the hubs to take their many communities."""

    def sweep(most: int, model: Model) -> Model:
        runner.tell(f"sweep {model.sweeps + 1}")
        task = partial(_sweep_block, runner.share(evidence(model, nodes)), most)
        covers, by_chance, hubs = zip(*runner.map(task, links.ends), strict=True)
        cover, weights = stacked(list(covers)), links.degrees * nodes.counted
        chance = float((weights * np.concatenate(by_chance)).sum() / max(weights.sum(), 1))
        changed = np.mean((_signature(cover) != _signature(model.cover))[nodes.counted])
        settled = bool(changed <= SETTLED and max(chance, LEAST_CHANCE) > 0.8 * model.chance)
        return Model(cover, chance, np.concatenate(hubs), model.sweeps + 1, settled)

    model = runner.iterate(
        lambda: start, partial(sweep, FEW + 1), lambda model: model.settled or model.sweeps >= MOST_SWEEPS
    )
    return runner.once(partial(sweep, MOST_MEMBERSHIPS, model)) if model.hubs.any() else model


def evidence(model: Model, nodes: Nodes) -> Evidence:
    cover, node = model.cover, model.cover.node
    share = cover.share * ~model.hubs[node]
    volume = np.bincount(cover.community, share * nodes.strength[node])
    chance = min(max(model.chance, LEAST_CHANCE), MOST_CHANCE)
    odds = (1 - chance) / chance * nodes.strength[nodes.counted].sum()
    lift = share * np.divide(odds, volume, out=np.zeros(len(volume)), where=volume > 0)[cover.community]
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
        math.log(chance),
    )


def _signature(cover: Cover) -> Counts:
    """A number for each node, which tells sets of communities apart."""
    return np.add.reduceat((cover.community.astype(np.int64) + 1) ** 3, cover.indptr[:-1])


def _sweep_block(shared: Held[Evidence], most: int, block: Held[Ends]) -> tuple[Cover, Floats, Flags]:
    known, ends = shared.get(), block.get()
    degrees, communities = np.diff(ends.indptr), len(known.name_cost)
    # However heavy its links, a node has as much evidence as it has links.
    weights = ends.portions * np.repeat(degrees, degrees) if len(ends.weights) else np.empty(0)
    room = len(degrees) + len(ends.far)
    chosen = Cover(np.zeros_like(ends.indptr), np.empty(room, np.int32), np.empty(room))
    by_chance, hubs = np.zeros(len(degrees)), np.zeros(len(degrees), bool)
    scratch = np.zeros(communities), np.empty(communities, np.int32), np.empty((2, degrees.max()))
    choose(ends.first, ends.indptr, ends.far, weights, *known, most, *scratch, *chosen, by_chance, hubs)
    used = chosen.indptr[-1]
    return Cover(chosen.indptr, chosen.community[:used].copy(), chosen.share[:used].copy()), by_chance, hubs
