"""The optimiser's inner loops. Indices are cast to unsigned to spare numba's test for negative ones."""

import numpy as np
from numpy import uint64 as at

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids, Singles
from mesograph.distributed_algos.compiled import inline, kernel, prefetch, prefetch_ahead, scramble, weight_at

# A move must gain this share of the node's tie to its community, or rounding could make nodes cycle.
LEAST_GAIN = 1e-6
LOOK_AHEAD = 24


@inline
def subround_of(node: int, seed: int, subrounds: int) -> int:
    """In which sub-round a node may move. `subrounds` is a power of two."""
    return scramble(node, seed) & (subrounds - 1)


@inline
def _transfer(totals: Floats, mass: Floats, node: int, source: int, target: int) -> None:
    for side in range(mass.shape[1]):
        totals[at(source), side] -= mass[at(node), side]
        totals[at(target), side] += mass[at(node), side]


@inline
def _score(tie: float, expected: float, terms: Singles, community: int) -> float:
    if len(terms):
        place = at(community)
        return float(terms[place, 0] * tie - terms[place, 1] * expected + terms[place, 2])
    return tie - expected


@kernel
def add_up(totals: Floats, mass: Floats, labels: Ids) -> None:
    for node in range(len(labels)):
        prefetch_ahead(totals, labels, node)
        for side in range(mass.shape[1]):
            totals[at(labels[node]), side] += mass[node, side]


@kernel
def relabel(totals: Floats, mass: Floats, labels: Ids, nodes: Ids, communities: Ids) -> None:
    """Move nodes, and their mass in the communities' totals. Masses lie on a grid that keeps those exact."""
    for index in range(len(nodes)):
        node = nodes[index]
        _transfer(totals, mass, node, labels[at(node)], communities[index])
        labels[at(node)] = communities[index]


@kernel
def close_gaps(labels: Ids, number: Ids) -> None:
    """Renumber in order, in place, if that halves the range: totals then fit the cache. `number` is zeros."""
    for node in range(len(labels)):
        prefetch_ahead(number, labels, node)
        number[at(labels[node])] = 1
    count = 0
    for label in range(len(number)):
        number[label], count = count, count + number[label]
    if 2 * count <= len(number):
        for node in range(len(labels)):
            prefetch_ahead(number, labels, node)
            labels[node] = number[at(labels[node])]


@kernel
def due_rows(first: int, waiting: Flags, seed: int, subround: int, subrounds: int, rows: Ids) -> int:
    """List the waiting rows whose subround it is."""
    count = 0
    for row in range(len(waiting)):
        rows[count] = row
        count += waiting[row] & (subround_of(first + row, seed, subrounds) == subround)
    return count


@kernel
def move_nodes(
    first: int,
    indptr: Counts,
    indices: Ids,
    weights: Singles,
    rows: Ids,
    mass: Floats,
    resolution: float,
    labels: Ids,
    totals: Floats,
    ties: Singles,
    candidates: Ids,
    woken: Flags,
    within: Ids,
    spare: Counts,
    terms: Singles,
    new: int,
    seed: int,
    subround: int,
    subrounds: int,
    gains: Floats,
) -> None:
    """Move each of `rows` to its best community, wake its neighbours, and note the gain in quality.

    Nodes that leave to be alone get the communities from `new` on.
    With `within`, this is Leiden's refinement: only lone nodes move, and only inside that partition. Each
    part then has the number of its founder.
    With `spare` (how many more nodes each community may lose), no community is made or emptied.
    With `terms`, each community has its own factors for the tie and the expected tie, and a bonus.
    """
    last = first + len(indptr) - 1
    side = mass.shape[1] - 1  # the incoming column
    refining = len(within) > 0
    may_leave = not len(spare) and not len(terms)
    for position in range(len(rows)):
        if position + 4 < len(rows):
            prefetch(indices, indptr[at(rows[position + 4])])
            ahead = at(rows[position + 2])
            prefetch(totals, labels[at(first) + ahead])
            for entry in range(indptr[ahead], min(indptr[ahead + at(1)], indptr[ahead] + LOOK_AHEAD)):
                prefetch(labels, indices[at(entry)])
        row = rows[position]
        node = first + row
        own = labels[at(node)]
        outgoing, incoming = mass[at(node), 0], mass[at(node), side]
        others_out, others_in = totals[at(own), 0] - outgoing, totals[at(own), side] - incoming
        alone = others_out + others_in == 0
        # In a young community a node's ties are all alike, so every candidate's total will be read.
        young = others_out <= 3 * outgoing
        if (refining and not (alone and own == node)) or (len(spare) and spare[own] <= 0):
            continue

        # Gathering first lets the scattered reads overlap.
        begin, count = indptr[at(row)], indptr[at(row + 1)] - indptr[at(row)]
        loop = -1
        for index in range(count):
            other = indices[at(begin + index)]
            community = labels[at(other)]
            candidates[at(index)] = community
            loop = index if other == node else loop
            prefetch(ties, community)
            if young:
                prefetch(totals, community)
        for index in range(count):
            if index != loop:
                ties[at(candidates[at(index)])] += np.float32(weight_at(weights, begin + index))

        outgoing *= resolution / 2
        incoming *= resolution / 2
        tie, ties[at(own)] = float(ties[at(own)]), 0
        staying = _score(tie, outgoing * others_in + incoming * others_out, terms, own)
        best, best_score = own, staying + LEAST_GAIN * tie
        if best_score < 0 and may_leave:
            best, best_score = new, 0.0
        least_tie = 0.0 if len(terms) else max(best_score, 0.0)  # a score is at most the tie
        for index in range(count):
            community = candidates[at(index)]
            place = at(community)
            tie, ties[place] = float(ties[place]), 0
            if tie <= least_tie:
                continue
            score = _score(
                tie, outgoing * totals[place, side] + incoming * totals[place, 0], terms, community
            )
            if score <= best_score:
                continue
            if refining and (
                within[place] != within[at(node)]
                # Another block may be moving that part's founder now, which would disconnect it.
                or (not first <= community < last and subround_of(community, seed, subrounds) == subround)
            ):
                continue
            best, best_score = community, score
            least_tie = 0.0 if len(terms) else max(score, 0.0)
        if best == own:
            continue
        _transfer(totals, mass, node, own, best)
        labels[at(node)] = best
        new += best == new
        gains[position] = 2 * (best_score - staying)
        if len(spare):
            spare[own] -= 1
        if not refining:
            for index in range(count):
                woken[at(indices[at(begin + index)])] |= candidates[at(index)] != best


