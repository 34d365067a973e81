"""One level of the optimiser: a symmetric weighted graph and a null model.

The quality of a partition is `Σ_c (W_cc − resolution × out_c × in_c)`, where `W_cc` sums the weights inside
community `c`, and `out_c` and `in_c` sum its nodes' masses. Modularity, F and CPM differ only in these.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Floats, Ids, sum_by
from mesograph.distributed_algos.graph.blocks import BlockGraph, Rows, strengths
from mesograph.distributed_algos.leiden import kernels
from mesograph.engine.runner import Held, Runner, hold

Objective = Literal["modularity", "correlation", "cpm"]
NO_IDS: Ids = np.empty(0, np.int32)
NO_FACTORS: Floats = np.empty((0, 1))


class Links(NamedTuple):
    first: int
    indptr: Counts
    indices: Ids
    weights: NDArray[Any]  # empty where all are 1

    @property
    def nodes(self) -> slice:
        return slice(self.first, self.first + len(self.indptr) - 1)

    @property
    def sources(self) -> Ids:
        """The row of each entry."""
        return np.repeat(np.arange(self.first, self.nodes.stop, dtype=np.int32), np.diff(self.indptr))


type Reader = Callable[[Held[Any]], Links]


class Level(NamedTuple):
    blocks: list[Held[Any]]  # of `Links`, or of an unweighted graph's own `Rows`
    bounds: Counts
    entries: int
    mass: Held[Floats]  # a row for each node: outgoing and incoming, or one column for both
    weight: float  # of the whole graph, as the null model sees it: the yardstick for gains

    @property
    def nodes(self) -> int:
        return int(self.bounds[-1])


def links_of(block: Held[Any]) -> Links:
    rows = block.get()
    return Links(rows.first, rows.indptr, rows.indices, rows.weights.astype(np.float32, copy=False))


def first_level(
    graph: BlockGraph, objective: Objective, runner: Runner, component: Ids | None = None
) -> Level:
    """The graph under an objective. With `component`, each component has a null model of its own.

    Weights are scaled to a mean of 1 and rounded to single precision, so their unit changes nothing.
    """
    outgoing, incoming, loops = strengths(graph, runner)
    looped = bool(loops.any())
    loop_factor = 2.0 if objective == "modularity" and not graph.directed else 1.0  # as NetworkX counts loops
    unit = float(outgoing.sum()) / max(graph.entries, 1) or 1.0
    mass = np.column_stack([outgoing, incoming]) if graph.directed else outgoing[:, None]
    if looped:
        mass += (loop_factor - 1) * loops[:, None]
    del outgoing, incoming, loops
    mass /= unit
    mass[:] = mass.astype(np.float32)
    total = mass[:, 0].sum() if component is None else sum_by(component, mass[:, 0])[component]
    total = np.maximum(total, np.finfo(float).tiny).reshape(-1, 1)
    rescale = NO_FACTORS
    if objective == "correlation":
        spread = np.sqrt(mass * np.maximum(1 - mass / total, 0))
        rescale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        mass *= rescale
    blocks: list[Held[Any]] = graph.blocks
    if len(rescale) or looped or is_weighted(graph, runner):
        blocks = runner.map(partial(_symmetrise, unit, loop_factor, runner.share(rescale)), graph.blocks)
    if objective == "cpm":  # every pair of nodes is expected to weigh 1, in the input's own unit
        mass = np.full((graph.nodes, 1), unit**-0.5)
        round_to_grid(mass)
        return Level(blocks, graph.bounds, graph.entries, runner.share(mass), float(graph.entries))
    mass /= np.sqrt(total)
    round_to_grid(mass)
    return Level(blocks, graph.bounds, graph.entries, runner.share(mass), expected_weight(mass, component))


def expected_weight(mass: Floats, labels: Ids | None) -> float:
    """The weight that the null model puts inside these communities, or in the whole graph."""
    totals = mass.sum(axis=0, keepdims=True) if labels is None else group_sums(labels, mass)
    return float((totals[:, 0] * totals[:, -1]).sum())


def round_to_grid(mass: Floats) -> None:
    """Round masses up, in place, so that every sum of them is exact in any order."""
    step = math.ldexp(1.0, math.frexp(float(mass.sum()))[1] - 51)
    mass /= step
    np.ceil(mass, out=mass)
    mass *= step


def is_weighted(graph: BlockGraph, runner: Runner) -> bool:
    return any(runner.map(_is_weighted, graph.blocks))


def _is_weighted(block: Held[Rows]) -> bool:
    return len(block.get().weights) > 0


def mean_weight(graph: BlockGraph, runner: Runner) -> float:
    return sum(runner.map(_total_weight, graph.blocks)) / max(graph.entries, 1) or 1.0


def _total_weight(block: Held[Rows]) -> float:
    rows = block.get()
    return float(rows.weights.sum()) if len(rows.weights) else len(rows.indices)


def _symmetrise(unit: float, loop_factor: float, rescale: Held[Floats], block: Held[Rows]) -> Held[Links]:
    return hold(symmetric_links(block.get(), unit, loop_factor, rescale.get()))


def symmetric_links(rows: Rows, unit: float, loop_factor: float = 1.0, rescale: Floats = NO_FACTORS) -> Links:
    forward = (rows.weights if len(rows.weights) else np.ones(len(rows.indices))) / unit
    backward = rows.reverse / unit if len(rows.reverse) else forward
    if len(rescale):
        sources = Links(*rows[:4]).sources
        forward, backward = (
            forward * (rescale[sources, 0] * rescale[rows.indices, -1]),
            backward * (rescale[sources, -1] * rescale[rows.indices, 0]),
        )
    weights = (forward if backward is forward else (forward + backward) / 2).astype(np.float32)
    if loop_factor != 1:
        weights[Links(*rows[:4]).sources == rows.indices] *= loop_factor
    return Links(rows.first, rows.indptr, rows.indices, weights)


def group_sums(labels: Ids, values: Floats) -> Floats:
    """Add up the rows of `values` by label."""
    sums = np.zeros((int(labels.max()) + 1, values.shape[1]))
    kernels.add_up(sums, values, labels)
    return sums


def inner_weights(level: Level, labels: Ids, runner: Runner) -> Floats:
    """Each node's weight to its own community, its loop included."""
    return np.concatenate(runner.map(partial(_inner_weights, runner.share(labels)), level.blocks))


def _inner_weights(labels: Held[Ids], block: Held[Any]) -> Floats:
    links = links_of(block)
    inner = np.empty(len(links.indptr) - 1)
    kernels.inner_weights(*links, labels.get(), inner)
    return inner


def inner_weight(level: Level, labels: Ids, runner: Runner) -> float:
    """Their sum."""
    return sum(runner.map(partial(_inner_weight, runner.share(labels)), level.blocks))


def _inner_weight(labels: Held[Ids], block: Held[Any]) -> float:
    return float(_inner_weights(labels, block).sum())


def quality(level: Level, labels: Ids, resolution: float, runner: Runner) -> float:
    return inner_weight(level, labels, runner) - resolution * expected_weight(level.mass.get(), labels)
