"""Columns of cells, straight from the buffers that Arrow decoded."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from harpist.io.data import arrow
from harpist.io.parsing.cells import Cells, CodedCells

if TYPE_CHECKING:
    import pyarrow as pa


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
