"""Sums of the products of every two columns, about a centre that keeps them accurate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from harpist import Chunks, Dense, Job, Sparse, UserError
from harpist.algorithms.covariance.centring import centre

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MATRICES = 7  # Of the table's width squared, at the peak of a thread without missing cells.
_SLAB_CELLS = 1 << 20


@dataclass
class Products:
    """With z as a cell less its column's centre, sums over the rows that have columns i and j.

    Until a cell is missing, all but `products` do not depend on j, and have one column.
    """

    rows: int
    centres: np.ndarray  # NaN until a column has had a value.
    ends: np.ndarray  # The least values and the greatest. Those of a sparse table are infinite.
    counts: np.ndarray
    sums: np.ndarray  # Of z_i.
    squares: np.ndarray  # Of z_i z_i.
    products: np.ndarray  # Of z_i z_j.

    def about(self, centres: np.ndarray) -> Products:
        """Return the same sums about other centres."""
        step = np.nan_to_num(self.centres - centres)[:, None]
        sums = self.sums + step * self.counts
        products = self.products + step * self.sums.T + sums * step.T
        squares = self.squares + step * (self.sums + sums)
        return Products(self.rows, centres, self.ends, self.counts, sums, squares, products)

    def own(self, values: np.ndarray) -> np.ndarray:
        """Pick each column's value for its own rows, from the counts, sums or squares."""
        return np.broadcast_to(values, self.products.shape).diagonal()


class _Summing:
    """The aggregate that gives `Products`."""

    def __init__(self, width: int, backend: str) -> None:
        self._width, self._is_daal = width, backend == "daal"

    def init(self) -> Products:
        """Start with no rows."""
        width = self._width
        counts, sums, squares = np.zeros((3, width, 1))
        ends = np.repeat([[np.inf], [-np.inf]], width, axis=1)
        return Products(
            0, np.full(width, np.nan), ends, counts, sums, squares, np.zeros((width, width))
        )

    @np.errstate(all="ignore")  # Infinite cells are found in the end.
    def accumulate(self, total: Products, chunk: Dense | Sparse) -> None:
        """Add a chunk."""
        values, step = chunk.values, max(1, _SLAB_CELLS // self._width)
        total.rows += len(chunk)
        if isinstance(values, np.ndarray):
            self._add_dense(total, values)
            return
        total.ends[:] = [-np.inf], [np.inf]
        if self._is_daal or np.isnan(values.data).any() or 10 * values.nnz > np.prod(values.shape):
            for first in range(0, len(chunk), step):
                self._add_dense(total, values[first : first + step].toarray())
        else:
            self._add_sparse(total, values)

    @np.errstate(all="ignore")
    def merge(self, left: Products, right: Products) -> Products:
        """Add two states, about the centres of the first where it has any."""
        centres = np.where(np.isnan(left.centres), right.centres, left.centres)
        right = right.about(centres)
        names = "counts", "sums", "squares", "products"
        sums = (getattr(left, name) + getattr(right, name) for name in names)
        ends = np.minimum(left.ends[0], right.ends[0]), np.maximum(left.ends[1], right.ends[1])
        return Products(left.rows + right.rows, centres, np.array(ends), *sums)

    def terminate(self, total: Products) -> Products:
        """Return the sums as they are."""
        return total

    def _add_dense(self, total: Products, values: np.ndarray) -> None:
        """Add an array of rows. A column's centre is the median of its first values."""
        for column in np.flatnonzero(np.isnan(total.centres)):
            if len(given := values[~np.isnan(values[:, column]), column]):
                total.centres[column] = np.sort(given)[len(given) // 2]
        offsets, sums = np.empty(values.shape), np.zeros(self._width)
        centre(np.ascontiguousarray(values, float), total.centres, offsets, sums, total.ends)
        if np.isnan(sums).any():
            is_given = ~np.isnan(values)
            offsets[~is_given], given = 0, is_given.astype(float)
            total.products += self._gram(offsets)
            total.counts = total.counts + given.T @ given
            total.sums = total.sums + offsets.T @ given
            total.squares = total.squares + (offsets**2).T @ given
        else:
            _add_complete(total, len(values), sums, self._gram(offsets))

    def _add_sparse(self, total: Products, values: csr_array) -> None:
        """Add sparse rows. Only a column that is full at first gets a centre other than zero."""
        from scipy.sparse import csr_array

        rows = values.shape[0]
        is_full = np.bincount(values.indices, minlength=self._width) == rows
        total.centres = np.where(
            np.isnan(total.centres), values[:1].toarray()[0] * is_full, total.centres
        )
        offsets = values - csr_array(np.ones((rows, 1))) @ csr_array(total.centres[None])
        _add_complete(total, rows, offsets.sum(axis=0), (offsets.T @ offsets).toarray())

    def _gram(self, offsets: np.ndarray) -> np.ndarray:
        """Multiply the columns by each other."""
        if not self._is_daal or len(offsets) < 2:
            return offsets.T @ offsets
        import daal4py

        found = daal4py.covariance().compute(offsets)
        return found.covariance * (len(offsets) - 1) + len(offsets) * found.mean.T * found.mean


def _add_complete(total: Products, rows: int, sums: np.ndarray, products: np.ndarray) -> None:
    """Add the sums of rows in which no cell is missing."""
    total.counts += rows
    total.sums += sums[:, None]
    total.squares += products.diagonal()[:, None]
    total.products += products


def products_of(job: Job, table: Chunks[Dense | Sparse], backend: str) -> Products:
    """Sum over all workers' rows, in one pass over the table."""
    if backend == "daal":
        try:
            import daal4py
        except ImportError:
            raise UserError("--backend daal needs an extra: pip install '.[daal]'") from None
        daal4py.daalinit(1)
    columns = table.columns
    job.require_memory(
        8 * (_MATRICES + 2 * job.threads) * len(columns) ** 2,
        f"the covariance of {len(columns):,} columns",
        "Choose some with --columns, or see `harpist pca`, which needs no such matrix.",
    )
    total = job.aggregate(_Summing(len(columns), backend), table.unnumbered())
    require_finite(total.own(total.squares), table)
    if total.rows < 2:
        raise UserError("the table has one row, and variation needs two")
    return total


def require_finite(squares: np.ndarray, table: Chunks[Dense | Sparse]) -> None:
    """Refuse a column whose sum of squares is not finite."""
    if len(bad := np.flatnonzero(~np.isfinite(squares))):
        name = table.columns[bad[0]]
        raise UserError(f"column {name!r} holds infinity or a number past 1e150; see --exclude")


def note_columns(job: Job, table: Chunks[Dense | Sparse], mask: np.ndarray, text: str) -> None:
    """Make a note about the columns that a mask marks, if any. It has {} for their names."""
    if len(places := np.flatnonzero(mask)):
        names = ", ".join(repr(table.columns[place]) for place in places[:5])
        job.note(text.format(names + f" and {len(places) - 5:,} more" * (len(places) > 5)))
