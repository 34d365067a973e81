"""The arithmetic of one EM sweep over a block's squares.

Every end has a few slots, each with a community (−1 in the unused ones, which come last) and its values.
Values have one plane on an undirected graph. On a directed one they have two: for entering and for leaving
ends, or for θ and δ.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids, Singles
from mesograph.distributed_algos.compiled import inline, kernel

LANES = 8
FLOOR = 1e-6  # θ and δ stay between these, and those that are not stored are at the floor
CEILING = 1 - 1e-3
FLOOR_LOGIT = float(np.log(FLOOR / (1 - FLOOR)))


@intrinsic  # type: ignore[untyped-decorator]
def _add_scaled(_typing: Any, target: Any, at: Any, source: Any, start: Any, factor: Any) -> Any:
    """`target[at:][:LANES] += factor * source[start:][:LANES]`. Most rows are too short for LLVM's loops."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), LANES)
        to, of = (
            builder.bitcast(
                builder.gep(context.make_array(kind)(context, builder, array).data, [index]),
                vector.as_pointer(),
            )
            for kind, array, index in ((target, *arguments[:2]), (source, *arguments[2:4]))
        )
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        first = builder.insert_element(ir.Constant(vector, None), arguments[4], ir.IntType(32)(0))
        scaled = builder.fmul(builder.shuffle_vector(first, first, zeros), builder.load(of, align=4))
        builder.store(builder.fadd(builder.load(to, align=4), scaled), to, align=4)
        return context.get_dummy_value()

    return numba.void(target, numba.int64, source, numba.int64, numba.float32), generate


