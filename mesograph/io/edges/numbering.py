"""The first rounds of ingest: read the parts, code their ids, and agree on each node's number."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts
from mesograph.distributed_algos.runner import Held, Runner, hold
from mesograph.errors import InputError
from mesograph.io.arrow import as_arrow, as_numpy
from mesograph.io.edges.checks import Fault, add_faults, check_batch, refuse_faults
from mesograph.io.edges.dictionary import Collision, Dictionary, Vocabulary, check_node_count
from mesograph.io.edges.entries import Edges, cell_shift
from mesograph.io.edges.source import Part
from mesograph.io.edges.window import Window
from mesograph.io.ids import Unfit

HAND_ROWS = 1 << 23  # one task's dictionary serves about this many rows
SAMPLES_PER_HAND = 4096
SMALL_BUCKET_ENTRIES = 1 << 16
LARGE_BUCKET_ENTRIES = 1 << 22


class Coding(NamedTuple):
    kind: pa.DataType
    salt: int
    sides: int  # how many id spaces there are


class Hand(NamedTuple):
    """The parts that one task has read, in its own codes."""

    edges: Held[list[Edges]]
    vocabularies: Held[list[Vocabulary]]  # of each side
    samples: list[Counts]  # of each side's keys, taken evenly from the rows
    kept: int  # rows in the window
    rows: list[int]  # of each part
    faults: list[list[Fault]]


class Numbering(NamedTuple):
    """Nodes go by side, and then by key."""

    keys: Held[list[Counts]]  # of each side
    sizes: list[int]
    buckets: Counts  # bounds of runs of nodes with about equal shares of the rows


def read_hands(parts: Sequence[Part], coding: Coding, window: Window | None, runner: Runner) -> list[Hand]:
    """Raises `Unfit` or `Collision` if the coding will not do. No result depends on how parts are dealt."""
    ends = np.cumsum([part.rows + 1 for part in parts])
    count = runner.lanes * math.ceil(ends[-1] / HAND_ROWS / runner.lanes)
    middles = ends - np.diff(ends, prepend=0) / 2
    hand_of = (middles * count / ends[-1]).astype(int)
    dealt = [[parts[at] for at in np.flatnonzero(hand_of == hand).tolist()] for hand in np.unique(hand_of)]
    results = runner.map(partial(_read_hand, coding, window), dealt)
    hands = [hand for hand in results if isinstance(hand, Hand)]
    if len(hands) < len(results):
        raise Unfit if Unfit.__name__ in results else Collision
    rows = [count for hand in hands for count in hand.rows]
    refuse_faults(parts, rows, [faults for hand in hands for faults in hand.faults])
    return hands


def _read_hand(coding: Coding, window: Window | None, parts: Sequence[Part]) -> Hand | str:
    """A coding that will not do is returned, not raised, so that no task of the round runs on unseen."""
    expected = sum(part.rows for part in parts)
    dictionaries = [Dictionary(coding.kind, coding.salt, expected) for _ in range(coding.sides)]
    samples = [[np.empty(0, np.int64)] for _ in dictionaries]
    edges: list[Edges] = []
    rows = [0] * len(parts)
    faults: list[list[Fault]] = [[] for _ in parts]
    try:
        for at, part in enumerate(parts):
            for batch in part.read():
                checked = check_batch(batch, part, rows[at], window)
                rows[at] += batch.num_rows
                faults[at] = add_faults(faults[at], checked.faults)
                if any(faults) or not len(checked.ends[0]):
                    continue
                if "node" in batch.column_names:
                    for dictionary, ids in zip(
                        dictionaries, _by_side(batch, part, checked.ends[0], coding), strict=True
                    ):
                        dictionary.encode(ids)
                    continue
                codes = []
                for side, ids in zip((0, -1), checked.ends, strict=True):
                    coded, keys = dictionaries[side].encode(ids)
                    codes.append(coded)
                    samples[side].append(keys[:: 1 + expected // SAMPLES_PER_HAND].copy())
                edges.append(Edges(codes[0], codes[1], checked.weights))
    except (Unfit, Collision) as setback:
        return type(setback).__name__
    vocabularies = [dictionary.vocabulary() for dictionary in dictionaries]
    kept = sum(len(batch.sources) for batch in edges)
    return Hand(hold(edges), hold(vocabularies), [np.concatenate(s) for s in samples], kept, rows, faults)


def _by_side(batch: pa.Table, part: Part, ids: pa.Array, coding: Coding) -> list[pa.Array]:
    if coding.sides == 1:
        return [ids]
    side = batch["side"] if "side" in batch.column_names else None
    if side is None or not set(pc.unique(side.cast(pa.string())).to_pylist()) <= {"0", "1"}:
        raise InputError(
            f"{part.file} needs a column `side`, since the graph is bipartite: 0 for a node of the source "
            "column, 1 for a node of the target column."
        )
    return [
        pc.filter(ids, as_arrow(as_numpy(side.cast(pa.int8())) == value)) for value in range(coding.sides)
    ]


def number_nodes(hands: Sequence[Hand], runner: Runner) -> Numbering:
    samples = [np.concatenate(side) for side in zip(*(hand.samples for hand in hands), strict=True)]
    entries = 2 * sum(hand.kept for hand in hands)
    buckets = math.ceil(max(math.sqrt(entries / SMALL_BUCKET_ENTRIES), entries / LARGE_BUCKET_ENTRIES))
    buckets = 1 if buckets == 1 else runner.lanes * math.ceil(buckets / runner.lanes)
    sets = [hand.vocabularies for hand in hands]
    while len(sets) > 2:
        sets = runner.map(_held_union, [sets[at : at + 2] for at in range(0, len(sets), 2)])
    return runner.map(_number, [sets], [samples], [buckets])[0]


def _union(sets: Sequence[Held[list[Vocabulary]]]) -> list[Counts]:
    """The distinct keys of each side."""
    united = []
    for side in zip(*(held.get() for held in sets), strict=True):
        keys = np.concatenate([vocabulary.keys for vocabulary in side])
        keys.sort(kind="stable")  # merges the ascending runs
        distinct = np.ones(len(keys), bool)
        distinct[1:] = keys[1:] != keys[:-1]
        united.append(keys[distinct])
    return united


def _held_union(sets: Sequence[Held[list[Vocabulary]]]) -> Held[list[Vocabulary]]:
    return hold([Vocabulary(keys, np.empty(0, np.int32), None) for keys in _union(sets)])


def _number(sets: Sequence[Held[list[Vocabulary]]], samples: list[Counts], buckets: int) -> Numbering:
    keys = _union(sets)
    sizes = [len(side) for side in keys]
    nodes = sum(sizes)
    check_node_count(nodes)
    sampled = np.concatenate([numbers_of(keys, side, np.sort(sample)) for side, sample in enumerate(samples)])
    shift = cell_shift(nodes)
    cuts = sampled[np.arange(1, buckets) * len(sampled) // buckets] >> shift << shift
    return Numbering(hold(keys), sizes, np.unique([0, *cuts, nodes]))


def numbers_of(keys: Sequence[Counts], side: int, wanted: Counts) -> Counts:
    """The node numbers of ascending keys."""
    known = keys[side]
    before = sum(map(len, keys[:side]))
    if len(known) and int(known[-1]) - int(known[0]) == len(known) - 1:
        return np.asarray(wanted - known[0] + before)
    return np.searchsorted(known, wanted) + before
