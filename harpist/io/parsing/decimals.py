"""The kernel that reads plain decimal numbers, each to exactly the nearest double.

Most cells go through vectors, a cell in each lane. The rest are read one by one: exponents,
quotes, spellings of missing. What neither can read exactly is left to the caller.
"""

import numpy as np
from numba import int64, uint64

from harpist.io.parsing.decimal_lanes import LANES, read_lanes
from harpist.io.parsing.records import Records
from harpist.kernels import helper, kernel
from harpist.kernels.simd import load_first, store
from harpist.kernels.words import (
    as_float,
    at,
    leading_zeros,
    load_word,
    multiply_high,
    put,
    trailing_zeros,
)

_LOWEST, _HIGHEST = -342, 308  # The decimal exponents that can give a double.
_TAB, _SPACE, _QUOTE, _PLUS, _MINUS, _ZERO, _E = b'\t "+-0e'
_ZEROS, _HIGH_BITS = uint64(0x3030303030303030), uint64(0x8080808080808080)
_OVER_NINE = uint64(0x7676767676767676)
_ONE, _EIGHT = uint64(1), uint64(8)


def _power_of_five(exponent: int) -> tuple[int, int]:
    """Return the leading 128 bits of 5 ** exponent, as two words."""
    power = 5 ** abs(exponent)
    if exponent < 0:
        size = power.bit_length()
        power = 2 ** (size + 127 if exponent >= -27 else 2 * size + 128) // power + 1
    return divmod((power << 128) >> power.bit_length(), 2**64)


_FIVES = np.array([_power_of_five(e) for e in range(_LOWEST, _HIGHEST + 1)], np.uint64)
_TENS = np.array([float(10**e) for e in range(23)])
_WHOLE_TENS = np.array([10**e for e in range(9)], np.uint64)


