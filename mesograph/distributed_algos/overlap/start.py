"""The partition that memberships start from, which settles how many communities there are.

Modularity gives *regions*, and is blind to small groups inside them. There the map equation finds *seeds*,
which EM turns into communities of links. Those merge where a walk on the line graph would stay among them:
into *parts*. Such a walk seldom takes a chance link or passes through a shared node, so small groups that
overlap stay apart. Parts merge in turn where a walk on the nodes would stay among them: into *modules*.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
lazy import scipy.sparse as sp

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.graph.blocks import BlockGraph, block_bounds, row_lengths
from mesograph.distributed_algos.graph.components import components
from mesograph.distributed_algos.leiden.level import first_level
from mesograph.distributed_algos.leiden.optimiser import optimise
from mesograph.distributed_algos.overlap import em, map_equation
from mesograph.distributed_algos.overlap.description import Totals, totals
from mesograph.distributed_algos.overlap.ends import Ends, Links, Piece
from mesograph.distributed_algos.overlap.line_graph import LineGraph, Squares
from mesograph.distributed_algos.overlap.link_matrix import block_sums
from mesograph.distributed_algos.partitions.profile import intersection
from mesograph.engine.runner import Held, Runner, hold

MOST_STARTS, FEW_ENDS = 4, 1 << 17  # a small graph has few nodes to average luck over, and affords several
# Parts are pieces of their modules if, as they merge, their exits fall by this power of their number or more.
# Patches of a plane do so, and groups that meet by chance lose hardly any.
TIED = 0.5


class Layout(NamedTuple):
    """An order of the nodes in which most links stay inside a block."""

    regions: Ids
    nodes: Ids  # region by region
    bounds: Counts


class Start(NamedTuple):
    labels: Ids
    evidence: dict[str, float]
    coarser: list[Ids]  # partitions that may make coarser scales, the coarsest first
    likelihoods: list[float]


def lay_out(graph: BlockGraph, seed: int, runner: Runner) -> Layout:
    """Blocks are cut between regions. One that is too large is cut between its communities at a resolution
    equal to the number of blocks, at which none can have more than a block's share of the weight."""
    level, lengths = first_level(graph, "modularity", runner), row_lengths(graph, runner)
    regions, blocks = optimise(level, 1.0, seed, runner), len(graph.blocks)
    units, large = regions.astype(np.int64), np.bincount(regions, lengths) > graph.entries / blocks
    if large.any():
        units = units * graph.nodes + large[regions] * optimise(level, float(blocks), seed, runner)
        units = np.unique(units, return_inverse=True)[1]
    nodes = (np.sort(units << 32 | np.arange(graph.nodes)) & 0xFFFFFFFF).astype(np.int32)
    cuts, even = np.append(0, np.cumsum(np.bincount(units))), block_bounds(lengths[nodes])
    nearest = np.rint(np.interp(even, cuts, np.arange(len(cuts)))).astype(np.int64)
    return Layout(regions, nodes, np.unique(cuts[nearest]))


def find_start(
    graph: BlockGraph, component: Ids, regions: Ids, line: LineGraph, seed: int, runner: Runner
) -> Start:
    """The parts, or the modules if the parts are `TIED`. Where the modules do not shorten the walk's code, as
    among hubs or where all pairs are linked, the walk is no guide, and the regions stand."""
    links, placed = line.links, regions[line.links.nodes]
    seeds = _numbered_in_turn(
        runner.map(partial(_seeds, runner.share(placed), _volume(links), seed), links.ends)
    )
    runner.tell("link communities", 0.2)
    mixture = em.one_sweep(line, seeds, runner)
    runner.tell("merging", 0.8)
    parts, modules = _merged(line, placed, seeds, mixture, seed, runner)
    of_modules = totals(links, modules, runner)
    saved = _code_saved(of_modules, np.bincount(component[links.nodes], links.strengths))
    if saved <= 0:
        return Start(regions, {"multilevel": 1.0}, [], mixture.likelihoods)
    tied = _are_tied(links, parts, modules, of_modules, runner)
    labels = components(graph.blocks, graph.nodes, runner, (modules if tied else parts)[links.places])
    coarser = [regions] if tied else [regions, modules[links.places]]
    return Start(labels, {"map_equation": saved}, coarser, mixture.likelihoods)


def _code_saved(modules: Totals, volumes: Floats) -> float:
    """Against the code of the components, which have these volumes."""
    undivided = map_equation.code_length(volumes, np.zeros(len(volumes)))
    return undivided - map_equation.code_length(modules.volumes[0], modules.exits[0])


def _are_tied(links: Links, parts: Ids, modules: Ids, of_modules: Totals, runner: Runner) -> bool:
    of_parts = totals(links, parts, runner)
    fewer = math.exp(_entropy(of_modules.volumes[0]) - _entropy(of_parts.volumes[0]))
    if fewer == 1 or of_modules.exits[0].sum() > fewer**TIED * of_parts.exits[0].sum():
        return fewer == 1
    return not all(runner.map(partial(_meet_at_single_nodes, runner.share((parts, modules))), links.ends))


