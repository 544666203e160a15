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

    @np.errstate(all="ignore")  # Infinite values and empty columns give NaN, as they should.
    def merge(self, other: ColumnSummary) -> ColumnSummary:
        """Combine two summaries, and change neither.

        Args:
            other: A summary of other rows, of any width.

        Returns:
            A summary of the rows of both.
        """
        width = max(self.fields.shape[1], other.fields.shape[1])
        a, b = self._widened(width).fields, ColumnSummary._widened(other, width).fields
        total = a + b
        total[MINIMUM] = np.minimum(a[MINIMUM], b[MINIMUM])
        total[MAXIMUM] = np.maximum(a[MAXIMUM], b[MAXIMUM])
        total[CENTRE] = a[CENTRE] + (b[CENTRE] - a[CENTRE]) * (b[COUNT] / total[COUNT])
        moved = [
            recentred(f[COUNT], f[CENTRE], f[RESIDUAL], f[SQUARES], total[CENTRE]) for f in (a, b)
        ]
        total[[RESIDUAL, SQUARES]] = np.sum(moved, axis=0)
        total[CENTRE:] = np.where(
            a[COUNT] == 0, b[CENTRE:], np.where(b[COUNT] == 0, a[CENTRE:], total[CENTRE:])
        )
        return ColumnSummary(self.rows + other.rows, total)

    def stored_cells(self, width: int) -> np.ndarray:
        """Count the cells that were added, missing ones included but not a sparse matrix's zeros.

        Args:
            width: The number of columns.

        Returns:
            A count for each column, as a float.
        """
        fields = self._widened(width).fields
        return fields[COUNT, :width] + fields[MISSING, :width]

    @np.errstate(all="ignore")
    def statistics(self, width: int) -> dict[str, np.ndarray]:
        """Compute each column's statistics. One that is undefined is NaN.

        Args:
            width: The number of columns.

        Returns:
            An array for each of `count`, `missing`, `minimum`, `maximum`, `sum`, `sum_squares`,
            `sum_squares_centered`, `mean`, `second_order_raw_moment`, `variance` (over n - 1),
            `standard_deviation` and `variation`.
        """
        stored = self._widened(width).fields[:, :width]
        zeros = ColumnSummary.empty(width).fields
        zeros[COUNT] = self.rows - stored[COUNT] - stored[MISSING]
        zeros[MINIMUM : MAXIMUM + 1, zeros[COUNT] > 0] = 0
        fields = ColumnSummary(self.rows, stored).merge(ColumnSummary(0, zeros)).fields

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

    def _widened(self, width: int) -> ColumnSummary:
        """Return this summary with at least `width` columns."""
        if (extra := width - self.fields.shape[1]) <= 0:
            return self
        return ColumnSummary(self.rows, np.hstack([self.fields, ColumnSummary.empty(extra).fields]))

    def _with_capacity(self, width: int) -> np.ndarray:
        """Return fields for at least `width` columns, padded for the kernels."""
        capacity = self.fields.shape[1]
        if width > capacity:
            capacity = max(width, capacity * 9 // 8)  # Sparse chunks may widen bit by bit.
        return self._widened(padded(capacity, LANES)).fields
