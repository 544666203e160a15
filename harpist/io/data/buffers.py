"""Rows of numbers and columns of cells, straight from the buffers that Arrow decoded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numba import float32, float64, int32, int64, types, uint8
from numba.extending import intrinsic

from harpist.io.data import arrow
from harpist.io.parsing.cells import Cells, CodedCells
from harpist.kernels import helper, kernel
from harpist.kernels.simd import Lowering, TypingContext
from harpist.kernels.words import put, trailing_zeros

if TYPE_CHECKING:
    import pyarrow as pa

TYPES = "double", "float", "int64", "int32"  # Arrow's names for those that can be read in place.
_TILE_ROWS = 128  # So many rows stay in the cache while one column after another fills them.


def as_cells(column: pa.Array) -> Cells:
    """Spell a column. A null is blank."""
    texts = column if column.type == "string" else arrow.spelled(column)
    _, offsets, data = texts.buffers()
    offsets = np.frombuffer(offsets, np.int32 if texts.type == "string" else np.int64)
    offsets = offsets[texts.offset :][: len(texts) + 1].astype(np.int64)
    # A slice shares its buffer with the rest of its column.
    data = memoryview(data or b"")[offsets[0] : offsets[-1]]
    cells = Cells.end_to_end(data, offsets - offsets[0])
    if texts.null_count:  # Arrow may leave any bytes under a null.
        cells.bounds[arrow.are_null(texts)] = 0
    return cells


def as_coded_cells(column: pa.Array) -> Cells | CodedCells:
    """Do the same, but spell each distinct value only once, unless it is a string already."""
    from pyarrow import types

    kind = column.type
    if types.is_primitive(kind) and not (types.is_float16(kind) or types.is_null(kind)):
        column = column.dictionary_encode()
    elif not types.is_dictionary(kind):
        return as_cells(column)
    few, indices = as_cells(column.dictionary), column.indices
    indices = indices if indices.type == "int32" else indices.cast("int32")
    codes = np.frombuffer(indices.buffers()[1], np.int32, len(indices), 4 * indices.offset)
    if indices.null_count:
        codes = np.where(arrow.are_null(indices), np.int32(len(few.bounds)), codes)
        few = Cells(few.data, np.vstack([few.bounds, [0, 0]]))
    if (is_wrong := codes.view(np.uint32) >= len(few.bounds)).any():
        raise arrow.BadRow(
            int(is_wrong.argmax()), "a code is not in its dictionary. Is it damaged?"
        )
    return CodedCells(few, codes)


def as_rows(columns: Sequence[pa.Array | np.ndarray], rows: int) -> np.ndarray:
    """Put columns side by side, with NaN for a null. Each has one of the TYPES, or is NumPy's."""
    held = [np.ascontiguousarray(c, float) if isinstance(c, np.ndarray) else c for c in columns]
    values = np.empty((rows, len(held)))
    if values.size:
        _fill(np.array([*map(_place, held)], np.int64), values)
    return values


def _place(column: pa.Array | np.ndarray) -> tuple[int, int, int, int]:
    """Give a column's type, the addresses of its numbers and validity bits, and its offset."""
    if isinstance(column, np.ndarray):
        return 0, column.ctypes.data, 0, 0
    validity, data = column.buffers()
    bits = validity.address if column.null_count else 0
    return TYPES.index(str(column.type)), data.address, bits, column.offset


@intrinsic
def _pointer(_: TypingContext, address: types.Integer, kind: types.NumberClass) -> Lowering:
    """Take a number for the address of an array of this kind."""
    to = types.CPointer(kind.instance_type)
    return to(address, kind), lambda c, builder, s, args: builder.inttoptr(
        args[0], c.get_value_type(to)
    )


@kernel
def _fill(places: np.ndarray, values: np.ndarray) -> None:
    """Copy into each column of `values` the one that its row of `places` describes."""
    rows, width = values.shape
    for first in range(0, rows, _TILE_ROWS):
        count = min(_TILE_ROWS, rows - first)
        for column in range(width):
            kind, data, validity, offset = places[column]
            start, cell = offset + first, first * width + column
            if kind == 0:
                _copy(_pointer(data, float64), start, count, values, cell)
            elif kind == 1:
                _copy(_pointer(data, float32), start, count, values, cell)
            elif kind == 2:
                _copy(_pointer(data, int64), start, count, values, cell)
            else:
                _copy(_pointer(data, int32), start, count, values, cell)
            for byte in range(start >> 3, (start + count + 7 if validity else start) >> 3):
                nulls = _pointer(validity, uint8)[byte] ^ 0xFF
                while nulls:
                    row, nulls = 8 * byte + trailing_zeros(nulls) - start, nulls & nulls - 1
                    if 0 <= row < count:
                        put(values, cell + row * width, np.nan)


@helper
def _copy(numbers: np.ndarray, start: int, count: int, values: np.ndarray, cell: int) -> None:
    """Copy so many numbers from `start` down a column of `values`, from values.flat[cell]."""
    for row in range(count):
        put(values, cell + row * values.shape[1], numbers[start + row])
