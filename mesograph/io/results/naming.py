"""What a community is called in a report: by the values that mark it out."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pyarrow.compute as pc

from mesograph.io.results.aggregates import Aggregates

MOST_MARKS = 2


class Mark(NamedTuple):
    attribute: str
    value: str
    share: float
    lift: float

    @property
    def name(self) -> str:
        """A bare number or flag would say nothing without its attribute."""
        speaks = self.value[:1].isalpha() and self.value not in ("true", "false")
        shown = f"{self.share:.0%}" if self.share >= 0.01 else "under 1%"
        return f"{shown} {self.value}" if speaks else f"{shown} {self.attribute} {self.value}"

    @property
    def comparison(self) -> str:
        times = f"{self.lift:,.0f}" if self.lift >= 3 else f"{self.lift:.2g}"
        return f"{times} times the average"


def marks(
    aggregates: Aggregates, scale: int, communities: Iterable[Mapping[str, Any]]
) -> dict[int, list[Mark]]:
    """The strongest rows of `profiles` for these rows of `communities`. Those with none are left out."""
    if "profiles" not in aggregates.result.tables:
        return {}
    sizes = {row["community"]: row.get("primary_size", row["size"]) for row in communities}
    found: dict[int, list[Mark]] = {}
    for part in aggregates.rows("profiles", scale):
        for row in part.filter(pc.field("community").isin(list(sizes))).to_pylist():
            share = row["nodes"] / sizes[row["community"]]
            found.setdefault(row["community"], []).append(
                Mark(row["attribute"], row["value"], share, row["lift"])
            )
    return {community: each[:MOST_MARKS] for community, each in found.items()}
