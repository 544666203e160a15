"""Each row's loss, gradient and curvature, as whole numbers that add up alike in any order."""

from typing import NamedTuple

import numpy as np
from numba import int32, int64, uint32, uint64

from harpist.kernels import helper, kernel
from harpist.kernels.simd import bits, load_first
from harpist.kernels.threads import spread
from harpist.kernels.words import at, put

LOGISTIC, SOFTMAX, SQUARED, POISSON, QUANTILE = range(5)
TILE = 1024
_LARGEST_EXPONENT = 40.0
_ROUNDER = 1.5 * 2.0**52  # Adding this leaves no bits for a fraction.


class Learner(NamedTuple):
    """What boosting holds for each row. Numeric targets are scaled."""

    targets: np.ndarray
    weights: np.ndarray  # 0 for a row that is held out.
    keys: np.ndarray  # Random bits that follow from the row's number.
    margins: np.ndarray  # Outputs x rows.
    normalisers: np.ndarray  # With many classes, the log of the sum of the margins' powers.
    words: np.ndarray  # These two are those of the grower's `Sample`.
    order: np.ndarray
    room: np.ndarray  # Threads x 2 tiles.


class Loss(NamedTuple):
    """A loss, and the bounds that keep its sums from overflowing."""

    kind: int
    quantile: float
    largest: float  # No row's gradient or curvature counts for more, before its weight.
    fine: float  # Times this, one with its weight is at most 2**31.


class Scales(NamedTuple):
    """Powers of two that follow from the sums of all rows."""

    gradient: float  # Times this, the gradients' sizes sum to at most 2**30,
    curvature: float  # and likewise the curvatures.
    nearness: float  # For a quantile, errors far below this count alike in the curvature.


class Draw(NamedTuple):
    """What one tree is fitted to."""

    output: int
    share: float  # Of the rows.
    salt: int


