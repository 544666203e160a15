"""Kernels that write numbers as Python's `repr` does, and join cells into lines.

The shortest digits come from Giulietti's Schubfach method. Arrow's cast takes over twice as long.
"""

import numpy as np
from numba import int64, uint64

from harpist.io.parsing.cells import Cells
from harpist.kernels import helper, kernel
from harpist.kernels.words import at, multiply_high, put

_WIDTH = 24  # Of the longest, such as -2.2250738585072014e-308.
_LOWEST, _HIGHEST = -292, 324  # The powers of ten that a double can need.
_PLUS, _MINUS, _POINT, _ZERO, _E = b"+-.0e"
_NAN, _INF = (int.from_bytes(word) for word in (b"nan", b"inf"))
_TEN = uint64(10)


def _power_of_ten(exponent: int) -> tuple[int, int]:
    """Return the leading 128 bits of 10 ** exponent, rounded up, as two words."""
    above, below = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
    shift = 127 - (exponent * 1741647 >> 19)  # 1741647 / 2**19 is log2(10).
    return divmod(-(-(above << max(shift, 0)) // (below << max(-shift, 0))), 2**64)


_TENS = np.array([_power_of_ten(e) for e in range(_LOWEST, _HIGHEST + 1)], np.uint64)


def spelled(floats: np.ndarray) -> Cells:
    """Write float32 or float64 with the shortest digits that read back as the same value."""
    kind = np.finfo(floats.dtype)
    words = floats.view(f"u{floats.itemsize}").astype(np.uint64)
    data, bounds = np.empty(len(words) * _WIDTH, np.uint8), np.empty((len(words), 2), np.int64)
    _spell(words, kind.nmant, kind.nexp, data, bounds)
    return Cells(data, bounds)


def joined(columns: list[Cells]) -> tuple[bytes, np.ndarray]:
    """Join each row's cells with commas and a line end. Also returns each line's length."""
    lengths = np.sum([cells.lengths for cells in columns], axis=0) + len(columns)
    text, places = np.empty(lengths.sum(), np.uint8), lengths.cumsum() - lengths
    for cells, mark in zip(columns, b"," * (len(columns) - 1) + b"\n", strict=True):
        _append(cells.data, cells.bounds, mark, places, text)
    return text.tobytes(), lengths


@kernel
def _append(
    data: np.ndarray, bounds: np.ndarray, mark: int, places: np.ndarray, text: np.ndarray
) -> None:
    """Copy each row's cell and then the mark to the row's place in the text, and move that on."""
    for row in range(len(places)):
        place, source, stop = at(places, row), at(bounds, 2 * row), at(bounds, 2 * row + 1)
        while source < stop:
            put(text, place, at(data, source))
            place, source = place + 1, source + 1
        put(text, place, mark)
        put(places, row, place + 1)


@kernel
def _spell(
    words: np.ndarray, fraction_bits: int, power_bits: int, data: np.ndarray, bounds: np.ndarray
) -> None:
    """Write the float that has each word's bits, backwards from the end of its room in `data`."""
    highest = (1 << power_bits) - 1
    for row in range(len(words)):
        word, stop = int64(at(words, row)), (row + 1) * _WIDTH
        fraction, power = word & ((1 << fraction_bits) - 1), word >> fraction_bits & highest
        is_negative = word >> (fraction_bits + power_bits) & 1
        if power == highest:
            start, is_negative = stop - 3, is_negative * (fraction == 0)
            for letter in range(3):
                put(data, stop - 1 - letter, (_NAN if fraction else _INF) >> 8 * letter & 0xFF)
        else:
            digits = exponent = 0
            if fraction or power:
                digits, exponent = _shortest(
                    fraction | int64(power > 0) << fraction_bits,
                    max(power, 1) - (highest >> 1) - fraction_bits,
                    fraction == 0 and power > 1,
                )
            start = _put_decimal(data, stop, digits, exponent)
        if is_negative:
            start -= 1
            put(data, start, _MINUS)
        put(bounds, 2 * row, start)
        put(bounds, 2 * row + 1, stop)


@helper
def _shortest(mantissa: int, power: int, is_uneven: bool) -> tuple[int, int]:
    """Return the fewest digits, and their power of ten, that round to mantissa * 2 ** power.

    If the float `is_uneven`, the one below it is half as far away as the one above.
    """
    exponent = (power * 1262611 - 524031 * is_uneven) >> 22  # 1262611 / 2**22 is log10(2).
    shift = power + (-exponent * 1741647 >> 19) + 1
    # These are in quarters of the last digit. Anything from `lower` to `upper` rounds rightly.
    middle = _scaled(4 * mantissa << shift, -exponent)
    lower = _scaled(4 * mantissa - 2 + is_uneven << shift, -exponent) + (mantissa & 1)
    upper = _scaled(4 * mantissa + 2 << shift, -exponent) - (mantissa & 1)
    digits = middle >> 2
    tens = int64(uint64(digits) // _TEN)
    if tens and (lower <= 40 * tens) != (40 * tens + 40 <= upper):
        return tens + (lower > 40 * tens), exponent + 1
    if (lower <= 4 * digits) != (4 * digits + 4 <= upper):
        return digits + (lower > 4 * digits), exponent
    return digits + (middle + (digits & 1) > 4 * digits + 2), exponent


@helper
def _scaled(number: int, exponent: int) -> int:
    """Multiply by the leading bits of 10 ** exponent. The result is odd unless it is exact."""
    row, factor = 2 * (exponent - _LOWEST), uint64(number)
    carry = multiply_high(at(_TENS, row + 1), factor)
    rest = at(_TENS, row) * factor + carry
    return int64(multiply_high(at(_TENS, row), factor)) + (rest < carry) | (rest > uint64(1))


@helper
def _put_decimal(data: np.ndarray, stop: int, digits: int, exponent: int) -> int:
    """Write digits * 10 ** exponent so that it ends at `stop`, and return where it starts."""
    while digits and uint64(digits) % _TEN == 0:
        digits, exponent = int64(uint64(digits) // _TEN), exponent + 1
    count, reach = 1, 10
    while digits >= reach:
        count, reach = count + 1, 10 * reach
    leading, decimals = count + exponent - 1, -exponent
    if not -4 <= leading < 16:
        stop, decimals = _put_digits(data, stop, abs(leading), 2, 0) - 2, count - 1
        put(data, stop, _E)
        put(data, stop + 1, _MINUS if leading < 0 else _PLUS)
    elif exponent >= 0:
        digits, decimals = digits * 10 ** (exponent + 1), 1
    return _put_digits(data, stop, digits, decimals + 1, decimals)


@helper
def _put_digits(data: np.ndarray, stop: int, number: int, fewest: int, decimals: int) -> int:
    """Write at least so many digits, with a point before any decimals. Returns their start."""
    left, count = uint64(number), 0
    while left or count < fewest:
        stop, count = stop - 1, count + 1
        put(data, stop, _ZERO + int64(left % _TEN))
        left //= _TEN
        if count == decimals:
            stop -= 1
            put(data, stop, _POINT)
    return stop
