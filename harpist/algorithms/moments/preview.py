"""Histograms, quartiles and correlations from a random sample of the rows, for the report."""

import re
from typing import Any

import numpy as np

from harpist import Job
from harpist.learn.rounding import is_constant

ROWS, COLUMNS = 10_000, 100
_BINS, _MOST_SINGLE_BINS, _MOST_STEPS = 30, 45, 3000  # With more steps, a comb would not show.
_REACH = 3  # An outlier lies so many times as far out as the middle four fifths are wide.
_RAREST_STAND_IN, _FEWEST_VALUES = 0.002, 10
_NINES = re.compile(r"-?9{2,}(\.9+)?|-9\.9+")


class Sample:
    """The rows, about `size` in all, whose random keys are the lowest, in their first columns."""

    def __init__(self, job: Job, size: int) -> None:
        self._job, self._size, self._random = job, size, job.random("preview", job.rank)
        self._keys, self._rows = np.empty(2 * size), np.zeros((0, 0))
        self._seen = self._held = 0

    def add(self, values: Any) -> None:
        """Consider a dense or sparse chunk."""
        self._seen += values.shape[0]
        share, width = min(1, self._size / max(1, self._seen)), min(COLUMNS, values.shape[1])
        keys = share * self._random.random(self._random.binomial(values.shape[0], share))
        chosen = np.sort(self._random.choice(values.shape[0], len(keys), replace=False))
        if self._held + len(chosen) > len(self._keys):
            self._thin(self._seen)
        self._widen(width)
        places = slice(self._held, self._held + len(chosen))
        picked = (
            values[chosen][:, :width].toarray()
            if hasattr(values, "toarray")
            else values[chosen, :width]
        )
        self._keys[places], self._rows[places, :width], self._held = (
            keys,
            picked,
            places.stop,
        )

    def gathered(self, width: int) -> np.ndarray | None:
        """Return all workers' rows on the master, given the table's width."""
        self._thin(self._job.allreduce(self._seen))
        self._widen(min(COLUMNS, width))
        parts = self._job.gather(self._rows[: self._held])
        return np.concatenate(parts) if parts else None

    def _widen(self, width: int) -> None:
        """Make room for so many columns. A sparse chunk may have more than those before it."""
        if width > self._rows.shape[1]:
            rows, self._rows = self._rows[: self._held], np.zeros((len(self._keys), width))
            self._rows[: len(rows), : rows.shape[1]] = rows

    def _thin(self, rows: int) -> None:
        """Keep the share of the sample that suits a table of so many rows."""
        kept = (self._keys[: self._held] * rows < self._size).nonzero()[0]
        self._keys[: len(kept)], self._rows[: len(kept)] = self._keys[kept], self._rows[kept]
        self._rows[len(kept) : self._held], self._held = 0, len(kept)


@np.errstate(all="ignore")
def preview_of(sample: np.ndarray) -> dict[str, Any]:
    """Describe the rows of a sample. A stand-in counts as a number, as in the statistics."""
    sample = sample[:: max(1, round(len(sample) / ROWS))]
    rows = np.where(abs(sample) < 1e150, sample, np.nan)
    columns = [np.sort(column[~np.isnan(column)]) for column in rows.T]
    found = [_described(values) if len(values) else None for values in columns]
    return {"rows": len(sample), "columns": found, "correlations": _correlations(rows)}


def _described(values: np.ndarray) -> dict[str, object]:
    """Give the quantiles of sorted values, a histogram of their bulk, and the counts beside it."""
    stand_in = _stand_in(values)
    bulk = _bulk(values if stand_in is None else values[values != stand_in])
    quantiles = np.interp(np.linspace(0, len(values) - 1, 5), np.arange(len(values)), values)
    below = int(values.searchsorted(bulk[0]))
    return {
        "counts": np.diff(bulk.searchsorted(_bins(bulk)), append=len(bulk)).tolist(),
        "span": bulk[[0, -1]].tolist(),
        "outliers": [below, len(values) - below - len(bulk)],
        "quantiles": quantiles.tolist(),
        "stand_in": None if stand_in is None else [stand_in, float(np.mean(values == stand_in))],
    }


