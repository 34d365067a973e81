"""The graph that users hold: numbered blocks, and the ids behind the numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from mesograph.distributed_algos.arrays import Ids
from mesograph.distributed_algos.graph import BlockGraph
from mesograph.distributed_algos.runner import Held

if TYPE_CHECKING:
    import pyarrow as pa


class Graph(NamedTuple):
    structure: BlockGraph
    names: list[Held[pa.Table]]  # for each block, a row for each node: `node`, and maybe `side` and `label`
    component: Ids  # each node's weak component, largest first
    summary: dict[str, Any]  # the `input` part of summary.json
