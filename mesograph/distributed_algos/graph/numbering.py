"""Agreeing on each node's number, from the ids that each task has met."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mesograph.distributed_algos.arrays import Counts
from mesograph.distributed_algos.graph.dictionary import Vocabulary, check_node_count
from mesograph.distributed_algos.graph.entries import Edges, cell_shift
from mesograph.engine.runner import Held, Runner, hold

SMALL_BUCKET_ENTRIES = 1 << 16
LARGE_BUCKET_ENTRIES = 1 << 22


class Coding(NamedTuple):
    kind: pa.DataType
    salt: int
    sides: int  # how many id spaces there are


class Chunk(NamedTuple):
    """The parts that one task has read, in its own codes."""

    edges: Held[list[Edges]]
    vocabularies: Held[list[Vocabulary]]  # of each side
    samples: list[Counts]  # of each side's keys, taken evenly from the rows
    kept: int  # rows in the window


class Numbering(NamedTuple):
    """Nodes go by side, and then by key."""

    keys: Held[list[Counts]]  # of each side
    sizes: list[int]
    buckets: Counts  # bounds of runs of nodes with about equal shares of the rows


def number_nodes(chunks: Sequence[Chunk], runner: Runner) -> Numbering:
    samples = [np.concatenate(side) for side in zip(*(chunk.samples for chunk in chunks), strict=True)]
    entries = 2 * sum(chunk.kept for chunk in chunks)
    buckets = math.ceil(max(math.sqrt(entries / SMALL_BUCKET_ENTRIES), entries / LARGE_BUCKET_ENTRIES))
    buckets = 1 if buckets == 1 else runner.threads * math.ceil(buckets / runner.threads)
    sets = [chunk.vocabularies for chunk in chunks]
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
