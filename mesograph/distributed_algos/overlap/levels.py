"""From node communities to a hierarchy of overlapping ones."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Counts, Flags, Ids
from mesograph.distributed_algos.graph.blocks import BlockGraph
from mesograph.distributed_algos.graph.components import in_tiny_component
from mesograph.distributed_algos.leiden.contraction import contract
from mesograph.distributed_algos.leiden.level import first_level
from mesograph.distributed_algos.leiden.optimiser import optimise
from mesograph.distributed_algos.overlap import em, membership
from mesograph.distributed_algos.overlap.assignment import (
    Assignment,
    assign_by_mixture,
    assign_by_nodes,
    link_counts,
    regrouped,
)
from mesograph.distributed_algos.overlap.cover import Cover, cover_of, follow_links, partition
from mesograph.distributed_algos.overlap.description import LEAST_SAVING, Totals, chance_share, saving, totals
from mesograph.distributed_algos.overlap.ends import Links
from mesograph.distributed_algos.overlap.granularity import fit_modules
from mesograph.distributed_algos.overlap.line_graph import LineGraph
from mesograph.distributed_algos.overlap.start import Start
from mesograph.distributed_algos.partitions.profile import parents
from mesograph.engine.runner import Held, Runner

ModelName = Literal["auto", "paper"]

# The Bernoulli mixture's late sweeps sort links by their degrees, so it is best stopped early.
SETTINGS = {"auto": em.Settings(tolerance=1e-2), "paper": em.Settings(tolerance=1e-4)}
PAPER_LEAST_SHARE = 0.2
CLEAR_SHARE = 0.3
DISTINCT = 1.4  # a level has so many times the communities of the one above, or more


class Communities(NamedTuple):
    """One level. Communities are numbered by falling size, and each is the primary one of some node."""

    cover: Cover
    primary: Ids
    totals: Totals  # of the primary communities
    assignments: list[Held[Assignment]]
    links: Counts  # in each community
    likelihoods: list[float]
    converged: bool
    evidence: dict[str, float]


def finest_level(
    line: LineGraph, start: Start, model: ModelName, keep_count: bool, counted: Flags, runner: Runner
) -> Communities:
    """Memberships by the Poisson link model, or by the paper's mixture alone."""
    links, labels = line.links, start.labels[line.links.nodes]
    nodes = membership.Nodes(links.strengths, counted[links.nodes])
    mixture = em.Mixture([], np.empty(0), start.likelihoods, True)
    if model == "paper":
        with runner.stage("em"):
            mixture = em.fit(line, labels, SETTINGS[model], runner)
    with runner.stage("memberships"):
        no_hubs = np.zeros(len(labels), bool)
        fitted = membership.Model(partition(labels), chance_share(totals(links, labels, runner)), no_hubs)
        if model == "paper":
            fitted = fitted._replace(cover=follow_links(links, mixture, labels, PAPER_LEAST_SHARE, runner))
        else:
            fitted = membership.settle(links, fitted, nodes, runner)
        cover = _with_every_community(fitted.cover, labels) if keep_count else fitted.cover
        primary = _primary(cover, labels)
        number = _by_size(cover, primary, int(labels.max()) + 1)
        primary, cover = number[primary], cover.only(number[cover.community] >= 0).relabelled(number)
        lift = membership.evidence(fitted._replace(cover=cover, hubs=no_hubs), nodes).lift
        assignments = assign_by_nodes(links, cover, lift, runner)
        if model == "paper":
            assignments = assign_by_mixture(mixture.shares, number, assignments, runner)
        sizes = link_counts(links, assignments, int(primary.max()) + 1, runner)
        found = cover.of(links.places), primary[links.places], totals(links, primary, runner)
    return Communities(*found, assignments, sizes, mixture.likelihoods, mixture.converged, start.evidence)


def fitted_levels(
    graph: BlockGraph,
    component: Ids,
    line: LineGraph,
    finest: Communities,
    hints: list[Ids],
    count: int,
    seed: int,
    runner: Runner,
) -> list[Communities]:
    """The paper's hierarchy, from coarse to fine: each level's communities are the modules of the next."""
    levels, hints = [finest], hints.copy()
    while len(levels) < count:
        finer = levels[0]
        groups = next(_groupings(graph, component, finer.primary, hints, seed, runner), None)
        if groups is None:
            break
        fit = fit_modules(line, finer.assignments, finer.links, groups, SETTINGS["auto"], runner)
        coarser = _merged(line.links, finer, fit.modules, runner)._replace(
            likelihoods=fit.likelihoods,
            converged=fit.converged,
            evidence={"granularity": line.links.total / len(finer.links)},
        )
        if not splits_a_component(coarser.primary, component):  # EM can empty a group
            break
        levels.insert(0, coarser)
    return levels


