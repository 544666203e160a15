"""Statistics of a matrix's columns, gathered a chunk at a time and merged across workers."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harpist.kernels.accumulation import (
    CENTRE,
    COUNT,
    FIELDS,
    LANES,
    MAXIMUM,
    MINIMUM,
    MISSING,
    RESIDUAL,
    SQUARES,
    SUM,
    SUM_SQUARES,
    add_entries,
    add_rows,
    recentred,
)
from harpist.kernels.memory import padded

if TYPE_CHECKING:
    from scipy.sparse import csr_array

__all__ = ["ColumnSummary"]

_BLOCK_COLUMNS = 1 << 14  # Worked on at once, so that a wide summary needs no wide temporaries.


class ColumnSummary(NamedTuple):
    """The counts and sums of each column, from which its mean and variance follow accurately.

    Start with `empty`, `add` each chunk, combine the workers' summaries with
    `job.allreduce(summary, ColumnSummary.merge)`, and ask for the `statistics`. NaN is a missing
    cell, and an entry that a sparse matrix does not store is a zero.

    Attributes:
        rows: The number of rows that it covers.
        fields: The counts and sums, in a layout that may change.
    """

    rows: int
    fields: np.ndarray

    @staticmethod
    def empty(width: int = 0) -> ColumnSummary:
        """Make a summary of no rows.

        Args:
            width: The columns to start with. It widens by itself when more arrive.

        Returns:
            The summary.
        """
        fields = np.zeros((len(FIELDS), width))
        fields[MINIMUM], fields[MAXIMUM] = np.inf, -np.inf
        return ColumnSummary(0, fields)

    @staticmethod
    def from_sums(rows: int, count: np.ndarray, sums: np.ndarray) -> ColumnSummary:
        """Make a summary of a dense block that another library has summed.

        Args:
            rows: The block's number of rows.
            count: For each column, its cells that are not missing.
            sums: Seven rows, with a value for each column: the minimum, the maximum, the sum, the
                sum of squares, a centre c near the mean, the sum of x - c, and the sum of its
                square. They are ignored where the count is 0.

        Returns:
            The summary.
        """
        fields = ColumnSummary.empty(len(count)).fields
        fields[COUNT], fields[MISSING] = count, rows - count
        fields[MINIMUM:, count > 0] = sums[:, count > 0]
        return ColumnSummary(rows, fields)

    def add(self, values: np.ndarray | csr_array) -> ColumnSummary:
        """Add a chunk of rows, in one pass over it.

        Args:
            values: A C-contiguous float64 matrix, or a CSR array, of any width.

        Returns:
            The summary to go on with. It may share memory with this one, so drop this one.
        """
        fields = self._with_capacity(values.shape[1])
        if isinstance(values, np.ndarray):
            add_rows(values, fields)
        else:
            add_entries(values.indices, values.data, fields)
        return ColumnSummary(self.rows + values.shape[0], fields)

    def add_summary(self, other: ColumnSummary, columns: np.ndarray) -> ColumnSummary:
        """Add a summary of further rows that are zero outside some columns.

        Args:
            other: A summary of just those columns.
            columns: The position here of each of its columns, without repeats.

        Returns:
            The summary to go on with. It may share memory with this one, so drop this one.
        """
        fields = self._with_capacity(int(columns.max(initial=-1)) + 1)
        fields[:, columns] = ColumnSummary(0, fields[:, columns]).merge(other).fields
        return ColumnSummary(self.rows + other.rows, fields)

    def merge(self, other: ColumnSummary) -> ColumnSummary:
        """Combine two summaries, and change neither.

        Args:
            other: A summary of other rows, of any width.

        Returns:
            A summary of the rows of both.
        """
        width = max(self.fields.shape[1], other.fields.shape[1])
        total = np.empty((len(FIELDS), width))
        for block in _blocks(width):
            total[:, block] = _merged(_columns(self.fields, block), _columns(other.fields, block))
        return ColumnSummary(self.rows + other.rows, total)

    def stored_cells(self, width: int) -> np.ndarray:
        """Count the cells that were added, missing ones included but not a sparse matrix's zeros.

        Args:
            width: The number of columns.

        Returns:
            A count for each column, as a float.
        """
        cells = self.fields[COUNT, :width] + self.fields[MISSING, :width]
        return np.pad(cells, (0, width - len(cells)))

    def statistics(self, width: int) -> dict[str, np.ndarray]:
        """Compute each column's statistics. One that is undefined is NaN.

        Args:
            width: The number of columns.

        Returns:
            An array for each of `count`, `missing`, `minimum`, `maximum`, `sum`, `sum_squares`,
            `sum_squares_centered`, `mean`, `second_order_raw_moment`, `variance` (over n - 1),
            `standard_deviation` and `variation`.
        """
        found: dict[str, np.ndarray] = {}
        for block in _blocks(width):
            for name, values in _statistics(self.rows, _columns(self.fields, block)).items():
                if name not in found:
                    found[name] = np.empty(width, values.dtype)
                found[name][block] = values
        return found

    def _with_capacity(self, width: int) -> np.ndarray:
        """Return fields for at least `width` columns, padded for the kernels."""
        capacity = self.fields.shape[1]
        if width > capacity:
            capacity = max(width, capacity * 9 // 8)  # Sparse chunks may widen bit by bit.
        if (capacity := padded(capacity, LANES)) == self.fields.shape[1]:
            return self.fields
        return _columns(self.fields, slice(0, capacity))


def _blocks(width: int) -> list[slice]:
    """Cut the columns into at least one block."""
    firsts = range(0, max(1, width), _BLOCK_COLUMNS)
    return [slice(first, min(first + _BLOCK_COLUMNS, width)) for first in firsts]


def _columns(fields: np.ndarray, block: slice) -> np.ndarray:
    """Return the fields of a block of columns, in which those past the end are empty."""
    held, width = fields[:, block], block.stop - block.start
    if held.shape[1] == width:
        return held
    widened = ColumnSummary.empty(width).fields
    widened[:, : held.shape[1]] = held
    return widened


@np.errstate(all="ignore")  # Infinite values and empty columns give NaN, as they should.
def _merged(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Combine the fields of two summaries of the same columns."""
    total = a + b
    total[MINIMUM] = np.minimum(a[MINIMUM], b[MINIMUM])
    total[MAXIMUM] = np.maximum(a[MAXIMUM], b[MAXIMUM])
    total[CENTRE] = a[CENTRE] + (b[CENTRE] - a[CENTRE]) * (b[COUNT] / total[COUNT])
    moved = [recentred(f[COUNT], f[CENTRE], f[RESIDUAL], f[SQUARES], total[CENTRE]) for f in (a, b)]
    total[[RESIDUAL, SQUARES]] = np.sum(moved, axis=0)
    total[CENTRE:] = np.where(
        a[COUNT] == 0, b[CENTRE:], np.where(b[COUNT] == 0, a[CENTRE:], total[CENTRE:])
    )
    return total


