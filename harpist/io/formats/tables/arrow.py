"""Converts Arrow columns to the numbers and texts of a table."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from harpist.io.parsing.cells import Cells

if TYPE_CHECKING:
    import pyarrow as pa


def is_numeric(kind: pa.DataType) -> bool:
    """Say whether a type holds numbers. Booleans do, and so does a column of nothing but nulls."""
    from pyarrow import types

    checks = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null
    return any(check(kind.value_type if types.is_dictionary(kind) else kind) for check in checks)


def as_numbers(column: pa.Array) -> np.ndarray:
    """Convert a column to doubles, with NaN for a null. It may raise `ArrowException`."""
    import pyarrow as pa

    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # The direct cast is not correctly rounded.
    doubles = column.cast(pa.float64(), safe=False)
    # From the buffers, because `to_numpy` would import pandas.
    validity, data = doubles.buffers()
    values = np.frombuffer(data, np.float64, len(doubles), 8 * doubles.offset)
    if not doubles.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    return np.where(is_valid[doubles.offset :][: len(doubles)], values, np.nan)


def as_cells(column: pa.Array) -> Cells:
    """Convert a column to texts, with a blank for a null. It may raise `ArrowException`."""
    import pyarrow as pa

    if pa.types.is_floating(column.type):
        return Cells.of_numbers(as_numbers(column))
    return Cells.of_arrow(column)
