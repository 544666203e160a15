"""Parquet and ORC, cut by row group or stripe."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import UserError, printable
from harpist.io.data.columns import Selection, unique_names
from harpist.io.data.rows import Uncoded
from harpist.io.formats.columnar import format_of, open_columnar
from harpist.io.formats.parts import Part, RowPart
from harpist.io.formats.tables.arrow import as_cells, as_numbers, is_numeric
from harpist.io.formats.tables.base import TableFile
from harpist.io.options import TableOptions
from harpist.io.parsing.cells import Cells
from harpist.io.sniffing.head import Head

if TYPE_CHECKING:
    import pyarrow as pa


class ParquetFile(TableFile):
    """A Parquet file, whose schema says which columns are numeric."""

    format, description, has_names = "parquet", "Parquet", True

    def __init__(self, head: Head, options: TableOptions, first: TableFile | None) -> None:
        super().__init__(head, options, first)
        self._require_uncompressed(head)
        with open_columnar(self.file, self.description) as stored:
            schema, self.groups = stored.schema, [rows for rows, _ in stored.groups()]
        self.stored_names: list[str] = schema.names
        self.names = unique_names(schema.names)
        if len(set(schema.names)) < len(schema.names):
            raise UserError(f"{self.file.path} has two columns of one name")
        has_numbers = np.array(
            [is_numeric(f.type) and not f.name.startswith("__index_level_") for f in schema], bool
        )
        self.type_counts = np.array([has_numbers, ~has_numbers], np.int64)
        self.missing_numbers = [float(text) for text in options.missing or () if _is_float(text)]

    @staticmethod
    def recognises(head: Head) -> bool:
        """Say whether a file starts like Parquet."""
        return format_of(head) == "Parquet"

    @property
    def is_empty(self) -> bool:
        """Whether the file has no rows or no columns."""
        return not sum(self.groups) or not self.names

    def parts(self, selection: Selection) -> list[Part[Uncoded]]:
        """Return a part for each row group that has rows."""
        return [_RowGroup(self, g, selection) for g, rows in enumerate(self.groups) if rows]


class OrcFile(ParquetFile):
    """An ORC file, which is read like Parquet with its stripes as row groups."""

    format, description = "orc", "ORC"

    @staticmethod
    def recognises(head: Head) -> bool:
        """Say whether a file starts like ORC."""
        return format_of(head) == "ORC"


class _RowGroup(RowPart):
    """The selected columns of one row group or stripe."""

    def __init__(self, table: ParquetFile, group: int, selection: Selection) -> None:
        super().__init__(table.file, selection, table.names)
        self._table, self._group = table, group
        self._row_bytes = 8 * max(1, len(selection.numbers) + 3 * len(selection.texts))
        self.rows, self.first_line = table.groups[group], 1 + sum(table.groups[:group])
        self.size = self.rows * self._row_bytes

    def stream(self, size: int) -> Iterator[Uncoded]:
        stored, id_column = self._table.stored_names, self._selection.id_column
        numbers = [stored[column] for column in self._selection.numbers]
        texts = [stored[column] for column in self._selection.texts]
        wanted = list({*numbers, *texts, *([] if id_column is None else [stored[id_column]])})
        with open_columnar(self.file, self._table.description) as file:
            rows = -(-size // self._row_bytes)
            for batch in file.batches(self._group, wanted, rows):
                values = np.empty((len(numbers), batch.num_rows))
                for position, name in enumerate(numbers):
                    values[position] = self._numbers(batch[name], name)
                values[np.isin(values, self._table.missing_numbers)] = np.nan
                names = None if id_column is None else _ids(batch[stored[id_column]])
                cells = [self._cells(batch[name], name) for name in texts]
                yield Uncoded(np.ascontiguousarray(values.T), names=names, cells=cells)

    def _cells(self, column: pa.Array, name: str) -> Cells:
        """Convert a column to texts, or raise an error that names it."""
        import pyarrow as pa

        try:
            return as_cells(column)
        except pa.ArrowException as error:
            raise UserError(
                f"{self.file.path}: column '{printable(name)}' holds {column.type}, not text"
            ) from error

    def _numbers(self, column: pa.Array, name: str) -> np.ndarray:
        """Convert a column to numbers, or raise an error that names it."""
        import pyarrow as pa

        try:
            return as_numbers(column)
        except pa.ArrowException as error:
            raise UserError(
                f"{self.file.path}: column '{printable(name)}' does not hold numbers ({error}). "
                "To leave it out, use --exclude."
            ) from error


def _ids(column: pa.Array) -> np.ndarray:
    """Convert a column to Python strings, with a blank for a null."""
    return np.array(["" if id is None else str(id) for id in column.to_pylist()], object)


def _is_float(text: str) -> bool:
    """Say whether Python reads a text as a number."""
    try:
        float(text)
    except ValueError:
        return False
    return True
