"""The steps of SGD on a chunk of examples, for any loss."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import float32, float64, int64

from harpist.algorithms.sgd.linear.losses import Loss
from harpist.kernels import helper, kernel
from harpist.kernels.lanes import lane_sum
from harpist.kernels.simd import (
    convert,
    load,
    load_first,
    multiply_add,
    prefetch,
    splat,
    store,
    where,
)
from harpist.kernels.words import at, put

LANES = 8
_AHEAD = 512  # Floats by which the examples are fetched early.


class Chunk(NamedTuple):
    """Scaled examples as the kernels take them: dense features, sparse features and targets."""

    dense: np.ndarray  # float32, rows x a multiple of LANES.
    offsets: np.ndarray  # These three are the sparse features' CSR arrays.
    indices: np.ndarray
    values: np.ndarray
    targets: np.ndarray


class Step(NamedTuple):
    """The learning rate for a chunk, and a limit that keeps long rows from overshooting."""

    rate: float
    longest: float  # A row's rate is at most this over its squared length.


class Kernels(NamedTuple):
    """The two kernels of one loss. Weights are outputs x (dense, sparse, intercept)."""

    # (chunk, first row, stop, weights, into, step): adds each row's step to `into`, which is
    # `weights` itself for SGD. Returns the sum of the losses that the rows met.
    descend: Callable[..., float]
    # (chunk, weights): the sum of the losses, and of the correct classes or the squared errors.
    measure: Callable[..., tuple[float, float]]


@functools.cache
def kernels_for(loss: Loss) -> Kernels:
    """Build the kernels with this loss compiled into them."""
    evaluate, classifies = helper(loss.function), loss.classifies

    @kernel
    def descend(
        chunk: Chunk, first: int, stop: int, weights: np.ndarray, into: np.ndarray, step: Step
    ) -> float:
        """Add the steps of rows `first` to `stop` to `into`, and return their summed loss."""
        total = 0.0
        for row in range(first, stop):
            rate = min(step.rate, step.longest / _squared_length(chunk, row))
            for output in range(len(weights)):
                target = _target(chunk, row, output, len(weights), classifies)
                value, slope = evaluate(_prediction(chunk, row, weights, output), target)
                total += value
                if slope != 0:
                    _add_row(chunk, row, -rate * slope, into, output)
        return total

    @kernel
    def measure(chunk: Chunk, weights: np.ndarray) -> tuple[float, float]:
        """Return the summed loss, and the count of correct classes or the squared error."""
        total = score = 0.0
        for row in range(len(chunk.targets)):
            best, chosen, truth = -np.inf, 0, at(chunk.targets, row)
            for output in range(len(weights)):
                prediction = _prediction(chunk, row, weights, output)
                target = _target(chunk, row, output, len(weights), classifies)
                total += evaluate(prediction, target)[0]
                if prediction > best:
                    best, chosen = prediction, output
            if classifies:
                score += truth == (chosen if len(weights) > 1 else int64(best > 0))
            else:
                score += (best - truth) ** 2
        return total, score

    return Kernels(descend, measure)


@kernel
def penalise(weights: np.ndarray, penalties: np.ndarray, l1: float, l2: float) -> None:
    """Shrink the weights by the proximal step. `l1` and `l2` include the step's length."""
    for row in weights:
        for column, unit in enumerate(penalties):
            size = max(abs(row[column]) - l1 * unit, 0.0) / (1 + l2 * unit * unit)
            row[column] = size if row[column] > 0 else -size


@kernel
def standardise(
    numbers: np.ndarray, centres: np.ndarray, factors: np.ndarray, into: np.ndarray
) -> None:
    """Write each number, less its column's mean and times its factor, to `into`. NaN gives 0.

    All but the numbers are padded to whole vectors. `into` may be the numbers themselves.
    """
    width = numbers.shape[1]
    for row in range(len(numbers)):
        for column in range(0, len(centres), LANES):
            cells = load_first(numbers, row * width + column, min(LANES, width - column), LANES)
            cells = convert(cells, float64) - load(centres, column, LANES)
            cells *= load(factors, column, LANES)
            scaled = convert(where(cells == cells, cells, 0.0), into.dtype.type)
            store(into, row * len(centres) + column, scaled)


@helper
def _target(chunk: Chunk, row: int, output: int, outputs: int, classifies: bool) -> float:
    """Return what an output should predict for a row: its number, or 1 or -1 for a class."""
    target = float64(at(chunk.targets, row))
    if classifies:
        return 1.0 if target == (output if outputs > 1 else 1) else -1.0
    return target


@helper
def _squared_length(chunk: Chunk, row: int) -> float:
    """Return the sum of a row's squared features, with 1 for the intercept."""
    width, squares, length = chunk.dense.shape[1], splat(float32(0), LANES), 1.0
    for place in range(row * width, (row + 1) * width, LANES):
        values = load(chunk.dense, place, LANES)
        squares = multiply_add(values, values, squares)
    for entry in range(at(chunk.offsets, row), at(chunk.offsets, row + 1)):
        length += at(chunk.values, entry) ** 2
    return length + lane_sum(squares)


@helper
def _prediction(chunk: Chunk, row: int, weights: np.ndarray, output: int) -> float:
    """Return the product of a row with one output's weights, plus the intercept."""
    width, first = chunk.dense.shape[1], output * weights.shape[1]
    sums, total = splat(0.0, LANES), at(weights, first + weights.shape[1] - 1)
    for column in range(0, width, LANES):
        prefetch(chunk.dense, row * width + column + _AHEAD)
        values = convert(load(chunk.dense, row * width + column, LANES), float64)
        sums = multiply_add(values, load(weights, first + column, LANES), sums)
    for entry in range(at(chunk.offsets, row), at(chunk.offsets, row + 1)):
        total += at(chunk.values, entry) * at(weights, first + width + at(chunk.indices, entry))
    return total + lane_sum(sums)


@helper
def _add_row(chunk: Chunk, row: int, amount: float, weights: np.ndarray, output: int) -> None:
    """Add `amount` times a row to one output's weights."""
    width, first = chunk.dense.shape[1], output * weights.shape[1]
    for column in range(0, width, LANES):
        values = convert(load(chunk.dense, row * width + column, LANES), float64)
        store(
            weights,
            first + column,
            multiply_add(values, amount, load(weights, first + column, LANES)),
        )
    for entry in range(at(chunk.offsets, row), at(chunk.offsets, row + 1)):
        place = first + width + at(chunk.indices, entry)
        put(weights, place, at(weights, place) + amount * at(chunk.values, entry))
    last = first + weights.shape[1] - 1
    put(weights, last, at(weights, last) + amount)