@kernel
def draw_words(
    team: np.ndarray,
    learner: Learner,
    loss: Loss,
    scales: Scales,
    draw: Draw,
    edges: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fill the `words` of the blocks between `edges`, and begin their `order` with drawn rows.

    Each block's `totals` are the number of those and the sum of their words. Then, times
    `loss.fine`, come the sums of the sizes of all gradients, curvatures and a quantile's errors.
    """
    spread(team, len(edges) - 1, _draw_block, (learner, loss, scales, draw, edges, totals))


@helper
def _draw_block(
    block: int,
    learner: Learner,
    loss: Loss,
    scales: Scales,
    draw: Draw,
    edges: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Do that for one block."""
    begin, end, room, words = edges[block], edges[block + 1], learner.room[block], learner.words
    drawn = sums = gradients = curvatures = errors = 0
    limit = int64(draw.share * 2.0**32)
    for first in range(begin, end, TILE):
        count = min(TILE, end - first)
        errors += _derivatives(learner, loss, scales.nearness, draw.output, first, count, room)
        for place in range(count):
            weight = at(learner.weights, first + place)
            gradient, curvature = at(room, place) * weight, at(room, TILE + place) * weight
            gradients += _rounded(abs(gradient) * loss.fine + 0.5)
            curvatures += _rounded(curvature * loss.fine + 0.5)
            chance = _drawn(at(learner.keys, first + place), draw.salt)
            dither = (int32(chance & 0xFFF) - 2047.5) * 2.0**-12  # Rounding by chance has no bias.
            word = _rounded(gradient * scales.gradient + dither) << 32
            word += _rounded(curvature * scales.curvature + dither)
            word = word if (chance < limit) & (weight > 0) else -1  # No word has so much curvature.
            put(words, first + place, word)
            sums += word if word != -1 else 0
        for row in range(first, first + count, 64):
            size = min(64, first + count - row)
            taken = bits(load_first(words, row, size, 64) != -1)
            for lane in range(size):
                put(learner.order, begin + drawn, row + lane)
                drawn += int64(taken >> uint64(lane)) & 1
    for place, total in enumerate((drawn, sums, gradients, curvatures, errors)):
        totals[block, place] = total


@kernel
def normalise(team: np.ndarray, learner: Learner, edges: np.ndarray) -> None:
    """Work out the `normalisers` of the blocks between `edges`."""
    spread(team, len(edges) - 1, _normalise_block, (learner, edges))


@helper
def _normalise_block(block: int, learner: Learner, edges: np.ndarray) -> None:
    """Do that for one block."""
    margins, rows = learner.margins, learner.margins.shape[1]
    begin, end, room = edges[block], edges[block + 1], learner.room[block]
    for first in range(begin, end, TILE):
        count = min(TILE, end - first)
        room[:TILE], room[TILE:] = -np.inf, 0.0
        for output in range(len(margins)):
            for place in range(count):
                put(room, place, max(at(room, place), at(margins, output * rows + first + place)))
        for output in range(len(margins)):
            for place in range(count):
                power = _exp(at(margins, output * rows + first + place) - at(room, place))
                put(room, TILE + place, at(room, TILE + place) + power)
        for place in range(count):
            learner.normalisers[first + place] = room[place] + np.log(room[TILE + place])


@kernel
def sum_losses(
    learner: Learner, loss: Loss, rows: np.ndarray, weights: np.ndarray, fine: float
) -> tuple[int, int]:
    """Sum rows' weighted losses times `fine`. Returns the whole part, and 2**30 x the rest."""
    whole = rest = 0
    for place in range(len(rows)):
        target, margin = learner.targets[rows[place]], learner.margins[0, rows[place]]
        if loss.kind == LOGISTIC:
            against = margin * (1 - 2 * target)
            value = max(against, 0.0) + np.log(1 + _exp(-abs(against)))
        elif loss.kind == SOFTMAX:
            value = learner.normalisers[rows[place]] - learner.margins[int(target), rows[place]]
        elif loss.kind == SQUARED:
            value = (margin - target) ** 2 / 2
        elif loss.kind == POISSON:
            value = _exp(margin) - target + target * (np.log(max(target, 1e-300)) - margin)
        else:
            value = (target - margin) * (loss.quantile - (target < margin))
        value = min(value * weights[place] * fine, 2.0**32)
        whole += int64(value)
        rest += int64((value - int64(value)) * 2.0**30)
    return whole, rest


@helper
def _derivatives(
    learner: Learner,
    loss: Loss,
    nearness: float,
    output: int,
    first: int,
    count: int,
    room: np.ndarray,
) -> int:
    """Put a tile's gradients and curvatures in the halves of `room`. Sum a quantile's errors."""
    targets, margins, errors = learner.targets[first:], learner.margins[output, first:], 0
    if loss.kind == LOGISTIC:
        for row in range(count):
            chance = 1 / (1 + _exp(-at(margins, row)))
            _put(room, row, chance - at(targets, row), chance * (1 - chance))
    elif loss.kind == SOFTMAX:
        for row in range(count):
            chance = min(_exp(at(margins, row) - at(learner.normalisers, first + row)), 1.0)
            _put(room, row, chance - (at(targets, row) == output), chance * (1 - chance))
    elif loss.kind == SQUARED:
        for row in range(count):
            error = at(margins, row) - at(targets, row)
            _put(room, row, min(max(error, -loss.largest), loss.largest), 1.0)
    elif loss.kind == POISSON:
        for row in range(count):
            mean = min(_exp(at(margins, row)), loss.largest)
            _put(room, row, mean - at(targets, row), mean)
    else:  # The loss has no curvature, so it takes that of a parabola that touches it.
        for row in range(count):
            error = at(margins, row) - at(targets, row)
            slope, size = (error > 0) - loss.quantile, min(abs(error), loss.largest)
            _put(room, row, slope * (error != 0), abs(slope) * nearness / (size + nearness))
            errors += _rounded(size * at(learner.weights, first + row) * loss.fine + 0.5)
    return errors


@helper
def _put(room: np.ndarray, row: int, gradient: float, curvature: float) -> None:
    """Keep one row's derivatives."""
    put(room, row, gradient)
    put(room, TILE + row, curvature)


@helper
def _drawn(key: int, salt: int) -> int:
    """Make 32 random bits for a row and a tree."""
    word = uint32(uint32(key ^ salt) * uint32(0x7FEB352D))
    word = uint32(uint32(word ^ (word >> uint32(15))) * uint32(0x846CA68B))
    return int64(uint32(word ^ (word >> uint32(16))))


@helper
def _rounded(value: float) -> int:
    """Find the nearest whole number, in a way that is vectorised on any processor."""
    return int(np.float64(value + _ROUNDER).view(np.int64) - np.float64(_ROUNDER).view(np.int64))


@helper
def _exp(value: float) -> float:
    """Raise e to a power, to eight digits, in plain arithmetic that is vectorised."""
    value = min(max(value, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
    twos = value * 1.4426950408889634 + _ROUNDER - _ROUNDER
    rest, series = value - twos * 0.6931471805599453, 1 / 5040
    for term in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * rest + term
    return series * np.int64((_rounded(twos) + 1023) << 52).view(np.float64)
