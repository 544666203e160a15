"""Ranges that very likely hold the quantiles, by which most cells can be set aside in one pass."""

from collections.abc import Sequence

import numpy as np

from harpist.kernels import kernel
from harpist.kernels.words import put

_DEVIATIONS = 4  # Of a rank in the sample, that a bracket reaches on each side.
_RUN, _MOST_RUNS = 256, (1 << 15) - 1
_MOST_INSIDE = 0.4  # With a larger share of the cells inside, brackets save nothing.


def brackets_of(sample: np.ndarray, shares: Sequence[float]) -> np.ndarray | None:
    """Return the lows and the highs, each quantiles x columns, or None if they are of no use."""
    found, share, inside = np.empty((2, len(shares), sample.shape[1])), np.array(shares), 0
    for column, cells in enumerate(sample.T):
        cells = np.concatenate([[-np.inf], np.sort(cells[~np.isnan(cells)]), [np.inf]])
        reach = _DEVIATIONS * np.sqrt(len(cells) * share * (1 - share)) + 20
        places = (len(cells) * share + [-reach, reach]).astype(int)
        found[..., column] = low, high = cells[places.clip(0, len(cells) - 1)]
        inside += int((cells.searchsorted(high) - cells.searchsorted(low, "right")).clip(0).sum())
    return found if inside < _MOST_INSIDE * sample.size else None


class Sieve:
    """Picks the cells strictly inside any bracket of their column, and counts them all.

    Those that equal a bracket's end are only counted, so a value that repeats costs nothing.
    """

    def __init__(self, brackets: np.ndarray) -> None:
        self._width = brackets.shape[2]
        self._bounds = np.tile(brackets, 1 + _RUN // self._width)  # Several rows make a long loop.
        self._columns = np.arange(self._bounds.shape[2]) % self._width

    def __call__(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the cells inside, their columns, and four counts for each quantile and column.

        They are of the cells below its low end, up to that, below its high end, and up to that.
        """
        cells, step, size = rows.ravel(), _MOST_RUNS * len(self._columns), 0
        kept, columns = np.empty(len(cells)), np.empty(len(cells), np.int64)
        counts = np.zeros((4, *self._bounds.shape[1:]), np.int64)
        for first in range(0, len(cells), step):
            packed, scratch = np.zeros_like(counts[0]), np.empty_like(self._columns)
            found = kept[size:], columns[size:], packed
            size += _sift(cells[first : first + step], self._bounds, self._columns, scratch, *found)
            counts += [packed >> shift & 0xFFFF for shift in (0, 16, 32, 48)]
        counts = counts.reshape(*counts.shape[:2], -1, self._width).sum(axis=2)
        return kept[:size].copy(), columns[:size].copy(), counts


@kernel
def _sift(
    cells: np.ndarray,
    bounds: np.ndarray,
    column_of: np.ndarray,
    is_inside: np.ndarray,
    kept: np.ndarray,
    columns: np.ndarray,
    packed: np.ndarray,
) -> int:
    """List the cells inside and return their number. `packed` has the counts, in 16 bits each."""
    count = 0
    for first in range(0, len(cells), len(column_of)):
        run = cells[first : first + len(column_of)]
        is_inside[:] = 0
        for bracket in range(len(packed)):
            lows, highs, counts = bounds[0, bracket], bounds[1, bracket], packed[bracket]
            for n in range(len(run)):
                x, low, high = run[n], lows[n], highs[n]
                is_inside[n] |= (low < x) & (x < high)
                counts[n] += (x < low) | (x <= low) << 16 | (x < high) << 32 | (x <= high) << 48
        for n in range(len(run)):
            put(kept, count, run[n])
            put(columns, count, column_of[n])
            count += is_inside[n]
    return count
