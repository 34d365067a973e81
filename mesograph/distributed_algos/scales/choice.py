"""Which candidates are scales: those that explain much, and that another search finds again."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from mesograph.distributed_algos.arrays import Floats, Ids, sum_by
from mesograph.distributed_algos.leiden.count import natural_resolution
from mesograph.distributed_algos.leiden.level import Level, quality
from mesograph.distributed_algos.leiden.optimiser import optimise
from mesograph.distributed_algos.partitions.profile import intersection, likeness
from mesograph.distributed_algos.scales.candidates import SMALL_ENTRIES, Candidates, find_candidates
from mesograph.distributed_algos.scales.description import Fit, Totals
from mesograph.distributed_algos.scales.judging import Verdict, settled
from mesograph.distributed_algos.scales.regions import Moments, Regions, label_of_groups, mixed
from mesograph.distributed_algos.scales.scale import DISTINCT, Scale, ratio
from mesograph.distributed_algos.scales.slow_modes import MOST_GROUPS, at_the_last_gap
from mesograph.engine.runner import Held, Runner

# A partition is worth what it explains, divided by its disagreement plus this. Cutting a smooth region into
# patches explains ever more, so groups that every search finds must count for much more than those.
SLACK = 0.2
SMOOTHING = (0.25, 0.5, 0.25)
FIRM = 0.8  # below this agreement, the best partition may be made of patches
SURE = 0.95  # two polished partitions that agree so far need no third
# The agreement that a scale must have, if it is finer than the best or than one that has it.
FOUND_AGAIN = 0.5
UNLIKE = 0.75  # of its agreement: a further scale's Jaccard index with each one listed is under this
MOST_SCALES = 6
ROUGH = 0.9  # of its modularity once polished: a candidate with less came from a descent that went astray
DOUBT = 0.9  # what is left of a community's worth when it comes from a resolution other than the best
ROUNDING, TINY = 1e-6, 1e-300


class Atoms(NamedTuple):
    """The groups of nodes that no candidate separates."""

    size: Floats
    strength: Floats
    bases: list[Ids]  # each atom's group in each base of the candidates
    candidates: list[tuple[int, Ids]]

    def labels(self, candidate: int) -> Ids:
        base, labels = self.candidates[candidate]
        return labels[self.bases[base]]


def recommended(
    regional: Regions, most: int, seed: int, runner: Runner, *, spectrum: bool = False
) -> tuple[list[Scale], int, Verdict]:
    """At most so many scales, coarse to fine, and the position of the best. Only that one is polished."""

    def chosen() -> tuple[list[Scale], int, Ids]:
        ranking = Ranking(regional, find_candidates(regional, seed, runner), runner)
        scales, best = ranking.scales(most)
        marked = ranking.by_spectrum() if spectrum else None
        return *(_around(marked, scales, most) if marked else (scales, best)), ranking.runner_up()

    scales, best, neighbour = runner.once(chosen)
    runner.tell("polishing")
    level, rough = regional.level, scales[best]
    labels, verdict = runner.once(
        partial(runner.drive, partial(settled, regional, rough.labels, seed), level.entries)
    )
    evidence = rough.evidence
    if level.entries > SMALL_ENTRIES and (
        not verdict.significant or _was_rough(level, rough.labels, labels, runner)
    ):
        # A descent locks in noise where communities are large and faint. If polishing does not bring the
        # other descent to the same communities, one search starts from the nodes.
        resolution = natural_resolution(level, labels, runner) if verdict.significant else 1.0
        afresh = partial(optimise, level, resolution, seed, runner)
        for known in [neighbour, None] if verdict.significant else [None]:
            start = runner.once(afresh) if known is None else known
            rival, its_verdict = runner.once(partial(settled, regional, start, seed, runner))
            evidence = {"agreement": float(np.average(likeness(labels, rival), weights=regional.strength))}
            if its_verdict.saving > verdict.saving or not labels.max():
                labels, verdict = rival, its_verdict
                others = [each for at, each in enumerate(scales) if at != best]
                scales, best = _around(Scale(labels, {}), others, most)
            if evidence["agreement"] >= SURE:
                break
    scales[best] = Scale(labels, evidence | {"description_length": verdict.saving})
    return scales, best, verdict


def _around(best: Scale, scales: list[Scale], most: int) -> tuple[list[Scale], int]:
    """A new best scale, among those of the others that are unlike it."""
    others = [scale for scale in scales if ratio(scale.count, best.count) >= DISTINCT][: most - 1]
    position = sum(scale.count < best.count for scale in others)
    return [*others[:position], best, *others[position:]], position


def _was_rough(level: Level, candidate: Ids, polished: Ids, runner: Runner) -> bool:
    return quality(level, candidate, 1.0, runner) < ROUGH * quality(level, polished, 1.0, runner)


def explained(totals: Totals, moments: Moments) -> float:
    """Modularity, plus the nats gained for each edge. The first decides where the second is near 0."""
    if totals.modularity < ROUNDING:
        return 0.0
    fit = Fit.as_one_region(totals, moments)
    return max(totals.modularity + float(fit.gain()[0] / fit.edges[0]), 0.0)


class Ranking:
    """The worth of each candidate."""

    def __init__(self, regional: Regions, candidates: Candidates, runner: Runner) -> None:
        self.regional, self.runner = regional, runner
        self.totals = [each.totals for each in candidates.partitions]
        self.atom = reduce(intersection, candidates.bases)
        self.atoms = Atoms(
            np.bincount(self.atom).astype(float),
            sum_by(self.atom, regional.strength),
            [label_of_groups(self.atom, base) for base in candidates.bases],
            [(each.base, each.labels) for each in candidates.partitions],
        )
        self.compare = partial(_compare, runner.share(self.atoms))
        count = len(self.totals)
        coarser, finer = zip(*runner.map(self.compare, range(count - 1), range(1, count)), strict=True)
        # For each community, its Jaccard index with the searches on either side.
        self.jaccard = [(a + b) / 2 for a, b in zip([coarser[0], *finer], [*coarser, finer[-1]], strict=True)]
        self.agreement = np.array(list(map(_mean, self.jaccard, self.totals, strict=True)))
        self.explained = np.array([explained(each, regional.moments) for each in self.totals])
        # Two searches can agree by luck, so the candidates on either side have a say.
        smoothed = np.convolve(np.pad(self.agreement, 1, "edge"), SMOOTHING, "valid")
        self.worth = self.explained / (1 - smoothed + SLACK)

    def runner_up(self) -> Ids:
        """The better of the best candidate's two neighbours, which come from the other descent."""
        best = int(self.worth.argmax())
        beside = [at for at in (best - 1, best + 1) if 0 <= at < len(self.worth)]
        return self.atoms.labels(max(beside, key=self.worth.__getitem__))[self.atom]

    def by_spectrum(self) -> Scale | None:
        """A scale that is coarser than the best candidate and marked by a gap, unless that one is firm."""
        best, counts = int(self.worth.argmax()), [len(each.size) for each in self.totals]
        few = next((at for at, count in enumerate(counts) if count <= MOST_GROUPS), None)
        if few is None or not self.worth.any() or self.agreement[best] >= FIRM:
            return None
        marked = at_the_last_gap(self.regional.level, self.atoms.labels(few)[self.atom], self.runner)
        return marked if marked and DISTINCT * marked.count <= counts[best] else None

    def scales(self, most: int) -> tuple[list[Scale], int]:
        if not self.worth.any():
            return [Scale(self.regional.region, {"components": len(self.regional.moments.weight)})], 0
        best, *others = (int(at) for at in np.argsort(-self.worth, kind="stable") if self.worth[at])
        chosen, found_again = [best], self.agreement > FOUND_AGAIN
        while others and len(chosen) < most:
            if len(chosen) == 1 or found_again[chosen[-1]]:
                others = [at for at in others if at > chosen[-1] or found_again[at]]
            alike = self.runner.map(self.compare, others, [chosen[-1]] * len(others))
            others = [
                at
                for at, (jaccard, _) in zip(others, alike, strict=True)
                if _mean(jaccard, self.totals[at]) < UNLIKE * self.agreement[at]
            ]
            chosen += others[:1]
            del others[:1]
        chosen.sort(reverse=True)
        labels = {at: self._kept_whole(at) if at == best else self.atoms.labels(at) for at in chosen}
        scales = [Scale(labels[at][self.atom], {"agreement": float(self.agreement[at])}) for at in chosen]
        return scales, chosen.index(best)

    def _kept_whole(self, best: int) -> Ids:
        """That candidate, but with each coarser community that is worth more than its pieces there.

        No one resolution suits sizes far apart: that of small groups breaks up a large clique beside them.
        """

        def by_atom(at: int, worth: Floats, labels: Ids) -> Floats:
            return (worth / np.maximum(self.totals[at].strength, TINY))[labels] * self.atoms.strength

        labels = self.atoms.labels(best)
        held = by_atom(best, self.totals[best].shares, labels)
        for at in range(best + 1, len(self.totals)):
            coarser, worth = (
                self.atoms.labels(at),
                self.totals[at].shares * DOUBT * SLACK / (1 - self.jaccard[at] + SLACK),
            )
            if (whole := (worth > sum_by(coarser, held))[coarser]).any():
                labels = mixed(whole, coarser, labels)
                held = np.where(whole, by_atom(at, worth, coarser), held)
        return labels


def _mean(values: Floats, totals: Totals) -> float:
    """Over the pairs of nodes that a partition separates: any search finds one giant community again."""
    pairs = totals.strength * (totals.strength.sum() - totals.strength)
    return float(values @ pairs / (pairs.sum() or 1.0))


def _compare(shared: Held[Atoms], first: int, second: int) -> tuple[Floats, Floats]:
    """For the communities of two candidates, the Jaccard index of a node's two, averaged by strength."""
    atoms = shared.get()
    sides = atoms.labels(first), atoms.labels(second)
    both = intersection(*sides)
    size, strength = sum_by(both, atoms.size), sum_by(both, atoms.strength)
    one, other = (label_of_groups(both, side) for side in sides)
    jaccard = size / (sum_by(one, size)[one] + sum_by(other, size)[other] - size)

    def mean_by(side: Ids) -> Floats:
        return sum_by(side, strength * jaccard) / np.maximum(sum_by(side, strength), TINY)

    return mean_by(one), mean_by(other)
