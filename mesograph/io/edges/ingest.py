"""From parts to blocks, on the workers.

Tasks read and code their parts; one task numbers the nodes; entries are dealt to buckets of nodes and
merged there; and the buckets, whose bounds came from a sample of the rows, are cut again into blocks that
depend on the graph alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.graph import BlockGraph, Rows, block_bounds, spans
from mesograph.distributed_algos.runner import Held, Runner, hold
from mesograph.io.arrow import as_arrow, as_table, one_chunk
from mesograph.io.edges.dictionary import Collision, ids_of_keys
from mesograph.io.edges.entries import Entries, Tally, deal_entries, merge_entries
from mesograph.io.edges.numbering import Coding, Hand, Numbering, number_nodes, numbers_of, read_hands
from mesograph.io.edges.source import Part
from mesograph.io.edges.window import Window
from mesograph.io.ids import Unfit, is_hashed

T = TypeVar("T")

WAVE_ROWS = 1 << 24
MOST_WAVES = 8


class Rules(NamedTuple):
    directed: bool
    sides: int
    largest: bool  # repeats merge to the largest weight, not the sum
    unweighted: bool
    window: Window | None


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


class NoEdges(Exception):
    """No row was kept."""


class Piece(NamedTuple):
    """What one hand has for one bucket."""

    entries: Entries
    numbers: Counts  # of its hashed ids
    spellings: pa.Table | None


class Bucket(NamedTuple):
    rows: Held[Rows]
    names: Held[pa.Table] | None  # None if two ids share a hash
    lengths: Ids
    tally: Tally
    plain: tuple[bool, bool]  # whether all its links weigh 1, and all 2
    plain_loops: tuple[bool, bool]


class Scale(NamedTuple):
    """What merged weights are multiplied by."""

    links: float
    loops: float
    stored: bool  # False where an undirected graph's weights all come to 1


def ingest(parts: Sequence[Part], kinds: Sequence[pa.DataType], rules: Rules, runner: Runner) -> Ingested:
    """Build the graph with the first type of `kinds` that holds every id."""
    choice = salt = 0
    while True:
        try:
            return _ingest(parts, Coding(kinds[choice], salt, rules.sides), rules, runner)
        except Unfit:
            choice += 1
        except Collision:
            salt += 1


def _ingest(parts: Sequence[Part], coding: Coding, rules: Rules, runner: Runner) -> Ingested:
    runner.tell("reading rows", 0.0)
    hands = read_hands(parts, coding, rules.window, runner) if parts else []
    rows = sum(hand.kept for hand in hands)
    if not rows:
        raise NoEdges
    in_waves = partial(_in_waves, runner, min(math.ceil(rows / WAVE_ROWS), MOST_WAVES))
    runner.tell(f"numbering the nodes of {rows:,} rows", 0.4)
    numbering = number_nodes(hands, runner)
    pieces = zip(*in_waves(partial(_deal, numbering), hands), strict=True)
    work = list(zip(spans(numbering.buckets), pieces, strict=True))
    del pieces
    runner.tell("merging rows", 0.6)
    buckets: list[Bucket] = in_waves(partial(_merge, numbering, coding.kind, rules), work)
    if any(bucket.names is None for bucket in buckets):
        raise Collision

    tally = Tally(*map(sum, zip(*(bucket.tally for bucket in buckets), strict=True)))
    mirrored = not rules.directed and tally.pairs > 0 and not tally.lopsided_pairs
    scale = _scale(buckets, rules, mirrored, paired_loops=not tally.lopsided_loops)
    lengths = np.concatenate([bucket.lengths for bucket in buckets])
    bounds = block_bounds(lengths)
    cuts = [(span, _overlapping(buckets, numbering.buckets, span)) for span in spans(bounds)]
    del buckets
    runner.tell("cutting blocks", 0.9)
    cut = in_waves(partial(_cut_block, coding.kind, numbering.sizes, rules, scale), cuts)
    blocks, names, edges, loops, weight, ones = zip(*cut, strict=True)
    structure = BlockGraph(list(blocks), bounds, rules.directed, int(lengths.sum()))
    totals = tally.pairs + tally.loops, round(sum(edges)), sum(loops), sum(weight), all(ones)
    return Ingested(structure, list(names), numbering.sizes, rows, *totals, mirrored, is_hashed(coding.kind))


def _in_waves(runner: Runner, waves: int, function: Callable[[Any], T], items: list[Any]) -> list[T]:
    """A round in several waves that empty `items`, so that its input is freed as its output grows."""
    size = runner.lanes * math.ceil(len(items) / waves / runner.lanes)
    results = []
    while items:
        results += runner.map(function, items[:size])
        del items[:size]
    return results


def _deal(numbering: Numbering, hand: Hand) -> list[Held[Piece]]:
    vocabularies = hand.vocabularies.get()
    found = [numbers_of(numbering.keys.get(), side, known.keys) for side, known in enumerate(vocabularies)]
    by_code = [np.empty(known.codes.max(initial=0) + 1, np.int32) for known in vocabularies]
    for numbers, known, sorted_numbers in zip(by_code, vocabularies, found, strict=True):
        numbers[known.codes] = sorted_numbers
    entries = deal_entries(hand.edges.get(), by_code, numbering.buckets)
    if vocabularies[0].spellings is None:
        return [hold(Piece(bucket, np.empty(0, np.int64), None)) for bucket in entries]
    ascending = np.concatenate(found)
    spellings = pa.concat_tables([known.spellings for known in vocabularies])
    runs = spans(np.searchsorted(ascending, numbering.buckets))
    return [
        hold(Piece(bucket, ascending[run], spellings[run])) for bucket, run in zip(entries, runs, strict=True)
    ]


def _merge(
    numbering: Numbering, kind: pa.DataType, rules: Rules, work: tuple[slice, Sequence[Held[Piece]]]
) -> Bucket:
    span, held = work
    pieces = [piece.get() for piece in held]
    largest = rules.largest or rules.unweighted
    rows, tally = merge_entries([piece.entries for piece in pieces], span, rules.directed, largest)
    ids = _spellings(pieces, span) if is_hashed(kind) else ids_of_keys(_keys_in(numbering, span), kind)
    names = None if ids is None else hold(as_table({"node": ids}))
    lengths = np.diff(rows.indptr).astype(np.int32)
    loops = _loop_entries(rows) if tally.loops else np.empty(0, np.int64)
    weights = _weights(rows)
    links = np.delete(weights, loops) if len(loops) else weights
    flags = [(bool((some == 1).all()), bool((some == 2).all())) for some in (links, weights[loops])]
    return Bucket(hold(rows), names, lengths, tally, *flags)


def _keys_in(numbering: Numbering, span: slice) -> Counts:
    starts = np.cumsum([0, *numbering.sizes[:-1]])
    sides = zip(numbering.keys.get(), starts, strict=True)
    return np.concatenate([keys[max(span.start - at, 0) : max(span.stop - at, 0)] for keys, at in sides])


def _spellings(pieces: Sequence[Piece], span: slice) -> pa.Array | None:
    """Each node's id, or None if two hands spell one node differently."""
    offered = one_chunk(pa.concat_tables([piece.spellings for piece in pieces])["node"])
    nodes = np.concatenate([piece.numbers for piece in pieces]) - span.start
    chosen = np.empty(span.stop - span.start, np.int64)
    chosen[nodes] = np.arange(len(nodes))
    ids = offered.take(as_arrow(chosen))
    return ids if len(pieces) == 1 or ids.take(as_arrow(nodes)).equals(offered) else None


