"""Tables in parts as lazy Dask DataFrames."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import pyarrow as pa
lazy import dask
lazy import dask.dataframe as dd
lazy import pandas as pd
lazy from dask.delayed import Delayed

from mesograph.engine.collections import chunk_tasks
from mesograph.engine.runner import Held


def lazy_frame(parts: Sequence[Held[pa.Table]], rows: Sequence[int]) -> dd.DataFrame:
    """A Dask DataFrame with these partitions, of so many `rows` each. Its index runs on across them."""
    starts = list(accumulate(rows, initial=0))[:-1]
    name, graph = chunk_tasks("table", [partial(_frame, start) for start in starts], parts)
    meta = _frame(0, parts[0].get()).iloc[:0].copy()  # a column's type can depend on whether it has nulls
    chunks = [Delayed((name, at), graph) for at in range(len(parts))]
    with dask.config.set({"dataframe.convert-string": False}):  # or lists of nodes would turn into text
        return dd.from_delayed(chunks, meta, verify_meta=False)


def _frame(first_row: int, table: pa.Table) -> pd.DataFrame:
    frame = table.to_pandas()
    frame.index += first_row
    return frame
