"""The array types that kernels and drivers pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Ids = NDArray[np.int32]  # numbers of nodes, communities or components
Counts = NDArray[np.int64]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]


CHUNK = 1 << 18


def sum_by(labels: NDArray[Any], values: NDArray[Any], groups: int = 0) -> Floats:
    """The total of `values` for each label."""
    totals = np.zeros(max(groups, int(labels.max(initial=-1)) + 1))
    for start in range(0, len(labels), CHUNK):  # NumPy widens the labels, which is dear all at once
        np.add.at(
            totals, labels[start : start + CHUNK], values[start : start + CHUNK].astype(float, copy=False)
        )
    return totals
