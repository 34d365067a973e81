"""The nodes of an input that lists them, as the user has them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pyarrow as pa
from numpy.typing import NDArray

from mesograph.distributed_algos.arrays import Ids
from mesograph.errors import InputError


class InputNodes(NamedTuple):
    """The nodes in the input's own order: that of a graph object, a graph file, or a matrix's rows.

    `values[numbers]` puts an array with a value for each row of `Graph.nodes` into this order.
    """

    numbers: Ids  # each one's row in `Graph.nodes`, and in a result's table of nodes
    ids: pa.Table  # each one's `node` there, and maybe `side`
    # Nodes that `node` can only spell, such as tuples. Files, and so checkpoints, have none.
    originals: NDArray[Any] | None

    def objects(self) -> list[Any]:
        """The nodes as the input has them."""
        return list(self.ids["node"].to_pylist() if self.originals is None else self.originals)

    def ids_of(self, nodes: Iterable[Any]) -> list[Any]:
        """What the column `node` has for each of these nodes."""
        if self.originals is None:
            return list(nodes)
        spelling = dict(zip(self.originals, self.ids["node"].to_pylist(), strict=True))
        try:
            return [spelling[node] for node in nodes]
        except KeyError as error:
            raise InputError(f"The graph has no node {error.args[0]!r}.") from None