@kernel
def admit_moves(
    nodes: Ids,
    communities: Ids,
    gains: Singles,
    mass: Floats,
    resolution: float,
    prices: Singles,
    labels: Ids,
    unseen: Floats,
    woken: Flags,
) -> float:
    """Make those of a block's moves that still gain after the earlier blocks' moves, and return their gain.

    Otherwise all blocks crowd into a light community at once, and leave it again, without end. `unseen` is
    the mass that each community has gained without this block's knowing, and `prices` may scale its cost.
    """
    side = mass.shape[1] - 1
    gained = 0.0
    admitted = np.empty(len(nodes), np.bool_)
    for index in range(len(nodes)):
        prefetch_ahead(unseen, communities, index)
        prefetch(unseen, labels[at(nodes[min(index + 16, len(nodes) - 1)])])
        node, target = nodes[index], communities[index]
        own = labels[at(node)]
        gain = float(gains[index])
        for community, sign in ((own, 1.0), (target, -1.0)):
            place = at(community)
            expected = mass[at(node), 0] * unseen[place, side] + mass[at(node), side] * unseen[place, 0]
            gain += sign * resolution * expected * (prices[place] if len(prices) else 1.0)
        # In a first sweep, two lone nodes that each joined the other would only swap their numbers.
        swap = (
            own == node and target < len(labels) and unseen[at(target), 0] < 0 and labels[at(target)] == node
        )
        admitted[index] = gain > 0 and not swap
        if admitted[index]:
            gained += gain
        else:
            _transfer(unseen, mass, node, target, own)
            woken[at(node)] = True
    for index in range(len(nodes)):
        node = nodes[index]
        _transfer(unseen, mass, node, labels[at(node)], communities[index])
        if admitted[index]:
            labels[at(node)] = communities[index]
    return gained


@kernel
def merge_rows(
    indptr: Counts,
    indices: Ids,
    weights: Singles,
    keys: Counts,
    renumber: Ids,
    slot: Ids,
    sums: Floats,
    merged_indptr: Counts,
    merged_indices: Ids,
    merged_weights: Singles,
    loops: Singles,
) -> None:
    """Add up the rows of each group. `keys` are `group << 32 | row`, sorted, and `slot` starts at −1.

    With `renumber`, columns are mapped to their groups too.
    """
    groups = start = count = 0
    for position in range(len(keys)):
        if position + 9 < len(keys):
            prefetch(indptr, keys[position + 9] & 0xFFFFFFFF)
            soon = indptr[at(keys[position + 6] & 0xFFFFFFFF)]
            for ahead in (soon, soon + 15):
                prefetch(indices, ahead)
                prefetch(weights, ahead if len(weights) else 0)
            if len(renumber):
                ahead = keys[position + 3] & 0xFFFFFFFF
                for entry in range(indptr[ahead], min(indptr[ahead + 1], indptr[ahead] + LOOK_AHEAD)):
                    prefetch(renumber, indices[at(entry)])
                ahead = keys[position + 1] & 0xFFFFFFFF
                for entry in range(indptr[ahead], min(indptr[ahead + 1], indptr[ahead] + LOOK_AHEAD)):
                    prefetch(slot, renumber[at(indices[at(entry)])])
        row = keys[position] & 0xFFFFFFFF
        for entry in range(indptr[at(row)], indptr[at(row + 1)]):
            column = renumber[at(indices[at(entry)])] if len(renumber) else indices[at(entry)]
            place = slot[at(column)]
            new = place < start
            place = np.int32(count) if new else place
            slot[at(column)] = place
            merged_indices[at(place)] = column
            sums[at(place - start)] += weight_at(weights, entry)
            count += new
        if position + 1 == len(keys) or keys[position + 1] >> 32 != keys[position] >> 32:
            for offset in range(count - start):
                merged_weights[at(start + offset)] = sums[offset]
                sums[offset] = 0.0
            own = slot[at(keys[position] >> 32)]
            loops[groups] = merged_weights[at(own)] if own >= start else 0
            groups += 1
            merged_indptr[groups] = start = count


@kernel
def inner_weights(
    first: int, indptr: Counts, indices: Ids, weights: Singles, labels: Ids, inner: Floats
) -> None:
    """Each row's weight to its own community, its loop included."""
    for row in range(len(indptr) - 1):
        own = labels[first + row]
        total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            prefetch_ahead(labels, indices, entry)
            total += weight_at(weights, entry) * (labels[at(indices[at(entry)])] == own)
        inner[row] = total
