"""Sums columns where they lie, a tile of one column at a time, into `group_sums`' fields."""

import numpy as np
from numba import float64, int64

from harpist.algorithms.moments import group_sums
from harpist.algorithms.moments.group_sums import (
    CENTRE,
    COUNT,
    HIGH,
    LOW,
    NONZERO,
    RESIDUAL,
    SQUARES,
    SUM,
    SUM_SQUARES,
)
from harpist.kernels import helper, kernel
from harpist.kernels.columns import Columns, copy_column
from harpist.kernels.lanes import lane_min, lane_sum
from harpist.kernels.simd import REGISTER_BYTES, convert, load, multiply_add, splat, where
from harpist.kernels.words import add_at, at, put

_LANES = REGISTER_BYTES // 8
_TILE_ROWS = 512  # Between moves of the centre.
_SORTED_ROWS, _FEWEST_ROWS = 8192, 64  # Sorted by group at a time; of those, in a mean group.


def add(values: Columns | np.ndarray, sums: np.ndarray) -> None:
    """Add a chunk to fields x columns, which start as zeros."""
    tile = np.empty(_TILE_ROWS + _LANES)
    if isinstance(values, Columns):
        _add_columns(values.places, values.shape[0], tile, sums)
    else:
        _add_rows(np.ascontiguousarray(values, np.float64), tile, sums)


def add_by_group(
    values: Columns | np.ndarray, groups: np.ndarray, sums: np.ndarray, rows: np.ndarray
) -> None:
    """Do what `group_sums.add` does, but a column at a time if each group has many rows."""
    if not isinstance(values, Columns) or len(rows) * _FEWEST_ROWS > _SORTED_ROWS:
        group_sums.add(values, groups, sums, rows)
        return
    tiles, order = np.empty((2, _SORTED_ROWS + _LANES)), np.empty(_SORTED_ROWS, np.int32)
    _add_sorted(values.places, groups, tiles, order, np.empty_like(rows), sums, rows)


@kernel
def _add_sorted(
    places: np.ndarray,
    groups: np.ndarray,
    tiles: np.ndarray,
    order: np.ndarray,
    ends: np.ndarray,
    sums: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Sort some rows at a time by group, and add each group's run of each column as a tile."""
    cells, tile = tiles[0], tiles[1]
    for first in range(0, len(groups), _SORTED_ROWS):
        members, start = groups[first : first + _SORTED_ROWS], 0
        ends[:] = 0
        for group in members:
            add_at(ends, group, 1)
        for group, size in enumerate(ends):
            rows[group], ends[group], start = rows[group] + size, start, start + size
        for row, group in enumerate(members):
            put(order, at(ends, group), row)
            add_at(ends, group, 1)
        for column in range(len(places)):
            copy_column(places, column, first, len(members), cells, 0, 1)
            for group, end in enumerate(ends):
                run = order[ends[group - 1] if group else 0 : end]
                for cell in range(len(run)):
                    put(tile, cell, at(cells, at(run, cell)))
                if len(run):
                    _add_tile(tile, len(run), sums[group, :, column])


@kernel
def _add_columns(places: np.ndarray, rows: int, tile: np.ndarray, sums: np.ndarray) -> None:
    """Add the columns of a `Columns`."""
    for column in range(len(places)):
        for first in range(0, rows, _TILE_ROWS):
            count = min(_TILE_ROWS, rows - first)
            copy_column(places, column, first, count, tile, 0, 1)
            _add_tile(tile, count, sums[:, column])


@kernel
def _add_rows(values: np.ndarray, tile: np.ndarray, sums: np.ndarray) -> None:
    """Add the columns of a matrix."""
    rows, width = values.shape
    for first in range(0, rows, _TILE_ROWS):
        count = min(_TILE_ROWS, rows - first)
        for column in range(width):
            for row in range(count):
                put(tile, row, at(values, (first + row) * width + column))
            _add_tile(tile, count, sums[:, column])


@helper
def _add_tile(tile: np.ndarray, cells: int, sums: np.ndarray) -> None:
    """Add a tile's first cells to one column's sums, and move their centre to the new mean."""
    for cell in range(cells, cells + _LANES):
        put(tile, cell, np.nan)
    for cell in range(0 if sums[COUNT] else cells):  # The first centre is one of the values.
        if not np.isnan(tile[cell]):
            sums[CENTRE] = sums[LOW] = sums[HIGH] = tile[cell]
    centre, low, high = sums[CENTRE], splat(sums[LOW], _LANES), splat(sums[HIGH], _LANES)
    total = total_squares = residual = squares = splat(0.0, _LANES)
    count = nonzero = splat(int64(0), _LANES)
    for cell in range(0, cells, _LANES):
        values = load(tile, cell, _LANES)
        is_given = values == values
        low, high = where(values < low, values, low), where(values > high, values, high)
        values, offset = where(is_given, values, 0.0), where(is_given, values - centre, 0.0)
        count = where(is_given, count + 1, count)
        nonzero = where(values != 0.0, nonzero + 1, nonzero)
        total, total_squares = total + values, multiply_add(values, values, total_squares)
        residual, squares = residual + offset, multiply_add(offset, offset, squares)

    sums[LOW], sums[HIGH] = lane_min(low), -lane_min(high * -1.0)
    sums[COUNT] += lane_sum(convert(count, float64))
    sums[NONZERO] += lane_sum(convert(nonzero, float64))
    sums[SUM] += lane_sum(total)
    sums[SUM_SQUARES] += lane_sum(total_squares)
    before = sums[RESIDUAL] + lane_sum(residual)
    sums[CENTRE] = centre + before / max(1.0, sums[COUNT])
    step = sums[CENTRE] - centre
    sums[RESIDUAL] = before - sums[COUNT] * step
    sums[SQUARES] += lane_sum(squares) - step * (before + sums[RESIDUAL])
