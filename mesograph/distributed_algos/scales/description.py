"""Description length under a degree-corrected planted partition, in nats.

Community `c` has `e_c` inner edges where chance gives `x_c`. Its edges are cheaper to describe at their own
rate, and the rest at a common one; the partition and the counts must be described too. What is left is the
saving over one community. A random graph has none.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Floats, Ids, sum_by
from mesograph.distributed_algos.compiled import kernel
from mesograph.distributed_algos.leiden.level import inner_weights
from mesograph.distributed_algos.scales.regions import Regions, label_of_groups
from mesograph.engine.runner import Runner

# Real edges come in triangles, so they hold less evidence than the model's independent ones would.
CAUTION = 1.5


class Totals(NamedTuple):
    """Sums for each community, which is all that the description length needs."""

    region: Ids
    size: Floats
    inner: Floats  # weight, counting each edge from both ends
    mass: Floats
    squares: Floats  # of its nodes' masses: pairs of a node with itself, which chance never joins

    @property
    def expected(self) -> Floats:
        return np.maximum(self.mass**2 - self.squares, 0)

    def merged(self, groups: Ids, inner: Floats) -> Totals:
        size, mass, squares = (sum_by(groups, values) for values in (self.size, self.mass, self.squares))
        return Totals(label_of_groups(groups, self.region), size, inner, mass, squares)


def node_groups(regional: Regions, groups: Ids, inner: Floats) -> Totals:
    """The tally of groups whose inner weights are known."""
    mass = regional.level.mass.get()[:, 0]
    size = sum_by(groups, np.broadcast_to(1.0, len(groups)))
    return Totals(
        label_of_groups(groups, regional.region), size, inner, sum_by(groups, mass), sum_by(groups, mass**2)
    )


def tally(regional: Regions, labels: Ids, runner: Runner) -> Totals:
    return node_groups(regional, labels, sum_by(labels, inner_weights(regional.level, labels, runner)))


class Fit:
    """The model fitted to a tally. Attributes are for each region, or with `each_` for each community."""

    def __init__(self, regional: Regions, counts: Totals) -> None:
        self.counts, self.dispersion = counts, regional.dispersion
        self.edges = regional.weight / (2 * regional.dispersion)
        self.groups, self.nodes = self.total(np.ones(len(counts.size))), self.total(counts.size)
        pairs = self.total(counts.mass) ** 2 - self.total(counts.squares)
        self.each_inner = counts.inner / (2 * regional.dispersion)
        self.each_expected = counts.expected * _ratio(self.edges, pairs)[counts.region]
        self.inner, self.expected = self.total(self.each_inner), self.total(self.each_expected)
        self.outer = np.maximum(self.edges - self.inner, 0)
        self.outer_expected = np.maximum(self.edges - self.expected, 0)
        self.outer_rate = (self.outer + 0.5) / (self.outer_expected + 0.5)
        self.inner_rate = np.maximum((self.inner + 0.5) / (self.expected + 0.5), 1.01 * self.outer_rate)

    def total(self, values: Floats) -> Floats:
        return sum_by(self.counts.region, values, len(self.edges))

    def saving(self) -> Floats:
        """With a rate for each community or one for all, whichever is shorter."""
        own_rates, one_rate, partition = self._lengths
        return self._if_split(np.maximum(own_rates, one_rate) - partition)

    def merit(self) -> Floats:
        """What partitions are ranked by. It leans to fewer communities than the saving does."""
        own_rates, one_rate, partition = self._lengths
        return self._if_split((own_rates + one_rate) / 2 - CAUTION * partition)

    @cached_property
    def _lengths(self) -> tuple[Floats, Floats, Floats]:
        """What the edges save with a rate for each community or with one, and what the partition costs."""
        outer = _surprise(self.outer, self.outer_expected)
        own_rates = self.total(_surprise(self.each_inner, self.each_expected))
        own_rates -= _log_choose(self.inner + self.groups - 1, self.groups - 1)
        one_rate = _surprise(self.inner, self.expected) - np.log1p(self.edges) / 2
        partition = _log_factorial(self.nodes) - self.total(_log_factorial(self.counts.size))
        return own_rates + outer, one_rate + outer, partition + _log_choose(self.nodes - 1, self.groups - 1)

    def _if_split(self, saving: Floats) -> Floats:
        """Groups that avoid themselves shorten the description too, but they are no communities."""
        return np.where(self.groups > 1, np.where(self.inner > self.expected, saving, -self._lengths[2]), 0.0)

    def shares(self, near: Fit) -> Floats:
        """Each community's part of the saving, up to a constant, among partitions like `near`."""
        region = self.counts.region
        background = self.each_expected * near.outer_rate[region]
        one_more = np.log(near.nodes / near.groups) + np.log1p(near.inner / near.groups)
        gain = _surprise(self.each_inner, background) - self.each_inner + background
        share: Floats = gain + _log_factorial(self.counts.size) - one_more[region]
        return share

    def resolution(self) -> float:
        """The resolution at which modularity is this model's likelihood (Newman, 2016), over all regions."""
        each = (self.inner_rate - self.outer_rate) / np.log(self.inner_rate / self.outer_rate)
        weights = self.edges * (self.groups > 1)
        return float(np.average(each, weights=weights)) if weights.any() else 1.0

    def move_terms(self) -> Floats:
        """For each community, the terms with which local moves raise the posterior probability."""
        outer, usual = self.outer_rate[self.counts.region], self.inner_rate[self.counts.region]
        rate = np.maximum((self.each_inner + 1) / (self.each_expected + 1 / usual), 1.01 * outer)
        return np.column_stack(
            [np.log(rate / outer), rate - outer, self.dispersion * np.log(self.counts.size)]
        )


def saving_of(regional: Regions, labels: Ids, runner: Runner) -> Floats:
    """For each region. No community may span two."""
    return Fit(regional, tally(regional, labels, runner)).saving()


def least_saving(regions: int) -> float:
    """Odds of 20 to 1, and longer where many regions each get a chance."""
    return math.log(20 * regions)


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
