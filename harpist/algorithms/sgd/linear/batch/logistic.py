"""The loss of two classes and its gradient, in one pass over a batch's dense features."""

import numpy as np
from numba import float32, float64

from harpist.algorithms.sgd.linear.batch.rows import Batch
from harpist.algorithms.sgd.linear.kernels import LANES
from harpist.kernels import kernel
from harpist.kernels.lanes import lane_sum
from harpist.kernels.simd import convert, load, multiply_add, prefetch, splat, store
from harpist.kernels.words import at, put

_TILE_ROWS = 64  # They stay in the cache between their margins and their gradient.


def add_logistic(
    batch: Batch, counts: np.ndarray, weights: np.ndarray, gradient: np.ndarray
) -> tuple[float, np.ndarray]:
    """Add to the dense features' gradient. Returns the loss and rows x 1 slopes, both weighted."""
    width, slopes = batch.dense.shape[1], np.full(len(counts), weights[-1])
    if batch.sparse is not None:
        slopes += batch.sparse @ weights[width:-1]
    dense_weights = weights[:width].astype(np.float32)
    loss = _add(batch.dense, batch.targets.ravel(), counts, dense_weights, slopes, gradient)
    return loss, slopes[:, None]


@kernel
def _add(
    dense: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """Do that, and turn `slopes`, which come in as the rest of each margin, into the slopes."""
    (rows, width), loss = dense.shape, 0.0
    for first in range(0, rows, _TILE_ROWS):
        stop = min(rows, first + _TILE_ROWS)
        for row in range(first, stop):
            sums = splat(float32(0), LANES)
            for column in range(0, width, LANES):
                features = load(dense, row * width + column, LANES)
                sums = multiply_add(features, load(weights, column, LANES), sums)
            put(slopes, row, at(slopes, row) + lane_sum(sums))

        # Rows that count alike share one logarithm, which is that of their terms' product.
        count, excess = 0.0, 0.0  # The product less 1, which keeps the digits of tiny losses.
        for row in range(first, stop):
            for column in range(0, width, 2 * LANES):
                prefetch(dense, (row + _TILE_ROWS) * width + column)
            if at(counts, row) not in (0.0, count):
                loss, count, excess = loss + count * np.log1p(excess), at(counts, row), 0.0
            margin, target, own = at(slopes, row), at(targets, row), at(counts, row)
            odds = np.exp(-abs(margin))
            excess += odds * (1 + excess) * (own != 0)
            loss += own * (max(margin, 0.0) - margin * target)
            put(slopes, row, own * (max(odds, float64(margin > 0)) / (1 + odds) - target))
        loss += count * np.log1p(excess)

        for column in range(0, width, LANES):
            sums = splat(float32(0), LANES)
            for row in range(first, stop):
                features = load(dense, row * width + column, LANES)
                sums = multiply_add(features, float32(at(slopes, row)), sums)
            store(gradient, column, load(gradient, column, LANES) + convert(sums, float64))
    return loss
