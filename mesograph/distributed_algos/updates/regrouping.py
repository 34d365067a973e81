"""What moves of single nodes cannot do: splits, merges, and handing a part to another community.

Two searches of one graph disagree about a third of its nodes, at nearly the same quality. So a node has a
*stake* in its community, which a change must gain before it is made. A stake is an extra edge from each piece
of a community to its largest piece, and the optimiser does the rest.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Flags, Floats, Ids, sum_by
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.leiden.contraction import contract
from mesograph.distributed_algos.leiden.level import (
    Level,
    Links,
    group_sums,
    inner_weights,
    links_of,
    round_to_grid,
)
from mesograph.distributed_algos.leiden.moves import move
from mesograph.distributed_algos.leiden.optimiser import ENOUGH_DOWN, first_cycle, numbered
from mesograph.distributed_algos.scales.regions import label_of_groups
from mesograph.distributed_algos.updates.views import insides, rows_of
from mesograph.engine.runner import Held, Runner, hold

FINER = 2.0  # pieces are sought at this times the resolution
# Of a community's lift: even a random graph can be cut with half of the edges that chance would put across.
CLEAR_CUT = 0.3
MOST_MERGES = 8  # rounds


class Resolutions(NamedTuple):
    """A partition that no single resolution gave needs two, or it would not stay as it is."""

    splitting: float
    merging: float  # no lower. Single nodes move at this one too.


class Stakes(NamedTuple):
    """For each node."""

    stake: Floats  # in the level's weights; 0 for a node that has no id to keep
    size: Floats  # the graph's nodes in it

    def merged(self, groups: Ids) -> Stakes:
        return Stakes(*(sum_by(groups, each) for each in self))


def lifts(level: Level, labels: Ids, inner: Floats) -> Floats:
    """Each community's inner weight over what chance gives, or infinity if it has none."""
    inside = sum_by(labels, inner)
    expected = group_sums(labels, level.mass.get())[:, [0, -1]].prod(axis=1)
    lift: Floats = np.divide(inside, expected, out=np.full(len(inside), np.inf), where=inside * expected > 0)
    return lift


def move_terms(resolutions: Floats) -> Floats:
    """For moves into each community at its own resolution, in which no node leaves to be alone."""
    return np.column_stack([np.ones_like(resolutions), resolutions, np.zeros_like(resolutions)])


def pieces_of(inside: Level, labels: Ids, resolution: float, seed: int, runner: Runner) -> tuple[Level, Ids]:
    """Search each community afresh. Gives the level of its pieces, to be joined at resolution 1, and those.

    No one resolution suits sizes far apart, so a large, even community is searched at a lower one.
    """
    lift = lifts(inside, labels, inner_weights(inside, labels, runner))
    mass = inside.mass.get() * np.sqrt(np.minimum(resolution, CLEAR_CUT * lift))[labels, None]
    round_to_grid(mass)
    inside = inside._replace(mass=runner.share(mass))
    pieces, _ = numbered(searched(inside, FINER, seed, runner), labels)
    return contract(inside, pieces, runner), pieces


def searched(level: Level, resolution: float, seed: int, runner: Runner) -> Ids:
    search = partial(first_cycle, level, resolution, seed, warm_up=(), enough=ENOUGH_DOWN)
    return runner.drive(search, level.entries).labels


def regrouped(
    level: Level,
    labels: Ids,
    due: Flags,
    stakes: Stakes,
    resolutions: Resolutions,
    most: float,
    seed: int,
    runner: Runner,
) -> Ids:
    """Search inside the communities of the nodes that are `due`, and between those and their neighbours.

    No merge makes a community of over `most` nodes.
    """
    own = largest_first(labels[due])
    inside, pieces = pieces_of(insides(level, due, labels, runner), own, resolutions.splitting, seed, runner)
    groups, count = np.empty_like(labels), inside.nodes
    groups[due], groups[~due] = pieces, count + largest_first(labels[~due])
    stakes = stakes.merged(groups)

    staked, _ = _staked(inside, label_of_groups(pieces, own), stakes.stake[:count], runner)
    homes = np.arange(len(stakes.stake), dtype=np.int32)
    homes[:count] = searched(staked, 1.0, seed + 1, runner)
    homes = largest_first(homes)

    between = contract(rows_of(level, due, runner), groups, runner)
    staked, free = _staked(between, homes, stakes.stake, runner)
    if free.any():
        homes = _joined(rows_of(staked, free, runner), homes, resolutions.splitting, seed + 2, runner)
    del staked
    for attempt in range(MOST_MERGES):
        groups, stakes = homes[groups], stakes.merged(homes)
        if len(stakes.stake) < between.nodes or (homes != np.arange(len(homes))).any():
            between = contract(between, homes, runner)
        lessened = runner.map(partial(_less_stakes, runner.share(stakes), most), between.blocks)
        alone = np.arange(between.nodes, dtype=np.int32)
        homes = _joined(
            between._replace(blocks=lessened), alone, resolutions.merging, seed + 3 + attempt, runner
        )
        if homes.max() + 1 == between.nodes:
            break
    return largest_first(homes[groups])


def _joined(level: Level, labels: Ids, resolution: float, seed: int, runner: Runner) -> Ids:
    terms = move_terms(np.full(int(labels.max()) + 1, resolution))
    moves = partial(move, level, labels, 1.0, seed, enough=1e-5 * level.weight, terms=terms)
    return largest_first(runner.drive(moves, level.entries).labels)


def _staked(level: Level, homes: Ids, stake: Floats, runner: Runner) -> tuple[Level, Flags]:
    """The level with the stakes as edges, and which pieces are not the largest of their community."""
    order = np.argsort(stake, kind="stable").astype(np.int32)
    largest = label_of_groups(homes[order], order)[homes]
    free: Flags = largest != np.arange(len(homes))
    if not free.any():
        return level, free
    return level._replace(
        blocks=runner.map(partial(_with_stakes, runner.share((largest, stake))), level.blocks)
    ), free


def _with_stakes(shared: Held[tuple[Ids, Floats]], block: Held[Any]) -> Held[Links]:
    links, (largest, stake) = links_of(block), shared.get()
    one, other, weights = links.sources, links.indices, links.weights.copy()
    free = np.flatnonzero(largest != np.arange(len(largest))).astype(np.int32)
    sources, targets, added = [], [], []
    for piece, head, near, far in ((one, other, free, largest[free]), (other, one, largest[free], free)):
        there = np.flatnonzero((largest[piece] == head) & (piece != head))
        weights[there] += stake[piece[there]]
        lacking = (near >= links.first) & (near < links.nodes.stop) & ~np.isin(free, piece[there])
        sources.append(near[lacking] - links.first)
        targets.append(far[lacking])
        added.append(stake[free[lacking]])
    rows, columns, values = map(np.concatenate, (sources, targets, added))
    order = np.argsort(rows, kind="stable")
    places = links.indptr[rows[order] + 1]
    indptr = links.indptr + np.searchsorted(rows[order], np.arange(len(links.indptr)))
    entries = np.insert(other, places, columns[order]), np.insert(weights, places, values[order])
    return hold(Links(links.first, indptr, *entries))


def _less_stakes(shared: Held[Stakes], most: float, block: Held[Any]) -> Held[Links]:
    """The ties between communities, less the stake of the one that a merge would retire."""
    links, (stake, size) = links_of(block), shared.get()
    one, other = links.sources, links.indices
    weights = np.maximum(links.weights - np.minimum(stake[one], stake[other]), 0)
    if most < np.inf:
        weights *= size[one] + size[other] <= most
    return hold(links._replace(weights=weights.astype(np.float32)))
