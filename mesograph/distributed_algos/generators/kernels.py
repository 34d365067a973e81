"""The loops of the generators."""

from mesograph.distributed_algos.arrays import Counts, Ids
from mesograph.distributed_algos.compiled import inline, kernel, scramble

PLACING_TRIES = 32
PAIRING_TRIES = 32  # for each stub


@kernel
def place(nodes: Ids, fitting: Counts, places: Ids, seed: int, labels: Ids) -> None:
    """Give claim `i`, of `nodes[i]`, a free place among the first `fitting[i]`, or else the next free one.

    A place is the number of its community. `places` ends in the claims' order, and `labels` gets each node's.
    """
    for claim in range(len(nodes)):
        mine = labels[nodes[claim]]
        chosen = claim
        column = 0
        for attempt in range(PLACING_TRIES):
            chosen = claim + scramble(claim * PLACING_TRIES + attempt, seed) % max(fitting[claim] - claim, 1)
            column = 0
            repeated = False
            while mine[column] >= 0:
                repeated |= mine[column] == places[chosen]
                column += 1
            if not repeated:
                break
        places[claim], places[chosen] = places[chosen], places[claim]
        mine[column] = places[claim]


@inline
def _may_join(labels: Ids, half: Ids, pool: int, one: int, other: int) -> bool:
    """Two nodes meet only in the first pool that they share, so no other cell can repeat their edge."""
    if one == other or half[one] * half[other] > 0:
        return False
    for mine in range(labels.shape[1]):
        if 0 <= labels[one, mine] < pool:
            for theirs in range(labels.shape[1]):
                if labels[one, mine] == labels[other, theirs]:
                    return False
    return True


@inline
def _pair_stubs(
    labels: Ids, half: Ids, pool: int, need: Ids, seed: int, stubs: Ids, met: Ids, edges: Ids
) -> int:
    """The configuration model without repeats. Each node in turn draws all its partners, hubs first."""
    live = count = draws = 0
    for node in range(len(need)):
        met[node] = -1
        for _ in range(need[node]):
            stubs[live] = node
            live += 1
    for node in range(len(need)):
        untried = live
        # Where hardly any partner is allowed, trying them all for every node would take quadratic time.
        patience = PAIRING_TRIES * (need[node] + 8)
        while need[node] and untried and patience:
            draws += 1
            drawn = scramble(draws, seed) % untried
            untried -= 1
            partner = stubs[drawn]
            stubs[drawn] = stubs[untried]
            stubs[untried] = partner
            if partner > node:
                if met[partner] == node or not _may_join(labels, half, pool, node, partner):
                    patience -= 1
                    continue
                met[partner] = node
                need[node] -= 1
                need[partner] -= 1
                edges[count, 0] = node
                edges[count, 1] = partner
                count += 1
            live -= 1
            stubs[untried] = stubs[live]
    return count


@inline
def _splice(
    labels: Ids, half: Ids, pool: int, need: Ids, one: int, other: int, met: Ids, edges: Ids, count: int
) -> int:
    """Two nodes lack edges and cannot be joined, so edges x–y become one–x and other–y."""
    for node in range(len(need)):
        met[node] = 0
    for edge in range(count):
        for end in range(2):
            met[edges[edge, end]] |= (edges[edge, 1 - end] == one) + 2 * (edges[edge, 1 - end] == other)
    drawn = count
    start = scramble(one, other)
    for step in range(2 * drawn):
        if min(need[one], need[other]) <= (one == other):
            break
        edge = (start + step) % drawn
        x, y = edges[edge, step // drawn], edges[edge, 1 - step // drawn]
        if met[x] & 1 or met[y] & 2 or x == other or y == one:
            continue
        if _may_join(labels, half, pool, one, x) and _may_join(labels, half, pool, other, y):
            edges[edge, 0], edges[edge, 1] = one, x
            edges[count, 0], edges[count, 1] = other, y
            count += 1
            met[x] |= 3 if one == other else 1
            met[y] |= 3 if one == other else 2
            need[one] -= 1
            need[other] -= 1
    return count


@kernel
def wire(
    bounds: Counts,
    pools: Counts,
    labels: Ids,
    half: Ids,
    need: Ids,
    seed: int,
    scratch: Ids,
    edges: Ids,
    counts: Counts,
) -> None:
    """Draw the edges of each cell, end to end in `edges`, as places among that cell's members."""
    stubs, met = scratch[len(need) :], scratch[: len(need)]
    written = 0
    for cell in range(len(pools)):
        first, last = bounds[cell], bounds[cell + 1]
        groups, halves, lacking, drawn = (
            labels[first:last],
            half[first:last],
            need[first:last],
            edges[written:],
        )
        count = _pair_stubs(groups, halves, pools[cell], lacking, scramble(cell, seed), stubs, met, drawn)
        # A splice reads the whole cell. Large cells get few, and lack a negligible share of their edges.
        splices = 4 + (1 << 18) // (count + 1)
        for one in range(last - first):
            other = one
            while lacking[one] and splices and other < last - first:
                if lacking[other] > (one == other):
                    splices -= 1
                    count = _splice(groups, halves, pools[cell], lacking, one, other, met, drawn, count)
                other += 1
        counts[cell] = count
        written += count
