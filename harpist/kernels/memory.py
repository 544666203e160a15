"""Arrays for kernels."""

import math
from typing import Any

import numpy as np

_CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Starts on a cache line, so that no vector of a padded row straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + _CACHE_LINE, np.uint8)
    skip = -room.ctypes.data % _CACHE_LINE
    return room[skip : skip + size].view(dtype).reshape(shape)


def padded(count: int, lanes: int) -> int:
    return -(-count // lanes) * lanes
