"""Description length under a degree-corrected planted partition, in nats.

Community `c` has `e_c` inner edges where chance gives `x_c`. Its edges are cheaper to describe at their own
rate, and the rest at a common one; the partition must be described too. What is left is the saving over one
community. A random graph has none.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Counts, Floats, Ids, Singles, sum_by
from mesograph.distributed_algos.compiled import kernel, prefetch_ahead, weight_at
from mesograph.distributed_algos.leiden.level import inner_weights, links_of
from mesograph.distributed_algos.scales.regions import Moments, Regions, label_of_groups
from mesograph.engine.runner import Held, Runner

LEAST_DISPERSION = 0.01  # of that of a sparse graph; a clique has none


class Totals(NamedTuple):
    """Sums for each community, which is all that the description length needs."""

    region: Ids
    size: Floats
    inner: Floats  # weight, counting each edge from both ends
    strength: Floats
    squares: Floats  # of its nodes' strengths: pairs of a node with itself, which chance never joins

    def merged(self, groups: Ids) -> Totals:
        """Plain sums, in which `inner` leaves out the edges between a group's communities."""
        return Totals(label_of_groups(groups, self.region), *(sum_by(groups, each) for each in self[1:]))

    @property
    def modularity(self) -> float:
        weight = self.strength.sum() or 1.0
        return float(self.inner.sum() / weight - np.square(self.strength / weight).sum())

    @property
    def shares(self) -> Floats:
        """The nats for each edge of the graph that a community explains, whatever the others are."""
        weight = self.strength.sum() or 1.0
        inner, volume = self.inner / weight, self.strength / weight
        return _surprise(inner, volume**2) + _surprise(volume - inner, volume - volume**2)


def totals_of(region: Ids, labels: Ids, strength: NDArray[Any], inner: NDArray[Any] | None = None) -> Totals:
    """From each node's values. Without `inner`, all of its weight counts as that."""
    sums = np.zeros((int(labels.max()) + 1, 4))
    _add_nodes(labels, strength, strength if inner is None else inner, sums)
    regions = label_of_groups(labels, region) if region.any() else np.zeros(len(sums), np.int32)
    return Totals(regions, *sums.T.copy())


def tally(regional: Regions, labels: Ids, runner: Runner) -> Totals:
    return totals_of(
        regional.region, labels, regional.strength, inner_weights(regional.level, labels, runner)
    )


def capped_tallies(
    regional: Regions, labels: Ids, most: float, runner: Runner
) -> list[tuple[Totals, Moments]]:
    """Of the pattern of edges alone; and with a weight of `most` or more as one edge, and a lighter one as
    a part of one."""
    pieces = runner.map(partial(_capped_sums, runner.share(labels), most), regional.level.blocks)
    views = []
    for strength, inner in np.concatenate(pieces, axis=2):
        counts = totals_of(regional.region, labels, strength, inner)
        weight = sum_by(counts.region, counts.strength)
        views.append((counts, Moments(weight, weight, weight)))
    return views


def _capped_sums(labels: Held[Ids], most: float, block: Held[Any]) -> Singles:
    links = links_of(block)
    sums = np.empty((2, 2, len(links.indptr) - 1), np.float32)
    _sum_capped(*links, labels.get(), most, sums)
    return sums


@kernel
def _sum_capped(
    first: int, indptr: Counts, indices: Ids, weights: Singles, labels: Ids, most: float, sums: Singles
) -> None:
    for row in range(len(indptr) - 1):
        inside = strength = inner = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            prefetch_ahead(labels, indices, entry)
            own = labels[np.uint64(indices[np.uint64(entry)])] == labels[first + row]
            weight = min(weight_at(weights, entry), most)
            inside += own
            strength += weight
            inner += weight * own
        sums[0, 0, row], sums[0, 1, row] = indptr[row + 1] - indptr[row], inside
        sums[1, 0, row], sums[1, 1, row] = strength / most, inner / most


@kernel
def _add_nodes(labels: Ids, strength: NDArray[Any], inner: NDArray[Any], sums: Floats) -> None:
    for node in range(len(labels)):
        prefetch_ahead(sums, labels, node)
        place, own = np.uint64(labels[node]), np.float64(strength[node])
        sums[place, 0] += 1
        sums[place, 1] += inner[node]
        sums[place, 2] += own
        sums[place, 3] += own * own


