"""Follows communities from one partition to the next, on the nodes that both have."""

from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from mesograph.distributed_algos.arrays import Counts, Flags, Ids
from mesograph.distributed_algos.compiled import kernel
from mesograph.distributed_algos.partitions.profile import overlaps

EVENTS = ("continued", "merged", "split", "born", "ended")
CONTINUED, MERGED, SPLIT, BORN, ENDED = range(len(EVENTS))
NONE = -1
# An id passes on only where the two communities share this much of the smaller one.
LEAST_SHARE = 1 / 3


class Changes(NamedTuple):
    """Every earlier community is in one row as continued, merged or ended.

    Every later one is in one row as continued, split or born.
    """

    earlier: Counts  # NONE where born
    later: Counts  # NONE where ended
    event: Counts
    shared: Counts
    joined: Counts  # the later community's other nodes, new ones included
    left: Counts  # the earlier community's nodes that are now elsewhere; an absent node has not left


def follow(earlier: Ids, earlier_count: int, later: Ids, later_count: int) -> Changes:
    """Compare two labellings of the same nodes. A label of −1 says that a partition lacks the node."""
    both = (earlier >= 0) & (later >= 0)
    old, new, shared = overlaps(earlier[both], later[both])
    strongest_first = np.argsort(-shared, kind="stable")
    old, new, shared = old[strongest_first], new[strongest_first], shared[strongest_first]

    stayed = np.bincount(earlier[both], minlength=earlier_count)
    known = np.bincount(later[both], minlength=later_count)
    size = np.bincount(later[later >= 0], minlength=later_count)

    continued = shared >= LEAST_SHARE * np.minimum(stayed[old], known[new])
    old_done, new_done = np.zeros(earlier_count, np.bool_), np.zeros(later_count, np.bool_)
    _match_greedily(old, new, continued, old_done, new_done)
    merged = _first_of_each(old) & ~old_done[old] & (2 * shared >= stayed[old])
    split = _first_of_each(new) & ~new_done[new] & (2 * shared >= size[new])
    old_done[old[merged]] = new_done[new[split]] = True

    def paired(event: int, rows: Flags) -> list[Ids | Counts | int]:
        common = shared[rows]
        return [old[rows], new[rows], event, common, size[new[rows]] - common, stayed[old[rows]] - common]

    born, ended = np.flatnonzero(~new_done), np.flatnonzero(~old_done)
    groups: list[list[Ids | Counts | int]] = [
        paired(CONTINUED, continued),
        paired(MERGED, merged),
        paired(SPLIT, split),
        [NONE, born, BORN, 0, size[born], 0],
        [ended, NONE, ENDED, 0, 0, stayed[ended]],
    ]
    return Changes(*np.concatenate([np.broadcast_arrays(*group) for group in groups], axis=1))


def _first_of_each(values: Ids) -> Flags:
    first = np.zeros(len(values), np.bool_)
    first[np.unique(values, return_index=True)[1]] = True
    return first


@kernel
def _match_greedily(old: Ids, new: Ids, chosen: Flags, old_done: Flags, new_done: Flags) -> None:
    """Of the pairs that `chosen` marks, keep those whose two ends no pair before them took."""
    for pair in range(len(old)):
        if chosen[pair] and not old_done[old[pair]] and not new_done[new[pair]]:
            old_done[old[pair]] = True
            new_done[new[pair]] = True
        else:
            chosen[pair] = False


def inherit(changes: Changes, earlier_ids: Counts, later_count: int, next_id: int) -> Counts:
    """The id of each later community: that of the one it continues, or else a new one from `next_id` on."""
    ids = np.full(later_count, NONE, np.int64)
    continued = changes.event == CONTINUED
    ids[changes.later[continued]] = earlier_ids[changes.earlier[continued]]
    fresh = np.flatnonzero(ids == NONE)
    ids[fresh] = next_id + np.arange(len(fresh))
    return ids


def pair_scales(
    earlier: list[int], later: list[int], earlier_chosen: int, later_chosen: int
) -> dict[int, int]:
    """For each later scale that has one, its earlier scale, given their numbers of communities.

    The chosen two are a pair. On either side of them, those of the nearest counts are.
    """
    pairs = {later_chosen: earlier_chosen}
    for old, new in (
        (range(earlier_chosen), range(later_chosen)),
        (range(earlier_chosen + 1, len(earlier)), range(later_chosen + 1, len(later))),
    ):
        if len(old) == len(new):
            pairs.update(zip(new, old, strict=True))
        elif old and new:
            distance = np.subtract.outer(np.log1p(later)[new], np.log1p(earlier)[old]) ** 2
            pairs.update((new[i], old[j]) for i, j in zip(*linear_sum_assignment(distance), strict=True))
    return pairs
