"""Reading the parts on the workers, and coding their ids."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrow import as_arrow, as_numpy
from mesograph.distributed_algos.graph.building import Ingested, MergeRules, build_blocks
from mesograph.distributed_algos.graph.dictionary import Collision, Dictionary
from mesograph.distributed_algos.graph.entries import Edges
from mesograph.distributed_algos.graph.ids import Unfit
from mesograph.distributed_algos.graph.numbering import Chunk, Coding
from mesograph.engine.runner import Runner, hold
from mesograph.errors import InputError
from mesograph.io.readers.checks import Fault, add_faults, check_batch, refuse_faults
from mesograph.io.readers.source import Part
from mesograph.io.readers.window import Window

CHUNK_ROWS = 1 << 23  # one task's dictionary serves about this many rows
SAMPLES_PER_CHUNK = 4096


class NoEdges(Exception):
    """No row was kept."""


class ReadChunk(NamedTuple):
    chunk: Chunk
    rows: list[int]  # of each part
    faults: list[list[Fault]]


def read_blocks(
    parts: Sequence[Part],
    kinds: Sequence[pa.DataType],
    rules: MergeRules,
    window: Window | None,
    runner: Runner,
) -> Ingested:
    """Build the graph with the first type of `kinds` that holds every id."""
    choice = salt = 0
    while True:
        coding = Coding(kinds[choice], salt, rules.sides)
        try:
            runner.tell("reading rows", 0.0)
            chunks = read_chunks(parts, coding, window, runner) if parts else []
            if not any(chunk.kept for chunk in chunks):
                raise NoEdges
            return build_blocks(chunks, coding, rules, runner)
        except Unfit:
            choice += 1
            if choice == len(kinds):
                raise InputError("The ids mix types that have no common one. Store them as text.") from None
        except Collision:
            salt += 1


def read_chunks(parts: Sequence[Part], coding: Coding, window: Window | None, runner: Runner) -> list[Chunk]:
    """Raises `Unfit` or `Collision` if the coding will not do. No result depends on how parts are split."""
    ends = np.cumsum([part.rows + 1 for part in parts])
    count = runner.threads * math.ceil(ends[-1] / CHUNK_ROWS / runner.threads)
    middles = ends - np.diff(ends, prepend=0) / 2
    chunk_of = (middles * count / ends[-1]).astype(int)
    split = [
        [parts[at] for at in np.flatnonzero(chunk_of == chunk).tolist()] for chunk in np.unique(chunk_of)
    ]
    results = runner.map(partial(_read_chunk, coding, window), split)
    chunks = [chunk for chunk in results if isinstance(chunk, ReadChunk)]
    if len(chunks) < len(results):
        raise Unfit if Unfit.__name__ in results else Collision
    rows = [count for chunk in chunks for count in chunk.rows]
    refuse_faults(parts, rows, [faults for chunk in chunks for faults in chunk.faults])
    return [each.chunk for each in chunks]


def _read_chunk(coding: Coding, window: Window | None, parts: Sequence[Part]) -> ReadChunk | str:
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
                checked = check_batch(batch, part, rows[at], window, coding.kind)
                rows[at] += batch.num_rows
                faults[at] = add_faults(faults[at], checked.faults)
                if any(faults) or not len(checked.ends[0]):
                    continue
                if "node" in batch.column_names:
                    sides = _by_side(batch, part, checked.ends[0], coding)
                    for dictionary, ids in zip(dictionaries, sides, strict=True):
                        dictionary.encode(ids)
                    continue
                codes = []
                for side, ids in zip((0, -1), checked.ends, strict=True):
                    coded, keys = dictionaries[side].encode(ids)
                    codes.append(coded)
                    samples[side].append(keys[:: 1 + expected // SAMPLES_PER_CHUNK].copy())
                edges.append(Edges(codes[0], codes[1], checked.weights))
    except (Unfit, Collision) as setback:
        return type(setback).__name__
    vocabularies = [dictionary.vocabulary() for dictionary in dictionaries]
    kept = sum(len(batch.sources) for batch in edges)
    chunk = Chunk(hold(edges), hold(vocabularies), [np.concatenate(s) for s in samples], kept)
    return ReadChunk(chunk, rows, faults)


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
