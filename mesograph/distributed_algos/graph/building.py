"""From coded rows to blocks, on the workers.

One task numbers the nodes; entries are split into buckets of nodes and
merged there; and the buckets, whose bounds came from a sample of the rows, are cut again into blocks that
depend on the graph alone.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mesograph.distributed_algos.arrays import Counts, Ids
from mesograph.distributed_algos.arrow import as_arrow, as_table, one_chunk
from mesograph.distributed_algos.graph.blocks import BlockGraph, Rows, block_bounds, spans
from mesograph.distributed_algos.graph.cutting import Cutting, Merged, cut_block, every_weight, loop_entries
from mesograph.distributed_algos.graph.dictionary import Collision, ids_of_keys
from mesograph.distributed_algos.graph.entries import (
    Edges,
    Entries,
    MergeCounts,
    join_entries,
    merge_entries,
    rows_by_bucket,
    split_entries,
)
from mesograph.distributed_algos.graph.ids import is_hashed
from mesograph.distributed_algos.graph.numbering import Chunk, Coding, Numbering, number_nodes, numbers_of
from mesograph.engine.runner import Held, Runner, hold, shares

WAVE_ROWS = 1 << 24
MOST_WAVES = 8


class MergeRules(NamedTuple):
    directed: bool
    sides: int
    largest: bool  # repeats merge to the largest weight, not the sum
    unweighted: bool


class Ingested(NamedTuple):
    structure: BlockGraph
    names: list[Held[pa.Table]]
    sizes: list[int]  # the nodes of each side
    rows: int
    distinct: int  # edges after merging, with those that weigh 0
    edges: int
    loops: int
    total_weight: float
    all_ones: bool
    mirrored: bool  # every edge was listed in both directions
    text_ids: bool


class Piece(NamedTuple):
    """What one chunk has for one bucket."""

    entries: Entries
    numbers: Ids  # of its hashed ids
    spellings: pa.Table | None


class Bucket(NamedTuple):
    rows: Held[Rows]
    names: Held[pa.Table]
    lengths: Ids
    tally: MergeCounts
    plain: tuple[bool, bool]  # whether all its links weigh 1, and all 2
    plain_loops: tuple[bool, bool]


def build_blocks(chunks: list[Chunk], coding: Coding, rules: MergeRules, runner: Runner) -> Ingested:
    """Empties `chunks`. Raises `Collision` if two ids share a hash."""
    rows = sum(chunk.kept for chunk in chunks)
    waves = min(math.ceil(rows / WAVE_ROWS), MOST_WAVES)
    in_waves: Callable[..., list[Any]] = partial(_in_waves, runner, waves)
    runner.tell(f"numbering the nodes of {rows:,} rows", 0.4)
    numbering = number_nodes(chunks, runner)
    pieces = zip(*in_waves(partial(_split, numbering, waves > 1), chunks), strict=True)
    work = list(zip(spans(numbering.buckets), pieces, strict=True))
    del pieces
    runner.tell("merging rows", 0.6)
    buckets = [bucket for bucket in in_waves(partial(_merge, numbering, coding.kind, rules), work) if bucket]
    if len(buckets) < len(numbering.buckets) - 1:
        raise Collision

    tally = MergeCounts(*map(sum, zip(*(bucket.tally for bucket in buckets), strict=True)))
    mirrored = not rules.directed and tally.pairs > 0 and not tally.lopsided_pairs
    halved = mirrored and not rules.largest and not rules.unweighted  # both directions were summed
    loops_halved = halved and not tally.lopsided_loops
    plain = all(bucket.plain[halved] and bucket.plain_loops[loops_halved] for bucket in buckets)
    scales = 0.5 if halved else 1.0, 0.5 if loops_halved else 1.0
    plan = Cutting(
        coding.kind, numbering.sizes, rules.directed, *scales, tally.loops > 0, rules.directed or not plain
    )
    lengths = np.concatenate([bucket.lengths for bucket in buckets])
    bounds = block_bounds(lengths)
    cuts = [(span, _overlapping(buckets, numbering.buckets, span)) for span in spans(bounds)]
    del buckets
    runner.tell("cutting blocks", 0.9)
    blocks = in_waves(partial(cut_block, plan), cuts)
    return Ingested(
        BlockGraph([block.rows for block in blocks], bounds, rules.directed, int(lengths.sum())),
        [block.names for block in blocks],
        numbering.sizes,
        rows,
        distinct=tally.pairs + tally.loops,
        edges=round(sum(block.edges for block in blocks)),
        loops=sum(block.loops for block in blocks),
        total_weight=sum(block.weight for block in blocks),
        all_ones=all(block.all_ones for block in blocks),
        mirrored=mirrored,
        text_ids=is_hashed(coding.kind),
    )


def _in_waves[T](runner: Runner, waves: int, function: Callable[[Any], T], items: list[Any]) -> list[T]:
    """A round in several waves that empty `items`, so that its input is freed as its output grows."""
    results: list[Any] = [None] * len(items)
    own = shares(range(len(items)), runner.threads)  # so that each item stays with its worker
    by_thread = [shares(share, min(waves, len(own[0]))) for share in own]
    runner.separate([items[at] for at in share] for each in by_thread for share in each)
    for wave in zip(*by_thread, strict=True):
        places = [place for share in wave for place in share]
        for place, result in zip(places, runner.map(function, [items[at] for at in places]), strict=True):
            results[place], items[place] = result, None
    return results


def _split(numbering: Numbering, separate: bool, chunk: Chunk) -> list[Held[Piece]]:
    """With `separate`, no two pieces share memory, so that each is freed once its bucket is merged."""
    vocabularies, edges = chunk.vocabularies.get(), chunk.edges.get()
    numbers = [np.empty(known.codes.max(initial=-1) + 1, np.int32) for known in vocabularies]  # by code
    unchanged = True  # as where the ids are 0 … n − 1
    for side, known in enumerate(vocabularies):
        numbers[side][known.codes] = found = numbers_of(numbering.keys.get(), side, known.keys)
        unchanged &= np.array_equal(known.codes, found)
    if not unchanged:
        edges = [
            Edges(numbers[0].take(one), numbers[-1].take(other), weights) for one, other, weights in edges
        ]
    entries = split_entries(edges, numbering.buckets)
    if separate:
        entries = [join_entries([bucket]) for bucket in entries]
    if vocabularies[0].spellings is None:
        return [hold(Piece(bucket, np.empty(0, np.int32), None)) for bucket in entries]
    spelt = np.concatenate(numbers)
    spellings = pa.concat_tables([known.spellings for known in vocabularies]).combine_chunks()
    return [
        hold(Piece(bucket, spelt[rows], spellings.take(as_arrow(rows))))
        for bucket, rows in zip(entries, rows_by_bucket(spelt, numbering.buckets), strict=True)
    ]


def _merge(
    numbering: Numbering, kind: pa.DataType, rules: MergeRules, work: tuple[slice, Sequence[Held[Piece]]]
) -> Bucket | None:
    """None if two ids share a hash."""
    span, held = work
    pieces = [piece.get() for piece in held]
    largest = rules.largest or rules.unweighted
    rows, tally = merge_entries([piece.entries for piece in pieces], span, rules.directed, largest)
    ids = _spellings(pieces, span) if is_hashed(kind) else ids_of_keys(_keys_in(numbering, span), kind)
    if ids is None:
        return None
    lengths = np.diff(rows.indptr).astype(np.int32)
    loops = loop_entries(rows) if tally.loops else np.empty(0, np.int64)
    weights = every_weight(rows)
    links = np.delete(weights, loops) if len(loops) else weights
    flags = [(bool((some == 1).all()), bool((some == 2).all())) for some in (links, weights[loops])]
    return Bucket(hold(rows), hold(as_table({"node": ids})), lengths, tally, *flags)


def _keys_in(numbering: Numbering, span: slice) -> Counts:
    starts = np.cumsum([0, *numbering.sizes[:-1]])
    sides = zip(numbering.keys.get(), starts, strict=True)
    return np.concatenate([keys[max(span.start - at, 0) : max(span.stop - at, 0)] for keys, at in sides])


def _spellings(pieces: Sequence[Piece], span: slice) -> pa.Array | None:
    """Each node's id, or None if two chunks spell one node differently."""
    offered = one_chunk(pa.concat_tables([piece.spellings for piece in pieces])["node"])
    nodes = np.concatenate([piece.numbers for piece in pieces]) - span.start
    chosen = np.empty(span.stop - span.start, np.int64)
    chosen[nodes] = np.arange(len(nodes))
    ids = offered.take(as_arrow(chosen))
    return ids if len(pieces) == 1 or ids.take(as_arrow(nodes)).equals(offered) else None


def _overlapping(buckets: Sequence[Bucket], bounds: Counts, span: slice) -> list[Merged]:
    first, last = np.searchsorted(bounds, [span.start, span.stop - 1], side="right") - 1
    return [(bucket.rows, bucket.names) for bucket in buckets[first : last + 1]]
