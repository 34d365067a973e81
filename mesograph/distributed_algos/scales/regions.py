"""The graphs on which scales are sought: the whole, the insides of communities, or the ties between them.

Each is undirected and loop-free, and is made of regions that no edge joins. Every region has a null model of
its own, and is split on its own evidence.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Floats, Ids, Singles, sum_by
from mesograph.distributed_algos.compiled import kernel
from mesograph.distributed_algos.graph.blocks import BlockGraph, subgraph
from mesograph.distributed_algos.leiden.contraction import contract
from mesograph.distributed_algos.leiden.level import Level, Links, inner_weights, links_of, round_to_grid
from mesograph.engine.runner import Held, Runner, hold

# Exponential weights have mean(w²) / mean(w)² = 2. Beyond that, a few heavy edges would decide everything.
WIDEST_SPREAD = 2.1
MOST_ROOTS = 3
LEFT_OUT = -1  # the label of a node that keeps no edge


class Regions(NamedTuple):
    level: Level
    region: Ids
    weight: Floats  # of each region, counting each edge from both ends
    dispersion: float  # the weight that carries as much evidence as one edge


def component_regions(level: Level, component: Ids, runner: Runner) -> tuple[Regions, float]:
    """The graph with its components as regions, and the power to which its weights were raised."""
    moments, loops = zip(*runner.map(_weight_moments, level.blocks), strict=True)
    sums = np.sum(moments, axis=0)
    entries = level.entries - sum(loops)
    roots = next(
        (r for r in range(MOST_ROOTS) if sums[r] * entries <= WIDEST_SPREAD * sums[r + 1] ** 2), MOST_ROOTS
    )
    squares, total = sums[roots], max(sums[roots + 1], 1e-300)
    if roots or any(loops):
        level = _select(level, np.arange(level.nodes, dtype=np.int32), runner, inside=False, roots=roots)
    regional = _with_null_model(level, component, 1.0, runner)
    # The variance of a pair's weight over its mean: 1 on a sparse unweighted graph, and less on a dense one.
    sizes = np.bincount(component).astype(float)
    sparsest = float((regional.weight / np.maximum(sizes * (sizes - 1), 1)).min())
    dispersion = max(squares / total - sparsest, 0.01 * squares / total) or 1.0
    return regional._replace(dispersion=float(dispersion)), 0.5**roots


def insides(regional: Regions, labels: Ids, runner: Runner) -> Regions:
    """Each community as a region of its own."""
    level = _select(regional.level, labels, runner, inside=True)
    return _with_null_model(level, labels, regional.dispersion, runner)


def some_insides(regional: Regions, labels: Ids, step: int, runner: Runner) -> Regions:
    """`insides`, of every `step`th community."""
    keep = (np.arange(labels.max() + 1) % step == 0)[labels]
    level = _select(regional.level, np.where(keep, labels, LEFT_OUT), runner, inside=True)
    part = subgraph(BlockGraph(level.blocks, level.bounds, False, level.entries), keep, runner)
    level = level._replace(blocks=part.blocks, bounds=part.bounds)
    return _with_null_model(level, labels[keep] // step, regional.dispersion, runner)


def between(regional: Regions, labels: Ids, runner: Runner) -> Regions:
    """A node for each community, and only the edges between them."""
    level = contract(regional.level, labels, runner)
    level = _select(level, np.arange(level.nodes, dtype=np.int32), runner, inside=False)
    return _with_null_model(level, label_of_groups(labels, regional.region), regional.dispersion, runner)


def label_of_groups(groups: Ids, labels: NDArray[Any]) -> NDArray[Any]:
    """Each group's label, where the labels are constant on groups."""
    result = np.zeros(int(groups.max()) + 1, labels.dtype)
    result[groups] = labels
    return result


def _weight_moments(block: Held[Any]) -> tuple[Floats, int]:
    """Sums of w², w, √w … over the edges that are no loops, and the number of loops."""
    links = links_of(block)
    proper = links.indices != links.sources
    count = int(np.count_nonzero(proper))
    sums = np.full(MOST_ROOTS + 2, float(count))
    if len(links.weights):
        values = links.weights[proper].astype(float) ** 2
        for root in range(len(sums)):
            sums[root] = values.sum()
            np.sqrt(values, out=values)
    return sums, len(proper) - count


def _select(level: Level, labels: Ids, runner: Runner, *, inside: bool, roots: int = 0) -> Level:
    task = partial(_select_links, runner.share(labels), inside, roots)
    blocks, entries = zip(*runner.map(task, level.blocks), strict=True)
    return level._replace(blocks=list(blocks), entries=sum(entries))


def _select_links(labels: Held[Ids], inside: bool, roots: int, block: Held[Any]) -> tuple[Held[Links], int]:
    links = links_of(block)
    indptr, indices = np.zeros_like(links.indptr), np.empty(len(links.indices), np.int32)
    weights = np.empty(len(links.weights), np.float32)
    _copy_links(*links, labels.get(), inside, indptr, indices, weights)
    count = int(indptr[-1])
    for array in (indices, weights):
        array.resize(min(count, len(array)), refcheck=False)
    for _ in range(roots):
        np.sqrt(weights, out=weights)
    return hold(Links(links.first, indptr, indices, weights)), count


@kernel
def _copy_links(
    first: int,
    indptr: Counts,
    indices: Ids,
    weights: Singles,
    labels: Ids,
    inside: bool,
    kept_indptr: Counts,
    kept_indices: Ids,
    kept_weights: Singles,
) -> None:
    count = 0
    for row in range(len(indptr) - 1):
        own = labels[first + row]
        for entry in range(indptr[row], indptr[row + (own != LEFT_OUT)]):
            other = indices[np.uint64(entry)]
            kept_indices[np.uint64(count)] = other
            if len(weights):
                kept_weights[np.uint64(count)] = weights[np.uint64(entry)]
            count += (labels[np.uint64(other)] == own) == inside
        kept_indptr[row + 1] = count


def _with_null_model(level: Level, region: Ids, dispersion: float, runner: Runner) -> Regions:
    """Fit masses whose products give every node its strength, although no node is paired with itself."""
    strength = inner_weights(level, region, runner)
    weight = sum_by(region, strength)
    mass = np.sqrt(np.maximum(weight, np.finfo(float).tiny))[region]
    np.divide(strength, mass, out=mass)
    for _ in range(30):
        if _refit(mass, strength, region, sum_by(region, mass)) <= 1e-3:
            break
    round_to_grid(mass)
    level = level._replace(mass=runner.share(mass[:, None]), weight=float(weight.sum()))
    return Regions(level, region, weight, dispersion)


@kernel
def _refit(mass: Floats, strength: Floats, region: Ids, totals: Floats) -> float:
    """One damped step, in place. Returns the largest relative change."""
    change = 0.0
    for node in range(len(mass)):
        if mass[node] > 0:
            others = max(totals[region[node]] - mass[node], 1e-12 * mass[node])
            factor = np.sqrt(strength[node] / (mass[node] * others))
            change = max(change, abs(factor - 1))
            mass[node] *= factor
    return change
