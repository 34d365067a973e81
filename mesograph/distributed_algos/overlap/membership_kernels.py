"""Each node's most probable set of communities, given its neighbours'. Scores are logarithms, over chance."""

import math

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids
from mesograph.distributed_algos.compiled import inline, kernel, prefetch, weight_at

FEW = 8  # a node that would take more communities is a hub
PATIENCE = 2  # candidates that a node turns down before it stops looking
UNEVEN = 0.1  # the prior probability that a node's shares are anything at all, rather than equal


@inline
def lift_in(indptr: Counts, community: Ids, lift: Floats, node: int, label: int) -> float:
    for entry in range(indptr[np.uint32(node)], indptr[np.uint32(node + 1)]):
        if community[np.uint64(entry)] == label:
            return float(lift[np.uint64(entry)])
    return 0.0


@inline
def _for_unevenness(explained: Floats, first: int, count: int, scale: float, newest: float) -> float:
    """What a node gains by not having to divide itself equally among `count` communities and one more.

    They explain `scale` times `explained[first:]` of its links, and `newest`.
    """
    total, ways = newest, math.lgamma(newest + 1) + math.lgamma(count + 1.0)
    for index in range(first, first + count):
        total += scale * explained[index]
        ways += math.lgamma(scale * explained[index] + 1)
    gain = ways - math.lgamma(total + count + 1) + total * math.log(count + 1.0)
    return max(gain + math.log(UNEVEN), 0.0)


@kernel
def choose(
    first: int,
    offsets: Counts,
    far: Ids,
    weights: Floats,
    indptr: Counts,
    community: Ids,
    lift: Floats,
    log_lift: Floats,
    name_cost: Floats,
    count_cost: Floats,
    log_chance: float,
    most: int,
    support: Floats,  # for each community, the score of the node's being in it alone
    met: Ids,
    lifts: Floats,  # at each end: of the communities taken so far, and of the one on trial
    chosen_indptr: Counts,
    chosen: Ids,
    shares: Floats,
    by_chance: Floats,
    hubs: Flags,
) -> None:
    """Takes communities, best supported first, while they pay. The prior on the count then picks how many.

    A hub stays as it is, unless `most` lets it take them all, and they explain its links better than chance.
    """
    for row in range(len(offsets) - 1):
        start, degree, out = offsets[row], offsets[row + 1] - offsets[row], chosen_indptr[row]
        candidates = 0
        for end in range(start, start + degree):
            prefetch(indptr, far[min(end + 16, len(far) - 1)])
            ahead = indptr[far[min(end + 8, len(far) - 1)]]
            prefetch(community, ahead)
            prefetch(lift, ahead)
            prefetch(log_lift, ahead)
            lifts[0, end - start] = 0
            for entry in range(indptr[far[end]], indptr[far[end] + 1]):
                label = community[entry]
                if support[label] == 0:
                    met[candidates] = label
                    candidates += 1
                support[label] += weight_at(weights, end) * log_lift[entry] + 1e-300

        taken = count = refused = 0
        paid, score, best, explained = 0.0, -np.inf, -np.inf, 0.0
        while candidates and refused < PATIENCE and taken < min(degree, most):
            pick = 0
            for index in range(1, candidates):
                if support[met[index]] - name_cost[met[index]] > support[met[pick]] - name_cost[met[pick]]:
                    pick = index
            label = met[pick]
            likelihood, support[label] = support[label], 0
            candidates -= 1
            met[pick] = met[candidates]
            cost = name_cost[label] - math.log(taken + 1.0)  # a set can be named in any order
            if taken and likelihood < cost:
                break  # it cannot add more than it explains alone
            older = newest = together = 0.0
            for end in range(degree):
                lifts[1, end] = lift_in(indptr, community, lift, far[start + end], label)
                both, weight = lifts[0, end] + lifts[1, end], weight_at(weights, start + end)
                older += weight * lifts[0, end] / (taken + 1 + both)
                newest += weight * lifts[1, end] / (taken + 1 + both)
                if taken and both > 0:
                    together += weight * math.log(1 + both / (taken + 1))
            scale = older / explained if explained > 0 else 0.0
            if taken:
                likelihood = together + _for_unevenness(shares, out, taken, scale, newest)
            if likelihood - paid - cost <= score:
                refused += 1
                continue
            for index in range(out, out + taken):
                shares[index] *= scale
            for end in range(degree):
                lifts[0, end] += lifts[1, end]
            chosen[out + taken], shares[out + taken] = label, newest
            taken, paid, explained = taken + 1, paid + cost, older + newest
            score = likelihood - paid
            if score - count_cost[taken] > best:
                count, best = taken, score - count_cost[taken]
        for index in range(candidates):
            support[met[index]] = 0

        for end in range(degree):
            for index in range(out + count, out + taken):
                lifts[0, end] -= lift_in(indptr, community, lift, far[start + end], chosen[index])
            lifts[1, end] = weight_at(weights, start + end) / (count + max(lifts[0, end], 0.0))
            by_chance[row] += lifts[1, end] * count / degree
        hubs[row] = taken > FEW
        if not count or (hubs[row] and (most == FEW + 1 or score + degree * log_chance <= 0)):
            chosen[out], count = community[indptr[first + row]], 1
        total = 0.0
        for index in range(out, out + count):
            shares[index] = 1e-12
            for end in range(degree if count > 1 else 0):
                shares[index] += lifts[1, end] * lift_in(
                    indptr, community, lift, far[start + end], chosen[index]
                )
            total += shares[index]
        for index in range(out, out + count):
            shares[index] /= total
        chosen_indptr[row + 1] = out + count