def _meet_at_single_nodes(shared: Held[tuple[Ids, Ids]], block: Held[Ends]) -> bool:
    """Whether a shared node explains all the links between any two parts of a module."""
    (parts, modules), ends = shared.get(), block.get()
    near, far = ends.near, ends.far
    joins = np.flatnonzero((modules[near] == modules[far]) & (parts[near] != parts[far]))
    pair = intersection(parts[near[joins]], parts[far[joins]])
    one = np.empty_like(joins)
    one[pair] = joins
    several = [np.bincount(pair, nodes[joins] != nodes[one[pair]]) > 0 for nodes in (near, far)]
    return not (several[0] & several[1]).any()


def _entropy(volumes: Floats) -> float:
    return math.log(volumes.sum()) - map_equation.plogp_sum(volumes) / float(volumes.sum())


def _volume(links: Links) -> float:
    return float(links.strengths.sum())


def _numbered_in_turn(labels: Sequence[Ids]) -> Ids:
    firsts = np.cumsum([0, *(int(each.max()) + 1 for each in labels[:-1])], dtype=np.int32)
    return np.concatenate([each + first for each, first in zip(labels, firsts, strict=True)])


def _seeds(regions: Held[Ids], whole: float, seed: int, block: Held[Ends]) -> Ids:
    """Numbered region by region, as each is named after a node of its region."""
    ends, region = block.get(), regions.get()
    near, amounts, count = ends.near, ends.amounts, len(ends.indptr) - 1
    inside = (ends.far >= ends.first) & (ends.far < ends.nodes.stop) & (region[near] == region[ends.far])
    kept = np.flatnonzero(inside)
    entries = amounts[kept], ends.far[kept] - ends.first, np.searchsorted(kept, ends.indptr).astype(np.int32)
    volume = np.bincount(near - ends.first, amounts, count).astype(float)
    flow, random = sp.csr_array(entries, (count, count)), np.random.default_rng([seed, ends.first])
    alone, part = np.arange(count, dtype=np.int32), volume.sum() / whole
    starts = min(MOST_STARTS, FEW_ENDS // max(len(near), 1))
    found = [map_equation.moved(flow, volume, alone, part, random) for _ in range(max(starts, 1))]
    return min(found, key=partial(map_equation.length_of, flow, volume)) if starts > 1 else found[0]


def _merged(
    line: LineGraph, regions: Ids, seeds: Ids, mixture: em.Mixture, seed: int, runner: Runner
) -> tuple[Ids, Ids]:
    """The parts and the modules. A task takes the regions that begin in one block, and reads only the blocks
    that they lie in."""
    links, region_of_seed = line.links, np.empty(seeds.max() + 1, np.int32)
    region_of_seed[seeds] = regions
    shared = runner.share((seeds, region_of_seed))
    flows = runner.map(partial(_flows, shared), links.ends, line.squares, mixture.shares)
    cuts = np.unique([*np.searchsorted(regions, regions[links.bounds[:-1]]), len(regions)])
    spans, sources = [], []
    for first, last in pairwise(cuts):
        spans.append(slice(int(seeds[first:last].min()), int(seeds[first:last].max()) + 1))
        sources.append(
            flows[np.searchsorted(links.bounds, first, "right") - 1 : np.searchsorted(links.bounds, last)]
        )
    found = runner.map(partial(_merge_seeds, _volume(links), seed), spans, sources)
    parts, modules = (_numbered_in_turn(each)[seeds] for each in zip(*found, strict=True))
    return parts, modules


def _flows(
    shared: Held[tuple[Ids, Ids]], block: Held[Ends], squares: Held[Squares], shares: Held[em.Slots]
) -> tuple[Piece, Piece]:
    """Between the seeds of one region, and each seed's volume: on the line graph, and on the nodes."""
    (seeds, region), ends = shared.get(), block.get()
    on_links = block_sums(squares.get(), ends.leaves[:0], shares.get().community[:, 0].copy(), len(region))
    on_nodes = sp.coo_array((ends.amounts, (seeds[ends.near], seeds[ends.far])), on_links.shape)

    def within_regions(flow: sp.coo_array) -> Piece:
        kept = region[flow.row] == region[flow.col]
        inner = sp.csr_array((flow.data[kept], (flow.row[kept], flow.col[kept])), flow.shape)
        return hold(
            (
                inner.data.copy(),
                inner.indices.copy(),
                inner.indptr,
                np.bincount(flow.row, flow.data, len(region)),
            )
        )

    return within_regions(on_links), within_regions(on_nodes)


def _merge_seeds(
    whole: float, seed: int, span: slice, flows: Sequence[tuple[Piece, Piece]]
) -> tuple[Ids, Ids]:
    def summed(pieces: Sequence[Piece]) -> tuple[sp.csr_array, Floats]:
        values = [piece.get() for piece in pieces]
        flow = sum(sp.csr_array(each[:3], (len(each[3]),) * 2)[span, span] for each in values)
        return flow, np.sum([each[3][span] for each in values], axis=0, dtype=float)

    on_links, (flow, volume) = map(summed, zip(*flows, strict=True))
    part, random = float(volume.sum()) / whole, np.random.default_rng([seed, span.start])
    parts = map_equation.modules(*on_links, part, random)
    modules = map_equation.modules(
        map_equation.contracted(flow, parts), np.bincount(parts, volume), part, random
    )
    return parts, modules[parts]
