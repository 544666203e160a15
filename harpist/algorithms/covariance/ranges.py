"""The least and the greatest value of each column, at little cost beside the products."""

from collections.abc import Iterable, Iterator

import numpy as np

from harpist import Dense, Job, Sparse
from harpist.kernels import kernel
from harpist.kernels.simd import load, store, where

_LANES = 4


class Ranges:
    """Watches dense chunks on their way. Sparse ones leave it at infinite bounds."""

    def __init__(self, width: int) -> None:
        self._low, self._high = np.full(width, np.inf), np.full(width, -np.inf)

    def watching(self, chunks: Iterable[Dense | Sparse]) -> Iterator[Dense | Sparse]:
        """Yield the chunks, and look at each."""
        for chunk in chunks:
            if isinstance(chunk, Dense):
                _widen(np.ascontiguousarray(chunk.values), self._low, self._high)
            yield chunk

    def of_all(self, job: Job) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds of all workers' rows."""
        low, high = job.allreduce((-self._low, self._high), "max")
        return np.where(high < -low, -np.inf, -low), np.where(high < -low, np.inf, high)


@kernel
def _widen(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Move each column's bounds out to its values. NaN moves none."""
    width = len(low)
    whole = width - width % _LANES
    for row in range(len(values)):
        for column in range(0, whole, _LANES):
            cells = load(values, row * width + column, _LANES)
            least, most = load(low, column, _LANES), load(high, column, _LANES)
            store(low, column, where(cells < least, cells, least))
            store(high, column, where(cells > most, cells, most))
        for column in range(whole, width):
            cell = values[row, column]
            low[column] = cell if cell < low[column] else low[column]
            high[column] = cell if cell > high[column] else high[column]
