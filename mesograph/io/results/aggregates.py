"""What the figures and the report show, gathered from a result one part at a time, in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import scipy.sparse as sp

from mesograph.distributed_algos.arrays import Counts, Floats
from mesograph.io.results.tables import Tables

MOST_PLACED = 100_000  # communities of one scale; the rest are far below a pixel
BATCH_ROWS = 1 << 20


class Layout(NamedTuple):
    """The communities of a scale, largest first, on a line of all nodes, each below its parent."""

    community: Counts
    size: Counts
    start: Floats
    family: Counts  # the rank of its ancestor at the coarsest scale

    def first(self, count: int) -> Layout:
        return Layout(self.community[:count], self.size[:count], self.start[:count], self.family[:count])


class Aggregates:
    def __init__(self, result: Tables) -> None:
        self.result = result
        self.summary = result.summary

    @cached_property
    def layouts(self) -> dict[int, Layout]:
        layouts: dict[int, Layout] = {}
        size = "primary_size" if "primary_size" in self.columns("communities") else "size"
        for scale in range(1, len(self.summary["scales"]) + 1):
            parts = self.rows("communities", scale, ["community", size, "parent"])
            table = _leading(parts, size, MOST_PLACED)
            community, sizes, parent = (column.fill_null(-1).to_numpy() for column in table.columns)
            layouts[scale] = _place(community, sizes, parent, layouts.get(scale - 1))
        return layouts

    def columns(self, name: str) -> list[str]:
        return list(next(self.result.batches(name)).column_names)

    def rows(
        self, name: str, scale: int, columns: Sequence[str] | None = None, **where: Any
    ) -> Iterator[pa.Table]:
        """A table's rows at one scale, in batches. `where` gives the values that other columns may have."""
        for part in self.result.batches(name, columns and [*columns, "scale"], {"scale": [scale], **where}):
            for first in range(0, max(part.num_rows, 1), BATCH_ROWS):
                yield part.slice(first, BATCH_ROWS).drop_columns("scale")

    def largest(self, scale: int, count: int) -> pa.Table:
        return _leading(self.rows("communities", scale), "size", count)

    def size_counts(self, scale: int) -> Counter[int]:
        """How many communities have each size."""
        return count_values(self.rows("communities", scale, ["size"]))

    def best_nodes(self, column: str, count: int) -> pa.Table:
        return _leading(self.result.batches("nodes"), column, count)

    def bridges(self, count: int) -> pa.Table:
        """The nodes with the most weight `outside` their community."""
        parts = (
            part.append_column("outside", pc.subtract(part["strength"], part["internal_strength"]))
            for part in self.result.batches("nodes")
        )
        table = _leading(parts, "outside", count)
        return table.filter(pc.greater(table["outside"], pc.multiply(table["strength"], 1e-9)))

    def between(self, name: str, column: str, scale: int, communities: Counts) -> Iterator[Any]:
        """A column of a table of pairs, as sparse matrices to be summed, with a row for each community."""
        for part in self.rows(name, scale, ["from_community", "to_community", column]):
            row, other = (_find(part[end].to_numpy(), communities) for end in (0, 1))
            kept = (row >= 0) & (other >= 0)
            values = part[column].to_numpy()[kept]
            yield sp.csr_array((values, (row[kept], other[kept])), shape=(len(communities),) * 2)

    def among(self, name: str, column: str, scale: int, communities: Counts) -> Floats:
        """The same as one dense matrix, for a few communities."""
        return np.asarray(sum(part.toarray() for part in self.between(name, column, scale, communities)))

    def adjacency(self, scale: int, nodes: int, pixels: int) -> Floats:
        """The weight in each pixel of the matrix of the first `nodes` nodes, spread evenly over blocks."""
        layout = self.layouts[scale]
        order = np.lexsort((-layout.size, layout.start))
        order = order[layout.size[order] > 0]
        ends = np.cumsum(layout.size[order])
        grid = np.linspace(0, min(nodes, ends[-1]), pixels + 1)
        cuts = np.union1d(grid, ends[ends < grid[-1]])
        community, pixel = (np.searchsorted(bounds, cuts[:-1], "right") for bounds in (ends, grid[1:]))
        shares = np.diff(cuts) / layout.size[order][community]
        spread = sp.csr_array((shares, (community, pixel)), shape=(len(order), pixels))
        parts = self.between("community_edges", "weight", scale, layout.community[order])
        image = np.asarray(sum((spread.T @ part @ spread).toarray() for part in parts))
        return image if self.summary["input"]["directed"] else (image + image.T) / 2


def best_members(community: Mapping[str, Any]) -> list[Any]:
    """The names of the top nodes in a row of `communities`: labels where they have one, and else ids."""
    ids = community["top_nodes"]
    return [label or node for label, node in zip(community.get("top_labels", ids), ids, strict=True)]


def count_values(parts: Iterable[pa.Table]) -> Counter[Any]:
    """How often each value occurs in a table's first column, which must have few distinct ones."""
    counts: Counter[Any] = Counter()
    for part in parts:
        counts.update({row["values"]: row["counts"] for row in part[0].value_counts().to_pylist()})
    return counts


def _leading(parts: Iterable[pa.Table], column: str, count: int) -> pa.Table:
    """The rows with the largest values. Of equal ones, the earliest come first."""
    best: list[pa.Table] = []
    for part in parts:
        table = pa.concat_tables([*best, part])
        best = [table.take(pc.sort_indices(table, [(column, "descending")])[:count])]
    return best[0]


def _find(wanted: Counts, among: Counts) -> Counts:
    """The place of each wanted id, or −1."""
    found = pc.index_in(pa.array(wanted, pa.int64()), pa.array(among, pa.int64()))
    return np.asarray(found.fill_null(-1), np.int64)


def _place(community: Counts, size: Counts, parent_id: Counts, coarser: Layout | None) -> Layout:
    if coarser is None:
        return Layout(community, size, np.cumsum(size, dtype=float) - size, np.arange(len(size)))
    parent = _find(parent_id, coarser.community)
    community, size, parent = (column[parent >= 0] for column in (community, size, parent))
    held = np.bincount(parent, size, len(coarser.size))
    order = np.argsort(parent, kind="stable")
    offset = np.empty(len(size))
    offset[order] = np.cumsum(size[order]) - size[order] - (np.cumsum(held) - held)[parent[order]]
    # Scales that do not nest can give a parent more nodes in its children than it has itself.
    squeeze = np.minimum(coarser.size / np.maximum(held, 1), 1)
    return Layout(community, size, coarser.start[parent] + offset * squeeze[parent], coarser.family[parent])
