"""What `--max-size` does to the scales that a search has found."""

import numpy as np

from mesograph.distributed_algos.graph.blocks import BlockGraph
from mesograph.distributed_algos.scales.bounded import bounded_scales
from mesograph.distributed_algos.scales.scale import Scales
from mesograph.engine.runner import Runner
from mesograph.io.wording import counted


def within_size(graph: BlockGraph, found: Scales, most: int | None, seed: int, runner: Runner) -> Scales:
    """The recommended scale and the finer ones keep to `most` nodes. The coarser ones stay as they are."""
    first = found.recommended
    if most is None or not (large := int(np.count_nonzero(np.bincount(found.labels[first]) > most))):
        return found
    with runner.stage("max size"):
        bounded = bounded_scales(graph, found.labels[first:], most, seed, runner)
    scales = found.scales[:first]
    for scale, labels in zip(found.scales[first:], bounded, strict=True):
        if labels.max() >= scale.count:
            scale = scale._replace(labels=labels, evidence={**scale.evidence, "max size": most})
        if len(scales) == first or scale.count > scales[-1].count:  # or it has become the one before it
            scales.append(scale)
    note = f"--max-size split {counted(large, 'community')} of over {counted(most, 'node')}."
    others = [each for each in found.notes if not each.startswith("--max-size")]  # --previous splits anew
    return found._replace(scales=scales, notes=(*others, note))
