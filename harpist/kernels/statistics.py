"""Partial results: what is kept of each column, how two merge, and the statistics at the end.

Spread is kept about a centre near the mean: RESIDUAL is the sum of x - centre, and SQUARES the
sum of its square. Centre and residual together hold the mean to about twice a double's
precision, so the variance of large, close values survives any number of merges.
"""

from typing import Any, NamedTuple

import numpy as np

COUNT, MISSING, MINIMUM, MAXIMUM, SUM, SUM_SQUARES, CENTRE, RESIDUAL, SQUARES = FIELDS = range(9)


class Partial(NamedTuple):
    """`fields` is FIELDS x columns. Cells neither counted nor missing are implicit zeros."""

    rows: int
    fields: np.ndarray

    @staticmethod
    def empty(width: int = 0, rows: int = 0) -> "Partial":
        fields = np.zeros((len(FIELDS), width))
        fields[MINIMUM], fields[MAXIMUM] = np.inf, -np.inf
        return Partial(rows, fields)

    def widened(self, width: int) -> "Partial":
        if (extra := width - self.fields.shape[1]) <= 0:
            return self
        return Partial(self.rows, np.hstack([self.fields, Partial.empty(extra).fields]))


def recentred(count: Any, centre: Any, residual: Any, squares: Any, to: Any) -> tuple[Any, Any]:
    """The residual and squares about another centre. For numbers, arrays and vectors alike."""
    step = to - centre
    moved = residual - count * step
    return moved, squares - step * (residual + moved)


@np.errstate(all="ignore")  # Infinite values and empty columns give NaN, as they should.
def merge(left: Partial, right: Partial) -> Partial:
    width = max(left.fields.shape[1], right.fields.shape[1])
    a, b = left.widened(width).fields, right.widened(width).fields
    total = a + b
    total[MINIMUM] = np.minimum(a[MINIMUM], b[MINIMUM])
    total[MAXIMUM] = np.maximum(a[MAXIMUM], b[MAXIMUM])
    total[CENTRE] = a[CENTRE] + (b[CENTRE] - a[CENTRE]) * (b[COUNT] / total[COUNT])
    moved = [recentred(f[COUNT], f[CENTRE], f[RESIDUAL], f[SQUARES], total[CENTRE]) for f in (a, b)]
    total[[RESIDUAL, SQUARES]] = np.sum(moved, axis=0)
    total[CENTRE:] = np.where(
        a[COUNT] == 0, b[CENTRE:], np.where(b[COUNT] == 0, a[CENTRE:], total[CENTRE:])
    )
    return Partial(left.rows + right.rows, total)


@np.errstate(all="ignore")
def finish(partial: Partial, width: int) -> dict[str, np.ndarray]:
    """The statistics of the first `width` columns. One that is undefined is NaN."""
    stored = partial.widened(width).fields[:, :width]
    zeros = Partial.empty(width).fields
    zeros[COUNT] = partial.rows - stored[COUNT] - stored[MISSING]
    zeros[MINIMUM : MAXIMUM + 1, zeros[COUNT] > 0] = 0
    fields = merge(Partial(partial.rows, stored), Partial(0, zeros)).fields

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
