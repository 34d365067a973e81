"""Names for the array types that kernels and drivers pass around."""

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Ids = NDArray[np.int32]  # numbers of nodes, communities or components
Counts = NDArray[np.int64]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
