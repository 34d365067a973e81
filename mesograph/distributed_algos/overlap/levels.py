"""From node communities to a hierarchy of overlapping ones."""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags, Floats, Ids
from mesograph.distributed_algos.graph.components import in_tiny_component
from mesograph.distributed_algos.leiden.contraction import contract
from mesograph.distributed_algos.leiden.level import Level
from mesograph.distributed_algos.leiden.optimiser import optimise
from mesograph.distributed_algos.overlap import em, membership
from mesograph.distributed_algos.overlap.assignment import (
    Assignment,
    assign_by_mixture,
    assign_by_nodes,
    link_counts,
    regrouped,
)
from mesograph.distributed_algos.overlap.cover import Cover, cover_of, follow_links
from mesograph.distributed_algos.overlap.granularity import fit_modules
from mesograph.distributed_algos.overlap.line_graph import LineGraph
from mesograph.distributed_algos.partitions.profile import parents
from mesograph.distributed_algos.scales.scale import DISTINCT, apart
from mesograph.engine.runner import Held, Runner

ModelName = Literal["auto", "paper"]

# The Bernoulli mixture's late sweeps sort links by their degrees, so as a start it is best stopped early.
SETTINGS = {"auto": em.Settings(tolerance=1e-2), "paper": em.Settings(tolerance=1e-4)}
PAPER_LEAST_SHARE = 0.2
START_PULL, START_LEAST_SHARE = 0.5, 0.05
LEAST_KEPT = 0.5  # of its nodes' links, by a community that the mixture has not deserted


class Communities(NamedTuple):
    """One level. Communities are numbered by falling size, and each is the primary one of some node."""

    cover: Cover
    primary: Ids
    assignments: list[Held[Assignment]]
    links: Counts  # in each community
    likelihoods: list[float]
    converged: bool
    chance: float  # the part of the links that is there by chance

    @property
    def model(self) -> membership.Model:
        return membership.Model(self.cover, self.chance)


def finest_level(
    line: LineGraph, labels: Ids, model: ModelName, keep_count: bool, counted: Flags, runner: Runner
) -> Communities:
    """Fit the links' mixture from the node communities `labels`, and let the nodes follow their links."""
    links = line.links
    with runner.stage("em"):
        mixture = em.fit(line, labels, SETTINGS[model], runner)
    with runner.stage("memberships"):
        nodes = membership.Nodes(membership.link_strengths(links, runner), counted)
        if model == "paper":
            cover = follow_links(links, mixture, labels, 0.0, PAPER_LEAST_SHARE, runner)
            fitted = membership.Model(cover)
        else:
            cover = follow_links(links, mixture, labels, START_PULL, START_LEAST_SHARE, runner)
            cover = _without_desertions(cover, labels)
            mixture = mixture._replace(shares=[])
            fitted = membership.settle(links, cover, nodes, not keep_count, runner)
        cover = _with_every_community(fitted.cover, labels) if keep_count else fitted.cover
        number = _by_size(cover, cover.primary, len(mixture.sizes))
        primary = number[cover.primary]
        cover = cover.only(number[cover.community] >= 0).relabelled(number)
        lift = membership.evidence(fitted._replace(cover=cover), nodes).lift
        assignments = assign_by_nodes(links, cover, lift, runner)
        if model == "paper":
            assignments = assign_by_mixture(mixture.shares, number, assignments, runner)
        sizes = link_counts(links, assignments, int(primary.max()) + 1, runner)
    return Communities(
        cover, primary, assignments, sizes, mixture.likelihoods, mixture.converged, fitted.chance
    )


def _without_desertions(cover: Cover, labels: Ids) -> Cover:
    """The mixture can hand a small community's links to its neighbour. Its nodes then start as they were."""
    own = cover.community == labels[cover.node]
    mean_share = np.bincount(labels, cover.share[own]) / np.maximum(np.bincount(labels), 1)
    deserted = mean_share < START_PULL + (1 - START_PULL) * LEAST_KEPT
    return cover.only(own | ~deserted[labels][cover.node])


def coarser_level(line: LineGraph, finer: Communities, groups: Ids, runner: Runner) -> Communities:
    """The level whose modules are the communities of `finer`, starting from their `groups`."""
    grouping = fit_modules(line, finer.assignments, finer.links, groups, SETTINGS["auto"], runner)
    parent = grouping.modules.primary
    parent = _by_size(finer.cover.relabelled(parent), parent, int(groups.max()) + 1)[parent]
    probability: Floats = grouping.modules.largest_share[grouping.modules.indptr[:-1]]
    return Communities(
        finer.cover.relabelled(parent),
        parent[finer.primary],
        regrouped(finer.assignments, parent, probability, runner),
        np.bincount(parent, finer.links).astype(np.int64),
        grouping.likelihoods,
        grouping.converged,
        finer.chance,
    )


def coarser_groups(
    level: Level, primary: Ids, hint: Ids | None, component: Ids, seed: int, runner: Runner
) -> Ids | None:
    """Groups of communities, clearly fewer than they: by the node partition `hint` if that will do, else by
    modularity at a falling resolution. None if that leaves only the components."""
    sizeable = ~in_tiny_component(component)
    modules = np.flatnonzero(np.bincount(primary[sizeable]))

    def clearly_fewer(groups: Ids) -> bool:
        return apart(len(np.unique(groups[modules])), len(modules), component[sizeable]) >= DISTINCT

    if hint is not None:
        groups = parents(primary, hint)
        if clearly_fewer(groups) and splits_a_component(groups[primary], component):
            return groups
    joined = contract(level, primary, runner)
    for resolution in 0.5 ** np.arange(0, 20, 0.5):
        groups = runner.once(partial(optimise, joined, float(resolution), seed, runner))
        if not splits_a_component(groups[primary], component):
            break
        if clearly_fewer(groups):
            return groups
    return None


def splits_a_component(labels: Ids, component: Ids) -> bool:
    """Whether a partition says more than which sizeable component each node is in."""
    sizeable = ~in_tiny_component(component)
    return bool(np.count_nonzero(np.bincount(labels[sizeable])) > component[sizeable].max() + 1)


def _by_size(cover: Cover, wanted: Ids, count: int) -> Ids:
    """New numbers for the `wanted` communities, by falling size, and −1 for the others."""
    kept = np.flatnonzero(np.bincount(wanted))
    number = np.full(count, -1, np.int32)
    number[kept[np.argsort(-np.bincount(cover.community)[kept], kind="stable")]] = np.arange(len(kept))
    return number


def _with_every_community(cover: Cover, labels: Ids) -> Cover:
    """A community of `labels` that is no node's primary one gets its first nodes back."""
    while (lost := np.bincount(cover.primary, minlength=labels.max() + 1) == 0).any():
        returned, node = np.flatnonzero(lost[labels]), cover.node
        stays = ~lost[labels[node]]
        cover = cover_of(
            np.concatenate([node[stays], returned]),
            np.concatenate([cover.community[stays], labels[returned]]),
            np.concatenate([cover.share[stays], np.ones(len(returned))]),
        )
    return cover
