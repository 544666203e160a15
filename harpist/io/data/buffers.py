"""Columns of cells and of vectors, straight from the buffers that Arrow decoded."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import printable
from harpist.io.data.arrow import are_null, as_numbers, is_numeric, spelled
from harpist.io.parsing.cells import Cells, CodedCells
from harpist.io.parsing.records import BadData

if TYPE_CHECKING:
    import pyarrow as pa


MAX_VECTOR_LENGTH = 100_000
_SPARK_VECTOR = ["type", "size", "indices", "values"]  # Type 0 is sparse, and type 1 is dense.


def as_cells(column: pa.Array) -> Cells:
    """Spell a column. A null is blank."""
    texts = column if column.type == "string" else spelled(column)
    _, offsets, data = texts.buffers()
    offsets = np.frombuffer(offsets, np.int32 if texts.type == "string" else np.int64)
    offsets = offsets[texts.offset :][: len(texts) + 1].astype(np.int64)
    # A slice shares its buffer with the rest of its column.
    data = memoryview(data or b"")[offsets[0] : offsets[-1]]
    cells = Cells.end_to_end(data, offsets - offsets[0])
    if texts.null_count:  # Arrow may leave any bytes under a null.
        cells.bounds[are_null(texts)] = 0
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
        codes = np.where(are_null(indices), np.int32(len(few.bounds)), codes)
        few = Cells(few.data, np.vstack([few.bounds, [0, 0]]))
    if (is_wrong := codes.view(np.uint32) >= len(few.bounds)).any():
        raise BadData(int(is_wrong.argmax()), "a code is not in its dictionary. Is it damaged?")
    return CodedCells(few, codes)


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
    return numbered_elements(name, int(distinct[0]), taken)


def numbered_elements(name: str, length: int, taken: Collection[str]) -> list[str]:
    """Name so many elements of a vector, in a way that avoids the `taken` names."""
    names = [f"{name}_{element}" for element in range(length)]
    return names if {*taken}.isdisjoint(names) else [f"{name}[{n}]" for n in range(len(names))]


def as_matrix(column: pa.Array, name: str, length: int) -> np.ndarray:
    """Convert vectors to rows, with NaNs for a null. Raises `BadData` for one that does not fit."""
    import pyarrow as pa

    def fault(row: np.integer, problem: str) -> BadData:
        return BadData(
            int(row), f"column '{printable(name)}' {problem}. To leave it out, use --exclude."
        )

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
