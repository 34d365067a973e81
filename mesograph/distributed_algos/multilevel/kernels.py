"""The optimiser's inner loops. Indices are cast to unsigned to spare numba's test for negative ones."""

import numpy as np
from numpy import uint64 as at

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids, Singles
from mesograph.distributed_algos.compiled import inline, kernel, prefetch, scramble, weight_at

# A move must gain this share of the node's tie to its community, or rounding could make nodes cycle.
LEAST_GAIN = 1e-9
LOOK_AHEAD = 24


@inline
def turn_of(node: int, seed: int, turns: int) -> int:
    """In which sub-round a node may move. `turns` is a power of two."""
    return scramble(node, seed) & (turns - 1)


@inline
def _transfer(ledger: Floats, mass: Floats, node: int, community: int, sign: float) -> None:
    for side in range(mass.shape[1]):
        ledger[at(community), side + 1] += sign * mass[at(node), side]


@inline
def _score(ledger: Floats, terms: Singles, community: int, outgoing: float, incoming: float) -> float:
    place = at(community)
    expected = outgoing * ledger[place, ledger.shape[1] - 1] + incoming * ledger[place, 1]
    if len(terms):
        return float(terms[place, 0] * ledger[place, 0] - terms[place, 1] * expected + terms[place, 2])
    return float(ledger[place, 0] - expected)


@kernel
def fill_ledger(ledger: Floats, mass: Floats, labels: Ids) -> None:
    """Column 0 of the ledger is scratch; the others total each community's mass, beside it in the cache."""
    for node in range(len(labels)):
        _transfer(ledger, mass, node, labels[node], 1.0)


@kernel
def restore(ledger: Floats, mass: Floats, labels: Ids, frozen: Ids, first: int, last: int) -> None:
    """Take back a block's moves. Masses lie on a grid that makes their sums exact."""
    for node in range(first, last):
        if labels[node] != frozen[node]:
            _transfer(ledger, mass, node, labels[node], -1.0)
            _transfer(ledger, mass, node, frozen[node], 1.0)
            labels[node] = frozen[node]


@kernel
def due_rows(first: int, waiting: Flags, seed: int, turn: int, turns: int, rows: Ids) -> int:
    """List the waiting rows whose turn it is."""
    count = 0
    for row in range(len(waiting)):
        rows[count] = row
        count += waiting[row] & (turn_of(first + row, seed, turns) == turn)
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
    ledger: Floats,
    candidates: Ids,
    woken: Flags,
    within: Ids,
    spare: Counts,
    terms: Singles,
    seed: int,
    turn: int,
    turns: int,
) -> float:
    """Move each of `rows` to its best community, wake its neighbours, and return the gain in quality.

    A community is named after a node, so a node that leaves to be alone takes its own number.
    With `within`, this is Leiden's refinement: only lone nodes move, and only inside that partition.
    With `spare` (how many more nodes each community may lose), no community is made or emptied.
    With `terms`, each community has its own factors for the tie and the expected tie, and a bonus.
    """
    last = first + len(indptr) - 1
    side = mass.shape[1]  # of the ledger's incoming column
    refining = len(within) > 0
    may_leave = not len(spare) and not len(terms)
    gained = 0.0
    for position in range(len(rows)):
        if position + 4 < len(rows):
            prefetch(indices, indptr[at(rows[position + 4])])
            ahead = at(rows[position + 2])
            for entry in range(indptr[ahead], min(indptr[ahead + at(1)], indptr[ahead] + LOOK_AHEAD)):
                prefetch(labels, indices[at(entry)])
        row = rows[position]
        node = first + row
        own = labels[at(node)]
        outgoing, incoming = mass[at(node), 0], mass[at(node), side - 1]
        if refining and (own != node or ledger[at(own), 1] != outgoing or ledger[at(own), side] != incoming):
            continue
        if len(spare) and spare[own] <= 0:
            continue
        begin, end = indptr[at(row)], indptr[at(row + 1)]
        count = 0
        for entry in range(begin, end):
            other = indices[at(entry)]
            community = labels[at(other)]
            tie = ledger[at(community), 0]
            candidates[at(count)] = community
            count += tie == 0.0
            ledger[at(community), 0] = tie + (weight_at(weights, entry) if other != node else 0.0)

        _transfer(ledger, mass, node, own, -1.0)
        outgoing *= resolution / 2
        incoming *= resolution / 2
        staying = _score(ledger, terms, own, outgoing, incoming)
        best, best_score = own, staying + LEAST_GAIN * ledger[at(own), 0]
        if best_score < 0 and may_leave and ledger[at(node), 1] + ledger[at(node), side] == 0:
            best, best_score = node, 0.0
        for index in range(count):
            community = candidates[at(index)]
            place = at(community)
            score = _score(ledger, terms, community, outgoing, incoming)
            ledger[place, 0] = 0.0
            if score > best_score:
                if refining and (
                    within[place] != within[at(node)]
                    # Another block may be moving that part's founder now, which would disconnect it.
                    or (not first <= community < last and turn_of(community, seed, turns) == turn)
                ):
                    continue
                best, best_score = community, score
        _transfer(ledger, mass, node, best, 1.0)
        if best == own:
            continue
        labels[at(node)] = best
        gained += 2 * (best_score - staying)
        if len(spare):
            spare[own] -= 1
        if not refining:
            for entry in range(begin, end):
                other = indices[at(entry)]
                woken[at(other)] |= labels[at(other)] != best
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
) -> None:
    """Add up the rows of each group. `keys` are `group << 32 | row`, sorted, and `slot` starts at −1.

    With `renumber`, columns are mapped to their groups too.
    """
    groups = start = count = 0
    for position in range(len(keys)):
        if position + 6 < len(keys):
            prefetch(indptr, keys[position + 6] & 0xFFFFFFFF)
            soon = indptr[at(keys[position + 3] & 0xFFFFFFFF)]
            prefetch(indices, soon)
            prefetch(weights, soon)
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
            total += weight_at(weights, entry) * (labels[at(indices[at(entry)])] == own)
        inner[row] = total