@inline
def _multiply(
    values: Singles,
    at: int,
    first: int,
    side: int,
    community: Ids,
    amounts: Singles,
    place: Ids,
    local: Ids,
    table: Singles,
) -> int:
    """Multiplies one square by the ends' amounts. `table` gets a padded row for each plane of each
    community met; `local` lists those, and `place` finds them. Returns how many there are."""
    planes, stride, met = amounts.shape[2], -(-side // LANES) * LANES, 0
    for row in range(side):
        end = np.uint64(first + row)
        for slot in range(community.shape[1]):
            if community[end, slot] < 0:
                break
            label = np.uint32(community[end, slot])
            if place[label] < 0:
                place[label], local[met] = met, label
                met += 1
            for plane in range(planes):
                amount = amounts[end, slot, plane]
                if amount != 0:
                    to = (place[label] * planes + plane) * stride
                    for column in range(0, stride, LANES):
                        _add_scaled(table, to + column, values, at + row * side + column, amount)
    return met


@inline
def _forget(met: int, used: int, place: Ids, local: Ids, table: Singles) -> None:
    for index in range(met):
        place[np.uint32(local[index])] = -1
    for index in range(used):
        table[index] = 0


@inline
def _offer(
    label: int, forward: float, backward: float, count: int, end: int, to: Ids, masses: Singles
) -> int:
    """Keeps an end's heaviest communities in order, with ties to the lowest. Returns how many it has."""
    slots, last = to.shape[1], masses.shape[2] - 1
    mass, slot = forward + backward, count
    while slot > 0:
        above = masses[end, slot - 1, 0] + masses[end, slot - 1, last]
        if above > mass or (above == mass and to[end, slot - 1] < label):
            break
        if slot < slots:
            to[end, slot] = to[end, slot - 1]
            masses[end, slot, 0], masses[end, slot, last] = (
                masses[end, slot - 1, 0],
                masses[end, slot - 1, last],
            )
        slot -= 1
    if slot < slots:
        to[end, slot], masses[end, slot, 0], masses[end, slot, last] = label, forward, backward
    return min(count + 1, slots)


@kernel
def tally(
    starts: Counts,
    values: Singles,
    leaves: Flags,
    community: Ids,
    shares: Singles,
    place: Ids,
    local: Ids,
    table: Singles,
    heaviest: Ids,
    masses: Singles,
) -> None:
    """One node's part of the numerators of Eq. 6, for the communities that weigh most at each end."""
    planes, at = shares.shape[2], 0
    for square in range(len(starts) - 1):
        first, side = starts[square], starts[square + 1] - starts[square]
        stride = -(-side // LANES) * LANES
        met = _multiply(values, at, first, side, community, shares, place, local, table)
        for row in range(side):
            end, count = np.uint64(first + row), 0
            for index in range(met):
                cell = np.uint64(index * planes * stride + row)
                forward = backward = table[cell]
                if planes == 2:
                    entering, leaving = forward, table[cell + np.uint64(stride)]
                    forward = entering + leaving if leaves[end] else entering
                    backward = leaving if leaves[end] else entering + leaving
                count = _offer(local[index], forward, backward, count, end, heaviest, masses)
        _forget(met, met * planes * stride, place, local, table)
        at += side * side


@kernel
def estimate(
    leaves: Flags,
    mine: Ids,
    my_masses: Singles,
    theirs: Ids,
    their_masses: Singles,
    inverse_sizes: Floats,
    community: Ids,
    masses: Singles,
) -> None:
    """Eq. 6: adds the two ends' tallies, and leaves θ and δ in `masses`. Twins get the same slots."""
    slots, last = mine.shape[1], masses.shape[2] - 1
    for end in range(len(leaves)):
        count = matched = 0
        for slot in range(slots):
            if mine[end, slot] < 0:
                break
            forward, backward = my_masses[end, slot, 0], my_masses[end, slot, last]
            for other in range(slots):
                if theirs[end, other] == mine[end, slot]:
                    forward += their_masses[end, other, 0]
                    backward += their_masses[end, other, last]
                    matched |= 1 << other
            count = _offer(mine[end, slot], forward, backward, count, end, community, masses)
        for other in range(slots):
            if theirs[end, other] < 0:
                break
            if not matched >> other & 1:
                forward, backward = their_masses[end, other, 0], their_masses[end, other, last]
                count = _offer(theirs[end, other], forward, backward, count, end, community, masses)
        for slot in range(count):
            for plane in range(last + 1):
                chance = masses[end, slot, plane] * inverse_sizes[np.uint32(community[end, slot])]
                masses[end, slot, plane] = min(max(chance, FLOOR), CEILING)


@kernel
def score(
    starts: Counts,
    values: Singles,
    leaves: Flags,
    community: Ids,
    gains: Singles,
    place: Ids,
    local: Ids,
    table: Singles,
    scores: Singles,
) -> None:
    """One node's part of each candidate's `Σ_j W_ij logit θ_kj + W_ji logit δ_kj`, above the floor's."""
    planes, at = gains.shape[2], 0
    for square in range(len(starts) - 1):
        first, side = starts[square], starts[square + 1] - starts[square]
        stride = -(-side // LANES) * LANES
        met = _multiply(values, at, first, side, community, gains, place, local, table)
        for row in range(side):
            end = np.uint64(first + row)
            plane = 1 if planes == 2 and leaves[end] else 0
            for slot in range(community.shape[1]):
                if community[end, slot] < 0:
                    break
                index = place[np.uint32(community[end, slot])]
                scores[end, slot] = table[np.uint64((index * planes + plane) * stride + row)]
        _forget(met, met * planes * stride, place, local, table)
        at += side * side


@kernel
def weigh(leaves: Flags, community: Ids, chances: Singles, absent: Floats) -> None:
    """Turns θ and δ into what a partner that enters, or leaves, gains by them. Sums each `ln(1 − θ)`."""
    last = chances.shape[2] - 1
    for end in range(len(leaves)):
        for slot in range(community.shape[1]):
            if community[end, slot] < 0:
                break
            forward = chances[end, slot, 0]
            ahead = behind = np.log(forward / (np.float32(1) - forward)) - np.float32(FLOOR_LOGIT)
            backward = chances[end, slot, last]
            if last:
                behind = np.log(backward / (np.float32(1) - backward)) - np.float32(FLOOR_LOGIT)
            if leaves[end]:
                neither = (1.0 - forward) * (1.0 - backward) / (1 - FLOOR) ** 2
                absent[np.uint32(community[end, slot])] += np.log(neither)
            chances[end, slot, 0] = ahead if last and leaves[end] else ahead + behind
            chances[end, slot, last] = behind if last and not leaves[end] else ahead + behind


@kernel
def normalise(
    leaves: Flags,
    candidates: Ids,
    mine: Singles,
    theirs: Singles,
    priors: Floats,
    negligible: float,
    community: Ids,
    shares: Singles,
    sizes: Floats,
) -> float:
    """Eq. 7 for each link, without its negligible shares, the likeliest first. Returns the log-likelihood."""
    slots, likelihood = candidates.shape[1], 0.0
    odds = np.empty(slots)
    faint = np.log(negligible)
    for end in range(len(leaves)):
        count, best = 0, -np.inf
        while count < slots and candidates[end, count] >= 0:
            odds[count] = priors[np.uint32(candidates[end, count])] + (mine[end, count] + theirs[end, count])
            best = max(best, odds[count])
            count += 1
        total = 0.0
        for slot in range(count):
            below = odds[slot] - best
            odds[slot] = 1.0 if below == 0 else np.exp(below) if below >= faint else -1.0
            total += max(odds[slot], 0.0)
        kept = 0
        for slot in range(count):
            if odds[slot] >= 0:
                share = np.float32(odds[slot] / total)
                kept = _offer(candidates[end, slot], share, share, kept, end, community, shares)
                if leaves[end]:
                    sizes[np.uint32(candidates[end, slot])] += odds[slot] / total
        if leaves[end]:
            likelihood += best if total == 1 else best + np.log(total)
    return likelihood
