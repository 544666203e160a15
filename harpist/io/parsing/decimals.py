"""Reads fields that hold decimal numbers, each as exactly the nearest double.

Cells that fail in the lanes get a second turn without their spaces, quotes and exponents. What
fails again is left to the caller.
"""

import functools

import numpy as np
from numba import int64, uint64

from harpist.io.parsing.cells import trimmed
from harpist.io.parsing.decimal_lanes import LANES, read_lanes
from harpist.io.parsing.records import PADDING, Records
from harpist.kernels import helper, kernel
from harpist.kernels.memory import padded
from harpist.kernels.words import at, load_word, put

_MOST_EXPONENT = 250  # Further out, a product or its correction could leave the normal doubles.
_TILE_CELLS = 512
_QUOTE, _PLUS, _MINUS, _ZERO, _NINE, _E = b'"+-09e'


def read_fields(
    records: Records, firsts: np.ndarray, columns: np.ndarray, point: str, missing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Read the fields firsts[r] + columns[c]. Also returns the flat positions of those unread.

    `missing` holds the spellings of a missing value, each packed into a word.
    """
    data, bounds = records.data, records.bounds.view(np.uint64).reshape(-1)

    def read(bounds: np.ndarray, factors: np.ndarray, tile: int) -> tuple[np.ndarray, np.ndarray]:
        size = len(firsts) * len(columns) if tile else len(bounds)
        values, failed = np.empty(size), np.empty(size, np.int32)
        choice = firsts.astype(np.int32, copy=False), columns, np.empty(tile, np.uint64)
        return values, failed[: _read(data, bounds, choice, ord(point), factors, values, failed)]

    if not (size := len(firsts) * len(columns)):
        return np.empty((len(firsts), len(columns))), np.empty(0, np.int32)
    is_all = size == len(bounds) and (np.diff(columns) == 1).all()
    tile = 0 if is_all else padded(1 + _TILE_CELLS // len(columns), LANES) * len(columns)
    values, unread = read(bounds, np.empty((2, 0)), tile)
    if len(unread):
        bare = np.full(padded(len(unread), LANES), PADDING << 32 | PADDING, np.uint64)
        factors = np.ones((2, len(bare)))
        fields = (
            unread if is_all else firsts[unread // len(columns)] + columns[unread % len(columns)]
        )
        _strip(data, bounds.take(fields), missing, _powers_of_ten(), bare, factors)
        numbers, failed = read(bare, factors, 0)
        values[unread], unread = numbers[: len(unread)], unread[failed]
    return values.reshape(len(firsts), len(columns)), unread


@functools.cache
def _powers_of_ten() -> np.ndarray:
    """Give each power from the lowest up as the nearest double, and what that lacks."""
    powers = []
    for exponent in range(-_MOST_EXPONENT, _MOST_EXPONENT + 1):
        top, bottom = 10 ** max(0, exponent), 10 ** max(0, -exponent)
        above, below = (top / bottom).as_integer_ratio()
        powers.append((top / bottom, (top * below - above * bottom) / (bottom * below)))
    return np.array(powers)


@kernel
def _read(
    data: np.ndarray,
    bounds: np.ndarray,
    choice: tuple[np.ndarray, ...],
    point: int,
    factors: np.ndarray,
    values: np.ndarray,
    failed: np.ndarray,
) -> int:
    """Do what `read_lanes` does, on all fields or, given a tile to gather them in, on a choice."""
    (firsts, columns, tile), count = choice, 0
    for done in range(0, len(values), len(tile) or len(values)):
        cells = tile[: len(values) - done] if len(tile) else bounds
        rows = firsts[done // len(columns) :][: len(cells) // len(columns) if len(tile) else 0]
        for row in range(len(rows)):
            fields, picked = bounds[rows[row] :], tile[row * len(columns) :]
            for place in range(len(columns)):
                put(picked, place, at(fields, at(columns, place)))
        for _ in range(read_lanes(data, cells, point, factors, values[done:], failed[count:])):
            failed[count], count = failed[count] + done, count + 1
    return count


@kernel
def _strip(
    data: np.ndarray,
    bounds: np.ndarray,
    missing: np.ndarray,
    powers: np.ndarray,
    bare: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Give some cells the `bare` bounds of their digits, none if missing, and their `factors`."""
    for place in range(len(bounds)):
        ends = int64(at(bounds, place))
        start, stop = trimmed(data, ends & 0xFFFFFFFF, ends >> 32, _QUOTE)
        if 0 < stop - start <= 8:
            spelling = load_word(data, stop - 8) >> uint64(64 - 8 * (stop - start))
            for word in missing:
                start = stop if word == spelling else start
        if stop - start > 1 and at(data, start) == _PLUS and at(data, start + 1) != _MINUS:
            start += 1
        stop, exponent = _without_exponent(data, start, stop)
        factors[0, place], factors[1, place] = powers[_MOST_EXPONENT + exponent]
        put(bare, place, stop << 32 | start)


@helper
def _without_exponent(data: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """Give where a cell stops before its exponent, and that, if it has one within the limit."""
    mark, exponent, weight = stop - 1, 0, 1
    while weight < 10_000 and mark > start and _ZERO <= at(data, mark) <= _NINE:
        mark, exponent, weight = mark - 1, exponent + weight * (at(data, mark) - _ZERO), 10 * weight
    sign = at(data, mark)
    mark -= sign in (_PLUS, _MINUS)
    if weight > 1 and mark > start and at(data, mark) | 0x20 == _E and exponent <= _MOST_EXPONENT:
        return mark, -exponent if sign == _MINUS else exponent
    return stop, 0
