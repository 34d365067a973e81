"""The array types that kernels and drivers pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Ids = NDArray[np.int32]  # numbers of nodes, communities or components
Counts = NDArray[np.int64]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]


def sum_by(labels: NDArray[Any], values: NDArray[Any], groups: int = 0) -> Floats:
    """The total of `values` for each label."""
    return np.asarray(np.bincount(labels, values, groups), np.float64)
