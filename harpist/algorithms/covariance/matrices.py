"""The files of `covariance`."""

import numpy as np

from harpist import Chunks, Dense, Frame, Job, Outputs, Sparse
from harpist.algorithms.covariance.products import note_columns, products_of
from harpist.learn.rounding import is_constant


@np.errstate(all="ignore")  # What is undefined becomes NaN.
def matrices(job: Job, table: Chunks[Dense | Sparse], backend: str) -> Outputs:
    """Compute each pair's covariance and correlation over the rows that have both."""
    total = products_of(job, table, backend)
    centred = total.products - total.sums * total.sums.T / total.counts
    centred = (centred + centred.T) / 2
    spreads = np.sqrt((total.squares - total.sums**2 / total.counts).clip(0))
    means = total.centres[:, None] + total.sums / total.counts
    spreads[is_constant(means, spreads / np.sqrt(total.counts))] = 0
    covariance = np.where(total.counts > 1, centred / (total.counts - 1), np.nan)
    scales = spreads * spreads.T
    correlation = np.where(scales > 0, centred / scales, np.nan).clip(-1, 1)
    varies = total.own(spreads) > 0
    np.fill_diagonal(correlation, np.where(varies, 1, np.nan))
    has_gaps = total.own(total.counts) < total.rows
    note_columns(
        job, table, has_gaps, "Cells are missing in {}. Each pair uses the rows that have both."
    )
    note_columns(job, table, ~varies, "Constant or empty, and so without correlations: {}.")

    names = list(table.columns)
    first = "column"
    while first in names:
        first += "_"

    def frame(matrix: np.ndarray) -> Frame:
        return Frame({first: names, **dict(zip(names, matrix.T, strict=True))})

    return {"covariance": frame(covariance), "correlation": frame(correlation), "rows": total.rows}
