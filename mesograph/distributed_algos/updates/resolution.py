"""The resolutions at which a given partition stays as it is."""

from functools import partial
from typing import Any

import numpy as np

from mesograph.distributed_algos.arrays import Flags, Floats, Ids, sum_by
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.leiden.contraction import contract
from mesograph.distributed_algos.leiden.count import natural_resolution
from mesograph.distributed_algos.leiden.level import Level, links_of
from mesograph.distributed_algos.partitions.profile import intersection
from mesograph.distributed_algos.scales.regions import label_of_groups
from mesograph.distributed_algos.updates.regrouping import Resolutions, pieces_of, searched
from mesograph.distributed_algos.updates.views import insides, rows_of
from mesograph.engine.runner import Held, Runner

SAMPLED_ENTRIES, FEWEST_SAMPLED = 1 << 17, 3
CALM = 2.0  # times the median change
SPLIT_OFF, MERGED = 0.03, 0.01  # of the sample
# After an upheaval, true events are in the sample too. They are told by being exceptions: a pull far above
# that of most communities, or a split where most stay nearly whole at the likeliest resolution.
UPHEAVAL, MOST, OUTLYING, NEARLY_WHOLE = 0.08, 2 / 3, 6.0, 0.85
STEP, MOST_STEPS = 2**-0.5, 12


def own_resolutions(level: Level, labels: Ids, change: Floats, seed: int, runner: Runner) -> Resolutions:
    """Those at which a sample of the communities is neither split nor merged, for the most part.

    The resolution that is likeliest for their densities would cut up communities that have structure inside,
    as real ones do. Those that have changed most are not sampled, so that a true split or merge is not taken
    for the rule. `change` has each one's share.
    """
    volume = sum_by(labels, level.mass.get().sum(axis=1))
    usual = np.quantile(change, 0.5, weights=volume, method="inverted_cdf")
    calm = np.flatnonzero((change <= CALM * usual) & (volume > 0))
    calm = calm[np.argsort(np.random.default_rng(seed).exponential(size=len(calm)) / volume[calm])]
    room = SAMPLED_ENTRIES * volume.sum() / max(level.entries, 1)
    sampled = np.zeros(len(volume), bool)
    sampled[calm[: max(int(np.searchsorted(np.cumsum(volume[calm]), room)), FEWEST_SAMPLED)]] = True

    rows = rows_of(level, sampled[labels], runner)
    highest, upheaval = natural_resolution(level, labels, runner), bool(usual > UPHEAVAL)
    splitting = _unsplit(rows, labels, sampled[labels], highest, upheaval, seed, runner)
    between = contract(rows, labels, runner)
    pulls = np.concatenate(runner.map(partial(_strongest_pulls, between.mass), between.blocks))
    typical, top = np.quantile(
        pulls[sampled], [MOST, 1 - MERGED], weights=volume[sampled], method="inverted_cdf"
    )
    merging = max(splitting, float(min(top, OUTLYING * typical) if upheaval else top))
    # Where the communities have structure inside, another seed would split a few more.
    return Resolutions(splitting * STEP if splitting < highest else splitting, merging)


def _unsplit(
    level: Level, labels: Ids, nodes: Flags, resolution: float, upheaval: bool, seed: int, runner: Runner
) -> float:
    """The highest resolution, up to the given one, at which the communities of `nodes` stay nearly whole."""
    inside = insides(level, nodes, labels, runner)
    home, mass = largest_first(labels[nodes]), inside.mass.get().sum(axis=1)
    _, pieces = pieces_of(inside, home, resolution, seed, runner)
    joined, home, mass = contract(inside, pieces, runner), label_of_groups(pieces, home), sum_by(pieces, mass)
    volume = sum_by(home, mass)
    for step in range(MOST_STEPS):
        parts = intersection(home, searched(joined, resolution, seed, runner))
        largest = np.zeros(int(home.max()) + 1)
        np.maximum.at(largest, home, sum_by(parts, mass)[parts])
        mostly_whole = (
            upheaval and not step and volume[largest >= NEARLY_WHOLE * volume].sum() >= MOST * mass.sum()
        )
        if mostly_whole or largest.sum() >= (1 - SPLIT_OFF) * mass.sum():
            break
        resolution *= STEP
    return resolution


def _strongest_pulls(shared: Held[Floats], block: Held[Any]) -> Floats:
    """For each community, the resolution below which it would join one that is no lighter."""
    links, mass = links_of(block), shared.get()
    one, other = links.sources, links.indices
    expected = (mass[one, 0] * mass[other, -1] + mass[one, -1] * mass[other, 0]) / 2
    upwards = (one != other) & (mass[one].sum(axis=1) <= mass[other].sum(axis=1)) & (expected > 0)
    pulls = np.zeros(len(links.indptr) - 1)
    np.maximum.at(pulls, one[upwards] - links.first, links.weights[upwards] / expected[upwards])
    return pulls
