"""Parquet and ORC, cut by row group or stripe."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from harpist.errors import UserError, printable
from harpist.io.data.columns import Selection, unique_names
from harpist.io.data.rows import Dense, Uncoded
from harpist.io.formats.columnar import format_of, open_columnar
from harpist.io.formats.parts import Part, RowPart
from harpist.io.formats.tables.base import TableFile
from harpist.io.options import TableOptions
from harpist.io.parsing.cells import Cells
from harpist.io.sniffing.head import Head


class ParquetFile(TableFile):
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
        is_numeric = np.array(
            [_is_numeric(f.type) and not f.name.startswith("__index_level_") for f in schema], bool
        )
        self.votes = np.array([is_numeric, ~is_numeric], np.int64)
        self.sentinels = [float(text) for text in options.missing or () if _is_float(text)]

    @staticmethod
    def recognises(head: Head) -> bool:
        return format_of(head) == "Parquet"

    @property
    def is_empty(self) -> bool:
        return not sum(self.groups) or not self.names

    def parts(self, selection: Selection) -> list[Part]:
        return [_RowGroup(self, g, selection) for g, rows in enumerate(self.groups) if rows]


class OrcFile(ParquetFile):
    format, description = "orc", "ORC"

    @staticmethod
    def recognises(head: Head) -> bool:
        return format_of(head) == "ORC"


class _RowGroup(RowPart):
    def __init__(self, table: ParquetFile, group: int, selection: Selection) -> None:
        super().__init__(table.file, selection, table.names)
        self._table, self._group = table, group
        self._row_bytes = 8 * max(1, len(selection.numbers) + 3 * len(selection.texts))
        self.rows, self.first_line = table.groups[group], 1 + sum(table.groups[:group])
        self.size = self.rows * self._row_bytes

    def stream(self, size: int) -> Iterator[Dense]:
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
                values[np.isin(values, self._table.sentinels)] = np.nan
                names = None if id_column is None else _ids(batch[stored[id_column]])
                cells = [self._cells(batch[name], name) for name in texts]
                yield Uncoded(np.ascontiguousarray(values.T), names=names, cells=cells)

    def _cells(self, column: Any, name: str) -> Cells:
        import pyarrow as pa

        try:
            if pa.types.is_floating(column.type):
                return Cells.of_numbers(self._numbers(column, name))
            return Cells.of_arrow(column)
        except pa.ArrowException as error:
            raise UserError(
                f"{self.file.path}: column '{printable(name)}' holds {column.type}, not text"
            ) from error

    def _numbers(self, column: Any, name: str) -> np.ndarray:
        import pyarrow as pa

        try:
            if pa.types.is_decimal(column.type):
                column = column.cast(pa.string())  # The direct cast is not correctly rounded.
            doubles = column.cast(pa.float64(), safe=False)
        except pa.ArrowException as error:
            raise UserError(
                f"{self.file.path}: column '{printable(name)}' does not hold numbers ({error}). "
                "To leave it out, use --exclude."
            ) from error
        # From the buffers, because `to_numpy` would import pandas.
        validity, data = doubles.buffers()
        values = np.frombuffer(data, np.float64, len(doubles), 8 * doubles.offset)
        if not doubles.null_count:
            return values
        is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
        return np.where(is_valid[doubles.offset :][: len(doubles)], values, np.nan)


def _ids(column: Any) -> np.ndarray:
    return np.array(["" if id is None else str(id) for id in column.to_pylist()], object)


def _is_numeric(kind: Any) -> bool:
    from pyarrow import types

    checks = types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null
    return any(check(kind.value_type if types.is_dictionary(kind) else kind) for check in checks)


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
