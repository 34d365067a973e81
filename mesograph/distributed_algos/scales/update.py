"""Carry an earlier run's scales over to a changed graph, moving as few nodes as quality allows.

Two seeds on one graph disagree about a third of the nodes, so a fresh run cannot be the answer. It is the
yardstick: ever wider repairs are made to the earlier partition until it is as good.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Flags, Floats, Ids, sum_by
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.leiden.count import merge_down, natural_resolution
from mesograph.distributed_algos.leiden.level import Level, quality
from mesograph.distributed_algos.leiden.moves import move
from mesograph.distributed_algos.leiden.optimiser import ENOUGH_BACK, connected, cycle
from mesograph.distributed_algos.partitions.profile import intersection, parents
from mesograph.distributed_algos.scales.description import saving_of
from mesograph.distributed_algos.scales.hierarchy import broken_off, nested
from mesograph.distributed_algos.scales.judging import likeliest_moves
from mesograph.distributed_algos.scales.regions import Regions
from mesograph.distributed_algos.scales.scale import Scale, Scales, ratio
from mesograph.engine.runner import Runner

SHORTFALL = 0.003  # of modularity, against the fresh run
TWIN, SAME_SCALE, NEW_SCALE = 1.15, 2.0, 4.0  # ratios of counts
SPECK = 0.1  # of the size of the fresh community
UPHEAVAL = 0.5  # the share of a community's nodes whose edges changed
CLEAN = 0.9


class Updater:
    """Repairs go by the planted partition's likelihood if there are regions, else by modularity."""

    def __init__(
        self,
        level: Level,
        regional: Regions | None,
        resolution: float | None,
        exact_count: bool,
        seed: int,
        runner: Runner,
    ) -> None:
        self.level, self.regional, self.resolution = level, regional, resolution
        self.exact_count, self.seed, self.runner = exact_count, seed, runner

    def scales(self, fresh: Scales, earlier: list[Ids], recommended: int, changed: Flags) -> Scales:
        """`earlier` has −1 for a new node. Scales seldom come or go, so that columns keep their meaning."""
        calm = bool(changed.mean() <= UPHEAVAL)
        fresh_counts = list(map(_effective_count, fresh.labels))
        distance = np.array(
            [[ratio(old, new) for new in fresh_counts] for old in map(_effective_count, earlier)]
        )
        partner = _partners(distance, (recommended, fresh.recommended), TWIN if calm else SAME_SCALE)
        kept: dict[int, Scale] = {}
        for old, labels in enumerate(earlier):
            if old in partner:
                new = fresh.scales[partner[old]]
                # A finer scale is settled inside the recommended one, and is repaired there.
                inside = self.regional is not None and calm and old > recommended
                repair = self._carried if inside else self._repaired
                repaired = self.runner.once(partial(repair, labels, new.labels, changed))
                kept[old] = new._replace(labels=repaired)
        for old in sorted(set(range(len(earlier))) - set(partner)):
            standing = self._still_standing(earlier[old], fresh.labels[distance[old].argmin()], changed)
            if standing and not any(_within(TWIN, standing.labels, other.labels) for other in kept.values()):
                kept[old] = standing
        scales = list(kept.values())
        chosen = kept.get(recommended) if recommended in partner else None
        for index, new in enumerate(fresh.scales):
            wanted = chosen is None and index == fresh.recommended
            continued = next((kept[old] for old in partner if partner[old] == index), None)
            shifts_columns = calm and index < fresh.recommended
            if continued is None and (
                wanted or (distance[:, index].min() >= NEW_SCALE and not shifts_columns)
            ):
                scales.append(new)
            if wanted:
                chosen = continued or new
        scales.sort(key=lambda scale: scale.count)
        position = next(index for index, scale in enumerate(scales) if scale is chosen)
        if self.regional:
            labels_of = [each.labels for each in scales]
            nesting = nested(self.regional, labels_of, position, self.seed, self.runner, fresh=False)
            scales = [scale._replace(labels=new) for scale, new in zip(scales, nesting, strict=True)]
        return fresh._replace(scales=scales, recommended=position)

    def _still_standing(self, earlier: Ids, fresh: Ids, changed: Flags) -> Scale | None:
        """A scale that the fresh run passed over stays for as long as it shortens the description."""
        if self.regional is None:
            return None
        labels = connected(
            self.level, self._moved(self._carried(earlier, fresh, changed), 1.0, changed), self.runner
        )
        saving = saving_of(self.regional, labels, self.runner)
        return Scale(labels, {"previous": saving}) if saving > 0 else None

    def _repaired(self, earlier: Ids, fresh: Ids, changed: Flags) -> Ids:
        level, runner = self.level, self.runner
        resolution = self.resolution or natural_resolution(level, fresh, runner)
        # Modularity is content with too coarse a partition, so the scale's own resolution counts too.
        floors = (
            {resolution: 3 * SHORTFALL, 1.0: SHORTFALL}
            if self.resolution is None
            else {resolution: SHORTFALL}
        )
        floors = {
            at: quality(level, fresh, at, runner) - slack * level.weight for at, slack in floors.items()
        }
        for labels in self._repairs(earlier, fresh, changed, resolution):
            labels = connected(level, labels, runner)
            if self.exact_count:
                labels = merge_down(level, labels, int(fresh.max()) + 1, resolution, runner)
                if labels.max() != fresh.max():
                    continue
            reached = {at: quality(level, labels, at, runner) for at in floors}
            # After an upheaval, a higher modularity than the search's own means that the scale has drifted.
            drifted = (
                self.regional
                and changed.mean() > UPHEAVAL
                and reached[1.0] > floors[1.0] + 2 * SHORTFALL * level.weight
            )
            good = all(reached[at] >= floor for at, floor in floors.items())
            if good and not drifted and (self.regional is None or _within(SAME_SCALE, labels, fresh)):
                return labels
        return fresh

    def _repairs(self, earlier: Ids, fresh: Ids, changed: Flags, resolution: float) -> Iterator[Ids]:
        labels = self._moved(self._carried(earlier, fresh, changed), resolution, changed)
        yield labels
        labels = self._moved(labels, resolution, None)
        yield labels
        for attempt in range(2):
            labels = self._moved(
                cycle(self.level, labels, resolution, self.seed + attempt, self.runner),
                resolution,
                None,
            )
            yield labels

    def _carried(self, earlier: Ids, fresh: Ids, changed: Flags) -> Ids:
        """The earlier communities, with new nodes and outdated pieces following the fresh ones."""
        labels = _filled(earlier, fresh)
        pieces = connected(self.level, labels, self.runner)
        return _filled(
            np.where(_outdated(pieces, fresh, changed | broken_off(pieces, labels)), -1, pieces), fresh
        )

    def _moved(self, labels: Ids, resolution: float, waiting: Flags | None) -> Ids:
        if self.regional is not None:
            return likeliest_moves(
                self.regional, connected(self.level, labels, self.runner), self.seed, self.runner, waiting
            ).labels
        enough = ENOUGH_BACK * self.level.weight
        return move(
            self.level,
            labels,
            resolution,
            self.seed,
            self.runner,
            enough=enough,
            waiting=waiting,
            keep_count=self.exact_count,
        ).labels


