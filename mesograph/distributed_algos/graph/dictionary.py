"""The 64-bit keys that order node ids, and dictionaries that give each id a small code."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mesograph.distributed_algos.arrays import Counts, Ids
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, as_table
from mesograph.distributed_algos.compiled import kernel, prefetch, scramble
from mesograph.distributed_algos.graph.ids import Unfit, as_ids, from_integers, is_hashed, text_buffers
from mesograph.distributed_algos.graph.sorting import sorting_order
from mesograph.errors import InputError

AHEAD = 32  # how many rows before its use a scattered read is asked for
MOST_NODES = 2**31 - 1
TOP_BIT = np.int64(-(2**63))


class Collision(Exception):
    """Two ids have one hash, so another salt is needed."""


class Vocabulary(NamedTuple):
    """The ids that one dictionary has met, by ascending key."""

    keys: Counts
    codes: Ids
    spellings: pa.Table | None  # of hashed ids, in a column `node`, by code


class Dictionary:
    """Gives each distinct id a small code. A number's key keeps its order, and text's key is a hash.

    Small integers are their own codes, which spares the hash table, so such an id may end with two codes.
    """

    def __init__(self, kind: pa.DataType, salt: int, rows: int) -> None:
        self.kind = kind
        self.salt = salt
        self.seen = np.zeros(0 if is_hashed(kind) else min(4 * rows, 1 << 26), bool)
        self.slots = np.zeros((1, 2), np.int64)  # a key, and its code plus one
        self.keys = [np.empty(0, np.int64)]
        self.count = 0
        self.checks = np.empty(0, np.int32)  # a second hash of each code's text, which shows a collision
        self.spellings = [pa.nulls(0, pa.large_binary())]

    def encode(self, column: pa.Array) -> tuple[Ids, Counts]:
        """The code and the key of each id."""
        ids = as_ids(column, self.kind)
        if is_hashed(self.kind):
            return self._encode_text(ids)
        keys = self._numeric_keys(ids)
        if keys.view(np.uint64).max(initial=0) < len(self.seen):
            self.seen[keys] = True
            return keys.astype(np.int32), keys
        return self._intern(keys.copy())[0] + np.int32(len(self.seen)), keys

    def vocabulary(self) -> Vocabulary:
        own = np.flatnonzero(self.seen)
        if not self.count and not is_hashed(self.kind):
            return Vocabulary(own, own.astype(np.int32), None)
        keys = np.concatenate([own, *self.keys])
        order = sorting_order(keys)
        if is_hashed(self.kind):
            spellings = as_table({"node": pa.concat_arrays(self.spellings)})
            return Vocabulary(keys.take(order), order.astype(np.int32), spellings)
        codes = np.concatenate([own, len(self.seen) + np.arange(self.count)]).astype(np.int32)
        return Vocabulary(keys.take(order), codes.take(order), None)

    def _numeric_keys(self, ids: pa.Array) -> Counts:
        if self.kind == pa.uint64():
            return np.asarray(as_numpy(ids).view(np.int64) ^ TOP_BIT)
        try:
            return np.asarray(
                as_numpy(ids if pa.types.is_integer(self.kind) else ids.cast(pa.int64())), np.int64
            )
        except pa.ArrowInvalid:
            raise Unfit from None

    def _encode_text(self, ids: pa.Array) -> tuple[Ids, Counts]:
        offsets, content = text_buffers(ids)
        padded = np.concatenate([content, np.zeros(8, np.uint8)])
        words = np.ndarray((len(content),), "<i8", padded, strides=(1,))  # the eight bytes from each byte on
        keys, checks = np.empty(len(ids), np.int64), np.empty(len(ids), np.int32)
        _hash_text(offsets, words, self.salt, keys, checks)
        codes, fresh = self._intern(keys)
        self.spellings.append(ids.take(as_arrow(fresh)).cast(pa.large_binary()))
        if len(self.checks) < self.count:
            self.checks = np.resize(self.checks, 2 * self.count)
        self.checks[codes[fresh]] = checks[fresh]
        if (self.checks.take(codes) != checks).any():
            raise Collision
        return codes, keys

    def _intern(self, keys: Counts) -> tuple[Ids, Counts]:
        """Each key's code, and the rows that brought the new ones."""
        codes, fresh = np.empty(len(keys), np.int32), np.empty(len(keys), np.int64)
        if 3 * (self.count + len(keys)) > 2 * len(self.slots):
            known = np.concatenate(self.keys)
            self.slots = np.zeros((1 << (2 * (self.count + len(keys))).bit_length(), 2), np.int64)
            _assign_codes(known, self.slots, 0, np.empty(len(known), np.int32), np.empty_like(known))
        fresh = fresh[: _assign_codes(keys, self.slots, self.count, codes, fresh)]
        self.keys.append(keys[fresh])
        self.count += len(fresh)
        check_node_count(len(self.seen) + self.count)
        return codes, fresh


def ids_of_keys(keys: Counts, kind: pa.DataType) -> pa.Array:
    """Numeric ids back from their keys."""
    return from_integers(as_arrow((keys ^ TOP_BIT).view(np.uint64) if kind == pa.uint64() else keys), kind)


def check_node_count(nodes: int) -> None:
    if nodes > MOST_NODES:
        raise InputError(f"The graph has over {MOST_NODES:,} nodes, which is the limit. Read a part of it.")


@kernel
def _hash_text(offsets: Counts, words: Counts, salt: int, keys: Counts, checks: Ids) -> None:
    for row in range(len(keys)):
        end = offsets[row + 1]
        key = check = scramble(end - offsets[row], salt + 1)
        for at in range(offsets[row], end, 8):
            word = words[np.uint64(at)] & (-1 if end - at >= 8 else (1 << 8 * (end - at)) - 1)
            key, check = scramble(key ^ word, 1), scramble(check + word, 2)
        keys[row], checks[row] = key, check


@kernel
def _assign_codes(keys: Counts, slots: Counts, count: int, codes: Ids, fresh: Counts) -> int:
    """Linear probing. Returns how many keys were new, and leaves their rows in `fresh`."""
    mask = len(slots) - 1
    added = 0
    for row in range(len(keys)):
        if row + AHEAD < len(keys):
            ahead = scramble(keys[row + AHEAD], 0) & mask
            prefetch(slots, ahead)
            prefetch(slots, ahead + 2)  # a probe may run on into the next cache line
        slot = scramble(keys[row], 0) & mask
        while slots[slot, 1] and slots[slot, 0] != keys[row]:
            slot = (slot + 1) & mask
        if not slots[slot, 1]:
            fresh[added] = row
            added += 1
            slots[slot, 0], slots[slot, 1] = keys[row], count + added
        codes[row] = slots[slot, 1] - 1
    return added
