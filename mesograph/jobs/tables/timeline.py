"""The tables of `track`."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mesograph.distributed_algos.arrays import Counts
from mesograph.distributed_algos.arrow import as_arrow, as_numpy, as_table
from mesograph.engine.runner import Held, hold
from mesograph.io.readers.window import Window, as_number


def timeline_part(
    number: int, window: Window, whole: bool, nodes: Sequence[Held[pa.Table]]
) -> Held[pa.Table]:
    """`whole` says that the bounds of every window are integers."""
    table = pa.concat_tables([part.get() for part in nodes])
    columns = {"window": as_arrow(np.full(len(table), number, np.int32))}
    for name, bound in zip(("start", "end"), window, strict=True):
        column = as_arrow(np.full(len(table), as_number(bound or 0), np.int64 if whole else float))
        columns[name] = column.cast(pa.timestamp("us", "UTC")) if isinstance(bound, datetime) else column
    keys = [name for name in ("node", "side", "community") if name in table.column_names]
    return hold(as_table(columns | {name: table[name] for name in keys}))


def window_changes(number: int, changes: pa.Table | None, present: Counts | None) -> pa.Table:
    """A community that was not `present` in the window before does not end or merge a second time."""
    if changes is None:
        kinds = {"scale": pa.int32(), "previous": pa.int64(), "community": pa.int64(), "event": pa.string()}
        kinds |= dict.fromkeys(("shared", "joined", "left"), pa.int64())
        changes = as_table({name: pa.nulls(0, kind) for name, kind in kinds.items()})
    if present is not None:
        retiring = as_numpy(pc.match_substring_regex(changes["event"], "ended|merged"))
        changes = changes.filter(as_arrow(~retiring | np.isin(as_numpy(changes["previous"]), present)))
    return changes.add_column(0, "window", as_arrow(np.full(len(changes), number, np.int32)))