def _distinct(values: np.ndarray) -> np.ndarray:
    """The different ones of sorted values."""
    return values[np.diff(values, prepend=-np.inf) > 0]


def _bulk(values: np.ndarray) -> np.ndarray:
    """Drop the outliers of sorted values, if those would squeeze the rest into half the width."""
    for typical in (values, _distinct(values)):  # The second serves a column of mostly zeros.
        tenth = max(len(typical) // 10, int(len(typical) > 4))
        if (low := typical[tenth]) < (high := typical[-1 - tenth]):
            reach = _REACH * (high - low)
            bulk = values[(values >= low - reach) & (values <= high + reach)]
            return bulk if 2 * (bulk[-1] - bulk[0]) < values[-1] - values[0] else values
    return values


def _bins(values: np.ndarray) -> np.ndarray:
    """Give where each bin of sorted values starts.

    If the values lie on a grid, as whole numbers or tenths do, every bin has as many of its points.
    """
    low, high, count = values[0], values[-1], min(_BINS, int(2 * len(values) ** 0.5))
    if low == high:
        return values[:1]
    if not (steps := _steps(_distinct(values))):
        return np.linspace(low, high, count, endpoint=False)
    width = 1 if steps < _MOST_SINGLE_BINS else -(-(steps + 1) // count)
    return low + (np.arange(0, steps + 1, width) - 0.5) * (high - low) / steps


def _steps(distinct: np.ndarray) -> int:
    """Count the steps of the coarsest grid that holds these values, or give 0 if none is plain."""
    if len(distinct) > _MOST_STEPS:
        return 0
    places = (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    gaps = np.diff(places)
    # Stored digits blur each gap, so take the mean of the smallest. The step may be a part of it.
    smallest = max(gaps[gaps <= 1.2 * gaps.min()].mean(), 0.5 / _MOST_STEPS)
    for steps in (round(parts / smallest) for parts in (1, 2, 3, 4, 5)):
        if steps <= _MOST_STEPS and (abs(places * steps - np.rint(places * steps)) < 0.1).all():
            return int(steps)
    return 0


def _stand_in(values: np.ndarray) -> float | None:
    """Find a number at either end of sorted values that may mean a missing one.

    It is whole or all nines, like -99.99, and lies far off or is the only one below 0. It must be
    repeated among many different values, though less so if it is all nines.
    """
    if len(distinct := _distinct(values)) < 3:
        return None
    for end, near, far in ((0, 1, -1), (-1, -2, 0)):
        value = float(distinct[end])
        is_apart = abs(value - distinct[near]) > abs(distinct[near] - distinct[far])
        if not value or not (is_apart or value < 0 <= distinct[near]):
            continue
        count = np.count_nonzero(values == value)
        is_common = count >= max(3, _RAREST_STAND_IN * len(values))
        if _NINES.fullmatch(f"{value:.7g}") and (is_common or value < 0):
            return value
        if value % 1 == 0 and is_common and len(distinct) > _FEWEST_VALUES:
            return value
    return None


def _correlations(rows: np.ndarray) -> list[list[float | None]]:
    """Correlate each two columns over the rows that have both."""
    has = 1.0 - np.isnan(rows)
    lows = np.fmin.reduce(rows, initial=np.inf)
    rows = np.nan_to_num(rows - lows)
    counts, sums = has.T @ has, rows.T @ has
    spreads = np.sqrt(np.square(rows).T @ has - sums**2 / counts)
    spreads[is_constant(lows[:, None] + sums / counts, spreads / np.sqrt(counts))] = np.nan
    found = ((rows.T @ rows - sums * sums.T / counts) / spreads / spreads.T).round(4)
    return [[r if r == r else None for r in row] for row in found.clip(-1, 1).tolist()]
