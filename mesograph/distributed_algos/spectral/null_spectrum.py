"""The spectra of random graphs with the same degrees and weights, against which a gap is judged.

A large graph is stood in for by a sample of its nodes. The sample's eigenvalues lie further apart than the
whole graph's would, so the judgement errs on the side of no scale.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags, Floats
from mesograph.distributed_algos.graph.blocks import BlockGraph, Rows, row_lengths
from mesograph.distributed_algos.graph.components import components
from mesograph.distributed_algos.spectral.matrices import Matrix, graph_operator
from mesograph.distributed_algos.spectral.panels import Reals
from mesograph.engine.runner import Held, Runner

SAMPLE_NODES = 360
LEAST_DRAWS, MOST_DRAWS = 16, 100
DRAWN_NODES = 6000  # in all draws, so that small graphs, whose spectra vary more, get more of them
REPAIRS = 6
WIDTH_DEVIATIONS = 3.5  # the widest gap has a long tail, which passes this about once in two hundred
WIDE_COVER = 0.25  # of all nodes


class Bar(NamedTuple):
    """What a gap must pass: a width, and a level for the eigenvalue above it."""

    width: float
    levels: Floats  # by rank, in the sample
    share: float  # the sample's, of all nodes

    def passed_by(self, above: int, level: float, width: float) -> bool:
        rank = min(int((above - 1) * self.share), len(self.levels) - 1)
        return bool(width > self.width and level > self.levels[rank])


class NullSpectrum:
    """Draws its random graphs when it is first asked."""

    def __init__(self, graph: BlockGraph, matrix: Matrix, runner: Runner, seed: int) -> None:
        self.graph, self.matrix, self.runner, self.seed = graph, matrix, runner, seed
        self.sampled = min(graph.nodes, SAMPLE_NODES)

    def bar(self, sign: int = 1, spread_only: bool = False) -> Bar:
        """For the largest eigenvalues, or with a sign of −1 for the magnitudes of the smallest.

        With `spread_only`, for gaps whose eigenvectors are `spread_out`.
        """
        levels, spread = np.moveaxis(self.spectra[:, int(sign < 0)], 1, 0)
        widest = (-np.diff(levels, append=0) * (spread if spread_only else 1)).max(axis=1)
        return Bar(
            float(widest.mean() + WIDTH_DEVIATIONS * widest.std()),
            # Cliques have many equal negative eigenvalues, so those must pass the outermost of chance.
            levels.mean(axis=0)[: None if sign > 0 else 1],
            self.sampled / self.graph.nodes,
        )

    @cached_property
    def spectra(self) -> Floats:
        """For each draw and each end, the magnitudes from the outside in, and which are `spread_out`."""
        by_degree = np.argsort(row_lengths(self.graph, self.runner), kind="stable")
        places = (np.arange(self.sampled) + 0.5) * self.graph.nodes / self.sampled
        sample = np.sort(by_degree[places.astype(np.int64)])
        ends = np.concatenate(self.runner.map(partial(_edge_ends, sample), self.graph.blocks))
        draws = int(np.clip(DRAWN_NODES // self.sampled, LEAST_DRAWS, MOST_DRAWS))
        # In a sample, repeats stand for edges to the nodes that were left out.
        repairs = REPAIRS if self.sampled == self.graph.nodes else 0
        draw = partial(
            _draw, self.runner.share(ends), self.sampled, self.graph.directed, self.matrix, repairs
        )
        return np.array(self.runner.map(draw, [(self.seed, number) for number in range(draws)]))


def _edge_ends(sample: Counts, block: Held[Rows]) -> Floats:
    """A row for each entry of a sampled node: its place in the sample, both weights, and 1 for a loop."""
    rows = block.get()
    places = np.arange(*np.searchsorted(sample, [rows.nodes.start, rows.nodes.stop]))
    local = sample[places] - rows.first
    lengths = rows.indptr[local + 1] - rows.indptr[local]
    entries = np.arange(lengths.sum()) + np.repeat(rows.indptr[local] - np.cumsum(lengths) + lengths, lengths)
    place = np.repeat(places, lengths)
    weights = rows.weights[entries] if len(rows.weights) else np.ones(len(entries))
    reverse = rows.reverse[entries] if len(rows.reverse) else weights
    return np.column_stack([place, weights, reverse, rows.indices[entries] == sample[place]])


def _draw(
    ends: Held[Floats], nodes: int, directed: bool, matrix: Matrix, repairs: int, seed: tuple[int, int]
) -> Floats:
    """Pairs the ends at random, and leaves loops where they are. Small components would pose as gaps."""
    generator = np.random.default_rng(seed)
    is_loop = ends.get()[:, 3] > 0
    loops, free = ends.get()[is_loop], generator.permutation(ends.get()[~is_loop])
    half = len(free) // 2
    tails, heads = free[:half, 0].astype(np.int64), free[half : 2 * half, 0].astype(np.int64)
    for _ in range(repairs):
        _swap_repeats(tails, heads, nodes, generator)
    adjacency = np.zeros((nodes, nodes))
    np.add.at(adjacency, (tails, heads), free[:half, 1])
    np.add.at(adjacency, (heads, tails), free[:half, 2])
    np.fill_diagonal(adjacency, np.bincount(loops[:, 0].astype(np.int64), loops[:, 1], nodes))
    alone = Runner()
    largest = components(_one_block(adjacency, directed).blocks, nodes, alone) == 0
    operator = graph_operator(_one_block(adjacency[largest][:, largest], directed), matrix, alone)
    values, vectors = np.linalg.eigh(operator.dense(alone) * operator.unit)
    spectrum = np.zeros((2, 2, nodes))
    for end, sign in zip(spectrum, (1, -1), strict=True):
        end[0, : len(values)] = np.maximum(sign * values[::-sign], 0)
        end[1, : len(values)] = spread_out(leverage_squares(vectors[:, ::-sign]), len(values))
    return spectrum


def _swap_repeats(tails: Counts, heads: Counts, nodes: int, generator: np.random.Generator) -> None:
    """Lets each repeated edge or loop trade heads with another edge, where that makes two new ones."""
    keys = np.minimum(tails, heads) * nodes + np.maximum(tails, heads)
    owner = np.full(nodes * nodes, -1, np.int32)
    owner[keys] = np.arange(len(keys))
    sound = (owner[keys] == np.arange(len(keys))) & (tails != heads)
    others = generator.permutation(np.flatnonzero(sound))
    repeats = np.flatnonzero(~sound)[: len(others)]
    others = others[: len(repeats)]
    taken = owner.reshape(nodes, nodes) >= 0
    taken |= taken.T | np.eye(nodes, dtype=bool)
    free = ~(taken[tails[repeats], heads[others]] | taken[tails[others], heads[repeats]])
    repeats, others = repeats[free], others[free]
    heads[repeats], heads[others] = heads[others], heads[repeats]


def leverage_squares(vectors: Reals) -> Floats:
    """For each `p`, `Σ_i (Σ_{j ≤ p} v_ij²)²`. It is `p² / r` if the first `p` vectors cover `r` nodes."""
    leverage = np.cumsum(np.square(vectors), axis=1)
    return np.asarray(np.einsum("ij,ij->j", leverage, leverage), np.float64)


def spread_out(squares: Floats, nodes: int) -> Flags:
    """For each `p`, whether the first `p` eigenvectors cover more than a few nodes.

    A hub, a heavy edge or a dangling path of some `ln n` nodes has its own eigenvalue, and is no scale.
    """
    above = np.arange(1, len(squares) + 1)
    return np.asarray(above**2 / squares >= np.minimum(WIDE_COVER * nodes, above * np.log(nodes)))


def _one_block(adjacency: Floats, directed: bool) -> BlockGraph:
    present = adjacency > 0
    row, column = np.nonzero(present | present.T)
    indptr = np.searchsorted(row, np.arange(len(adjacency) + 1))
    reverse = adjacency[column, row] if directed else np.empty(0)
    rows = Rows(0, indptr, column.astype(np.int32), adjacency[row, column], reverse)
    return BlockGraph([Runner().share(rows)], np.array([0, len(adjacency)]), directed, len(row))
