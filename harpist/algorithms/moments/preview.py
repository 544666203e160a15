"""Histograms, quartiles and correlations from a random sample of the rows, for the report."""

from typing import Any

import numpy as np

from harpist import Job

ROWS, COLUMNS, CORRELATED = 10_000, 100, 40
_BINS = 30
_RAREST_STAND_IN, _FEWEST_VALUES = 0.002, 10


class Sample:
    """The rows whose random keys are the lowest, in their first columns."""

    def __init__(self, job: Job) -> None:
        self._job, self._random = job, np.random.default_rng([job.seed, job.rank])
        self._keys: list[np.ndarray] = [np.empty(0)]
        self._rows: list[np.ndarray] = [np.empty((0, COLUMNS))]
        self._seen = self._held = 0

    def add(self, values: Any) -> None:
        """Consider a dense or sparse chunk."""
        self._seen += values.shape[0]
        keys = self._random.random(values.shape[0])
        chosen = np.flatnonzero(keys * self._seen < ROWS)
        rows, width = np.zeros((len(chosen), COLUMNS)), min(COLUMNS, values.shape[1])
        is_dense = isinstance(values, np.ndarray)
        rows[:, :width] = (
            values[chosen, :width] if is_dense else values[chosen][:, :width].toarray()
        )
        self._keys.append(keys[chosen])
        self._rows.append(rows)
        self._held += len(chosen)
        if self._held > 1.5 * ROWS:
            self._thin(self._seen)

    def gathered(self, width: int) -> np.ndarray | None:
        """Return all workers' rows on the master, given the table's width."""
        self._thin(self._job.allreduce(self._seen))
        parts = self._job.gather(self._rows[0][:, :width])
        return np.concatenate(parts) if parts else None

    def _thin(self, rows: int) -> None:
        """Keep the share of the sample that suits a table of so many rows."""
        kept = [keys * rows < ROWS for keys in self._keys]
        self._keys = [np.concatenate([a[mask] for a, mask in zip(self._keys, kept, strict=True)])]
        self._rows = [np.concatenate([a[mask] for a, mask in zip(self._rows, kept, strict=True)])]
        self._held = len(self._keys[0])


def preview_of(sample: np.ndarray) -> dict[str, object]:
    """Describe the rows of a sample."""
    rows = np.where(abs(sample) < 1e150, sample, np.nan)
    return {
        "rows": len(rows),
        "columns": [_described(column[~np.isnan(column)]) for column in rows.T],
        "correlations": _correlations(rows[:, :CORRELATED]),
    }


def _described(values: np.ndarray) -> dict[str, object] | None:
    """Give one column's histogram and quantiles, without any stand-in for a missing value."""
    if not len(values):
        return None
    stand_in = _stand_in(values)
    rest = values if stand_in is None else values[values != stand_in]
    quantiles = np.quantile(rest, [0, 0.25, 0.5, 0.75, 1])
    places = (rest - quantiles[0]) / (quantiles[-1] - quantiles[0] or 1)
    return {
        "counts": np.histogram(places, _BINS, (0, 1))[0].tolist(),
        "quantiles": quantiles.tolist(),
        "stand_in": None if stand_in is None else [stand_in, 1 - len(rest) / len(values)],
    }


def _stand_in(values: np.ndarray) -> float | None:
    """Find a repeated whole number at either end that lies far off, or is the only one below 0."""
    distinct, counts = np.unique(values, return_counts=True)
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
    """Correlate each two columns over the rows that have both, and no stand-in."""
    rows = rows.copy()
    for column in rows.T:
        column[column == _stand_in(column[~np.isnan(column)])] = np.nan
    has = 1.0 - np.isnan(rows)
    rows = np.nan_to_num(rows - np.fmin.reduce(rows, initial=np.inf))
    counts, sums = has.T @ has, rows.T @ has
    spreads = np.sqrt(np.square(rows).T @ has - sums**2 / counts)
    found = ((rows.T @ rows - sums * sums.T / counts) / spreads / spreads.T).round(4)
    return [[float(np.clip(r, -1, 1)) if np.isfinite(r) else None for r in row] for row in found]
