"""Each group's sums, as an array of groups x fields x columns."""

import numpy as np

from harpist.kernels import helper, kernel
from harpist.kernels.simd import REGISTER_BYTES, load, splat, store, where
from harpist.kernels.statistics import ColumnSummary

# From LOW on, these are what `ColumnSummary.from_sums` takes. CENTRE is a series' first value.
COUNT, NONZERO, LOW, HIGH, SUM, SUM_SQUARES, CENTRE, RESIDUAL, SQUARES = FIELDS = range(9)
_LANES = REGISTER_BYTES // 8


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


@kernel
def add(values: np.ndarray, groups: np.ndarray, sums: np.ndarray, rows: np.ndarray) -> None:
    """Add each row to its group's sums."""
    width = values.shape[1]
    whole, even = width - width % _LANES, width - width % 2
    for row, group in enumerate(groups):
        rows[group] += 1
        own = group * sums.shape[1] * width
        for column in range(0, whole, _LANES):
            _add_cells(values, row * width + column, sums, own + column, _LANES)
        for column in range(whole, even, 2):
            _add_cells(values, row * width + column, sums, own + column, 2)
        if even < width:
            _add_cells(values, row * width + even, sums, own + even, 1)


@helper
def _add_cells(values: np.ndarray, cell: int, sums: np.ndarray, first: int, lanes: int) -> None:
    """Add a constant number of a row's cells to their sums, whose counts start at `first`."""
    x, width = load(values, cell, lanes), values.shape[1]
    count, is_given = load(sums, first, lanes), x == x
    is_first = (count == 0.0) & is_given
    low, high = load(sums, first + LOW * width, lanes), load(sums, first + HIGH * width, lanes)
    centre = where(is_first, x, load(sums, first + CENTRE * width, lanes))
    store(sums, first + LOW * width, where(is_first | (x < low), x, low))
    store(sums, first + HIGH * width, where(is_first | (x > high), x, high))
    store(sums, first + CENTRE * width, centre)
    x, offset = where(is_given, x, 0.0), where(is_given, x - centre, 0.0)
    one = splat(1.0, lanes)
    for field, amount in (
        (COUNT, where(is_given, one, 0.0)),
        (NONZERO, where(x != 0.0, one, 0.0)),
        (SUM, x),
        (SUM_SQUARES, x * x),
        (RESIDUAL, offset),
        (SQUARES, offset * offset),
    ):
        store(sums, first + field * width, load(sums, first + field * width, lanes) + amount)