def _effective_count(labels: Ids) -> float:
    """The number of equal communities that has this entropy. Tiny ones hardly count, and −1 not at all."""
    sizes = np.bincount(labels + 1)[1:]
    shares = sizes / max(int(sizes.sum()), 1)
    return float(np.prod(shares**-shares))


def _within(factor: float, first: Ids, second: Ids) -> bool:
    return ratio(_effective_count(first), _effective_count(second)) < factor


def _partners(distance: Floats, first_pick: tuple[int, int], furthest: float) -> dict[int, int]:
    """The fresh scale that continues each earlier one: nearest first, after the recommended pair."""
    partner: dict[int, int] = {}
    for old, new in sorted(np.ndindex(distance.shape), key=lambda pair: (pair != first_pick, distance[pair])):
        near = distance[old, new] < (SAME_SCALE if (old, new) == first_pick else furthest)
        if (near or distance.size == 1) and old not in partner and new not in partner.values():
            partner[old] = new
    return partner


def _outdated(labels: Ids, fresh: Ids, changed: Flags) -> Flags:
    """Marks communities that the fresh run cleanly splits or merges, as moves cannot.

    They must be much changed, or be specks that have changed at all, as a tiny component that joins a field.
    """
    sizes, both = np.bincount(labels), intersection(labels, fresh)
    shared, fresh_size = np.bincount(both)[both], np.bincount(fresh)[fresh]
    clean = shared >= CLEAN * np.minimum(sizes[labels], fresh_size)
    touched = sum_by(labels, changed)
    speck = sum_by(labels, changed & (sizes[labels] < SPECK * fresh_size)) > 0
    outdated: Flags = ((touched >= UPHEAVAL * sizes) | speck) & (sum_by(labels, clean) >= CLEAN * sizes)
    return outdated[labels]


def _filled(earlier: Ids, fresh: Ids) -> Ids:
    """Nodes without a community follow most of their fresh one: to an earlier community, or to a new one."""
    unknown = earlier < 0
    guess = np.where(unknown, earlier.max() + 1 + fresh, earlier)
    return largest_first(np.where(unknown, parents(fresh, guess)[fresh], earlier))
