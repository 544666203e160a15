"""The area under the ROC curve, from histograms that are as fine as their room allows.

A bin holds the scores that agree in their leading bits. While there is room, that is all 64 bits,
and the area is exact. After that, the last bits are dropped until the bins fit. Which bins result
does not depend on the order of the rows, nor on how the workers shared them.
"""

from typing import NamedTuple

import numpy as np

from harpist.collective import Table
from harpist.learn.bits import ordered_bits
from harpist.runtime.job.job import Job

_BINS_IN_ALL, _FEWEST_BINS, _MOST_BINS = 1 << 20, 1 << 9, 1 << 16  # The last two are of one class.
_WAITING_SCORES = 1 << 22  # Sorting many at once is much cheaper than merging each batch.


class Ranks:
    """For each column of scores, how the rows of its class rank among the others."""

    def __init__(self, columns: int) -> None:
        self._room = int(np.clip(_BINS_IN_ALL // columns, _FEWEST_BINS, _MOST_BINS))
        self._histograms = [_Histogram.of(np.empty(0), np.empty(0, bool), self._room)] * columns
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []
        self._waiting_scores = 0

    def add(self, columns: np.ndarray, scores: np.ndarray) -> None:
        """Count rows x columns of scores, given the column of each row's class, or else -1."""
        self._waiting.append((columns, scores))
        self._waiting_scores += scores.size
        if self._waiting_scores >= _WAITING_SCORES:
            self._sort_in()

    def mean_area(self, job: Job) -> float:
        """Average the areas over all workers' rows, of the classes that have some but not all."""
        self._sort_in()
        table = Table(_Histogram.merged)
        for column, histogram in enumerate(self._histograms):
            table[column] = histogram
        table = job.allreduce(table)
        areas = np.array([table[column].area() for column in range(len(self._histograms))])
        return float(np.nanmean(areas)) if np.isfinite(areas).any() else np.nan

    def _sort_in(self) -> None:
        """Move the waiting rows into the histograms."""
        if self._waiting:
            columns, scores = map(np.concatenate, zip(*self._waiting, strict=True))
            self._waiting, self._waiting_scores = [], 0
            for column, old in enumerate(self._histograms):
                new = _Histogram.of(scores[:, column], columns == column, self._room)
                self._histograms[column] = old.merged(new)


class _Histogram(NamedTuple):
    """The bins that hold any row, in ascending order."""

    room: int
    dropped: int  # Bits.
    keys: np.ndarray
    counts: np.ndarray  # Two rows: all rows in each bin, and the positive ones.

    @staticmethod
    def of(scores: np.ndarray, is_positive: np.ndarray, room: int) -> "_Histogram":
        """Count some rows."""
        keys = ordered_bits(scores)
        positive = np.sort(keys[is_positive])
        keys.sort()
        dropped, starts = _bins(keys, room)
        edges = np.empty((2, len(starts) + 1), np.int64)
        edges[:, :-1] = starts, positive.searchsorted(keys[starts])
        edges[:, -1] = len(keys), len(positive)
        return _Histogram(room, dropped, keys[starts] >> np.uint64(dropped), np.diff(edges))

    def merged(self, other: "_Histogram") -> "_Histogram":
        """Count the rows of both."""
        dropped = max(self.dropped, other.dropped)
        keys = np.concatenate([it.keys >> np.uint64(dropped - it.dropped) for it in (self, other)])
        order = np.argsort(keys, kind="stable")
        more, starts = _bins(keys := keys[order], self.room)
        counts = np.add.reduceat(np.hstack([self.counts, other.counts])[:, order], starts, axis=1)
        return _Histogram(self.room, dropped + more, keys[starts] >> np.uint64(more), counts)

    def area(self) -> float:
        """The chance that a positive row ranks above a negative one. A tie counts as half."""
        rows, positive = self.counts.astype(np.float64)
        negative = rows - positive
        pairs = positive.sum() * negative.sum()
        return positive @ (negative.cumsum() - negative / 2) / pairs if pairs else np.nan


def _bins(keys: np.ndarray, room: int) -> tuple[int, np.ndarray]:
    """The fewest bits to drop for sorted keys to fit in so many bins, and where each bin starts."""
    changes, dropped = keys[1:] ^ keys[:-1], 0
    if len(changes) >= room:  # At most room - 1 changes may remain.
        dropped = int(np.partition(changes, -room)[-room]).bit_length()
    starts = np.flatnonzero(changes >> np.uint64(dropped)) + 1
    return dropped, np.concatenate([[0], starts]) if len(keys) else starts
