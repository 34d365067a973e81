"""The scales above and below a partition. Each must explain what the others leave unexplained."""

from functools import partial

import numpy as np

from mesograph.distributed_algos.arrays import Flags, Ids
from mesograph.distributed_algos.graph.components import largest_first
from mesograph.distributed_algos.partitions.profile import intersection, likeness, parents
from mesograph.distributed_algos.scales.description import saving_of
from mesograph.distributed_algos.scales.regions import Regions, between, insides, some_insides
from mesograph.distributed_algos.scales.scale import DISTINCT, Scale, ratio
from mesograph.distributed_algos.scales.split import Split, best_split, mixed
from mesograph.engine.runner import Runner

# On a large graph even a slight pattern is significant. A scale that matters saves this many nats an edge.
WORTHWHILE = 0.05
MOST_FINER = 2
# A sample of the communities, at least this large, shows whether to look inside them all.
SAMPLE_ENTRIES, SAMPLE_COMMUNITIES = 3 << 18, 200


def around(regional: Regions, middle: Scale, seed: int, runner: Runner) -> tuple[list[Scale], int]:
    """Nested scales, coarse to fine, and the position of the one with the shortest description."""
    scales = [middle]
    for _ in range(MOST_FINER):
        finer = runner.once(partial(_finer, regional, scales[-1], seed, runner))
        if finer is None:
            break
        scales.append(finer)
        if regional.level.nodes < 50 * finer.count:  # such small groups have no room for another scale
            break
    coarser = runner.once(partial(_coarser, regional, middle, seed, runner))
    scales, position = coarser[::-1] + scales, len(coarser)
    if 0 < position < len(scales) - 1:
        above, below = scales[position - 1], scales[position + 1]
        if (_unchanged(middle.labels, above.labels) | _unchanged(below.labels, middle.labels)).mean() > 0.9:
            # Two scales explain the edges about equally well, and the middle one is a patchwork of them.
            del scales[position]
            position -= bool(
                saving_of(regional, above.labels, runner).sum()
                > saving_of(regional, below.labels, runner).sum()
            )
    return scales, position


def _unchanged(fine: Ids, coarse: Ids) -> Flags:
    same: Flags = np.bincount(fine)[fine] == np.bincount(coarse)[coarse]
    return same


def _finer(regional: Regions, scale: Scale, seed: int, runner: Runner) -> Scale | None:
    step = min(regional.level.entries // SAMPLE_ENTRIES, scale.count // SAMPLE_COMMUNITIES)
    if step >= 4:
        sample = some_insides(regional, scale.labels, step, runner)
        if not _evidence(sample, best_split(sample, seed, runner, quick=True), WORTHWHILE / 2):
            return None
    inner = insides(regional, scale.labels, runner)
    split = best_split(inner, seed, runner, quick=True)
    evidence = _evidence(inner, split)
    finer = Scale(mixed(split.significant[scale.labels], split.labels, scale.labels), evidence)
    return finer if evidence and finer.count >= DISTINCT * scale.count else None


def _coarser(regional: Regions, scale: Scale, seed: int, runner: Runner) -> list[Scale]:
    found: list[Scale] = []
    groups = scale.labels
    while scale.count > 2 * len(regional.weight):
        regional = between(regional, groups, runner)
        split = best_split(regional, seed, runner, quick=True)
        evidence = _evidence(regional, split)
        groups = mixed(
            split.significant[regional.region], split.labels, np.arange(scale.count, dtype=np.int32)
        )
        if not evidence or scale.count < DISTINCT * (groups.max() + 1):
            break
        scale = Scale(groups[scale.labels], evidence)
        found.append(scale)
    return found


def _evidence(regional: Regions, split: Split, least: float = WORTHWHILE) -> dict[str, float]:
    """Empty unless the regions' significant splits together make a scale that matters."""
    saving = float(split.saving[split.significant].sum())
    edges = regional.weight.sum() / (2 * regional.dispersion)
    return {"description_length": saving} if saving > least * edges else {}


def inserted(scales: list[Scale], new: Scale) -> list[Scale]:
    """The scales with one more, made to nest exactly. It is left out if that spoils it or it is a twin."""
    position = sum(scale.count < new.count for scale in scales)
    labels = new.labels
    if position < len(scales):
        finer = scales[position].labels
        labels = parents(finer, labels)[finer]
    if position:
        labels = intersection(scales[position - 1].labels, labels)
    nested = Scale(largest_first(labels), new.evidence)
    if (
        any(ratio(nested.count, scale.count) < DISTINCT for scale in scales)
        or ratio(nested.count, new.count) > 1.1
        or likeness(new.labels, nested.labels).mean() < 0.8
    ):
        return scales
    return [*scales[:position], nested, *scales[position:]]
