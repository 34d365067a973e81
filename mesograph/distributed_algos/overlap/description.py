"""Comparing two covers of one graph by their description lengths under the membership model, in nats."""

import math
from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags
from mesograph.distributed_algos.overlap.assignment import Assignment, assign_by_nodes
from mesograph.distributed_algos.overlap.cover import Cover
from mesograph.distributed_algos.overlap.ends import Ends, Links
from mesograph.distributed_algos.overlap.membership import Model, Nodes, evidence, link_strengths
from mesograph.engine.runner import Held, Runner

DENSEST = 0.75


def saving(links: Links, old: Model, new: Model, counted: Flags, runner: Runner) -> float:
    """How much shorter `new` makes the description of the `counted` nodes and their links."""
    nodes = Nodes(link_strengths(links, runner), counted)
    gain = _likelihood(links, new, nodes, runner) - _likelihood(links, old, nodes, runner)
    sizes = _sizes(old.cover, counted).astype(float)
    pairs = (sizes * (sizes - 1)).sum() * (1 + links.directed)
    density = (1 - old.chance) * links.degrees[counted].sum() / max(pairs, 1)
    # A pair is linked at most once, so counts in a dense community vary less than Poisson's.
    return float(gain / (1 - min(density, DENSEST))) - _cost(new.cover, counted) + _cost(old.cover, counted)


def _likelihood(links: Links, model: Model, nodes: Nodes, runner: Runner) -> float:
    """With equal shares, since the description does not give them."""
    even = model.cover._replace(share=1 / np.repeat(model.cover.counts, model.cover.counts))
    assignments = assign_by_nodes(links, even, evidence(model._replace(cover=even), nodes).lift, runner)
    task = partial(_block_likelihood, model.chance, runner.share(nodes.counted))
    return sum(runner.map(task, links.ends, assignments))


def _block_likelihood(
    chance: float, counted: Held[Flags], block: Held[Ends], held: Held[Assignment]
) -> float:
    ends = block.get()
    by_chance = held.get().chance[ends.leaves & counted.get()[ends.far]]
    return float(np.log(chance / by_chance.astype(float).clip(min=1e-30)).sum())


def _cost(cover: Cover, counted: Flags) -> float:
    """Each node's number of memberships, the communities' names in any order, and the communities' sizes."""
    sizes, counts = _sizes(cover, counted), np.bincount(cover.counts[counted])
    orders = sum(nodes * math.lgamma(count + 1) for count, nodes in enumerate(counts.tolist()))
    return _entropy(counts) + _entropy(sizes) - orders + int(np.count_nonzero(sizes)) * math.log(counts.sum())


def _sizes(cover: Cover, counted: Flags) -> Counts:
    return np.bincount(cover.community[counted[cover.node]])


def _entropy(counts: Counts) -> float:
    seen = counts[counts > 0]
    return float(-(seen * np.log(seen / seen.sum())).sum())