class Fit:
    """The model fitted to a tally. Attributes are for each region, or with `each_` for each community.

    Weight becomes a number of edges by a `unit`. That is the mean weight, or where it is less, as in a dense
    graph, the dispersion: the variance of a pair's weight over its mean.
    """

    def __init__(self, counts: Totals, moments: Moments, unit: Floats | None = None) -> None:
        self.counts, region = counts, counts.region
        self.groups, self.nodes = self.total(np.ones(len(region))), self.total(counts.size)
        entries, weight, squares = moments
        sparse = _ratio(squares, weight)
        density = _ratio(weight, self.nodes * (self.nodes - 1))
        dispersion = np.maximum(sparse - density, LEAST_DISPERSION * sparse)
        self.unit = np.minimum(dispersion, _ratio(weight, entries)) if unit is None else unit
        self.edges = _ratio(weight, 2 * self.unit)
        pairs = weight**2 - self.total(counts.squares)
        self.each_inner = _ratio(counts.inner, 2 * self.unit[region])
        self.each_expected = (
            np.maximum(counts.strength**2 - counts.squares, 0) * _ratio(self.edges, pairs)[region]
        )
        self.inner, self.expected = self.total(self.each_inner), self.total(self.each_expected)
        self.outer = np.maximum(self.edges - self.inner, 0)
        self.outer_expected = np.maximum(self.edges - self.expected, 0)

    @classmethod
    def as_one_region(cls, counts: Totals, moments: Moments) -> Fit:
        """Under one null model for the whole graph, which gives credit for telling the components apart."""
        whole = Moments(*(each.sum(keepdims=True) for each in moments))
        return cls(counts._replace(region=np.zeros_like(counts.region)), whole)

    def total(self, values: Floats) -> Floats:
        return sum_by(self.counts.region, values)

    def gain(self) -> Floats:
        """What the edges save, each community at its own rate, less the cost of the partition."""
        edges = self.total(_surprise(self.each_inner, self.each_expected))
        partition = _log_factorial(self.nodes) - self.total(_log_factorial(self.counts.size))
        partition += _log_choose(self.nodes - 1, self.groups - 1)
        return edges + _surprise(self.outer, self.outer_expected) - partition

    def saving(self) -> Floats:
        """The gain, less the cost of the rates: one for each community, or one for all if that is shorter.

        Groups that avoid themselves shorten the description too, but they are no communities.
        """
        own_rates = _log_choose(self.inner + self.groups - 1, self.groups - 1)
        one_rate = self.total(_surprise(self.each_inner, self.each_expected))
        one_rate += np.log1p(self.edges) / 2 - _surprise(self.inner, self.expected)
        saving = self.gain() - np.minimum(own_rates, one_rate)
        return np.where((self.groups > 1) & (self.inner > self.expected), saving, np.minimum(saving, 0))

    def move_terms(self) -> Floats:
        """For each community, the terms with which local moves raise the posterior probability."""
        outer = ((self.outer + 0.5) / (self.outer_expected + 0.5))[self.counts.region]
        usual = ((self.inner + 0.5) / (self.expected + 0.5))[self.counts.region]
        rate = np.maximum((self.each_inner + 1) / (self.each_expected + 1 / usual), 1.01 * outer)
        prior = self.unit[self.counts.region] * np.log(self.counts.size)
        return np.column_stack([np.log(rate / outer), rate - outer, prior])


def saving_of(regional: Regions, labels: Ids, runner: Runner) -> float:
    """Over all regions. Labels are numbered from 0, without gaps, and no community spans two regions."""
    return float(Fit(tally(regional, labels, runner), regional.moments).saving().sum())


def _ratio(above: Floats, below: Floats) -> Floats:
    ratio: Floats = np.divide(above, below, out=np.zeros(len(above)), where=below > 0)
    return ratio


def _surprise(seen: Floats, expected: Floats) -> Floats:
    ratio = _ratio(seen, expected)
    surprise: Floats = seen * np.log(ratio, out=np.zeros(len(seen)), where=ratio > 0)
    return surprise


def _log_choose(pool: Floats, drawn: Floats) -> Floats:
    return _log_factorial(pool) - _log_factorial(drawn) - _log_factorial(pool - drawn)


def _log_factorial(values: Floats) -> Floats:
    result = np.maximum(values, 0) + 1
    _log_gamma(result)
    return result


@kernel
def _log_gamma(values: Floats) -> None:
    """In place. Importing SciPy's would take longer than a small graph does."""
    for index in range(len(values)):
        values[index] = math.lgamma(values[index])
