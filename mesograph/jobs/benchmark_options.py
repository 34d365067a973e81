"""The options of each kind of benchmark graph."""

import math
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from mesograph.jobs.options import JobOptions

Kind = Literal["lfr", "hierarchical", "clique-circle"]

MOST_NODES = 1 << 30
LARGEST_CLIQUE = 1000
Commas = BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)
Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Exponent = Annotated[float, Field(ge=0, le=10)]


def _require(holds: bool, remedy: str) -> None:
    if not holds:
        raise ValueError(remedy)


class BenchmarkOptions(JobOptions):
    directed: bool = Field(False, description="Give each edge a direction, at random.")


class LfrOptions(BenchmarkOptions):
    nodes: int = Field(1000, ge=2, le=MOST_NODES, description="How many nodes.")
    degree: Amount = Field(15, description="The mean degree.")
    max_degree: int = Field(50, ge=1, description="The largest degree.")
    degree_exponent: Exponent = Field(2, description="Of the degrees' power law.")
    min_size: int = Field(20, ge=2, description="The smallest community.")
    max_size: int = Field(50, ge=2, description="The largest community.")
    size_exponent: Exponent = Field(1, description="Of the sizes' power law.")
    mixing: Share = Field(0.3, description="The share of a node's edges that leave its communities.")
    overlap: Share = Field(0, description="The share of nodes that are in several communities.")
    memberships: int = Field(2, ge=2, le=64, description="How many communities each of those is in.")
    weighted: bool = Field(False, description="Give the edges weights.")
    weight_mixing: Share | None = Field(
        None, description="Weights that put this share of a node's strength outside. By default, --mixing."
    )

    @model_validator(mode="after")
    def _fits(self) -> Self:
        _require(self.degree <= self.max_degree, f"--max-degree ({self.max_degree}) is below --degree")
        _require(self.max_degree < self.nodes, f"--max-degree ({self.max_degree}) must be below --nodes")
        _require(self.min_size <= self.max_size, f"--max-size ({self.max_size}) is below --min-size")
        return self


class HierarchyOptions(BenchmarkOptions):
    groups: Annotated[tuple[Annotated[int, Field(ge=2)], ...], Commas] = Field(
        (4, 4), min_length=1, description="Groups at each level, coarse to fine: 20,25 is 20 groups of 25."
    )
    size: int = Field(16, ge=2, description="The nodes in each of the finest groups.")
    degrees: Annotated[tuple[Amount, ...], Commas] = Field(
        (1, 4, 13), description="A node's edges that leave its top group, then those inside each level."
    )

    @model_validator(mode="after")
    def _fits(self) -> Self:
        counts = [*self.groups, self.size]
        _require(
            len(self.degrees) == len(counts), f"--degrees needs {len(counts)} numbers for these --groups"
        )
        _require(math.prod(counts) <= MOST_NODES, f"--groups and --size make over {MOST_NODES} nodes")
        _require(max(self.degrees) >= 1, "one of --degrees must be 1 or more")
        for depth, degree in enumerate(self.degrees):
            room = (counts[depth] - 1) * math.prod(counts[depth + 1 :])
            _require(degree <= room, f"--degrees asks for {degree:g} partners where there are {room}")
        return self


class CircleOptions(BenchmarkOptions):
    cliques: int = Field(10, ge=2, le=MOST_NODES // LARGEST_CLIQUE, description="How many cliques.")
    sizes: Annotated[tuple[Annotated[int, Field(ge=2, le=LARGEST_CLIQUE)], ...], Commas] = Field(
        (20, 10), min_length=1, description="The cliques' sizes, repeated around the circle."
    )


KINDS: dict[str, type[LfrOptions | HierarchyOptions | CircleOptions]] = {
    "lfr": LfrOptions,
    "hierarchical": HierarchyOptions,
    "clique-circle": CircleOptions,
}
