"""A faster `argsort` for 64-bit keys."""

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags


def sorting_order(keys: Counts) -> Counts:
    """`sort` is several times as fast as `argsort`, so positions ride below the keys' leading bits."""
    if not len(keys):
        return np.empty(0, np.int64)
    lowest, position_bits = keys.min(), len(keys).bit_length()
    dropped = max((int(keys.max()) - int(lowest)).bit_length() + position_bits - 64, 0)
    packed = (keys - lowest).view(np.uint64)
    packed >>= dropped
    packed <<= position_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    order: Counts = (packed & ((1 << position_bits) - 1)).view(np.int64)
    if dropped:  # those bits decide between the few keys whose leading bits are the same
        packed >>= position_bits
        tied = in_runs(packed[1:] == packed[:-1])
        order[tied] = order[tied][np.argsort(keys[order[tied]])]
    return order


def in_runs(same_as_next: Flags) -> Flags:
    """Marks the values that equal a neighbour."""
    marked = np.append(same_as_next, False)
    marked[1:] |= same_as_next
    return marked
