"""What a search for scales returns."""

from typing import NamedTuple

from mesograph.distributed_algos.arrays import Ids
from mesograph.distributed_algos.spectral.density import Density
from mesograph.distributed_algos.spectral.eigenpairs import Eigenpairs
from mesograph.distributed_algos.spectral.gaps import Gap

# Two scales are told apart only if one has this many times the other's communities.
DISTINCT = 1.4


class Spectra(NamedTuple):
    density: Density | None
    pairs: Eigenpairs | None
    gaps: list[Gap]


class Scale(NamedTuple):
    labels: Ids  # numbered from 0
    evidence: dict[str, float]  # each kind with its figure, the deciding one first

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(self.labels.max()) + 1


class Scales(NamedTuple):
    scales: list[Scale]  # coarse to fine
    recommended: int
    significant: bool
    notes: tuple[str, ...] = ()
    spectra: Spectra | None = None

    @property
    def labels(self) -> list[Ids]:
        return [scale.labels for scale in self.scales]


def ratio(first: float, second: float) -> float:
    return max(first, second) / min(first, second)


def apart(first: int, second: int, component: Ids) -> float:
    """The ratio of two counts of communities, less the one that each further component adds to both."""
    further = int(component.max())
    return ratio(max(first - further, 1), max(second - further, 1))
