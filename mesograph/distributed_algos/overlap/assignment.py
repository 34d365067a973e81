"""One community for each link."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Floats, Ids, Singles
from mesograph.distributed_algos.compiled import kernel, prefetch
from mesograph.distributed_algos.overlap.cover import Cover
from mesograph.distributed_algos.overlap.em import Slots
from mesograph.distributed_algos.overlap.ends import Ends, Links
from mesograph.distributed_algos.overlap.membership_kernels import lift_in
from mesograph.engine.runner import Derived, Held, Runner, hold


class Assignment(NamedTuple):
    """For each end of a block, and the same at its twin."""

    community: Ids
    probability: Singles  # of that community, if the link is not there by chance
    chance: Singles  # the probability that it is


def assign_by_nodes(links: Links, cover: Cover, lift: Floats, runner: Runner) -> list[Held[Assignment]]:
    """The likeliest community that a link's nodes share.

    If there is none, each node's shares get half, and the link follows the node with more links. Few
    communities then meet at a hub, which keeps the coupling sparse.
    """
    return runner.map(partial(_by_nodes, runner.share((cover, lift, links.degrees))), links.ends)


def assign_by_mixture(
    shares: list[Held[Slots]], number: Ids, otherwise: list[Held[Assignment]], runner: Runner
) -> list[Held[Assignment]]:
    """The community with the largest γ, by its `number`. Where that is −1, the assignment `otherwise`."""
    return runner.map(partial(_by_mixture, runner.share(number)), shares, otherwise)


def regrouped(
    assignments: list[Held[Assignment]], parent: Ids, probability: Floats, runner: Runner
) -> list[Held[Assignment]]:
    """Each link follows its community into the `parent`, with the whole community's probability."""
    shared = runner.share((parent, probability.astype(np.float32)))
    return [Derived(_regrouped, shared, each) for each in assignments]


def link_counts(links: Links, assignments: list[Held[Assignment]], count: int, runner: Runner) -> Counts:
    counts: Counts = np.sum(runner.map(partial(_link_counts, count), links.ends, assignments), axis=0)
    return counts


def _link_counts(count: int, ends: Held[Ends], assignment: Held[Assignment]) -> Counts:
    return np.bincount(assignment.get().community[ends.get().leaves], minlength=count)


def _regrouped(shared: Held[tuple[Ids, Singles]], held: Held[Assignment]) -> Assignment:
    (parent, probability), fine = shared.get(), held.get()
    return Assignment(parent[fine.community], probability[fine.community], fine.chance)


def _by_mixture(number: Held[Ids], shares: Held[Slots], otherwise: Held[Assignment]) -> Held[Assignment]:
    slots, other = shares.get(), otherwise.get()
    community = number.get()[slots.community[:, 0]]
    kept = community >= 0
    probability = np.where(kept, slots.values[:, 0, 0], other.probability)
    return hold(
        Assignment(np.where(kept, community, other.community), probability, np.zeros_like(probability))
    )


def _by_nodes(shared: Held[tuple[Cover, Floats, Ids]], block: Held[Ends]) -> Held[Assignment]:
    (cover, lift, degrees), ends = shared.get(), block.get()
    assignment = Assignment(np.empty_like(ends.far), *np.empty((2, len(ends.far)), np.float32))
    _assign(ends.near, ends.far, *cover, lift, degrees, *assignment)
    return hold(assignment)


@kernel
def _assign(
    near: Ids,
    far: Ids,
    indptr: Counts,
    communities: Ids,
    share: Floats,
    lift: Floats,
    degrees: Ids,
    community: Ids,
    probability: Singles,
    chance: Singles,
) -> None:
    for end in range(len(near)):
        prefetch(indptr, far[min(end + 16, len(far) - 1)])
        ahead = indptr[far[min(end + 8, len(far) - 1)]]
        prefetch(communities, ahead)
        prefetch(share, ahead)
        prefetch(lift, ahead)
        low, high = min(near[end], far[end]), max(near[end], far[end])
        best, most, total = indptr[low], 0.0, 0.0
        for entry in range(indptr[low], indptr[low + 1]):
            rate = share[entry] * lift_in(indptr, communities, lift, high, communities[entry])
            total += rate
            if rate > most:
                best, most = entry, rate
        if total == 0:
            busier = low if degrees[low] >= degrees[high] else high
            best = indptr[busier]
            for entry in range(indptr[busier], indptr[busier + 1]):
                best = entry if share[entry] > share[best] else best
        community[end], chance[end] = communities[best], 1 / (1 + total)
        probability[end] = most / total if total > 0 else share[best] / 2
