"""What partitions of the nodes are judged by. Labels here go by place."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy.special import gammaln, rel_entr

from mesograph.distributed_algos.arrays import Floats, Ids
from mesograph.distributed_algos.overlap.ends import Ends, Links
from mesograph.engine.runner import Held, Runner

LEAST_SAVING = math.log(20)


class Totals(NamedTuple):
    """Sums for each community, in two rows: of the ends' weights, and of their number."""

    volumes: Floats
    exits: Floats


def totals(links: Links, labels: Ids, runner: Runner) -> Totals:
    exits = np.hstack(runner.map(partial(_exits, runner.share(labels)), links.ends))
    return _summed(Totals(np.array([links.strengths, links.degrees]), exits), labels)


def is_significant(links: Links, labels: Ids, communities: Totals) -> bool:
    sums = np.array([links.strengths, links.degrees])
    return saving(links, Totals(sums, sums), labels, communities) > LEAST_SAVING


def chance_share(communities: Totals) -> float:
    """The part of all weight that must fall by chance, for so much to run between communities."""
    volumes = communities.volumes[0]
    between = volumes.sum() - (volumes**2).sum() / (volumes.sum() or 1)
    return float(communities.exits[0].sum() / between) if between > 0 else 0.0


def saving(links: Links, finer: Totals, parent: Ids, coarser: Totals) -> float:
    """The nats by which grouping the `finer` communities shortens a description of the links between them.

    The links inside each group get a rate of their own, and the groups have to be named. A random graph saves
    nothing. The evidence may lie in the weights, or in the links alone.
    """
    sizes = np.bincount(parent[finer.exits[1] > 0])
    members, groups = sizes.sum(), np.count_nonzero(sizes)
    if groups < 2:
        return 0.0
    between, held = finer.exits.sum(axis=1), _summed(finer, parent).exits
    alone = np.array([np.bincount(parent, row) for row in finer.exits**2])
    seen = (held - coarser.exits).clip(min=0) / between[:, None]
    expected = ((held**2 - alone) / (between**2 - alone.sum(axis=1))[:, None]).clip(min=1e-300)
    inside, by_chance = seen.sum(axis=1).clip(max=1), expected.sum(axis=1).clip(max=1 - 1e-12)
    surprise = (rel_entr(seen, expected).sum(axis=1) + rel_entr(1 - inside, 1 - by_chance)) * (
        inside > by_chance
    )
    evidence = surprise * [links.effective, links.total] * between / finer.volumes.sum(axis=1)
    names = gammaln(members + 1) - gammaln(sizes + 1).sum()
    return float(evidence.max() - names - gammaln(members) + gammaln(groups) + gammaln(members - groups + 1))


def _summed(each: Totals, labels: Ids) -> Totals:
    return Totals(*(np.array([np.bincount(labels, row) for row in rows]) for rows in each))


def _exits(shared_labels: Held[Ids], block: Held[Ends]) -> Floats:
    ends, labels = block.get(), shared_labels.get()
    degrees = np.diff(ends.indptr)
    crossing = np.flatnonzero(np.repeat(labels[ends.nodes], degrees) != labels.take(ends.far))
    counts = np.diff(np.searchsorted(crossing, ends.indptr))
    if not len(ends.weights):
        return np.array([counts, counts], float)
    row = np.repeat(np.arange(len(counts)), counts)
    return np.array([np.bincount(row, ends.weights[crossing], len(counts)), counts], float)
