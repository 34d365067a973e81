"""A list of nodes that can be sorted, paged and downloaded, however long it is."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrow import as_arrow, as_numpy
from mesograph.explore.scanning import Picked, StoredTable, each
from mesograph.explore.text import csv_rows
from mesograph.io.results.members import BEST_CONNECTED

MOST_RANKED = 10_000  # rows that can be paged through, from either end
MOST_SORTED = 250_000  # rows of a download; a longer one is sent as it is stored, and never held whole
GROUPS_AT_ONCE = 8


class Order(NamedTuple):
    column: str
    descending: bool

    @classmethod
    def parse(cls, text: str) -> Order:
        """`degree` ascends, and `-degree` descends."""
        return cls(text.removeprefix("-"), text.startswith("-"))

    def __str__(self) -> str:
        return "-" * self.descending + self.column


class Listing(NamedTuple):
    table: StoredTable
    picked: Sequence[Picked]
    columns: list[str]

    @property
    def size(self) -> int:
        return sum(picked.size for picked in self.picked)

    def order(self, asked: str | None = None) -> list[Order]:
        """The order asked for. Without one, and among equals, the best-connected come first."""
        usual = [Order(name, True) for name in BEST_CONNECTED if name in self.columns]
        if asked and (order := Order.parse(asked)).column in self.columns:
            return [order] if usual[:1] != [order] else usual[:2]
        return usual[: 2 if "share" in self.columns else 1] or [Order("node", False)]

    def rows(self, order: list[Order], start: int, stop: int, columns: Sequence[str]) -> pa.Table:
        """The rows from `start` to `stop` in this order. Only they are fetched in full."""
        if start >= min(stop, self.size):
            return self.table.fetch([], self.table.having(*columns))
        best: list[pa.Table] = []
        for places in batched(range(len(self.picked)), GROUPS_AT_ONCE, strict=False):
            found = each(partial(self._keys, order), places)
            best = [_first(pa.concat_tables([*best, *found]), order, stop)]
        group, place = (as_numpy(best[0][name])[start:] for name in ("_group", "_place"))
        wanted = [self.picked[at].only(np.sort(place[group == at])) for at in np.unique(group)]
        stored_order = np.lexsort((place, group))
        return self.table.fetch(wanted, columns).take(as_arrow(np.argsort(stored_order)))

    def csv(self, order: list[Order]) -> Iterator[bytes]:
        stored = [name for name in self.table.schema.names if name not in ("window", "start")]
        columns = stored + [name for name in self.columns if name not in stored]
        if self.size <= MOST_SORTED:
            yield csv_rows(self.rows(order, 0, self.size, columns), header=True)
            return
        for at, picked in enumerate(self.picked):
            yield csv_rows(picked.fetch(columns), header=at == 0)

    def _keys(self, order: list[Order], at: int) -> pa.Table:
        keys = self.picked[at].fetch([column for column, _ in order])
        keys = keys.append_column("_group", as_arrow(np.full(len(keys), at, np.int32)))
        return keys.append_column("_place", as_arrow(np.arange(len(keys), dtype=np.int32)))


def _first(table: pa.Table, order: list[Order], count: int) -> pa.Table:
    """Equal rows keep their stored order, so that no two pages have a row in common."""
    keys = [(column, "descending" if descending else "ascending") for column, descending in order]
    return table.take(
        pc.select_k_unstable(table, count, [*keys, ("_group", "ascending"), ("_place", "ascending")])
    )
