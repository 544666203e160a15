"""Finds the bins of numbers, and those of categories and their pairs."""

from typing import NamedTuple

import numpy as np
from numba import int64

from harpist.algorithms.trees.kernels.layout import MISSING_BIN, mixed
from harpist.kernels import helper, kernel
from harpist.kernels.simd import bits, load
from harpist.kernels.words import add_at, at, put, trailing_zeros

FOLDS = 5
CODE_BITS = 26  # Of each member's level, in the key of a pair.
_TILE = 64


class KeyTable(NamedTuple):
    """A hash table that numbers keys in the order of their coming."""

    slots: np.ndarray  # 1 + a key's number, or 0. Its length is a power of two.
    keys: np.ndarray

    @staticmethod
    def of(keys: np.ndarray) -> tuple["KeyTable", np.ndarray]:
        """Number some keys. Returns the table of the distinct ones, and each one's number."""
        slots = np.zeros(2 << len(keys).bit_length(), np.int32)
        distinct, numbers = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
        count = _number_keys(KeyTable(slots, distinct), np.array(keys), numbers) if len(keys) else 0
        return KeyTable(slots, distinct[:count]), numbers


@kernel
def bin_dense(values: np.ndarray, columns: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    """Bin some `columns` of rows x values.

    `edges` is columns x 17 x 16: all edges, of which the last are inf, and then each run's last.
    """
    for first in range(0, len(values), _TILE):
        for feature in range(len(columns)):
            column, place = columns[feature], 17 * 16 * feature
            lasts = load(edges, place + 256, 16)
            for row in range(first, min(first + _TILE, len(values))):
                value = at(values, row * values.shape[1] + column)
                bin = 16 * (trailing_zeros(bits(lasts >= value)) % 16)
                bin += 1 + trailing_zeros(bits(load(edges, place + bin, 16) >= value))
                put(bins, row * bins.shape[1] + feature, bin if value == value else MISSING_BIN)


@kernel
def bin_entries(
    values: np.ndarray, cuts: np.ndarray, edges: np.ndarray, starts: np.ndarray, bins: np.ndarray
) -> None:
    """Bin sparse entries. Each has the number of its cut, whose edges begin at its `starts`."""
    for entry in range(len(values)):
        value, bin = values[entry], 1
        for place in range(starts[cuts[entry]], starts[cuts[entry] + 1]):
            bin += at(edges, place) < value
        bins[entry] = bin if value == value else MISSING_BIN


@kernel
def find_levels(
    categories: np.ndarray,
    bins: np.ndarray,
    members: np.ndarray,
    firsts: np.ndarray,
    pairs: KeyTable,
    pair_levels: np.ndarray,
    levels: np.ndarray,
) -> None:
    """Fill rows x groupings with each row's level. That of an unknown one is in `firsts`.

    A grouping's two `members` count the `categories`' columns and then those of the `bins`. One of
    a single column has -1 for the second.
    """
    for grouping in range(len(members)):
        one, other = members[grouping, 0], members[grouping, 1]
        for row in range(len(levels)):
            level = _code(categories, bins, row, one)
            if other < 0:
                level += firsts[grouping]
            else:
                key = (grouping << CODE_BITS | level) << CODE_BITS
                number = at(pairs.slots, _slot(pairs, key | _code(categories, bins, row, other)))
                level = at(pair_levels, number - 1) if number else firsts[grouping]
            put(levels, row * len(members) + grouping, level)


@kernel
def hash_rows(categories: np.ndarray, bins: np.ndarray, hashes: np.ndarray) -> None:
    """Give rows that are alike in all their columns the same hash."""
    for row in range(len(hashes)):
        hash = 0
        for member in range(categories.shape[1] + bins.shape[1]):
            hash = hash * 1_000_000_007 + _code(categories, bins, row, member)
        hashes[row] = mixed(hash)


@kernel
def sum_by_level(
    levels: np.ndarray, folds: np.ndarray, kinds: np.ndarray, amounts: np.ndarray, sums: np.ndarray
) -> None:
    """Add each row's `amounts` to levels x folds x amounts, in its fold of the grouping's kind."""
    width = amounts.shape[1]
    for grouping in range(len(kinds)):
        kind = kinds[grouping]
        for row in range(len(levels)):
            place = at(levels, row * len(kinds) + grouping) * FOLDS + at(folds, 2 * row + kind)
            for column in range(width):
                add_at(sums, place * width + column, at(amounts, row * width + column))


@kernel
def look_up(
    levels: np.ndarray,
    folds: np.ndarray,
    features: np.ndarray,
    table: np.ndarray,
    first: int,
    bins: np.ndarray,
) -> None:
    """Fill `bins`, from its column `first`, out of a table of levels x folds x statistics.

    Each of the `features` is a grouping, the kind of its folds, and a statistic.
    """
    _, depth, width = table.shape
    for feature in range(len(features)):
        grouping, kind, statistic = features[feature, 0], features[feature, 1], features[feature, 2]
        for row in range(len(levels)):
            place = at(levels, row * levels.shape[1] + grouping) * depth + at(folds, 2 * row + kind)
            bin = at(table, place * width + statistic)
            put(bins, row * bins.shape[1] + first + feature, bin)


@kernel
def transpose(by_row: np.ndarray, by_column: np.ndarray, begin: int, end: int) -> None:
    """Copy some rows' bins into the other order."""
    features, rows = by_column.shape
    for first in range(begin, end, _TILE):
        for feature in range(features):
            for row in range(first, min(first + _TILE, end)):
                put(by_column, feature * rows + row, at(by_row, row * by_row.shape[1] + feature))


@kernel
def _number_keys(table: KeyTable, keys: np.ndarray, numbers: np.ndarray) -> int:
    """Enter keys into an empty table, and count the distinct ones."""
    count = 0
    for place in range(len(keys)):
        slot = _slot(table, keys[place])
        if not table.slots[slot]:
            table.keys[count] = keys[place]
            count += 1
            table.slots[slot] = count
        numbers[place] = table.slots[slot] - 1
    return count


@helper
def _slot(table: KeyTable, key: int) -> int:
    """Find a key's slot, or the free one where it would go."""
    mask = len(table.slots) - 1
    slot = mixed(key) & mask
    while at(table.slots, slot) and at(table.keys, at(table.slots, slot) - 1) != key:
        slot = (slot + 1) & mask
    return slot


@helper
def _code(categories: np.ndarray, bins: np.ndarray, row: int, member: int) -> int:
    """Read a row's bin, or its category counted from unknown (0) and missing (1)."""
    count = categories.shape[1]
    if member < count:
        return at(categories, row * count + member) + 2
    return int64(at(bins, row * bins.shape[1] + member - count))
