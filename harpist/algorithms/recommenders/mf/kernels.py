"""The steps of SGD on a block of ratings. A row of factors is one vector, whatever its width."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import float32, int64

from harpist.kernels import helper, kernel
from harpist.kernels.lanes import lane_sum
from harpist.kernels.simd import Vector, load, multiply_add, prefetch, store, where
from harpist.kernels.threads import spread
from harpist.kernels.words import at, put

RATING = np.dtype([("user", np.int32), ("item", np.int32), ("value", np.float32)])
_AHEAD, _LINE = 8, 16  # Ratings by which rows are fetched early; floats in a cache line.
_FIRST_RATINGS = 64  # Of the next block, which are fetched early too.

# The fields of a row of `Factors.terms`. Only the bias is learned.
BIAS = 0
PENALTY = 1  # Added to the L2 penalty for this row.
RATE_SHARE = 2  # Multiplies the learning rate for this row.
BIAS_SHARE = 3  # The share of the row's mean error that its bias tends to.
TERMS = 4


class Factors(NamedTuple):
    """The rows of some users or items: for each, a vector of factors, a bias and step terms."""

    vectors: np.ndarray  # rows x width, padded with zeros.
    terms: np.ndarray  # rows x TERMS.


class Step(NamedTuple):
    """What to do with each rating. Either way, the squared errors are summed."""

    is_training: bool
    numbers: tuple[float, float]  # The rate and the penalty, or else the bounds of a prediction.


class Visit(NamedTuple):
    """This worker's ratings in memory, and which of them belong to one slice of the items."""

    ratings: np.ndarray
    edges: np.ndarray  # Those of `Blocks`.
    order: np.ndarray  # For each of these numbers n in turn, thread t takes bucket n * threads + t.
    first_group: int
    item_edges: np.ndarray  # Those of the `Slice`.


class Kernels(NamedTuple):
    """The kernels of one width. Each returns a sum of squared errors."""

    descend: Callable[..., float]
    measure: Callable[..., float]
    visit: Callable[..., float]

    def apply(self, step: Step, block: np.ndarray, users: Factors, items: Factors) -> float:
        """Descend on one block, or measure it."""
        return (self.descend if step.is_training else self.measure)(
            block, users, items, *step.numbers
        )


@functools.cache
def kernels_for(width: int, non_negative: bool) -> Kernels:
    """Build the kernels for rows of `width` floats, with factors kept at 0 or above if asked."""

    @kernel
    def descend(block: np.ndarray, users: Factors, items: Factors, rate: float, l2: float) -> float:
        """Take a step for each rating, and sum the squared errors from before each step."""
        rate, l2, squares = float32(rate), float32(l2), 0.0
        for index in range(-_AHEAD * (len(block) > 0), len(block)):
            coming = block[min(index + _AHEAD, len(block) - 1)]
            prefetch(users.terms, int64(coming["user"]) * TERMS)
            for line in range(0, width, _LINE):
                prefetch(users.vectors, int64(coming["user"]) * width + line)
                prefetch(items.vectors, int64(coming["item"]) * width + line)
            if index < 0:
                continue

            user, item = int64(block[index]["user"]), int64(block[index]["item"])
            p = load(users.vectors, user * width, width)
            q = load(items.vectors, item * width, width)
            residual = (
                block[index]["value"]
                - _term(users.terms, user, BIAS)
                - _term(items.terms, item, BIAS)
            )
            error = residual - lane_sum(p * q)
            squares += error * error
            p, q = (
                _moved(p, q, users.terms, user, error, rate, l2),
                _moved(q, p, items.terms, item, error, rate, l2),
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
        """Sum the squared errors of predictions that are clipped to `low` and `high`."""
        squares = 0.0
        for rating in block:
            user, item = int64(rating["user"]), int64(rating["item"])
            p = load(users.vectors, user * width, width)
            q = load(items.vectors, item * width, width)
            score = (
                _term(users.terms, user, BIAS) + _term(items.terms, item, BIAS) + lane_sum(p * q)
            )
            squares += (
                rating["value"] - (low if score < low else high if score > high else score)
            ) ** 2
        return squares

    def visit_group(
        thread: int,
        round: int,
        visit: Visit,
        users: Factors,
        items: Factors,
        step: Step,
        sums: np.ndarray,
    ) -> None:
        """Take one thread's buckets through the group of items that it has in a round."""
        turn, (first, second), squares = (thread + round) % len(sums), step.numbers, 0.0
        start, stop = visit.item_edges[turn], visit.item_edges[turn + 1]
        own, group = (
            Factors(items.vectors[start:stop], items.terms[start:stop]),
            visit.first_group + turn,
        )
        for place, row in enumerate(visit.order):
            coming = visit.order[min(place + 1, len(visit.order) - 1)] * len(sums) + thread
            for ahead in range(0, _FIRST_RATINGS, 4):  # A short block has no time to get going.
                prefetch(visit.ratings, visit.edges[coming, group] + ahead)
            edges = visit.edges[row * len(sums) + thread]
            block = visit.ratings[edges[group] : edges[group + 1]]
            if step.is_training:
                squares += descend(block, users, own, first, second)
            else:
                squares += measure(block, users, own, first, second)
        sums[thread] += squares

    visit_group.__qualname__ += f"_{width}_{non_negative}"  # The cache knows a helper by its name.
    task = helper(visit_group)

    @kernel
    def visit(
        team: np.ndarray, visit: Visit, users: Factors, items: Factors, step: Step, sums: np.ndarray
    ) -> float:
        """Take each thread's ratings through each group. `sums` has a cell for each thread."""
        sums[:] = 0.0
        for round in range(len(sums)):
            spread(team, len(sums), task, (round, visit, users, items, step, sums))
        squares = 0.0
        for each in sums:
            squares += each
        return squares

    return Kernels(descend, measure, visit)


@kernel
def average_copies(copies: np.ndarray, rows: np.ndarray) -> None:
    """Set the rows that each column of `copies` lists to their mean."""
    for item in range(copies.shape[1]):
        first = rows[copies[0, item]]
        for copy in copies[1:, item]:
            for column in range(len(first)):
                first[column] += rows[copy, column]
        for column in range(len(first)):
            first[column] /= len(copies)
        for copy in copies[1:, item]:
            for column in range(len(first)):
                rows[copy, column] = first[column]


@helper
def _term(terms: np.ndarray, row: int, field: int) -> float:
    """Read one field of a row's terms."""
    return at(terms, TERMS * row + field)


@helper
def _moved(
    ours: Vector, theirs: Vector, terms: np.ndarray, row: int, error: float, rate: float, l2: float
) -> Vector:
    """Step a row's bias in place, and return its factors after the step."""
    bias, shrinkage = _term(terms, row, BIAS), _term(terms, row, PENALTY)
    rate, bias_share = rate * _term(terms, row, RATE_SHARE), _term(terms, row, BIAS_SHARE)
    put(terms, TERMS * row + BIAS, bias + rate * (bias_share * (error + bias) - bias))
    return multiply_add(theirs, rate * error, ours * (float32(1) - rate * (l2 + shrinkage)))
