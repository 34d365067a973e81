"""The few large groups that a random walk is slow to leave.

In a graph of nearest neighbours, even the lowest resolution cuts a large cloud of points into patches. The
eigenvalues tell the two apart: those of a smooth region crowd together, and those of separate groups come
before a gap. A few hundred communities carry the slow modes as well as the nodes do, so one dense solve
serves a graph of any size.
"""

from functools import partial
from typing import Any

import numpy as np

from mesograph.distributed_algos.arrays import Floats, Ids
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.leiden.contraction import contract
from mesograph.distributed_algos.leiden.level import Level, links_of
from mesograph.distributed_algos.scales.scale import Scale
from mesograph.engine.runner import Held, Runner

MOST_GROUPS = 256
GROUPS_EACH = 6  # with fewer for each community, the modes inside it cannot show
WIDE = 3.0  # the ratio of two rates of decay that counts as a gap
LOPSIDED = 0.9  # a partition with this share of the nodes in one community only trims the fringe


def at_the_last_gap(level: Level, groups: Ids, runner: Runner) -> Scale | None:
    """The finest scale, made of these groups, that a wide gap marks."""
    coarse = contract(level, groups, runner)
    ties = np.sum(runner.map(partial(_dense, coarse.nodes), coarse.blocks), axis=0)
    strength = ties.sum(axis=1)
    ties[np.diag_indices_from(ties)] += strength == 0
    root = np.sqrt(ties.sum(axis=1))
    rates, modes = np.linalg.eigh(np.eye(len(ties)) - ties / root / root[:, None])
    rates = np.maximum(rates[: len(ties) // GROUPS_EACH + 1], 1e-9)
    wide = np.flatnonzero(rates[2:] > WIDE * rates[1:-1]) + 2
    if not len(wide):
        return None
    count = int(wide[-1])
    labels = largest_first(_by_direction(modes[:, :count])[groups])
    if np.bincount(labels)[0] >= LOPSIDED * len(labels):
        return None
    return Scale(labels, {"eigengap": float(rates[count] - rates[count - 1])})


def _dense(nodes: int, block: Held[Any]) -> Floats:
    links, ties = links_of(block), np.zeros((nodes, nodes))
    ties[links.sources, links.indices] = links.weights
    return ties


def _by_direction(rows: Floats) -> Ids:
    """Beyond a wide gap, the rows lie along axes at right angles, one for each community."""
    rest, axes = rows.copy(), []
    for _ in range(rows.shape[1]):
        longest = rest[np.square(rest).sum(axis=1).argmax()]
        axes.append(longest / np.linalg.norm(longest))
        rest -= np.outer(rest @ axes[-1], axes[-1])
    nearest: Ids = (rows @ np.transpose(axes)).argmax(axis=1).astype(np.int32)
    return nearest
