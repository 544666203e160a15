"""Each row's nearest centre, for dense rows, sparse rows or daal4py, with no memory of a pass."""

from collections.abc import Callable

import numpy as np

from harpist import UserError
from harpist.algorithms.kmeans.kernels import Tiles, add_rows, assign
from harpist.algorithms.kmeans.points import Matrix

_BATCH_CELLS = 1 << 21

Finder = Callable[[Matrix], tuple[np.ndarray, np.ndarray]]  # Gives labels and squared distances.


def finder(centres: Matrix, like: Matrix, backend: str = "numba") -> Finder:
    """Prepare to search these centres for rows of the same kind as `like`."""
    if not isinstance(like, np.ndarray):
        if backend == "daal":
            raise UserError("--backend daal takes only dense tables")
        return _sparse_finder(centres)
    centres = np.ascontiguousarray(centres, like.dtype)
    if backend == "daal":
        return _daal_finder(centres)
    tiles = Tiles.of(centres)

    def find(rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
        labels, squares = np.full(len(rows), -1, np.int32), np.empty(len(rows))
        assign(rows, tiles, labels, tiles.gaps, squares, tiles.scratch())
        return labels, squares

    return find


def add_to(sums: np.ndarray, rows: Matrix, labels: np.ndarray) -> None:
    """Add each row to the sum of its label, unless that is out of range."""
    if isinstance(rows, np.ndarray):
        add_rows(rows, labels, sums)
        return
    labels = np.repeat(labels.astype(np.int64), np.diff(rows.indptr))
    mine = (labels >= 0) & (labels < len(sums))
    np.add.at(sums.reshape(-1), (labels * sums.shape[1] + rows.indices)[mine], rows.data[mine])


def squared_lengths(rows: Matrix) -> np.ndarray:
    """Sum each row's squares."""
    is_dense = isinstance(rows, np.ndarray)
    return np.einsum("ij,ij->i", rows, rows) if is_dense else rows.power(2).sum(axis=1)  # type: ignore[union-attr]


def _sparse_finder(centres: Matrix) -> Finder:
    """Search by dot products, in doubles. The centres may be sparse too."""
    lengths, step = squared_lengths(centres), max(1, _BATCH_CELLS // centres.shape[0])
    across = (
        np.ascontiguousarray(centres.T) if isinstance(centres, np.ndarray) else centres.T.tocsr()
    )

    def find(rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
        labels, squares = np.empty(rows.shape[0], np.int32), squared_lengths(rows)
        for part in (slice(first, first + step) for first in range(0, len(labels), step)):
            dots = rows[part] @ across
            scores = lengths - 2 * (dots if isinstance(dots, np.ndarray) else dots.toarray())
            labels[part], whole = scores.argmin(axis=1), squares[part] + scores.min(axis=1)
            squares[part] = np.where(whole > 1e-14 * squares[part], whole, 0)
        return labels, squares

    return find


def _daal_finder(centres: np.ndarray) -> Finder:
    """Have daal4py assign each block, in doubles."""
    try:
        import daal4py
    except ImportError:
        raise UserError("--backend daal needs an extra: pip install '.[daal]'") from None
    daal4py.daalinit(1)
    centres = centres.astype(np.float64)

    def find(rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
        # It refuses a block of fewer rows than centres, so those are added and dropped again.
        block = np.vstack([rows, centres[: max(0, len(centres) - len(rows))]], dtype=np.float64)
        found = daal4py.kmeans(len(centres), 0, assignFlag=True).compute(block, centres)
        labels = found.assignments[: len(rows), 0].astype(np.int32)
        return labels, squared_lengths(rows - centres[labels])

    return find
