"""What the spectrum says about scales. The density comes first, and eigenvectors only where they are used."""

import math
from functools import cached_property, partial

from mesograph.distributed_algos.arrays import Ids
from mesograph.distributed_algos.graph.blocks import BlockGraph
from mesograph.distributed_algos.leiden.count import natural_resolution, settle, with_count
from mesograph.distributed_algos.leiden.level import Level
from mesograph.distributed_algos.leiden.optimiser import optimise
from mesograph.distributed_algos.scales.scale import DISTINCT, Scale, Spectra, ratio
from mesograph.distributed_algos.spectral.density import Density, estimate_density
from mesograph.distributed_algos.spectral.eigenpairs import Eigenpairs, eigenpairs
from mesograph.distributed_algos.spectral.gaps import Gap, find_gaps, significant_plateaus
from mesograph.distributed_algos.spectral.kmeans import kmeans_labels
from mesograph.distributed_algos.spectral.matrices import Matrix, graph_operator
from mesograph.distributed_algos.spectral.null_spectrum import NullSpectrum
from mesograph.distributed_algos.spectral.operator import Operator
from mesograph.engine.runner import Runner

# An embedding has at most this many columns, unless it is small all the same.
WIDEST_EMBEDDING, SMALL_EMBEDDING = 128, 1 << 22
STEPS = 64  # of the density, which then resolves gaps of about 4% of the spectrum's range
NEAREST_LOOK, FURTHEST_LOOK = 20, 64
GAP_RESIDUAL, EMBEDDING_RESIDUAL = 1e-4, 1e-2


def _count_error(count: int) -> float:
    """How far the density's estimate of this count can be off."""
    return 0.05 * count + 1.5 * math.sqrt(count)


def _could_be(count: int, estimate: int) -> bool:
    return abs(estimate - count) <= _count_error(count)


class SpectralEvidence:
    def __init__(self, graph: BlockGraph, component: Ids, matrix: Matrix, seed: int, runner: Runner) -> None:
        self.graph, self.matrix, self.seed, self.runner = graph, matrix, seed, runner
        self.components = int(component.max()) + 1
        self.chance = NullSpectrum(graph, matrix, runner, seed)
        self.density: Density | None = None
        self.pairs: Eigenpairs | None = None
        self.plateaus: list[Gap] = []
        self.gaps: list[Gap] = []

    @cached_property
    def operator(self) -> Operator:
        return graph_operator(self.graph, self.matrix, self.runner)

    def can_embed(self, count: int) -> bool:
        return count <= WIDEST_EMBEDDING or count * self.graph.nodes <= SMALL_EMBEDDING

    def survey(self) -> Density:
        with self.runner.stage("spectral density"):
            self.density = estimate_density(self.operator, self.runner, STEPS, self.seed)
            # An estimate a little above the number of many components only counts those, at great cost.
            blurred = not self.density.exact and self.components > WIDEST_EMBEDDING
            least = self.components + blurred * int(_count_error(self.components))
            self.plateaus = significant_plateaus(self.density, self.chance, least)
        return self.density

    def marked_scales(self, level: Level, least_share: float) -> list[Scale]:
        """A partition for each significant gap that has that share of the widest's width, widest first."""

        def wide(gaps: list[Gap]) -> list[Gap]:
            kept: list[Gap] = []
            for gap in gaps:
                unlike = all(ratio(gap.communities, other.communities) >= DISTINCT for other in kept)
                if unlike and gap.width >= least_share * gaps[0].width:
                    kept.append(gap)
            return kept

        density = self.survey()
        near = [gap.communities for gap in wide(self.plateaus) if self.can_embed(gap.communities)]
        if density.exact or not self.plateaus:  # it misses narrow gaps
            standing_out = int(density.count_above(self.chance.bar().levels[0]))
            near.append(min(max(standing_out, NEAREST_LOOK), FURTHEST_LOOK))
        if near:
            # The density's count is an estimate, so the solve looks further.
            pairs = self.solve(max(near) + 4 + math.isqrt(4 * max(near)))
            self.gaps = find_gaps(pairs, self.chance, self.components, self.runner)
        scales = [
            Scale(self.clustered(gap.communities, level), {"eigengap": gap.width})
            for gap in wide([gap for gap in self.gaps if gap.significant])
        ]
        for gap in wide(self.plateaus):
            if not self.can_embed(gap.communities):
                with self.runner.stage("communities"):
                    scales.append(Scale(self._about(gap.communities, level), {"density": gap.width}))
        return scales

    def _about(self, count: int, level: Level) -> Ids:
        """The count is an estimate, so the optimiser is then left free at the resolution that it implies."""
        forced = with_count(level, count, self.seed, self.runner)
        resolution = natural_resolution(level, forced, self.runner)
        free = self.runner.once(partial(optimise, level, resolution, self.seed, self.runner))
        return free if _could_be(int(free.max()) + 1, count) else forced

    def widest(self) -> int:
        """The count of the widest significant gap among the eigenvalues solved for, or 0."""
        return next((gap.communities for gap in self.gaps if gap.significant), 0)

    def solve(self, top: int, tol: float = GAP_RESIDUAL) -> Eigenpairs:
        with self.runner.stage("eigenpairs"):
            self.pairs = eigenpairs(
                self.operator, self.runner, top, tol=tol, seed=self.seed, density=self.density
            )
        return self.pairs

    def clustered(self, count: int, level: Level) -> Ids:
        """k-means on the embedding, and a polish by local moves that keeps the count."""
        assert self.pairs is not None
        with self.runner.stage("k-means"):
            labels = self.runner.once(partial(kmeans_labels, self.pairs, count, self.runner, self.seed))
        with self.runner.stage("polish"):
            return settle(level, labels, count, self.seed, self.runner)

    def support(self, count: int) -> dict[str, float]:
        """The evidence of the spectrum for a scale of this many communities."""
        exact = self.survey().exact
        for gap in self.plateaus:
            if gap.communities == count if exact else _could_be(count, gap.communities):
                return {"eigengap" if exact else "density": gap.width}
        return {}

    def spectra(self) -> Spectra:
        return Spectra(self.density, self.pairs, self.gaps or self.plateaus)
