"""Arrays that are laid out for vector loads and stores."""

import math

import numpy as np
from numpy.typing import DTypeLike

__all__ = ["aligned_zeros", "padded"]

_CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Make an array of zeros that starts on a cache line, so that no vector straddles two.

    Args:
        shape: The array's shape. Use `padded` for the last axis, so that every row is aligned.
        dtype: The type of its elements.

    Returns:
        A C-contiguous array.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + _CACHE_LINE, np.uint8)
    skip = -buffer.ctypes.data % _CACHE_LINE
    return buffer[skip : skip + size].view(dtype).reshape(shape)


def padded(count: int, lanes: int) -> int:
    """Round a length up to a whole number of vectors.

    Args:
        count: The number of elements.
        lanes: The number of elements in a vector.

    Returns:
        The least multiple of `lanes` that is at least `count`.
    """
    return -(-count // lanes) * lanes
