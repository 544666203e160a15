"""Reads several cells like -12.345 at once: one in each 64-bit lane, eight characters a step."""

import numpy as np
from numba import float64, int32, int64, uint8, uint16, uint32, uint64

from harpist.kernels import helper
from harpist.kernels.simd import (
    Vector,
    bits,
    convert,
    fused_multiply_add,
    gather,
    splat,
    view,
    where,
)

LANES = 8  # Without AVX-512 they fill two registers, whose long chains of steps then overlap.
_BYTES, _MOST_WORDS = 8 * LANES, 3
_ZERO, _MINUS = b"0-"
_MARGIN = 2.0**-40


@helper
def read_lanes(data: np.ndarray, bounds: Vector, point: int) -> tuple[Vector, int]:
    """Return the cells' numbers, with NaN for an empty cell, and a bit for each that failed."""
    stop = view(bounds >> 32, int64)
    length = stop - view(bounds & 0xFFFFFFFF, int64)
    stop = where(length > 0, stop, 8 * _MOST_WORDS)  # A lane past the last cell has no place.
    if not bits(length > 8):  # With a constant here, the compiler drops the loop and much else.
        return _read_words(data, stop, length, point, int64(1))
    return _read_words(data, stop, length, point, 2 + (bits(length > 16) != 0))


@helper
def _read_words(
    data: np.ndarray, stop: Vector, length: Vector, point: int, words: int
) -> tuple[Vector, int]:
    """Do that for the cells that end at `stop`, given the 8-byte words that the longest fills."""
    mantissa = wrong = signs = points = splat(uint64(0), LANES)
    scale = splat(1.0, LANES)

    # The cells are aligned at their ends, and what lies before a short one is read as zeros.
    for word in range(words, 0, -1):
        before = 8 * word - length
        shift = view(before & 7, uint64) << 3
        inside = where(before <= 0, ~uint64(0), where(before < 8, ~uint64(0) << shift, 0))
        digits = (gather(data, stop - 8 * word, uint64) ^ 0x3030303030303030) & inside
        minus, dot = _ones_at(digits, _MINUS ^ _ZERO), _ones_at(digits, point ^ _ZERO)
        digits &= (((minus | dot) << 8) - (minus | dot)) ^ ~uint64(0)
        wrong |= view(where(view(digits, uint8) > 9, view(digits, uint8), 0), uint64)
        wrong |= where(before >= 0, minus & ((1 << shift) ^ ~uint64(0)), minus)  # Not the first.
        wrong |= dot & (dot - 1) | where(points != 0, dot, 0)  # A second point.
        wrong |= where(mantissa > 9 * 10**10, inside, 0)  # It would outgrow 63 bits.

        # The digits before the point move up into its place.
        whole = where(dot != 0, digits & (dot - 1), 0)
        step = where(dot != 0, 10**7, splat(uint64(10**8), LANES))
        mantissa = mantissa * step + _eight_digits((digits ^ whole) | whole << 8)
        scale = where(points != 0, scale * 1e8, scale)
        scale = where(dot & 0x0001000100010001 != 0, scale * 1e1, scale)
        scale = where(dot & 0x0000010100000101 != 0, scale * 1e2, scale)
        scale = where(dot & 0x0000000001010101 != 0, scale * 1e4, scale)
        signs, points = signs | minus, points | dot

    exact = view(mantissa, int64)  # Without AVX-512, only 32 bits convert in one instruction.
    value = convert(convert(exact, int32), float64) if words == 1 else convert(exact, float64)
    value /= scale  # Exact over exact: rounded once.
    digit_count = (
        length - where(signs != 0, splat(1, LANES), 0) - where(points != 0, splat(1, LANES), 0)
    )
    failures = bits((wrong != 0) | ((digit_count == 0) & (length > 0)))
    if words == _MOST_WORDS:
        value, doubts = _refined(value, exact, scale)
        failures |= doubts | bits((length > 8 * _MOST_WORDS) | (scale > 1e22))
    value = view(view(value, uint64) | where(signs != 0, splat(uint64(1), LANES) << 63, 0), float64)
    return where(length > 0, value, np.nan), failures


@helper
def _refined(quotient: Vector, mantissa: Vector, scale: Vector) -> tuple[Vector, int]:
    """Correct a quotient whose mantissa a double cannot hold, by the exact remainder.

    Also returns the lanes so near halfway between two doubles that the correction's own error
    could decide.
    """
    high = convert(mantissa, float64)
    low = convert(mantissa - convert(high, int64), float64)
    correction = (fused_multiply_add(0.0 - quotient, scale, high) + low) / scale
    value = quotient + correction * (1 - _MARGIN)
    return value, bits(value != quotient + correction * (1 + _MARGIN))


@helper
def _ones_at(words: Vector, byte: int) -> Vector:
    """Put 1 in each byte that equals `byte`, and 0 in the others."""
    return view(where(view(words, uint8) == byte, splat(uint8(1), _BYTES), 0), uint64)


@helper
def _eight_digits(digits: Vector) -> Vector:
    """Combine each lane's eight digits into a number. The lowest byte is the leading digit."""
    pairs = view(digits, uint16) * (10 * 2**8 + 1) >> 8
    fours = view(view(pairs, uint32) * (100 * 2**16 + 1) >> 16, uint64)
    return (fours & 0xFFFFFFFF) * 10_000 + (fours >> 32)
