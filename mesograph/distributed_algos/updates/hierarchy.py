"""Updating nested scales: the one that users read first, and the others around it."""

from collections.abc import Sequence

import numpy as np

from mesograph.distributed_algos.arrays import Ids, sum_by
from mesograph.distributed_algos.leiden.contraction import contract
from mesograph.distributed_algos.leiden.level import Level
from mesograph.distributed_algos.partitions.profile import parents
from mesograph.distributed_algos.updates.regrouping import Resolutions
from mesograph.distributed_algos.updates.repair import Change, Updated, updated
from mesograph.distributed_algos.updates.views import rows_of
from mesograph.engine.runner import Runner

type Earlier = Sequence[tuple[Ids, Resolutions | None]]  # each scale's labels and resolutions


def coarser_scales(
    level: Level, fine: Ids, earlier: Earlier, change: Change, seed: int, runner: Runner
) -> list[Updated]:
    """Each is made of whole communities of the next. Scales go from coarse to fine."""
    found: list[Updated] = []
    groups = fine
    for labels, resolutions in reversed(earlier):
        size = sum_by(groups, change.size)
        change = Change(sum_by(groups, change.share * change.size) / size, size)
        level = contract(level, groups, runner)
        start = majorities(fine, labels)
        groups, resolutions = updated(level, start, change, resolutions, seed, runner, spread=False)
        fine = groups[fine]
        found.insert(0, Updated(fine, resolutions))
    return found


def finer_scales(
    level: Level, coarse: Ids, earlier: Earlier, change: Change, seed: int, runner: Runner
) -> list[Updated]:
    """Each lies inside the one before. A node that has left most of its community starts alone."""
    found = []
    for labels, resolutions in earlier:
        known = labels >= 0
        stays = known.copy()
        stays[known] = parents(labels[known], coarse[known])[labels[known]] == coarse[known]
        level = rows_of(level, np.ones(level.nodes, bool), runner, coarse)
        # A community that strays have left may have come apart.
        left = np.isin(labels, labels[known & ~stays])
        here = change._replace(share=np.where(stays, np.maximum(change.share, 1e-9 * left), 1.0))
        found.append(updated(level, np.where(stays, labels, -1), here, resolutions, seed, runner))
        coarse = found[-1].labels
    return found


def majorities(groups: Ids, labels: Ids) -> Ids:
    """For each group, the commonest of its nodes' labels other than −1, or else −1."""
    known, found = labels >= 0, np.full(int(groups.max()) + 1, -1, np.int32)
    found[groups[known]] = parents(groups[known], labels[known])[groups[known]]
    return found
