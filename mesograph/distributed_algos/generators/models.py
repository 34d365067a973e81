"""Who belongs where in each kind of benchmark graph, and how many edges each node has there."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
lazy from scipy.special import exprel

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.generators.kernels import place
from mesograph.distributed_algos.generators.wiring import Stubs
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.errors import InputError

Truth = dict[str, Ids]  # columns: `node`, `community`, and maybe `scale_1` …


class PowerLaw(NamedTuple):
    """The density x^−exponent between two bounds."""

    exponent: float
    least: float
    most: float

    def mean(self) -> float:
        span = math.log(self.most / self.least)
        return float(self.least * exprel((2 - self.exponent) * span) / exprel((1 - self.exponent) * span))

    def draw(self, count: int, random: Generator) -> Floats:
        span, power, quantile = math.log(self.most / self.least), 1 - self.exponent, random.random(count)
        logs = np.log1p(quantile * math.expm1(power * span)) / power if power else quantile * span
        return self.least * np.exp(logs)


class Pools(NamedTuple):
    """A row for each membership of a node in a pool."""

    node: Ids
    pool: Ids
    stubs: Ids


def degree_law(exponent: float, mean: float, most: int) -> PowerLaw:
    """The power law whose lower bound gives this mean."""
    low, high = PowerLaw(exponent, 1, most), PowerLaw(exponent, most, most)
    if low.mean() > mean:
        raise InputError(
            f"Degrees from 1 to {most} with exponent {exponent:g} have a mean of {low.mean():.1f} or more. "
            "Raise --degree or --degree-exponent, or lower --max-degree."
        )
    for _ in range(50):
        middle = PowerLaw(exponent, (low.least + high.least) / 2, most)
        low, high = (middle, high) if middle.mean() < mean else (low, middle)
    return high


def lfr(
    nodes: int,
    degrees: PowerLaw,
    sizes: PowerLaw,
    mixing: float,
    overlapping: int,
    memberships: int,
    seed: int,
) -> tuple[Stubs, Truth]:
    """After Lancichinetti, Fortunato and Radicchi: each node has the share `mixing` of its edges outside.

    A node is placed in a community large enough for its inner edges. A hub that fits none gets fewer.
    """
    random = np.random.default_rng(seed)
    degree = _round(degrees.draw(nodes, random), random)
    claims = np.ones(nodes, np.int32)
    claims[random.choice(nodes, overlapping, replace=False)] = memberships
    node = np.repeat(np.arange(nodes, dtype=np.int32), claims)
    # Consecutive numbers leave every remainder once, so a node's claims add up to its inner degree.
    each, spare = np.divmod(_round((1 - mixing) * degree, random)[node], claims[node])
    inner = each + (np.arange(len(node), dtype=np.int32) % claims[node] < spare)
    order = np.lexsort((random.random(len(node), np.float32), -inner))
    node, inner = node[order], inner[order]

    size = _community_sizes(len(node), sizes, random)
    if len(size) < max(claims.max(), 2 if mixing else 1):
        raise InputError(
            f"{nodes} nodes make too few communities ({len(size)}). Raise --nodes or lower --min-size."
        )
    fitting = np.concatenate([[0], np.cumsum(size)])[np.searchsorted(-size, -inner)]
    community = np.repeat(np.arange(len(size), dtype=np.int32), size)
    labels = np.full((nodes, claims.max()), -1, np.int32)
    place(node, fitting, community, int(random.integers(1 << 62)), labels)

    # The last places can put a node in one community twice.
    keys, claim = np.unique(node.astype(np.int64) * len(size) + community, return_inverse=True)
    node, community = (column.astype(np.int32) for column in np.divmod(keys, len(size)))
    inner = np.minimum(np.bincount(claim, inner), np.bincount(community)[community] - 1).astype(np.int32)
    outer = degree - np.bincount(node, inner).astype(np.int32)
    everyone = Pools(
        np.arange(nodes, dtype=np.int32), np.full(nodes, len(size), np.int32), outer * (mixing > 0)
    )
    plan = _plan([Pools(node, community, inner), everyone], labels)
    return plan, {"node": node, "community": largest_first(community)}


def hierarchy(groups: Sequence[int], size: int, degrees: Sequence[float], seed: int) -> tuple[Stubs, Truth]:
    """Groups of groups. A node has `degrees[d]` edges to nodes with which it shares exactly `d` levels."""
    random = np.random.default_rng(seed)
    nodes = math.prod(groups) * size
    node, place = np.arange(nodes, dtype=np.int32), random.permutation(nodes).astype(np.int32)
    levels = [place // (math.prod(groups[depth:]) * size) for depth in range(len(groups) + 1)]
    pools, first = [], 0
    for level, degree in zip(reversed(levels), reversed(degrees), strict=True):
        pools.append(Pools(node, first + level, _round(np.full(nodes, degree), random)))
        first += int(level.max()) + 1
    scales = {f"scale_{depth}": level for depth, level in enumerate(levels) if depth}
    labels = np.column_stack([level.pool for level in pools[:-1]])
    return _plan(pools, labels), {"node": node, "community": levels[-1], **scales}


def clique_circle(cliques: int, sizes: Sequence[int], seed: int) -> tuple[Stubs, Truth]:
    """Cliques whose sizes repeat `sizes`, each joined to the next by one edge."""
    size = np.resize(np.array(sizes, np.int32), cliques)
    clique = np.repeat(np.arange(cliques, dtype=np.int32), size)
    node = np.random.default_rng(seed).permutation(len(clique)).astype(np.int32)
    ends = np.cumsum(size)
    joint, single = np.arange(cliques, 2 * cliques, dtype=np.int32), np.ones(cliques, np.int32)
    pools = [Pools(node, clique, size[clique] - 1)]
    pools += [Pools(node[places], joint, single) for places in (ends - 1, ends % len(node))]
    label = clique[np.argsort(node)]
    return _plan(pools, label[:, None]), {"node": np.sort(node), "community": largest_first(label)}


def with_weights(plan: Stubs, mixing: float, weight_mixing: float) -> Stubs:
    """Weights of mean 1 that put the share `weight_mixing` of the strength on the last pool's edges."""
    means = np.full(len(plan.bounds) - 1, (1 - weight_mixing) / (1 - mixing) if mixing < 1 else 1.0)
    means[-1] = weight_mixing / mixing if mixing else 1.0
    return plan._replace(mean_weights=means)