def _weights(rows: Rows) -> Floats:
    return rows.weights if len(rows.weights) else np.broadcast_to(1.0, len(rows.indices))


def _loop_entries(rows: Rows) -> Counts:
    nodes = np.arange(rows.nodes.start, rows.nodes.stop, dtype=np.int32)
    return np.flatnonzero(np.repeat(nodes, np.diff(rows.indptr)) == rows.indices)


def _scale(buckets: Sequence[Bucket], rules: Rules, mirrored: bool, paired_loops: bool) -> Scale:
    """A list that has every edge in both directions was summed to twice its weights."""
    halved = mirrored and not rules.largest and not rules.unweighted
    loops_halved = halved and paired_loops
    plain = all(bucket.plain[halved] and bucket.plain_loops[loops_halved] for bucket in buckets)
    return Scale(0.5 if halved else 1.0, 0.5 if loops_halved else 1.0, rules.directed or not plain)


def _overlapping(buckets: Sequence[Bucket], bounds: Counts, span: slice) -> list[tuple[Held[Rows], Any]]:
    first, last = np.searchsorted(bounds, [span.start, span.stop - 1], side="right") - 1
    return [(bucket.rows, bucket.names) for bucket in buckets[first : last + 1]]


def _cut_block(
    kind: pa.DataType,
    sizes: list[int],
    rules: Rules,
    scale: Scale,
    work: tuple[slice, Sequence[tuple[Held[Rows], Held[pa.Table]]]],
) -> tuple[Held[Rows], Held[pa.Table], float, int, float, bool]:
    """A block and its names; then its edges, loops and total weight, and whether each edge weighs 1."""
    span, buckets = work
    pieces, ids = [], []
    for held_rows, held_names in buckets:
        rows = held_rows.get()
        first, last = max(span.start - rows.first, 0), min(span.stop, rows.nodes.stop) - rows.first
        entries = slice(rows.indptr[first], rows.indptr[last])
        weights = _weights(rows)[entries] if scale.stored else np.empty(0)
        pieces.append(
            (np.diff(rows.indptr[first : last + 1]), rows.indices[entries], weights, rows.reverse[entries])
        )
        ids.append(held_names.get()["node"].chunk(0)[first:last])
    lengths, columns, forward, backward = zip(*pieces, strict=True)
    indptr = np.cumsum(np.concatenate([[0], *lengths]))
    values: list[Floats] = [np.concatenate(side, dtype=np.float64) for side in (forward, backward)]
    block = Rows(span.start, indptr, np.concatenate(columns), *values)
    names = {"node": pa.concat_arrays(ids).cast(kind)}
    if rules.sides > 1:
        names["side"] = (np.arange(span.start, span.stop) >= sizes[0]).astype(np.int8)
    return hold(block), hold(as_table(names)), *_rescale_and_count(block, scale, rules.directed)


def _rescale_and_count(block: Rows, scale: Scale, directed: bool) -> tuple[float, int, float, bool]:
    """An undirected link has two entries, maybe in two blocks, so each counts for half."""
    loops = _loop_entries(block)
    weights = block.weights
    if not scale.stored:
        edges = (len(block.indices) + len(loops)) / 2
        return edges, len(loops), edges, True
    if scale.links != 1:
        loop_weights = weights[loops] * scale.loops
        weights *= scale.links
        weights[loops] = loop_weights
    with np.errstate(over="ignore"):
        total = float(weights.sum() if directed else (weights.sum() + weights[loops].sum()) / 2)
    edges = np.count_nonzero(weights) if directed else (len(weights) + len(loops)) / 2
    return float(edges), len(loops), total, bool(((weights == 1) | (weights == 0)).all())
