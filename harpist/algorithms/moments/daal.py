"""The daal4py back end.

Only its batch mode on dense blocks is accurate for large, close values, and it takes neither
NaN nor a single row. So it gets such blocks, and the merging is ours.
"""

from typing import Any

import numpy as np

from harpist import UserError
from harpist.kernels import statistics as field
from harpist.kernels.statistics import Partial, merge

try:
    import daal4py
except ImportError as error:
    raise UserError(
        "--backend daal needs daal4py, which exists for x86-64 only: "
        "pip install scikit-learn-intelex"
    ) from error

daal4py.daalinit(1)
_SLAB_ROWS = 256


def accumulate(partial: Partial, values: Any) -> Partial:
    if isinstance(values, np.ndarray):
        return merge(partial, _of_block(values))
    fields = partial.widened(values.shape[1]).fields
    for first in range(0, values.shape[0], _SLAB_ROWS):
        slab = values[first : first + _SLAB_ROWS]
        used = np.unique(slab.indices)  # The other columns are zeros, which are added at the end.
        block = _of_block(slab[:, used].toarray())
        fields[:, used] = merge(Partial(0, fields[:, used]), block).fields
    return Partial(partial.rows + values.shape[0], fields)


def _of_block(values: np.ndarray) -> Partial:
    partial, is_missing = Partial.empty(values.shape[1], len(values)), np.isnan(values)
    has_gaps = is_missing.any(axis=0)
    if not has_gaps.all():
        partial.fields[:, ~has_gaps] = _of_whole(values[:, ~has_gaps] if has_gaps.any() else values)
    for column in np.flatnonzero(has_gaps & ~is_missing.all(axis=0)):
        partial.fields[:, [column]] = _of_whole(values[~is_missing[:, column], column, np.newaxis])
    partial.fields[field.MISSING] = is_missing.sum(axis=0)
    return partial


@np.errstate(all="ignore")
def _of_whole(values: np.ndarray) -> np.ndarray:
    fields = Partial.empty(values.shape[1]).fields
    found = daal4py.low_order_moments(method="defaultDense").compute(np.ascontiguousarray(values))
    fields[field.COUNT] = len(values)
    fields[field.MINIMUM], fields[field.MAXIMUM] = found.minimum, found.maximum
    fields[field.SUM], fields[field.SUM_SQUARES] = found.sum, found.sumSquares
    is_constant = found.minimum == found.maximum  # As every column of a single row is.
    fields[field.CENTRE] = np.where(is_constant, found.minimum, found.mean)
    fields[field.RESIDUAL] = (values - fields[field.CENTRE]).sum(axis=0)
    fields[field.SQUARES] = np.where(is_constant, 0, found.sumSquaresCentered)
    return fields
