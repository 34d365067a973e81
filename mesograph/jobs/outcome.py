"""What a pipeline hands back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from mesograph.distributed_algos.runner import Held

if TYPE_CHECKING:
    import pyarrow as pa


class Outcome(NamedTuple):
    tables: dict[str, list[Held[pa.Table]]]  # the parts of each table, by its name without `.parquet`
    summary: dict[str, Any]  # this job's own keys of summary.json
