"""NumPy's .npy, cut by rows."""

import math
from dataclasses import replace
from typing import IO

import numpy as np

from harpist.errors import UserError
from harpist.io.data.columns import NumberedColumns, Selection
from harpist.io.data.rows import Uncoded
from harpist.io.formats.parts import Extent, Part, RowPart
from harpist.io.formats.tables.base import TableFile, select_columns, without_marks
from harpist.io.options import TableOptions
from harpist.io.parsing.numbers import Notation
from harpist.io.sniffing.head import Head


def read_header(stream: IO[bytes], path: str) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Read an array's shape, whether it lies column by column, and its type, which must be real."""
    npy = np.lib.format
    try:
        is_first = npy.read_magic(stream) == (1, 0)
        header = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(stream)
    except Exception as error:  # NumPy lets its tokenizer's errors through as well.
        raise UserError(f"{path} is not a whole .npy file: {error}") from error
    if header[2].kind not in "biuf":
        raise UserError(f"{path} holds {header[2]}, but a table needs real numbers")
    return header


class NpyFile(TableFile):
    """A NumPy array of one or two dimensions."""

    format, description = "npy", "a NumPy array"

    def __init__(self, head: Head, options: TableOptions, first: TableFile | None) -> None:
        self.file = head.require_uncompressed(self.description).file
        with self.file.open_raw() as stream:
            shape, self.is_fortran, self.dtype = read_header(stream, self.file.path)
            self.offset = stream.tell()
        if len(shape) not in (1, 2):
            raise UserError(f"{self.file.path} has shape {shape}, but a table has rows and columns")
        if self.offset + math.prod(shape) * self.dtype.itemsize > self.file.size:
            raise UserError(f"{self.file.path} is truncated: it is too short for shape {shape}")
        self.notation = Notation(options.decimal or ".", frozenset(options.missing or ()))
        self.rows, self.names = shape[0], NumberedColumns(math.prod(shape[1:]))
        self.is_empty = 0 in shape

    @staticmethod
    def recognises(head: Head) -> bool:
        """Say whether a file starts with NumPy's magic bytes."""
        return head.data.startswith(b"\x93NUMPY")

    def parts(self, selection: Selection) -> list[Part[Uncoded]]:
        """Return the array as one part, which can be cut between rows."""
        return [_NpyPart(self, selection)]


class _NpyPart(RowPart):
    """An array's rows. The span measures them as doubles, which is what they cost in memory."""

    def __init__(self, table: NpyFile, selection: Selection) -> None:
        super().__init__(table.file, selection, table.names)
        self._table, self._row_bytes = table, 8 * len(table.names)
        self.rows, self.size = table.rows, table.rows * self._row_bytes
        self.span = 0, self.size

    def read(self, start: int, stop: int, is_exact: bool) -> tuple[Uncoded | None, Extent]:
        first, last = -(-start // self._row_bytes), -(-stop // self._row_bytes)
        rows, extent = self.unpack(select_columns(self._load(first, last - first), self._selection))
        return rows, replace(extent, start=first * self._row_bytes, end=last * self._row_bytes)

    def _load(self, first: int, count: int) -> np.ndarray:
        """Read `count` rows from row `first` on."""
        table, width = self._table, len(self._table.names)
        block = np.empty((count, width), table.dtype, order="F" if table.is_fortran else "C")
        if table.is_fortran:
            runs = [(column * table.rows + first, block[:, column]) for column in range(width)]
        else:
            runs = [(first * width, block.reshape(-1))]
        with self.file.open_raw() as stream:
            for element, run in runs:
                stream.seek(table.offset + element * table.dtype.itemsize)
                if stream.readinto(run.view(np.uint8)) < run.nbytes:  # type: ignore[attr-defined]
                    raise UserError(f"{self.file.path} became shorter while it was being read")
        return without_marks(block, table.notation, table.dtype == np.float32)
