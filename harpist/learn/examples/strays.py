"""Finds a value of the target so far from all others that it alone would decide a model."""

from collections import Counter

import numpy as np

from harpist.runtime.job.job import Job

_FEWEST_ROWS = 100
_RARE, _NEARLY_ALL = 0.05, 0.95  # Shares of the rows, and of the target's variance.


class Extremes:
    """Counts the rows that have the least and the greatest value of a column."""

    def __init__(self) -> None:
        self._counts = Counter[float]()  # Of each piece's own two.

    def add(self, values: np.ndarray) -> None:
        """Look at some more of this worker's rows."""
        for end in {np.fmin.reduce(values), np.fmax.reduce(values)} if len(values) else ():
            self._counts[float(end)] += int((values == end).sum())

    def stray(self, job: Job, found: dict[str, np.ndarray]) -> tuple[float, int] | None:
        """Give such a value and its count, by the first column's statistics. All must call."""
        ends = float(found["minimum"][0]), float(found["maximum"][0])
        rows, mean, squares = (found[n][0] for n in ("count", "mean", "sum_squares_centered"))
        counts = job.allreduce(np.array([self._counts[end] for end in ends])).tolist()
        for end, count in zip(ends, counts, strict=True):
            is_rare = rows >= _FEWEST_ROWS and count <= _RARE * rows
            if is_rare and count * (end - mean) ** 2 > _NEARLY_ALL * squares * (1 - count / rows):
                return end, count
        return None
