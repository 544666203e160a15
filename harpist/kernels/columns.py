"""A matrix whose columns stay where they are, each in its own type, as Arrow decodes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import float32, float64, int32, int64, types, uint8
from numba.extending import intrinsic

from harpist.kernels.cache import helper, kernel
from harpist.kernels.simd import Lowering, TypingContext
from harpist.kernels.words import put, trailing_zeros

__all__ = ["Columns", "copy_column", "copy_rows"]

TYPES = "double", "float", "int64", "int32"  # Arrow's names for those that can be read in place.
_TILE_ROWS = 128  # So many rows stay in the cache while one column after another fills them.


class Columns:
    """Columns of numbers that kernels read in place. `np.asarray` makes rows of them.

    Args:
        columns: NumPy's arrays, or Arrow's of doubles, floats, int64 or int32. A null is NaN.
        rows: Their length.

    Attributes:
        shape: The numbers of rows and columns.
        places: What a kernel takes in their stead. It is valid as long as this object lives.
    """

    def __init__(self, columns: Sequence[Any], rows: int) -> None:
        self._held = [np.ascontiguousarray(c, float) if hasattr(c, "dtype") else c for c in columns]
        self.shape = rows, len(columns)
        self.places = np.array([*map(_place, self._held)], np.int64).reshape(-1, 4)

    def __array__(self, dtype: object = None, copy: bool | None = None) -> np.ndarray:
        _fill(self.places, values := np.empty(self.shape))
        return values

    def __getitem__(self, choice: tuple[np.ndarray, slice]) -> np.ndarray:
        """Copy the rows at some positions, in a range of the columns."""
        rows, places = choice[0], self.places[choice[1]].copy()
        if ((rows < 0) | (rows >= self.shape[0])).any():
            raise IndexError(f"the columns have {self.shape[0]:,} rows")
        _pick(places, rows, values := np.empty((len(rows), len(places))))
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        """Make rows for a copy or another process, as a slice of Arrow's would send all of it."""
        return np.asarray, (np.asarray(self),)


def _place(column: Any) -> tuple[int, int, int, int]:
    """Give a column's type, the addresses of its numbers and validity bits, and its offset."""
    if isinstance(column, np.ndarray) or not len(column):
        return 0, column.ctypes.data if len(column) else 0, 0, 0
    validity, data = column.buffers()
    bits = validity.address if column.null_count else 0
    return TYPES.index(str(column.type)), data.address, bits, column.offset


@helper
def copy_column(
    places: np.ndarray, column: int, first: int, count: int, into: np.ndarray, cell: int, step: int
) -> None:
    """Copy some consecutive cells of a column, as doubles.

    Args:
        places: Those of a `Columns`.
        column: The column's position.
        first: The first row to copy.
        count: How many to copy.
        into: A contiguous array of doubles.
        cell: Where the first goes in `into.flat`.
        step: The distance there from each to the next.
    """
    kind, data, validity, offset = places[column]
    start = offset + first
    if kind == 0:
        _copy(_pointer(data, float64), start, count, into, cell, step)
    elif kind == 1:
        _copy(_pointer(data, float32), start, count, into, cell, step)
    elif kind == 2:
        _copy(_pointer(data, int64), start, count, into, cell, step)
    else:
        _copy(_pointer(data, int32), start, count, into, cell, step)
    for byte in range(start >> 3, (start + count + 7 if validity else start) >> 3):
        nulls = _pointer(validity, uint8)[byte] ^ 0xFF
        while nulls:
            row, nulls = 8 * byte + trailing_zeros(nulls) - start, nulls & nulls - 1
            if 0 <= row < count:
                put(into, cell + row * step, np.nan)


@helper
def copy_rows(places: np.ndarray, first: int, into: np.ndarray) -> None:
    """Copy some consecutive rows, as doubles. It is fastest for a hundred or so at a time.

    Args:
        places: Those of a `Columns`.
        first: The first row to copy.
        into: A contiguous matrix with as many columns, which is filled.
    """
    for column in range(len(places)):
        copy_column(places, column, first, len(into), into, column, len(places))


@helper
def _copy(numbers: Any, start: int, count: int, into: np.ndarray, cell: int, step: int) -> None:
    """Do what `copy_column` does, for numbers of one type."""
    for row in range(count):
        put(into, cell + row * step, numbers[start + row])


@intrinsic
def _pointer(_: TypingContext, address: types.Integer, kind: types.NumberClass) -> Lowering:
    """Take a number for the address of an array of this kind."""
    to = types.CPointer(kind.instance_type)
    return to(address, kind), lambda c, builder, s, args: builder.inttoptr(
        args[0], c.get_value_type(to)
    )


@kernel
def _fill(places: np.ndarray, values: np.ndarray) -> None:
    """Copy all the rows."""
    for first in range(0, len(values), _TILE_ROWS):
        copy_rows(places, first, values[first : first + _TILE_ROWS])


@kernel
def _pick(places: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """Copy the rows at some positions."""
    for place, row in enumerate(rows):
        copy_rows(places, row, values[place : place + 1])
