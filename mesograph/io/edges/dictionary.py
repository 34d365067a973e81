"""The 64-bit keys that order node ids, and dictionaries that give each id a small code."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Ids
from mesograph.distributed_algos.compiled import inline, kernel, prefetch, scramble
from mesograph.errors import InputError
from mesograph.io.arrow import as_arrow, as_numpy
from mesograph.io.ids import Bytes, Unfit, as_ids, from_integers, is_hashed, text_buffers

AHEAD = 16  # how many rows before its use a scattered read is asked for
MOST_NODES = 2**31 - 1
TOP_BIT = np.int64(-(2**63))


class Collision(Exception):
    """Two ids have one hash, so another salt is needed."""


class Vocabulary(NamedTuple):
    """The ids that one dictionary has met, by ascending key."""

    keys: Counts
    codes: Ids
    spellings: pa.Table | None  # of hashed ids, in a column `node`


class Dictionary:
    """Gives each distinct id a small code. A number's key keeps its order, and text's key is a hash.

    Small integers are their own codes, which spares the hash table, so such an id may end with two codes.
    """

    def __init__(self, kind: pa.DataType, salt: int, rows: int) -> None:
        self.kind = kind
        self.salt = salt
        self.seen = np.zeros(0 if is_hashed(kind) else min(4 * rows, 1 << 26), bool)
        self.slots = np.zeros((1 << 12, 2), np.int64)  # a key, and its code plus one
        self.keys = [np.empty(0, np.int64)]
        self.count = 0
        self.starts = np.zeros(1, np.int64)  # of each code's spelling
        self.spellings = np.empty(0, np.uint8)

    def encode(self, column: pa.Array) -> tuple[Ids, Counts]:
        """The code and the key of each id."""
        ids = as_ids(column, self.kind)
        if is_hashed(self.kind):
            return self._encode_text(ids)
        keys = self._numeric_keys(ids)
        if keys.view(np.uint64).max(initial=0) < len(self.seen):
            self.seen[keys] = True
            return keys.astype(np.int32), keys
        return self._intern(keys) + np.int32(len(self.seen)), keys

    def vocabulary(self) -> Vocabulary:
        own = np.flatnonzero(self.seen)
        if not self.count and not is_hashed(self.kind):
            return Vocabulary(own, own.astype(np.int32), None)
        keys = np.concatenate([own, *self.keys])
        order = np.argsort(keys)
        codes = np.concatenate([own, len(self.seen) + np.arange(self.count)]).astype(np.int32)[order]
        if not is_hashed(self.kind):
            return Vocabulary(keys[order], codes, None)
        buffers = [None, pa.py_buffer(self.starts), pa.py_buffer(self.spellings)]
        spellings = pa.Array.from_buffers(pa.large_binary(), self.count, buffers).take(as_arrow(codes))
        return Vocabulary(keys[order], codes, pa.Table.from_arrays([spellings], ["node"]))

    def _numeric_keys(self, ids: pa.Array) -> Counts:
        if self.kind == pa.uint64():
            return np.asarray(as_numpy(ids).view(np.int64) ^ TOP_BIT)
        try:
            return np.array(
                as_numpy(ids if pa.types.is_integer(self.kind) else ids.cast(pa.int64())), np.int64
            )
        except pa.ArrowInvalid:
            raise Unfit from None

    def _encode_text(self, ids: pa.Array) -> tuple[Ids, Counts]:
        offsets, content = text_buffers(ids)
        words = _words(np.concatenate([content, np.zeros(8, np.uint8)]))
        keys = np.empty(len(ids), np.int64)
        _hash_text(offsets, words, self.salt, keys)
        known = self.count
        codes = self._intern(keys)
        self.starts = _with_room(self.starts, self.count + 1)
        self.spellings = _with_room(self.spellings, self.starts[known] + len(content) + 16)
        if not _spell(offsets, words, codes, known, self.starts, _words(self.spellings)):
            raise Collision
        return codes, keys

    def _intern(self, keys: Counts) -> Ids:
        codes = np.empty(len(keys), np.int32)
        done = 0
        while done < len(keys):
            if 2 * self.count >= len(self.slots):
                known = np.concatenate(self.keys)
                self.slots = np.zeros(((4 if self.count < 1 << 20 else 2) * len(self.slots), 2), np.int64)
                _assign_codes(known, self.slots, 0, np.empty(len(known), np.int32), np.empty_like(known))
            fresh = np.empty(len(keys) - done, np.int64)
            rows, added = _assign_codes(keys[done:], self.slots, self.count, codes[done:], fresh)
            self.keys.append(fresh[:added].copy())
            self.count += added
            done += rows
            check_node_count(self.count)
        return codes


def ids_of_keys(keys: Counts, kind: pa.DataType) -> pa.Array:
    """Numeric ids back from their keys."""
    return from_integers(as_arrow((keys ^ TOP_BIT).view(np.uint64) if kind == pa.uint64() else keys), kind)


def check_node_count(nodes: int) -> None:
    if nodes > MOST_NODES:
        raise InputError(f"The graph has over {MOST_NODES:,} nodes, which is the limit. Read a part of it.")


def _with_room(array: NDArray[Any], size: int) -> NDArray[Any]:
    if size <= len(array):
        return array
    larger = np.empty(2 * size, array.dtype)
    larger[: len(array)] = array
    return larger


def _words(content: Bytes) -> Counts:
    """The eight bytes that start at each byte."""
    return np.ndarray((len(content) - 7,), "<i8", content, strides=(1,))


@inline
def _leading(word: int, count: int) -> int:
    """The first `count` bytes of a word."""
    return word if count >= 8 else word & ((1 << 8 * count) - 1)


@kernel
def _hash_text(offsets: Counts, words: Counts, salt: int, keys: Counts) -> None:
    for row in range(len(keys)):
        end = offsets[row + 1]
        key = scramble(end - offsets[row], salt + 1)
        for at in range(offsets[row], end, 8):
            key = scramble(key ^ _leading(words[at], end - at), 1)
        keys[row] = key


@kernel
def _assign_codes(keys: Counts, slots: Counts, count: int, codes: Ids, fresh: Counts) -> tuple[int, int]:
    """Linear probing, until the table is half full. Returns the rows done and the keys added to `fresh`."""
    mask = len(slots) - 1
    added = 0
    for row in range(len(keys)):
        if row + AHEAD < len(keys):
            prefetch(slots, scramble(keys[row + AHEAD], 0) & mask)
        slot = scramble(keys[row], 0) & mask
        while slots[slot, 1] and slots[slot, 0] != keys[row]:
            slot = (slot + 1) & mask
        if not slots[slot, 1]:
            if 2 * (count + added) >= len(slots):
                return row, added
            fresh[added] = slots[slot, 0] = keys[row]
            added += 1
            slots[slot, 1] = count + added
        codes[row] = slots[slot, 1] - 1
    return len(keys), added


@kernel
def _spell(offsets: Counts, words: Counts, codes: Ids, known: int, starts: Counts, kept: Counts) -> bool:
    """Keep the spelling of each new code, and check that every other row is spelt as its code is."""
    differs = 0
    for row in range(len(codes)):
        if row + 2 * AHEAD < len(codes):
            prefetch(starts, codes[row + 2 * AHEAD])
            prefetch(kept, starts[min(codes[row + AHEAD], known)])
        code, start = codes[row], offsets[row]
        length = offsets[row + 1] - start
        if code == known:
            for at in range(0, length, 8):
                kept[starts[code] + at] = words[start + at]
            known += 1
            starts[known] = starts[code] + length
        elif starts[code + 1] - starts[code] != length:
            return False
        else:
            for at in range(0, length, 8):
                differs |= _leading(kept[starts[code] + at] ^ words[start + at], length - at)
    return differs == 0
