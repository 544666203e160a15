"""The one pass over a chunk that comes before its products."""

import numpy as np

from harpist.kernels import helper, kernel
from harpist.kernels.simd import REGISTER_BYTES, load, store, where

_LANES, _BLOCK_ROWS = REGISTER_BYTES // 8, 32


@kernel
def centre(
    values: np.ndarray, centres: np.ndarray, offsets: np.ndarray, sums: np.ndarray, ends: np.ndarray
) -> None:
    """Set `offsets` to the values less their centres, and add them to each column's sum.

    The two rows of `ends` move down and up to each column's values. NaN moves neither.
    """
    rows, width = values.shape
    whole, arrays = width - width % _LANES, (values, centres, offsets, sums, ends)
    for first in range(0, rows, _BLOCK_ROWS):
        stop = min(rows, first + _BLOCK_ROWS)
        for column in range(0, whole, _LANES):
            _centre_strip(arrays, first, stop, column, _LANES)
        for column in range(whole, width):
            _centre_strip(arrays, first, stop, column, 1)


@helper
def _centre_strip(
    arrays: tuple[np.ndarray, ...], first: int, stop: int, column: int, lanes: int
) -> None:
    """Do that for some rows of a constant number of columns, whose sums stay in registers."""
    values, centres, offsets, sums, ends = arrays
    width, middle, total = len(centres), load(centres, column, lanes), load(sums, column, lanes)
    low, high = load(ends, column, lanes), load(ends, width + column, lanes)
    for row in range(first, stop):
        x = load(values, row * width + column, lanes)
        low, high, total = where(x < low, x, low), where(x > high, x, high), total + (x - middle)
        store(offsets, row * width + column, x - middle)
    store(sums, column, total)
    store(ends, column, low)
    store(ends, width + column, high)
