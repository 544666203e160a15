"""Ranges that very likely hold the quantiles, by which most cells can be set aside in one pass."""

from collections.abc import Sequence

import numpy as np

from harpist.kernels import kernel
from harpist.kernels.words import put

_DEVIATIONS = 4  # Of a rank in the sample, that a bracket reaches on each side.
_RUN = 256
_MOST_INSIDE = 0.4  # With a larger share of the cells inside, brackets save nothing.


def brackets_of(sample: np.ndarray, shares: Sequence[float]) -> np.ndarray | None:
    """Return the lows and the highs, each quantiles x columns, or None if they are of no use."""
    found, share, inside = np.empty((2, len(shares), sample.shape[1])), np.array(shares), 0
    for column, cells in enumerate(sample.T):
        cells = np.concatenate([[-np.inf], np.sort(cells[~np.isnan(cells)]), [np.inf]])
        reach = _DEVIATIONS * np.sqrt(len(cells) * share * (1 - share)) + 20
        places = (len(cells) * share + [-reach, reach]).astype(int)
        found[..., column] = low, high = cells[places.clip(0, len(cells) - 1)]
        inside += int((cells.searchsorted(high, "right") - cells.searchsorted(low)).sum())
    return found if inside < _MOST_INSIDE * sample.size else None


class Sieve:
    """Picks the cells inside any bracket of their column, and counts the others below each."""

    def __init__(self, brackets: np.ndarray) -> None:
        self._width = brackets.shape[2]
        self._bounds = np.tile(
            brackets, 1 + _RUN // self._width
        )  # Several rows make one long loop.
        self._below = np.zeros(self._bounds[0].shape, np.int64)
        self._columns = np.arange(self._bounds.shape[2]) % self._width

    def __call__(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells inside, and their columns."""
        kept, columns = np.empty(rows.size), np.empty(rows.size, np.int64)
        scratch, (lows, highs) = np.empty_like(self._columns), self._bounds
        size = _sift(rows.ravel(), lows, highs, self._columns, self._below, scratch, kept, columns)
        return kept[:size].copy(), columns[:size]

    @property
    def below(self) -> np.ndarray:
        """For each quantile and column, the cells that were left out and lie below its bracket."""
        return self._below.reshape(len(self._below), -1, self._width).sum(axis=1)


@kernel
def _sift(
    cells: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    column_of: np.ndarray,
    below: np.ndarray,
    is_inside: np.ndarray,
    kept: np.ndarray,
    columns: np.ndarray,
) -> int:
    """List the cells inside and return their number. `is_inside` is scratch space."""
    count = 0
    for first in range(0, len(cells), len(column_of)):
        run = cells[first : first + len(column_of)]
        is_inside[:] = 0
        for bracket in range(len(lows)):
            low, high = lows[bracket], highs[bracket]
            for n in range(len(run)):
                is_inside[n] |= (low[n] <= run[n]) & (run[n] <= high[n])
        for bracket in range(len(lows)):
            low, under = lows[bracket], below[bracket]
            for n in range(len(run)):
                under[n] += (run[n] < low[n]) & (is_inside[n] == 0)
        for n in range(len(run)):
            put(kept, count, run[n])
            put(columns, count, column_of[n])
            count += is_inside[n]
    return count