def read_fields(
    records: Records, firsts: np.ndarray, columns: np.ndarray, point: str, missing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Read the fields firsts[r] + columns[c]. Also returns the flat positions of those unread."""
    bounds = records.bounds.view(np.uint64).reshape(-1)
    is_all = len(firsts) * len(columns) == len(bounds) and (np.diff(columns) == 1).all()
    if not is_all:
        bounds, every = np.empty(len(firsts) * len(columns), np.uint64), bounds
        _pick(every, firsts.astype(np.int32, copy=False), columns, bounds)
    room, unread = np.empty(len(bounds) + LANES), np.empty(len(bounds), np.int32)
    count = read_numbers(records.data, bounds, ord(point), missing, room, unread)
    return room[: len(bounds)].reshape(len(firsts), len(columns)), unread[:count]


@kernel
def _pick(bounds: np.ndarray, firsts: np.ndarray, columns: np.ndarray, picked: np.ndarray) -> None:
    """Copy the bounds of the fields firsts[r] + columns[c], row after row."""
    for row, first in enumerate(firsts):
        for place, column in enumerate(columns):
            put(picked, row * len(columns) + place, at(bounds, first + column))


@kernel
def read_numbers(
    data: np.ndarray,
    bounds: np.ndarray,
    point: int,
    missing: np.ndarray,
    values: np.ndarray,
    unread: np.ndarray,
) -> int:
    """Set values[c] to the number in cell c, or to NaN if it is missing.

    bounds[c] has the cell's start in `data` in its low half and its stop in the high one.
    `missing` holds the spellings of missing, each packed into a word. `values` has LANES to spare.
    The cells that could not be read are listed in `unread`, and their count is returned.
    """
    count = 0
    for first in range(0, len(bounds), LANES):
        cells = min(LANES, len(bounds) - first)
        numbers, failures = read_lanes(data, load_first(bounds, first, cells, LANES), point)
        store(values, first, numbers)
        while failures:
            cell = first + trailing_zeros(failures)
            failures &= failures - _ONE
            start = int64(at(bounds, cell)) & 0xFFFFFFFF
            stop = int64(at(bounds, cell)) >> 32
            is_read, value = _any_cell(data, start, stop, point, missing)
            put(values, cell, value)
            put(unread, count, cell)
            count += not is_read
    return count


@helper
def _any_cell(
    data: np.ndarray, start: int, stop: int, point: int, missing: np.ndarray
) -> tuple[bool, float]:
    """Read a cell that may be padded, quoted or missing. Returns success and the value."""
    while start < stop and at(data, start) in (_SPACE, _TAB):
        start += 1
    while start < stop and at(data, stop - 1) in (_SPACE, _TAB):
        stop -= 1
    if at(data, start) == _QUOTE and stop - start > 1 and at(data, stop - 1) == _QUOTE:
        start, stop = start + 1, stop - 1
    if start == stop:
        return True, np.nan
    is_read, value = _long_number(data, start, stop, point)
    if not is_read and stop - start <= 8:
        spelling = load_word(data, stop - 8) >> uint64(64 - 8 * (stop - start))
        for word in missing:
            if word == spelling:
                return True, np.nan
    return is_read, value


@helper
def _long_number(data: np.ndarray, start: int, stop: int, point: int) -> tuple[bool, float]:
    """Read up to 19 digits with any sign and exponent. Returns success and the value."""
    negative = at(data, start) == _MINUS
    start += negative | (at(data, start) == _PLUS)
    mantissa, position = _digit_run(data, start, stop, uint64(0))
    digits, exponent = position - start, 0
    if position < stop and at(data, position) == point:
        mantissa, after = _digit_run(data, position + 1, stop, mantissa)
        exponent, position = position + 1 - after, after
        digits -= exponent
    if digits > 19:  # Too many for a word, unless some are leading zeros.
        for index in range(start, position):
            if at(data, index) not in (_ZERO, point):
                break
            digits -= at(data, index) == _ZERO
    if position == start or digits > 19 or (digits == 0 and position - start == 1):
        return False, 0.0
    if position < stop:
        sign = at(data, position + 1)
        first = position + 1 + (sign in (_PLUS, _MINUS))
        if at(data, position) | 0x20 != _E or not 0 < stop - first <= 8:
            return False, 0.0
        power, position = _digit_run(data, first, stop, uint64(0))
        if position < stop:
            return False, 0.0
        exponent += -int64(power) if sign == _MINUS else int64(power)
    is_read, value = _nearest_double(mantissa, exponent)
    return is_read, _signed(value, negative)


@helper
def _digit_run(data: np.ndarray, position: int, stop: int, number: int) -> tuple[int, int]:
    """Append the digits from `position` on to a number. Returns it, and where they end."""
    while True:
        digits = load_word(data, position) ^ _ZEROS
        count = min(trailing_zeros(_not_digits(digits)) >> 3, stop - position)
        half = uint64(32 - 4 * count)  # One shift by all 64 bits would be undefined.
        number = number * at(_WHOLE_TENS, count) + _eight_digits(digits << half << half)
        position += count
        if count < 8 or position == stop:
            return number, position


@helper
def _nearest_double(mantissa: int, exponent: int) -> tuple[bool, float]:
    """Round mantissa * 10 ** exponent, unless it is subnormal or overflows (Eisel and Lemire)."""
    if mantissa < uint64(10**15) and -22 <= exponent <= 0:
        return True, int64(mantissa) / at(_TENS, -exponent)
    if mantissa == 0 or not _LOWEST <= exponent <= _HIGHEST:
        return mantissa == 0, 0.0
    zeros = leading_zeros(mantissa)
    mantissa <<= uint64(zeros)
    row = 2 * (exponent - _LOWEST)
    high, low = multiply_high(mantissa, at(_FIVES, row)), mantissa * at(_FIVES, row)
    if high & uint64(0x1FF) == uint64(0x1FF):  # A carry from the lower word would matter.
        carry = multiply_high(mantissa, at(_FIVES, row + 1))
        low += carry
        high += uint64(low < carry)
    top = high >> uint64(63)
    kept = high >> (top + uint64(9))  # 53 bits, and one to round by.
    power = (217706 * exponent >> 16) + 1086 + int64(top) - zeros  # 217706 / 2**16 is log2(10).
    if low <= _ONE and -4 <= exponent <= 23 and kept << (top + uint64(9)) == high:
        kept -= uint64(kept & uint64(3) == _ONE)  # Exactly halfway: round to even.
    kept = (kept + _ONE) >> _ONE
    # The mantissa's leading bit, and any carry out of it, add themselves to the power.
    return 0 < power < 2046, as_float((uint64(power - 1) << uint64(52)) + kept)


@helper
def _not_digits(digits: int) -> int:
    """Set the top bit of each byte above nine. A byte after one above 137 may get it too."""
    return ((digits + _OVER_NINE) | digits) & _HIGH_BITS


@helper
def _eight_digits(digits: int) -> int:
    """Combine eight digits into a number. The lowest byte is the leading digit."""
    pairs = (digits * uint64(10 * 2**8 + 1) >> _EIGHT) & uint64(0x00FF00FF00FF00FF)
    fours = (pairs * uint64(100 * 2**16 + 1) >> uint64(16)) & uint64(0x0000FFFF0000FFFF)
    return fours * uint64(10000 * 2**32 + 1) >> uint64(32)


@helper
def _signed(value: float, negative: bool) -> float:
    """Negate the value if it is to be negative."""
    return value * as_float(uint64(0x3FF << 52) | uint64(negative) << uint64(63))  # No branch.
