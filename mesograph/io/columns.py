"""Each column of each result table, with its meaning."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa


def described(name: str, table: pa.Table) -> pa.Table:
    return table
