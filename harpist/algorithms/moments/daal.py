"""The daal4py back end.

Only its batch mode on dense blocks is accurate for large, close values, and it takes neither
NaN nor a single row. So it gets such blocks, and the merging is ours.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from harpist import UserError
from harpist.kernels.statistics import ColumnSummary

if TYPE_CHECKING:
    from scipy.sparse import csr_array

try:
    import daal4py
except ImportError as error:
    raise UserError(
        "--backend daal needs an extra, which exists for x86-64 only: pip install '.[daal]'"
    ) from error

daal4py.daalinit(1)
_SLAB_ROWS = 256


def add(summary: ColumnSummary, values: np.ndarray | csr_array) -> ColumnSummary:
    """Add a chunk of rows to a summary, as `ColumnSummary.add` does."""
    if isinstance(values, np.ndarray):
        return summary.merge(_summarise(values))
    for first in range(0, values.shape[0], _SLAB_ROWS):
        slab = values[first : first + _SLAB_ROWS]
        used = np.unique(slab.indices)  # The other columns are zeros, which are added at the end.
        summary = summary.add_summary(_summarise(slab[:, used].toarray()), used)
    return summary


def _summarise(values: np.ndarray) -> ColumnSummary:
    """Summarise a dense block: its complete columns together, and each of the others alone."""
    sums, is_missing = np.zeros((7, values.shape[1])), np.isnan(values)
    has_gaps = is_missing.any(axis=0)
    if not has_gaps.all():
        sums[:, ~has_gaps] = _sums(values[:, ~has_gaps] if has_gaps.any() else values)
    for column in np.flatnonzero(has_gaps & ~is_missing.all(axis=0)):
        sums[:, [column]] = _sums(values[~is_missing[:, column], column, np.newaxis])
    return ColumnSummary.from_sums(len(values), len(values) - is_missing.sum(axis=0), sums)


@np.errstate(all="ignore")
def _sums(values: np.ndarray) -> np.ndarray:
    """Compute the rows that `ColumnSummary.from_sums` takes, for a block without missing cells."""
    found = daal4py.low_order_moments(method="defaultDense").compute(np.ascontiguousarray(values))
    is_constant = found.minimum == found.maximum  # As every column of a single row is.
    centre = np.where(is_constant, found.minimum, found.mean)
    residual = (values - centre).sum(axis=0)
    squares = np.where(is_constant, 0, found.sumSquaresCentered)
    return np.vstack(
        [found.minimum, found.maximum, found.sum, found.sumSquares, centre, residual, squares]
    )
