"""Each group's sums, as an array of groups x fields x columns."""

import numpy as np

from harpist.kernels import helper, kernel
from harpist.kernels.columns import Columns, copy_rows
from harpist.kernels.simd import REGISTER_BYTES, bits, load, multiply_add, splat, store, where
from harpist.kernels.statistics import ColumnSummary
from harpist.kernels.words import add_at

# From LOW on, these are what `ColumnSummary.from_sums` takes. CENTRE is a series' first value.
COUNT, NONZERO, LOW, HIGH, SUM, SUM_SQUARES, CENTRE, RESIDUAL, SQUARES = FIELDS = range(9)
_LANES, _TILE_ROWS = REGISTER_BYTES // 8, 128


def of_answers(no: np.ndarray, yes: np.ndarray) -> np.ndarray:
    """Make the sums of so many zeros and ones, each counted as groups x columns."""
    sums = np.repeat(yes[:, None].astype(float), len(FIELDS), axis=1)
    sums[:, COUNT], sums[:, LOW], sums[:, HIGH], sums[:, CENTRE] = no + yes, no == 0, yes > 0, 0
    return sums


def statistics(sums: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Compute each statistic, for one group's columns after another's. Groups have `rows`."""
    fields = sums.transpose(1, 0, 2).reshape(len(FIELDS), -1)
    found = ColumnSummary.from_sums(0, fields[COUNT], fields[LOW:]).statistics(fields.shape[1])
    found["missing"] = np.repeat(rows, sums.shape[2]) - found["count"]
    return found | {"nonzero": fields[NONZERO].astype(np.int64)}


@np.errstate(invalid="ignore")  # Infinite values give NaN, as they should.
def merged(
    groups: np.ndarray, sums: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Combine the sums that are of the same group, about one centre."""
    if not len(groups):
        return groups, sums, rows
    order = np.argsort(groups, kind="stable")
    distinct, starts, places = np.unique(groups[order], return_index=True, return_inverse=True)
    sums = sums[order]
    is_empty = sums[:, COUNT] == 0
    low, high, centres = (
        combine.reduceat(np.where(is_empty, np.nan, sums[:, field]), starts)
        for combine, field in ((np.fmin, LOW), (np.fmax, HIGH), (np.fmax, CENTRE))
    )
    step = np.where(is_empty, 0, sums[:, CENTRE] - centres[places])
    sums[:, SQUARES] += step * (2 * sums[:, RESIDUAL] + sums[:, COUNT] * step)
    sums[:, RESIDUAL] += sums[:, COUNT] * step
    total = np.add.reduceat(sums, starts)
    total[:, LOW], total[:, HIGH], total[:, CENTRE] = low, high, centres
    return distinct, total, np.add.reduceat(rows[order], starts)


def add(
    values: Columns | np.ndarray, groups: np.ndarray, sums: np.ndarray, rows: np.ndarray
) -> None:
    """Add each row to its group's sums, and count it in `rows`."""
    if isinstance(values, Columns):
        tile = np.empty((min(_TILE_ROWS, len(groups)), values.shape[1]))
        _add_columns(values.places, tile, groups, sums, rows)
    else:
        _add_rows(np.ascontiguousarray(values, np.float64), groups, sums, rows)


@kernel
def _add_columns(
    places: np.ndarray, tile: np.ndarray, groups: np.ndarray, sums: np.ndarray, rows: np.ndarray
) -> None:
    """Make rows of the columns, but only so many at a time as stay in the cache."""
    for first in range(0, len(groups), len(tile)):
        members = groups[first : first + len(tile)]
        copy_rows(places, first, tile[: len(members)])
        _add_rows(tile, members, sums, rows)


@kernel
def _add_rows(values: np.ndarray, groups: np.ndarray, sums: np.ndarray, rows: np.ndarray) -> None:
    """Add as many of a matrix's rows as there are `groups`."""
    width = values.shape[1]
    whole, even = width - width % _LANES, width - width % 2
    for row, group in enumerate(groups):
        own = group * sums.shape[1] * width
        for column in range(0, whole, _LANES):
            _add_cells(values, row * width + column, sums, own + column, _LANES)
        for column in range(whole, even, 2):
            _add_cells(values, row * width + column, sums, own + column, 2)
        if even < width:
            _add_cells(values, row * width + even, sums, own + even, 1)
        add_at(rows, group, 1)


@helper
def _add_cells(values: np.ndarray, cell: int, sums: np.ndarray, first: int, lanes: int) -> None:
    """Add a constant number of a row's cells to their sums, whose counts start at `first`."""
    x, width, one = load(values, cell, lanes), values.shape[1], splat(1.0, lanes)
    count, is_given = load(sums, first, lanes), x == x
    if bits(count == 0.0):
        for field in (LOW, HIGH, CENTRE):
            held = load(sums, first + field * width, lanes)
            store(sums, first + field * width, where((count == 0.0) & is_given, x, held))
    low, high = load(sums, first + LOW * width, lanes), load(sums, first + HIGH * width, lanes)
    given = where(is_given, x, 0.0)
    offset = where(is_given, x - load(sums, first + CENTRE * width, lanes), 0.0)
    for field, value in (  # All is loaded before anything is stored, which is much faster.
        (COUNT, count + where(is_given, one, 0.0)),
        (NONZERO, load(sums, first + NONZERO * width, lanes) + where(given != 0.0, one, 0.0)),
        (LOW, where(x < low, x, low)),
        (HIGH, where(x > high, x, high)),
        (SUM, load(sums, first + SUM * width, lanes) + given),
        (SUM_SQUARES, multiply_add(given, given, load(sums, first + SUM_SQUARES * width, lanes))),
        (RESIDUAL, load(sums, first + RESIDUAL * width, lanes) + offset),
        (SQUARES, multiply_add(offset, offset, load(sums, first + SQUARES * width, lanes))),
    ):
        store(sums, first + field * width, value)
