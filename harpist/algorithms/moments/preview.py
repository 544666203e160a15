"""Histograms, quartiles and correlations from a random sample of the rows, for the report."""

from typing import Any

import numpy as np

from harpist import Job
from harpist.learn.rounding import is_constant

ROWS, COLUMNS, CORRELATED = 10_000, 100, 40
_BINS = 30
_RAREST_STAND_IN, _FEWEST_VALUES = 0.002, 10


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
            values[chosen, :width]
            if isinstance(values, np.ndarray)
            else values[chosen][:, :width].toarray()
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


def preview_of(sample: np.ndarray) -> dict[str, Any]:
    """Describe the rows of a sample, without any stand-in for a missing value."""
    sample = sample[:: max(1, round(len(sample) / ROWS))]
    columns, found = np.where(abs(sample) < 1e150, sample, np.nan).T.copy(), []
    for column in columns:
        values = np.sort(column[~np.isnan(column)])
        if (stand_in := _stand_in(values)) is not None:
            column[column == stand_in] = np.nan
        found.append(_described(values, stand_in) if len(values) else None)
    correlations = _correlations(columns[:CORRELATED].T)
    return {"rows": len(sample), "columns": found, "correlations": correlations}


def _described(values: np.ndarray, stand_in: float | None) -> dict[str, object]:
    """Give the histogram and the quantiles of sorted values."""
    rest = values if stand_in is None else values[values != stand_in]
    quantiles = np.interp(np.linspace(0, len(rest) - 1, 5), np.arange(len(rest)), rest)
    starts = rest.searchsorted(np.linspace(rest[0], rest[-1], _BINS, endpoint=False))
    return {
        "counts": np.diff(starts, append=len(rest)).tolist(),
        "quantiles": quantiles.tolist(),
        "stand_in": None if stand_in is None else [stand_in, 1 - len(rest) / len(values)],
    }


def _stand_in(values: np.ndarray) -> float | None:
    """Find a repeated whole number at either end that lies far off, or is the only one below 0."""
    firsts = np.flatnonzero(np.diff(values, prepend=-np.inf))  # The values are sorted.
    distinct, counts = values[firsts], np.diff(firsts, append=len(values))
    if len(distinct) <= _FEWEST_VALUES:
        return None
    for end, near, far in ((0, 1, -1), (-1, -2, 0)):
        value = distinct[end]
        is_apart = abs(value - distinct[near]) > abs(distinct[near] - distinct[far])
        is_odd = (
            value and value % 1 == 0 and (is_apart or (not end and value < 0 <= distinct[near]))
        )
        if is_odd and counts[end] >= max(3, _RAREST_STAND_IN * len(values)):
            return float(value)
    return None


@np.errstate(all="ignore")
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
