"""Granularity (`B_g`): the link communities of one level are the inseparable modules of the next."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Floats, Ids
from mesograph.distributed_algos.overlap import em
from mesograph.distributed_algos.overlap.assignment import Assignment
from mesograph.distributed_algos.overlap.cover import Cover, cover_of, partition
from mesograph.distributed_algos.overlap.em_kernels import SLOTS
from mesograph.distributed_algos.overlap.ends import Ends
from mesograph.distributed_algos.overlap.line_graph import LineGraph
from mesograph.engine.runner import Held, Runner, hold


class Grouping(NamedTuple):
    modules: Cover  # γ, with a row for each module
    likelihoods: list[float]
    converged: bool


def fit_modules(
    line: LineGraph,
    modules: list[Held[Assignment]],
    links_in: Counts,
    groups: Ids,
    settings: em.Settings,
    runner: Runner,
) -> Grouping:
    """EM from each module's group in `groups`, in which Eq. 7 averages over a module's links."""
    idle = np.flatnonzero(links_in == 0)
    staying = idle, groups[idle], np.ones(len(idle))

    def step(grouping: Grouping) -> Grouping:
        runner.tell(f"sweep {len(grouping.likelihoods) + 1}")
        slots = _as_slots(grouping.modules)
        used = slots.community >= 0
        sizes = np.bincount(slots.community[used], (slots.values[:, :, 0] * links_in[:, None])[used])
        shares = runner.map(partial(_spread, runner.share(slots)), modules)
        swept = em.sweep(
            line, em.Mixture(shares, sizes.astype(float), grouping.likelihoods, False), settings, runner
        )
        sums = runner.map(_sum_by_module, line.links.ends, modules, swept.shares)
        averaged = cover_of(*map(np.concatenate, zip(*sums, staying, strict=True)))
        return Grouping(averaged, swept.likelihoods, swept.converged)

    return runner.iterate(
        lambda: Grouping(partition(groups), [], False),
        step,
        lambda grouping: grouping.converged or len(grouping.likelihoods) >= settings.most_sweeps,
    )


def _as_slots(modules: Cover) -> em.Slots:
    """Each module's largest shares."""
    module = modules.node
    order = np.lexsort((-modules.share, module))
    rank = np.arange(len(order)) - modules.indptr[module]
    kept = rank < SLOTS
    slots = em.empty_slots(len(modules.counts))
    slots.community[module[kept], rank[kept]] = modules.community[order[kept]]
    slots.values[module[kept], rank[kept], 0] = modules.share[order[kept]]
    return slots._replace(values=slots.values / slots.values.sum(axis=1, keepdims=True))


def _spread(slots: Held[em.Slots], modules: Held[Assignment]) -> Held[em.Slots]:
    (community, shares), module = slots.get(), modules.get().community
    return hold(em.Slots(community[module], shares[module]))


def _sum_by_module(
    ends: Held[Ends], modules: Held[Assignment], shares: Held[em.Slots]
) -> tuple[Counts, Counts, Floats]:
    slots = shares.get()
    end, slot = np.nonzero((slots.values[:, :, 0] > 0) & ends.get().leaves[:, None])
    keys = modules.get().community[end].astype(np.int64) << 32 | slots.community[end, slot]
    pairs, pair = np.unique(keys, return_inverse=True)
    return pairs >> 32, pairs & 0xFFFFFFFF, np.bincount(pair, slots.values[end, slot, 0]).astype(np.float64)
