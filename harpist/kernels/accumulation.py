"""The kernels of `statistics.ColumnSummary`, which sum columns in one pass.

They add to `fields`, an array with a row for each of FIELDS and a column for each of the data's.
Spread is kept about a centre near the mean: RESIDUAL is the sum of x - centre, and SQUARES the
sum of its square. Centre and residual together hold the mean to about twice a double's
precision, so the variance of large, close values survives any number of merges.
"""

from typing import TypeVar

import numpy as np

from harpist.kernels.cache import helper, kernel
from harpist.kernels.simd import (
    REGISTER_BYTES,
    Vector,
    bits,
    load,
    load_first,
    multiply_add,
    prefetch,
    splat,
    store,
    where,
)

COUNT, MISSING, MINIMUM, MAXIMUM, SUM, SUM_SQUARES, CENTRE, RESIDUAL, SQUARES = FIELDS = range(9)
LANES = REGISTER_BYTES // 8
_BLOCK_ROWS = 64  # Between moves of the centre. A block's strips find it in the cache.

Numbers = TypeVar("Numbers", float, np.ndarray, Vector)


def recentred(
    count: Numbers, centre: Numbers, residual: Numbers, squares: Numbers, to: Numbers
) -> tuple[Numbers, Numbers]:
    """Return the residual and the squares about another centre."""
    step = to - centre
    moved = residual - count * step
    return moved, squares - step * (residual + moved)


_recentred = helper(recentred)


@kernel
def add_rows(values: np.ndarray, fields: np.ndarray) -> None:
    """Add a dense matrix to `fields`, whose width is padded to a multiple of LANES."""
    rows, width = values.shape
    for first in range(0, rows, _BLOCK_ROWS):
        last = min(first + _BLOCK_ROWS, rows)
        ahead = last * width  # The next block is fetched, in order, while this one is summed.
        for column in range(0, width, LANES):
            _add_strip(values, first, last, column, ahead, fields)
            ahead += (last - first) * LANES


@helper
def _add_strip(
    values: np.ndarray, first: int, last: int, column: int, ahead: int, fields: np.ndarray
) -> None:
    """Add rows `first` to `last` of LANES columns, keeping all their sums in registers."""
    width, stride = values.shape[1], fields.shape[1]
    lanes = min(LANES, width - column)
    before = load(fields, COUNT * stride + column, LANES)
    centre = load(fields, CENTRE * stride + column, LANES)
    if bits(before == 0.0):  # A column's first centre is one of its values.
        for row in range(first, last):
            x = load_first(values, row * width + column, lanes, LANES)
            centre = where((before == 0.0) & (x == x), x, centre)

    lowest = load(fields, MINIMUM * stride + column, LANES)
    highest = load(fields, MAXIMUM * stride + column, LANES)
    count = total = total_squares = residual = squares = splat(0.0, LANES)
    for row in range(first, last):
        prefetch(values, ahead + (row - first) * LANES)
        x = load_first(values, row * width + column, lanes, LANES)
        is_given = x == x
        lowest, highest = where(x < lowest, x, lowest), where(x > highest, x, highest)
        x, offset = where(is_given, x, 0.0), where(is_given, x - centre, 0.0)
        count = where(is_given, count + 1.0, count)
        total, total_squares = total + x, multiply_add(x, x, total_squares)
        residual, squares = residual + offset, multiply_add(offset, offset, squares)

    store(fields, MINIMUM * stride + column, lowest)
    store(fields, MAXIMUM * stride + column, highest)
    _increase(fields, MISSING * stride + column, float(last - first) - count)
    _increase(fields, SUM * stride + column, total)
    _increase(fields, SUM_SQUARES * stride + column, total_squares)
    count += before
    residual += load(fields, RESIDUAL * stride + column, LANES)
    squares += load(fields, SQUARES * stride + column, LANES)
    mean = where(count > 0.0, centre + residual / count, centre)
    residual, squares = _recentred(count, centre, residual, squares, mean)
    store(fields, COUNT * stride + column, count)
    store(fields, CENTRE * stride + column, mean)
    store(fields, RESIDUAL * stride + column, residual)
    store(fields, SQUARES * stride + column, squares)


@helper
def _increase(fields: np.ndarray, index: int, amount: Vector) -> None:
    """Add a vector to the LANES elements at fields.flat[index]."""
    store(fields, index, load(fields, index, LANES) + amount)


@kernel
def add_entries(columns: np.ndarray, values: np.ndarray, fields: np.ndarray) -> None:
    """Add the stored entries of a sparse matrix. Its zeros are added at the very end."""
    for entry in range(len(values)):
        x, field = values[entry], fields[:, columns[entry]]
        if x != x:
            field[MISSING] += 1
            continue
        if field[COUNT] == 0:
            field[CENTRE] = x
        offset = x - field[CENTRE]
        field[COUNT] += 1
        field[MINIMUM], field[MAXIMUM] = min(field[MINIMUM], x), max(field[MAXIMUM], x)
        field[SUM] += x
        field[SUM_SQUARES] += x * x
        field[RESIDUAL] += offset
        field[SQUARES] += offset * offset
        if int(field[COUNT]) % _BLOCK_ROWS == 0:
            mean = field[CENTRE] + field[RESIDUAL] / field[COUNT]
            field[RESIDUAL], field[SQUARES] = _recentred(
                field[COUNT], field[CENTRE], field[RESIDUAL], field[SQUARES], mean
            )
            field[CENTRE] = mean