def evident_levels(
    graph: BlockGraph,
    component: Ids,
    links: Links,
    finest: Communities,
    hints: list[Ids],
    seed: int,
    runner: Runner,
) -> list[Communities]:
    """The levels that the `hints` give, or else one by modularity, if they shorten the description."""
    levels, hints, sought = [finest], hints.copy(), False
    while hints or not sought:
        finer = levels[0]
        groups = next(
            _groupings(graph, component, finer.primary, hints, None if sought else seed, runner), None
        )
        sought = True
        if groups is not None:
            coarser = totals(links, groups[finer.primary[links.nodes]], runner)
            if (saved := saving(links, finer.totals, groups, coarser)) > LEAST_SAVING:
                level = _merged(links, finer, partition(groups), runner)
                levels.insert(0, level._replace(evidence={"description_length": saved}))
    return levels


def _merged(links: Links, finer: Communities, groups: Cover, runner: Runner) -> Communities:
    """The level in which each community of `finer` has joined the likeliest of its `groups`."""
    parent = groups.primary
    cover = finer.cover.relabelled(parent)
    number = _by_size(cover, parent, int(parent.max()) + 1)
    parent = number[parent]
    primary, probability = parent[finer.primary], groups.largest_share[groups.indptr[:-1]]
    return Communities(
        cover._replace(community=number[cover.community]),
        primary,
        totals(links, primary[links.nodes], runner),
        regrouped(finer.assignments, parent, probability, runner),
        np.bincount(parent, finer.links).astype(np.int64),
        [],
        True,
        {},
    )


def _groupings(
    graph: BlockGraph, component: Ids, primary: Ids, hints: list[Ids], seed: int | None, runner: Runner
) -> Iterator[Ids]:
    """Groups of communities, clearly fewer than they, and more than the components. First by the node
    partitions `hints`, which are used up from the end; then, given a seed, by modularity."""
    sizeable = ~in_tiny_component(component)
    modules, further = np.flatnonzero(np.bincount(primary[sizeable])), component[sizeable].max()

    def beyond_components(groups: Ids) -> int:
        return int(len(np.unique(groups[modules])) - further)

    most = (len(modules) - further) / DISTINCT
    while hints:
        if 1 < beyond_components(groups := parents(primary, hints.pop())) <= most:
            yield groups
    if seed is not None and most >= 2:
        joined = contract(first_level(graph, "modularity", runner, component), primary, runner)
        for resolution in 0.5 ** np.arange(0, 20, 0.5):
            groups = runner.once(partial(optimise, joined, float(resolution), seed, runner))
            if beyond_components(groups) <= 1:
                break
            if beyond_components(groups) <= most:
                yield groups


def splits_a_component(labels: Ids, component: Ids) -> bool:
    """Whether a partition says more than which sizeable component each node is in."""
    sizeable = ~in_tiny_component(component)
    return bool(np.count_nonzero(np.bincount(labels[sizeable])) > component[sizeable].max() + 1)


def _primary(cover: Cover, labels: Ids) -> Ids:
    """By the largest share if that is a clear one, and else by the start, or all hubs would go together."""
    primary, node = cover.primary, cover.node
    undecided = node[(cover.largest_share < CLEAR_SHARE) & (cover.community == labels[node])]
    primary[undecided] = labels[undecided]
    return primary


def _by_size(cover: Cover, wanted: Ids, count: int) -> Ids:
    """New numbers for the `wanted` communities, by falling size, and −1 for the others."""
    kept = np.flatnonzero(np.bincount(wanted))
    number = np.full(count, -1, np.int32)
    number[kept[np.argsort(-np.bincount(cover.community)[kept], kind="stable")]] = np.arange(len(kept))
    return number


def _with_every_community(cover: Cover, labels: Ids) -> Cover:
    """A community of `labels` that is no node's primary one gets its first nodes back."""
    while (lost := np.bincount(_primary(cover, labels), minlength=labels.max() + 1) == 0).any():
        returned, node = np.flatnonzero(lost[labels]), cover.node
        stays = ~lost[labels[node]]
        cover = cover_of(
            np.concatenate([node[stays], returned]),
            np.concatenate([cover.community[stays], labels[returned]]),
            np.concatenate([cover.share[stays], np.ones(len(returned))]),
        )
    return cover
