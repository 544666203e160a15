"""The steps of SGD on a block of ratings. A row of factors is one vector, whatever its width."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import float32, int64

from harpist.kernels import helper, kernel
from harpist.kernels.lanes import lane_sum
from harpist.kernels.simd import load, multiply_add, prefetch, store, where
from harpist.kernels.words import at, put

RATING = np.dtype([("user", np.int32), ("item", np.int32), ("value", np.float32)])
_AHEAD, _LINE = 8, 16  # Ratings by which rows are fetched early; floats in a cache line.


class Factors(NamedTuple):
    vectors: np.ndarray  # rows x width, padded with zeros.
    # rows x 4: the bias, the row's own penalty, its share of the rate, and the share of its mean
    # error that the bias takes.
    extras: np.ndarray


class Kernels(NamedTuple):
    """Both take a block and the two `Factors`, and return the sum of squared errors."""

    descend: Callable[..., float]  # Then the rate and L2. Each error is from before its step.
    measure: Callable[..., float]  # Then the lowest and the highest prediction.


@functools.cache
def kernels_for(width: int, non_negative: bool) -> Kernels:
    @kernel
    def descend(block: np.ndarray, users: Factors, items: Factors, rate: float, l2: float) -> float:
        rate, l2, squares = float32(rate), float32(l2), 0.0
        for index in range(len(block)):
            coming = block[min(index + _AHEAD, len(block) - 1)]
            for line in range(0, width, _LINE):
                prefetch(users.vectors, int64(coming["user"]) * width + line)
                prefetch(items.vectors, int64(coming["item"]) * width + line)

            user, item = int64(block[index]["user"]), int64(block[index]["item"])
            p = load(users.vectors, user * width, width)
            q = load(items.vectors, item * width, width)
            residual = (
                block[index]["value"] - at(users.extras, 4 * user) - at(items.extras, 4 * item)
            )
            error = residual - lane_sum(p * q)
            squares += error * error
            p, q = (
                _moved(p, q, users.extras, user, error, rate, l2),
                _moved(q, p, items.extras, item, error, rate, l2),
            )
            if non_negative:
                p, q = where(p < 0, 0, p), where(q < 0, 0, q)
            store(users.vectors, user * width, p)
            store(items.vectors, item * width, q)
        return squares

    @kernel
    def measure(
        block: np.ndarray, users: Factors, items: Factors, low: float, high: float
    ) -> float:
        squares = 0.0
        for rating in block:
            user, item = int64(rating["user"]), int64(rating["item"])
            p = load(users.vectors, user * width, width)
            q = load(items.vectors, item * width, width)
            score = at(users.extras, 4 * user) + at(items.extras, 4 * item) + lane_sum(p * q)
            squares += (
                rating["value"] - (low if score < low else high if score > high else score)
            ) ** 2
        return squares

    return Kernels(descend, measure)


@helper
def _moved(
    ours: Any, theirs: Any, extras: np.ndarray, row: int, error: float, rate: float, l2: float
) -> Any:
    """One side's factors after the step. Its bias is moved too."""
    bias, shrinkage = at(extras, 4 * row), at(extras, 4 * row + 1)
    rate, trust = rate * at(extras, 4 * row + 2), at(extras, 4 * row + 3)
    put(extras, 4 * row, bias + rate * (trust * (error + bias) - bias))
    return multiply_add(theirs, rate * error, ours * (float32(1) - rate * (l2 + shrinkage)))
