"""The options of each kind of benchmark graph."""

import math
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from mesograph.options import Options

MOST_NODES = 1 << 30
LARGEST_CLIQUE = 1000
Commas = BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


class BenchmarkOptions(Options):
    seed: int = Field(0, ge=0, description="The same options and seed give the same graph.")


class LfrOptions(BenchmarkOptions):
    nodes: int = Field(1000, ge=2, le=MOST_NODES, description="lfr: how many nodes.")
    degree: float = Field(15, ge=1, description="lfr: the mean degree.")
    max_degree: int = Field(50, ge=1, description="lfr: the largest degree.")
    degree_exponent: float = Field(2, ge=0, le=10, description="lfr: of the degrees' power law.")
    min_size: int = Field(20, ge=2, description="lfr: the smallest community.")
    max_size: int = Field(50, ge=2, description="lfr: the largest community.")
    size_exponent: float = Field(1, ge=0, le=10, description="lfr: of the sizes' power law.")
    mixing: float = Field(0.3, ge=0, le=1, description="lfr: the share of each node's edges that go outside.")
    overlap: float = Field(0, ge=0, le=1, description="lfr: the share of nodes in several communities.")
    memberships: int = Field(2, ge=2, le=64, description="lfr: how many communities each of those is in.")
    directed: bool = Field(False, description="lfr: make arcs, which tend to point to the hubs.")
    weighted: bool = Field(False, description="lfr: give the edges weights.")
    weight_mixing: float | None = Field(
        None, gt=0, lt=1, description="lfr: weights that put this share of the strength outside."
    )

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        _require(self.degree <= self.max_degree, f"Raise --max-degree ({self.max_degree}) to above --degree.")
        _require(self.max_degree < self.nodes, f"Lower --max-degree ({self.max_degree}) to below --nodes.")
        _require(self.min_size <= self.max_size, f"Raise --max-size ({self.max_size}) to --min-size or more.")
        if not self.overlap:
            self.refuse("needs --overlap, the share of nodes that have so many.", "memberships")
        if self.mixing in (0, 1):
            self.refuse("needs edges both inside and outside. Change --mixing.", "weight_mixing")
        return self


class HierarchyOptions(BenchmarkOptions):
    groups: Annotated[tuple[Annotated[int, Field(ge=2)], ...], Commas] = Field(
        (4, 4), min_length=1, description="hierarchical: how many at each level. 20,25 is 20 groups of 25."
    )
    size: int = Field(16, ge=2, description="hierarchical: the nodes in each of the finest groups.")
    degrees: Annotated[tuple[Annotated[float, Field(ge=0)], ...], Commas] = Field(
        (1, 4, 13), description="hierarchical: a node's edges out of its top group, then inside each level."
    )

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        counts = [*self.groups, self.size]
        _require(len(self.degrees) == len(counts), f"Give {len(counts)} --degrees: one more than --groups.")
        _require(math.prod(counts) <= MOST_NODES, f"--groups and --size make over {MOST_NODES:,} nodes.")
        _require(max(self.degrees) >= 1, "Raise one of --degrees to 1 or more.")
        for depth, degree in enumerate(self.degrees):
            room = (counts[depth] - 1) * math.prod(counts[depth + 1 :])
            _require(degree <= room, f"--degrees asks for {degree:g} partners at a level that has {room}.")
        return self


class CircleOptions(BenchmarkOptions):
    cliques: int = Field(10, ge=2, le=MOST_NODES // LARGEST_CLIQUE, description="clique-circle: how many.")
    sizes: Annotated[tuple[Annotated[int, Field(ge=2, le=LARGEST_CLIQUE)], ...], Commas] = Field(
        (20, 10), min_length=1, description="clique-circle: their sizes, repeated around the circle."
    )


KindOptions = LfrOptions | HierarchyOptions | CircleOptions
KINDS: dict[str, type[KindOptions]] = {
    "lfr": LfrOptions,
    "hierarchical": HierarchyOptions,
    "clique-circle": CircleOptions,
}
