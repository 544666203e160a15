"""Reads several cells like -12.345 at once: one in each 64-bit lane, eight characters a step."""

import numpy as np
from llvmlite import ir
from numba import float64, int16, int32, int64, types, uint8, uint16, uint64
from numba.extending import intrinsic

from harpist.kernels import helper, simd
from harpist.kernels.lanes import lane_numbers
from harpist.kernels.simd import Vector, bits, convert, fused_multiply_add, load, splat, view, where
from harpist.kernels.words import at, load_word, put, trailing_zeros

LANES = 8  # Without AVX-512 they fill two registers, whose long chains of steps then overlap.
_MOST_WORDS = 3
_ZERO, _MINUS = b"0-"
_ONES, _SIGN = uint64(0x0101010101010101), uint64(1 << 63)
_MARGIN = 2.0**-40


@helper
def read_lanes(
    data: np.ndarray,
    bounds: np.ndarray,
    point: int,
    factors: np.ndarray,
    values: np.ndarray,
    failed: np.ndarray,
) -> int:
    """Set values[c] to the double nearest to cell c times its factor, or to NaN if it is empty.

    bounds[c] has the cell's start in `data` in its low half and its stop in the high one. There
    may be no `factors`, or for each cell the sum of factors[0, c] and a far smaller factors[1, c].
    The cells that `failed`, and those past the last whole vector, are listed and counted.
    """
    first, count, whole = 0, 0, len(bounds) - len(bounds) % LANES
    cells = data, bounds, point, factors
    while first < whole:
        # In a loop of its own and with a constant, the usual case needs half the instructions.
        while first < whole and _words(bounds, first, factors) == 1:
            count = _read_words(cells, first, int64(1), values, failed, count)
            first += LANES
        while first < whole and _words(bounds, first, factors) > 1:
            count = _read_words(cells, first, _words(bounds, first, factors), values, failed, count)
            first += LANES
    for cell in range(whole, len(bounds)):
        failed[count], count = cell, count + 1
    return count


@helper
def _lengths(bounds: np.ndarray, first: int) -> Vector:
    """Measure the cells from `first`."""
    ends = view(load(bounds, first, LANES), int64)
    return (ends >> 32) - (ends & 0xFFFFFFFF)


@helper
def _words(bounds: np.ndarray, first: int, factors: np.ndarray) -> int:
    """Count the 8-byte words that the longest of those cells fills. A factor needs the most."""
    if factors.size and bits(load(factors, first, LANES) != 1.0):
        return _MOST_WORDS
    return 2 + (bits(_lengths(bounds, first) > 16) != 0) if bits(_lengths(bounds, first) > 8) else 1


@helper
def _read_words(
    cells: tuple, first: int, words: int, values: np.ndarray, failed: np.ndarray, count: int
) -> int:
    """Read the cells from `first`, and add the failures to the `count` that have `failed`."""
    (data, bounds, point, factors), length = cells, _lengths(cells[1], first)
    wrong = signs = zeros = splat(uint64(0), LANES)
    mantissa = lost = scale = splat(0.0, LANES)  # A scale is 0 until there is a point.

    # The cells are aligned at their ends, and what lies before a short one is read as zeros.
    for word in range(words, 0, -1):
        text, before = zeros, 8 * word - length
        for lane in range(LANES):  # On most machines a vector's gather is slower.
            own = load_word(data, int64(at(bounds, first + lane) >> uint64(32)) - 8 * word)
            text = where(lane_numbers(LANES) == lane, own, text)
        half = view(before << 2, uint64)  # One shift by all 64 bits would be undefined.
        if words > 1:
            half = where(before < 0, 0, where(before < 8, half, 32))
        inside = ~uint64(0) << half << half
        opening = inside ^ inside << 8
        if words > 1:
            opening = where(before < 0, 0, opening)
        digits = view((text ^ _ONES * uint64(_ZERO)) & inside, uint8)
        minus = where(digits == _MINUS ^ _ZERO, view(opening, uint8), 0)
        is_dot = digits == point ^ _ZERO
        dot = view(where(is_dot, view(zeros | _ONES, uint8), 0), uint64)
        digits = where(is_dot, 0, digits) & (minus ^ 0xFF)
        signs |= view(minus, uint64)
        wrong |= view(where(digits > 9, digits - 9, 0), uint64) | dot & (dot - 1)

        # The digits before the point move up into its place.
        whole = where(dot != 0, view(digits, uint64) & (dot - 1), 0)
        number = _eight_digits((view(digits, uint64) ^ whole) | whole << 8)
        if word == words:
            mantissa, scale = number, _eight_digits(dot)
            continue
        wrong |= where(scale > 0.0, dot, 0) | where(mantissa > 9e15, inside, 0)
        step, scale = where(dot != 0, 1e7, splat(1e8, LANES)), scale * 1e8 + _eight_digits(dot)
        mantissa, earlier = fused_multiply_add(mantissa, step, number), mantissa
        lost = fused_multiply_add(earlier, step, 0.0 - mantissa) + number  # By rounding, exactly.

    marks = dot | view(minus, uint64)  # One of the last two characters must be a digit.
    wrong |= marks & (marks | inside ^ ~uint64(0)) << 8 & 1 << 56
    scale = where(scale > 1.0, scale, 1.0)
    value = mantissa / scale  # Below three words it is exact over exact, and so rounded once.
    failures = bits(wrong != 0)
    if words == _MOST_WORDS:
        # The exact remainder corrects it, unless the correction's own error could decide.
        correction = (fused_multiply_add(0.0 - value, scale, mantissa) + lost) / scale
        is_rounded = scale == 1.0  # A whole number is, even if it lies halfway.
        if factors.size:
            high, low = load(factors, first, LANES), load(factors, len(bounds) + first, LANES)
            rest = fused_multiply_add(value, high, 0.0 - value * high) + value * low
            value, correction = value * high, correction * high + rest
            is_rounded &= high == 1.0
        correction = where(is_rounded, 0.0, correction)
        value, other = value + correction * (1 - _MARGIN), value + correction * (1 + _MARGIN)
        failures |= bits((value != other) | (length > 8 * _MOST_WORDS) | (scale > 1e22))
    value = view(view(value, uint64) | where(signs != 0, zeros | _SIGN, 0), float64)
    simd.store(values, first, where(length > 0, value, np.nan))
    while failures:
        put(failed, count, first + trailing_zeros(failures))
        count, failures = count + 1, failures & failures - uint64(1)
    return count


@helper
def _eight_digits(digits: Vector) -> Vector:
    """Combine each lane's eight digits into a double. The lowest byte is the leading digit."""
    twos = view(view(digits, uint16) * (10 * 2**8 + 1) >> 8, int16)
    return convert(_pair_sums(convert(_pair_sums(twos, 100), int16), 10_000), float64)


@intrinsic(prefer_literal=True)
def _pair_sums(_: simd.TypingContext, shorts: Vector, by: types.IntegerLiteral) -> simd.Lowering:
    """Give each two lanes of int16 one of int32: the first times a constant, plus the second."""
    sums = Vector(int32, shorts.lanes // 2)
    wide, narrow = (ir.VectorType(ir.IntType(32), each.lanes) for each in (shorts, sums))

    def emit(_: simd.Context, builder: simd.Builder, __: object, args: simd.Values) -> ir.Value:
        terms = builder.mul(builder.sext(args[0], wide), wide([by.literal_value, 1] * sums.lanes))
        halves = (narrow([*range(first, shorts.lanes, 2)]) for first in (0, 1))
        return builder.add(*(builder.shuffle_vector(terms, terms, half) for half in halves))

    return sums(shorts, by), emit
