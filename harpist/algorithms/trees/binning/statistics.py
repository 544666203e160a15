"""Turns each level of a grouping into bins, by the targets of its rows.

A column of few categories gets their rank by mean target. Any other grouping gets each level's
mean target and, unless it is a pair, its size. A training row sees the means of the other folds
only, so never its own target, and a new row sees those of all folds.
"""

import numpy as np

from harpist.algorithms.trees.binning.cuts import edges_between
from harpist.algorithms.trees.binning.groupings import Groupings
from harpist.algorithms.trees.binning.pairs import FEW_LEVELS
from harpist.algorithms.trees.kernels.binning import FOLDS

UNIT = 2.0**20  # The whole number that stands for a weight of 1 in the sums.
_ROWS_A_LEVEL = 20  # At least, in a column that is ranked.
_PRIOR_ROWS = 3  # A level counts as having so many more rows of the mean of all.
_MEAN_BINS, _SIZE_BINS = 23, 16
_MEASURED_LEVELS = 4096


class Statistics:
    """The features that some groupings give, for so many rows and signals of the target."""

    def __init__(self, groupings: Groupings, rows: int, signals: int) -> None:
        self._firsts, self._signals = groupings.firsts, signals
        levels = np.diff(groupings.firsts) - 2
        is_few = levels <= max(2, min(FEW_LEVELS, rows / _ROWS_A_LEVEL))
        self._are_ranked = is_few & (groupings.are_pairs == 0)
        features, sizes = [], []
        for number, is_pair in enumerate(groupings.are_pairs.tolist()):
            if self._are_ranked[number]:
                own = [levels[number] + 2] * min(signals, max(1, levels[number] - 1))
            else:
                own = [_MEAN_BINS + 1] * signals + [_SIZE_BINS + 1] * (not is_pair)
            features += [(number, is_pair, statistic) for statistic in range(len(own))]
            sizes += own
        self.features = np.array(features, np.int64).reshape(-1, 3)  # As `look_up` takes them.
        self.sizes = np.array(sizes, np.int64)  # The number of each one's bins.

    def table(self, sums: np.ndarray) -> np.ndarray:
        """Make levels x folds x statistics of bins. One more fold, the last, is for new rows.

        `sums` is levels x folds x the signals times the weights, and last the weights.
        """
        table = np.zeros((len(sums), FOLDS + 1, self._signals + 1), np.uint8)
        for number, is_ranked in enumerate(self._are_ranked):
            levels = slice(*self._firsts[number : number + 2])
            (_rank if is_ranked else _bin_means)(sums[levels] / UNIT, table[levels])
        return table


def _rank(sums: np.ndarray, table: np.ndarray) -> None:
    """Number the levels by their mean of each signal. One without rows counts as missing."""
    seen = np.flatnonzero((totals := sums.sum(axis=1))[:, -1])
    for signal in range(sums.shape[2] - 1):
        means = _means(
            totals[seen, signal], totals[seen, -1], totals[seen, signal], totals[seen, -1]
        )
        table[seen[np.argsort(means, kind="stable")], :, signal] = 1 + np.arange(len(seen))[:, None]


def _bin_means(sums: np.ndarray, table: np.ndarray) -> None:
    """Bin each level's means without each fold, and its size without the row that asks."""
    totals = sums.sum(axis=1, keepdims=True)
    others, sizes = np.hstack([totals - sums, totals]), totals[:, 0, -1]
    for signal in range(sums.shape[2] - 1):
        means = _means(others[:, :, signal], others[:, :, -1], totals[:, 0, signal], sizes)
        table[:, :, signal] = _binned(means, sums[:, :, -1], _MEAN_BINS)
    sizes = np.maximum(0, sizes[:, None] - (np.arange(FOLDS + 1) < FOLDS))
    table[:, :, -1] = _binned(sizes, sums[:, :, -1], _SIZE_BINS)


def _means(
    sums: np.ndarray, weights: np.ndarray, totals: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Draw means toward that of all levels, whose `totals` and `sizes` are given."""
    overall = totals.sum() / max(sizes.sum(), 1 / UNIT)
    return (sums + _PRIOR_ROWS * overall) / (weights + _PRIOR_ROWS)


def _binned(values: np.ndarray, rows: np.ndarray, most: int) -> np.ndarray:
    """Bin levels x folds of values, so that the `rows` that see them are spread evenly."""
    step = 1 + len(values) // _MEASURED_LEVELS
    distinct, places = np.unique(values[::step, :FOLDS], return_inverse=True)
    counts = np.bincount(places.ravel(), rows[::step].ravel())
    return 1 + edges_between(distinct[counts > 0], counts[counts > 0], most).searchsorted(values)
