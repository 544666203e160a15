"""Converts Arrow columns to the numbers and texts of a table."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from harpist.io.parsing.cells import Cells
from harpist.io.parsing.records import BadData

if TYPE_CHECKING:
    import pyarrow as pa

MAX_VECTOR_LENGTH = 100_000
_SPARK_VECTOR = ["type", "size", "indices", "values"]  # Type 0 is sparse, and type 1 is dense.


def is_numeric(kind: pa.DataType) -> bool:
    """Say whether a type holds numbers. Booleans do, and so does a column of nothing but nulls."""
    from pyarrow import types

    checks = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null
    return any(check(kind.value_type if types.is_dictionary(kind) else kind) for check in checks)


def date_columns(schema: pa.Schema) -> list[str]:
    """Name the columns that hold dates, with or without a time of day."""
    from pyarrow import types

    return [f.name for f in schema if types.is_date(f.type) or types.is_timestamp(f.type)]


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


def may_be_vector(kind: pa.DataType) -> bool:
    """Say whether a type is Spark's vector, or a list of numbers."""
    from pyarrow import types

    if types.is_struct(kind):
        return [field.name for field in kind] == _SPARK_VECTOR and may_be_vector(kind[3].type)
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return is_list and is_numeric(kind.value_type)


def element_names(name: str, sample: pa.Array, taken: Collection[str]) -> list[str]:
    """Name a vector's elements, from 0. Lists of several lengths are no vector, and have none."""
    lengths = _vector_lengths(sample)
    distinct = np.unique(lengths[~np.isnan(lengths)])
    if len(distinct) != 1 or distinct[0] > MAX_VECTOR_LENGTH:
        return []
    names = [f"{name}_{element}" for element in range(int(distinct[0]))]
    return names if {*taken}.isdisjoint(names) else [f"{name}[{n}]" for n in range(len(names))]


def as_matrix(column: pa.Array, name: str, length: int) -> np.ndarray:
    """Convert vectors to rows, with NaNs for a null. Raises `BadData` for one that does not fit."""
    import pyarrow as pa

    def fault(row: np.integer, problem: str) -> BadData:
        return BadData(int(row), f"column '{name}' {problem}. To leave it out, use --exclude.")

    matrix = np.full((len(column), length), np.nan)
    if column.null_count == len(column):
        return matrix
    if not may_be_vector(column.type):
        raise fault(as_numbers(column.is_valid()).argmax(), "does not hold a list of numbers")
    lengths = _vector_lengths(column)
    is_given = ~np.isnan(lengths)
    if len(wrong := np.flatnonzero(is_given & (lengths != length))):
        problem = f"holds {lengths[wrong[0]]:,.0f} numbers, but the first rows hold {length:,}"
        raise fault(wrong[0], problem)
    if not pa.types.is_struct(column.type):
        matrix[is_given] = as_numbers(column.flatten()).reshape(-1, length)
        return matrix

    kinds, _, indices, values = column.flatten()
    counts, is_sparse = _list_lengths(values), as_numbers(kinds) == 0
    if len(wrong := np.flatnonzero(_list_lengths(indices) != counts * is_sparse)):
        raise fault(wrong[0], "holds a vector whose indices and values do not match")
    rows = np.repeat(np.arange(len(column)), counts)
    places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    places[is_sparse[rows]] = np.nan_to_num(as_numbers(indices.flatten()), nan=-1)
    if len(wrong := rows[(places < 0) | (places >= length)]):
        raise fault(wrong[0], f"holds a vector with an index outside its size of {length:,}")
    matrix[is_given] = 0
    matrix[rows, places] = as_numbers(values.flatten())
    return matrix


def _vector_lengths(column: pa.Array) -> np.ndarray:
    """Return each vector's length, with NaN for a null."""
    import pyarrow as pa

    if not pa.types.is_struct(column.type):
        return as_numbers(column.value_lengths())
    kinds, sizes, _, values = column.flatten()
    return np.where(as_numbers(kinds) == 0, as_numbers(sizes), as_numbers(values.value_lengths()))


def _list_lengths(lists: pa.Array) -> np.ndarray:
    """Return each list's length, with 0 for a null."""
    return np.nan_to_num(as_numbers(lists.value_lengths())).astype(np.intp)