@np.errstate(all="ignore")
def _statistics(rows: int, stored: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the statistics of some columns, whose cells that were not stored are zeros."""
    zeros = ColumnSummary.empty(stored.shape[1]).fields
    zeros[COUNT] = rows - stored[COUNT] - stored[MISSING]
    zeros[MINIMUM : MAXIMUM + 1, zeros[COUNT] > 0] = 0
    fields = _merged(stored, zeros)

    count = fields[COUNT]
    offset = np.where(count > 0, fields[RESIDUAL] / count, 0)
    centred = np.maximum(fields[SQUARES] - fields[RESIDUAL] * offset, 0)
    variance = np.where(count > 1, centred / (count - 1), np.nan)
    deviation = np.sqrt(variance)
    # The plain quotient is exact for whole numbers; the centre is better where values crowd.
    is_crowded = deviation * 10 < np.abs(fields[CENTRE])
    mean = np.where(is_crowded, fields[CENTRE] + offset, fields[SUM] / count)
    return {
        "count": count.astype(np.int64),
        "missing": fields[MISSING].astype(np.int64),
        "minimum": np.where(count > 0, fields[MINIMUM], np.nan),
        "maximum": np.where(count > 0, fields[MAXIMUM], np.nan),
        "sum": fields[SUM],
        "sum_squares": fields[SUM_SQUARES],
        "sum_squares_centered": centred,
        "mean": mean,
        "second_order_raw_moment": fields[SUM_SQUARES] / count,
        "variance": variance,
        "standard_deviation": deviation,
        "variation": deviation / mean,
    }
