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

SLOTS = 4  # at most
VECTOR_WIDTH = 8
FLOOR = 1e-6  # θ and δ stay between these, and those that are not stored are at the floor
CEILING = 1 - 1e-3
FLOOR_ODDS = FLOOR / (1 - FLOOR)

Top = tuple[int, int, int, int]  # a key for each slot, largest first
NOTHING: Top = (-1, -1, -1, -1)
INDEX = 0x7FFFFFFF  # the bits of a key that hold an index


@intrinsic  # type: ignore[untyped-decorator]
def _add_scaled(_typing: Any, target: Any, at: Any, source: Any, start: Any, factor: Any) -> Any:
    """Adds `factor` times one vector of `source` to `target`. Most rows are too short for LLVM's loops."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), VECTOR_WIDTH)
        to, of = (
            builder.bitcast(
                builder.gep(context.make_array(kind)(context, builder, array).data, [index]),
                vector.as_pointer(),
            )
            for kind, array, index in ((target, *arguments[:2]), (source, *arguments[2:4]))
        )
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), VECTOR_WIDTH), None)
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
    whole: Singles,
) -> int:
    """Multiplies one square, unfolded into `whole`, by the ends' amounts. `table` gets a padded row for each
    plane of each community met; `local` lists those, and `place` finds them. Returns how many there are."""
    planes, stride, met = amounts.shape[2], -(-side // VECTOR_WIDTH) * VECTOR_WIDTH, 0
    for row in range(side):
        whole[np.uint64(row * side + row)] = 0
        for column in range(row):
            value = values[np.uint64(at + column)]
            whole[np.uint64(row * side + column)] = whole[np.uint64(column * side + row)] = value
        at += row
    for row in range(side):
        end = np.uint64(first + row)
        for slot in range(community.shape[1]):
            if community[end, slot] < 0:
                break
            label = np.uint32(community[end, slot])
            new = place[label] < 0
            index = met if new else place[label]
            place[label], local[np.uint64(met)] = index, label
            met += new
            for plane in range(planes):
                amount = amounts[end, slot, plane]
                if amount != 0:
                    to = (index * planes + plane) * stride
                    for column in range(0, stride, VECTOR_WIDTH):
                        _add_scaled(table, to + column, whole, row * side + column, amount)
    return met


@inline
def _forget(met: int, used: int, place: Ids, local: Ids, table: Singles) -> None:
    for index in range(met):
        place[np.uint32(local[index])] = -1
    for index in range(used):
        table[index] = 0


@inline
def _key(mass: float, index: int) -> int:
    """Orders by mass, then by lowest index. Floats that are not negative order as their bits do."""
    return np.int64(np.float32(mass).view(np.int32)) << 32 | (INDEX - index)  # type: ignore[return-value]


@inline
def _ranked(top: Top, key: int) -> Top:
    """The largest keys with one more offered. Branches here would mostly be mispredicted."""
    first, second, third, fourth = top
    return (
        max(first, key),
        max(second, min(first, key)),
        max(third, min(second, key)),
        max(fourth, min(third, key)),
    )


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
    whole: Singles,
    heaviest: Ids,
    masses: Singles,
) -> None:
    """One node's part of the numerators of Eq. 6, for the communities that weigh most at each end."""
    planes, at = shares.shape[2], 0
    for square in range(len(starts) - 1):
        first, side = starts[square], starts[square + 1] - starts[square]
        stride = -(-side // VECTOR_WIDTH) * VECTOR_WIDTH
        met = _multiply(values, at, first, side, community, shares, place, local, table, whole)
        last = (planes - 1) * stride
        for row in range(side):
            end, top = np.uint64(first + row), NOTHING
            for index in range(met):
                cell = index * planes * stride + row
                top = _ranked(top, _key(table[np.uint64(cell)] + table[np.uint64(cell + last)], index))
            for slot in range(min(met, heaviest.shape[1])):
                index = INDEX - (top[slot] & INDEX)
                cell = index * planes * stride + row
                entering, leaving = table[np.uint64(cell)], table[np.uint64(cell + last)]
                heaviest[end, slot], masses[end, slot, 0] = local[np.uint64(index)], entering
                if planes == 2:
                    masses[end, slot, 0] = entering + leaving if leaves[end] else entering
                    masses[end, slot, 1] = leaving if leaves[end] else entering + leaving
        _forget(met, met * planes * stride, place, local, table)
        at += side * (side - 1) // 2


@inline
def _mass_of(label: np.int32, end: int, plane: int, labels: Ids, masses: Singles) -> np.float32:
    mass = np.float32(0)
    for slot in range(labels.shape[1]):
        mass += np.float32(labels[end, slot] == label) * masses[end, slot, plane]
    return mass


@kernel
def estimate(
    mine: Ids,
    my_masses: Singles,
    theirs: Ids,
    their_masses: Singles,
    inverse_sizes: Floats,
    misses: Floats,
    community: Ids,
    odds: Singles,
) -> None:
    """Eq. 6: adds the two ends' tallies, so that twins get the same slots, and gives the odds of θ and δ.

    For each community, `misses` multiplies up `(1 − θ)(1 − δ)`, as a factor and a logarithm. Both are
    relative to the floor.
    """
    slots, last = mine.shape[1], odds.shape[2] - 1
    for end in range(len(mine)):
        top = NOTHING
        for slot in range(slots):
            label = mine[end, slot]
            mass = my_masses[end, slot, 0] + _mass_of(label, end, 0, theirs, their_masses)
            if last:
                mass += my_masses[end, slot, 1] + _mass_of(label, end, 1, theirs, their_masses)
            top = _ranked(top, _key(mass, label) | label >> 31)
            label, repeated = theirs[end, slot], False
            for other in range(slots):
                repeated |= mine[end, other] == label
            mass = their_masses[end, slot, 0] + (their_masses[end, slot, 1] if last else np.float32(0))
            top = _ranked(top, _key(mass, label) | label >> 31 | -np.int64(repeated))
        for slot in range(slots):
            key = top[slot]
            label, known = np.int32(INDEX - (key & INDEX)), key >= 0
            forward = backward = np.int32(max(key, 0) >> 32).view(np.float32)
            if last:
                forward = _mass_of(label, end, 0, mine, my_masses) + _mass_of(
                    label, end, 0, theirs, their_masses
                )
                backward = _mass_of(label, end, 1, mine, my_masses) + _mass_of(
                    label, end, 1, theirs, their_masses
                )
            at = np.uint32(label)  # 0 for an unused slot, which stays at the floor
            theta = min(max(forward * inverse_sizes[at] * known, FLOOR), CEILING)
            delta = min(max(backward * inverse_sizes[at] * known, FLOOR), CEILING)
            community[end, slot] = label if known else -1
            odds[end, slot, 0] = np.float32(theta * (1 / FLOOR_ODDS)) / np.float32(1 - theta)
            if last:
                odds[end, slot, 1] = np.float32(delta * (1 / FLOOR_ODDS)) / np.float32(1 - delta)
            misses[at, 0] *= (1 - theta) * (1 - delta) * (1 - FLOOR) ** -2
            if misses[at, 0] < 1e-200:
                misses[at, 0], misses[at, 1] = 1.0, misses[at, 1] + np.log(misses[at, 0])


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
    whole: Singles,
    scores: Singles,
) -> None:
    """One node's part of each candidate's `Σ_j W_ij logit θ_kj + W_ji logit δ_kj`, above the floor's."""
    planes, at = gains.shape[2], 0
    for square in range(len(starts) - 1):
        first, side = starts[square], starts[square + 1] - starts[square]
        stride = -(-side // VECTOR_WIDTH) * VECTOR_WIDTH
        met = _multiply(values, at, first, side, community, gains, place, local, table, whole)
        for row in range(side):
            end = np.uint64(first + row)
            plane = 1 if planes == 2 and leaves[end] else 0
            for slot in range(community.shape[1]):
                if community[end, slot] < 0:
                    break
                index = place[np.uint32(community[end, slot])]
                scores[end, slot] = table[np.uint64((index * planes + plane) * stride + row)]
        _forget(met, met * planes * stride, place, local, table)
        at += side * (side - 1) // 2


@kernel
def normalise(
    leaves: Flags,
    candidates: Ids,
    mine: Singles,
    theirs: Singles,
    priors: Floats,
    faint: float,
    odds: Floats,
    community: Ids,
    shares: Singles,
    sizes: Floats,
) -> float:
    """Eq. 7 for each link, the likeliest first, down to `faint` below it. Returns the log-likelihood."""
    likelihood, slots = 0.0, candidates.shape[1]
    for end in range(len(leaves)):
        best, likeliest = -np.inf, 0
        for slot in range(slots):
            label = candidates[end, slot]
            odds[slot] = priors[np.uint32(max(label, 0))] + (mine[end, slot] + theirs[end, slot])
            odds[slot] = odds[slot] if label >= 0 else -np.inf
            likeliest, best = slot if odds[slot] > best else likeliest, max(best, odds[slot])
        community[end, 0], shares[end, 0, 0] = candidates[end, likeliest], 1
        odds[likeliest] = -np.inf
        kept, total = 1, 1.0
        for slot in range(slots):
            if odds[slot] - best > faint:
                community[end, kept], shares[end, kept, 0] = candidates[end, slot], np.exp(odds[slot] - best)
                total += shares[end, kept, 0]
                kept += 1
        for slot in range(kept):
            shares[end, slot, 0] /= total
            sizes[np.uint32(community[end, slot])] += leaves[end] * shares[end, slot, 0]
        likelihood += leaves[end] * (best if kept == 1 else best + np.log(total))
    return likelihood
