"""Memory that starts on a cache line."""

import numpy as np
from numpy.typing import NDArray

CACHE_LINE = 64


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    """Memory that starts on a cache line: a row that straddles two costs two scattered reads."""
    room = np.empty(size + CACHE_LINE, np.uint8)
    start = -room.ctypes.data % CACHE_LINE
    return room[start : start + size]
