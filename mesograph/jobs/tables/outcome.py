"""What a pipeline hands back."""

from typing import Any, NamedTuple

lazy import pyarrow as pa

from mesograph.engine.runner import Held


class Outcome(NamedTuple):
    tables: dict[str, list[Held[pa.Table]]]  # the parts of each table, by its name without `.parquet`
    summary: dict[str, Any]  # this job's own keys of summary.json
