"""How far to trust a user's or an item's mean rating, judged from the data (empirical Bayes)."""

from typing import NamedTuple

import numpy as np

from harpist import Job
from harpist.algorithms.recommenders.mf.blocks import Blocks

_SAMPLE = 1 << 18  # Ratings on each worker.
_PRIOR_VARIANCE, _PRIOR_RATINGS = 0.25, 100  # The variance that is assumed, and how firmly.


class PriorCounts(NamedTuple):
    """How many made-up ratings at the mean are added to a user's or an item's, to fit its bias."""

    users: float
    items: float


def prior_counts(job: Job, blocks: Blocks) -> PriorCounts:
    """Estimate the prior counts from a sample of each worker's ratings.

    The covariance of two standardised ratings of one user or item is the variance of the biases.
    """
    sums, seen = np.zeros((2, 2)), 0
    buckets, groups = np.diff(blocks.edges).shape
    for block in filter(len, blocks.read(range(buckets), range(groups))):
        sums += [_products(block[side], block["value"]) for side in ("user", "item")]
        if (seen := seen + len(block)) >= _SAMPLE:
            break
    products, ratings = job.allreduce(sums).T
    variances = (products + _PRIOR_VARIANCE * _PRIOR_RATINGS) / (ratings + _PRIOR_RATINGS)
    return PriorCounts(*(1 / variances.clip(1e-4, 0.9) - 1).tolist())


def _products(rows: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """Sum each rating times the mean of its row's others, and count the ratings that have any."""
    rows, values = (rows - rows.min()).astype(np.intp), values.astype(float)
    counts, sums, squares = (np.bincount(rows, weights) for weights in (None, values, values**2))
    many = counts > 1
    return ((sums**2 - squares)[many] / (counts[many] - 1)).sum(), counts[many].sum()
