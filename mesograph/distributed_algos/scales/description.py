"""Description length under a degree-corrected planted partition, in nats.

Community `c` has `e_c` inner edges where chance gives `x_c`. Its edges are cheaper to describe at their own
rate, and the rest at a common one; the partition must be described too. What is left is the saving over one
community. A random graph has none.
"""

import math
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Floats, Ids, sum_by
from mesograph.distributed_algos.compiled import kernel
from mesograph.distributed_algos.leiden.level import inner_weights
from mesograph.distributed_algos.scales.regions import Moments, Regions, label_of_groups
from mesograph.engine.runner import Runner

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


def node_totals(regional: Regions) -> Totals:
    """Each node as a community."""
    ones, zeros = (np.broadcast_to(value, regional.level.nodes) for value in (1.0, 0.0))
    return Totals(regional.region, ones, zeros, regional.strength, regional.strength**2)


def tally(regional: Regions, labels: Ids, runner: Runner) -> Totals:
    return node_totals(regional)._replace(inner=inner_weights(regional.level, labels, runner)).merged(labels)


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