def with_direction(plan: Stubs) -> Stubs:
    """As in directed LFR graphs, the in-degrees get the power law's tail, and the out-degrees stay narrow."""
    return plan._replace(pull=np.asarray(np.bincount(plan.members, plan.stubs), float))


def _round(values: NDArray[np.floating], random: Generator) -> Ids:
    """Up or down at random, which keeps the mean."""
    return np.asarray(values + random.random(len(values)), np.int32)


def _community_sizes(places: int, law: PowerLaw, random: Generator) -> Counts:
    """Sizes within the law's bounds that add up to `places`, largest first."""
    least, most = int(law.least), int(law.most)
    fewest = -(-places // most)
    if fewest > places // least:
        raise InputError(
            f"Communities of {least} to {most} nodes cannot add up to {places}. Change --nodes, --min-size "
            "or --max-size."
        )
    sizes = _round(law.draw(places // least, random), random).astype(np.int64).clip(least, most)
    sizes = sizes[: max(int(np.abs(np.cumsum(sizes) - places).argmin()) + 1, fewest)]
    missing = places - int(sizes.sum())
    room = most - sizes if missing > 0 else sizes - least
    changed = np.searchsorted(
        np.cumsum(room), random.choice(room.sum(), abs(missing), replace=False), "right"
    )
    changes: Counts = np.sign(missing) * np.bincount(changed, minlength=len(sizes))
    ordered: Counts = -np.sort(-sizes - changes)
    return ordered


def _plan(pools: Sequence[Pools], labels: Ids) -> Stubs:
    node, pool, stubs = map(np.concatenate, zip(*pools, strict=True))
    order = np.argsort(pool * (np.int64(stubs.max()) + 1) - stubs, kind="stable")
    bounds = np.concatenate([[0], np.cumsum(np.bincount(pool))])
    return Stubs(bounds, node[order], stubs[order], np.ascontiguousarray(labels))
