"""Parquet and ORC, cut by row group or stripe."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import UserError, printable
from harpist.io.data.arrow import (
    BadRow,
    as_matrix,
    as_numbers,
    element_names,
    is_numeric,
    kind_of,
    may_be_vector,
    spelled,
)
from harpist.io.data.columns import Selection, unique_names
from harpist.io.data.rows import Uncoded
from harpist.io.formats.columnar import as_objects, format_of, open_columnar
from harpist.io.formats.parts import Part, RowPart
from harpist.io.formats.tables.base import TableFile
from harpist.io.formats.tables.registered import read_numbers
from harpist.io.options import TableOptions
from harpist.io.parsing.cells import Cells
from harpist.io.parsing.numbers import MISSING, Notation
from harpist.io.sniffing.head import Head

if TYPE_CHECKING:
    import pyarrow as pa


class ParquetFile(TableFile):
    """A Parquet file, whose schema says which columns are numeric.

    After the stored columns come the elements of its vectors, and any index that pandas gave a
    name but stored only as a range.
    """

    format, description, has_names = "parquet", "Parquet", True

    def __init__(self, head: Head, options: TableOptions, first: TableFile | None) -> None:
        super().__init__(head, options, first)
        self._require_uncompressed(head)
        with open_columnar(self.file, self.description) as stored:
            schema, self.groups = stored.schema, [rows for rows, _ in stored.groups()]
            if len(set(schema.names)) < len(schema.names):
                raise UserError(f"{self.file.path} has two columns of one name")
            lists = (field.name for field in schema if may_be_vector(field.type))
            samples = {name: stored.sample(name) for name in lists}
        self.stored_names: list[str] = schema.names
        names = unique_names(schema.names)
        self.vectors = {}
        self.elements: dict[
            int, tuple[str, int]
        ] = {}  # By column: its vector, and its place there.
        for name, sample in samples.items():
            if sample is not None and name and (elements := element_names(name, sample, names)):
                self.vectors[name] = elements
                self.elements |= {len(names) + n: (name, n) for n in range(len(elements))}
                names += elements
        self.row_labels, ranges = _pandas_index(schema, sum(self.groups))
        self.ranges = dict(enumerate(ranges.values(), len(names)))
        self.names = [*names, *ranges]
        kinds = [*map(kind_of, schema.types), *["number"] * (len(self.names) - len(schema))]
        self.declared = {n: kind for n, kind in zip(self.names, kinds, strict=True) if kind}
        self.type_counts = np.zeros((2, len(self.names)), np.int64)
        self.notation = Notation(options.decimal or ".", MISSING.union(options.missing or ()))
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
        table, selection, first = self._table, self._selection, self.first_line - 1
        columns = {*selection.numbers, *selection.texts, selection.id_column}
        vectors = {table.elements[column][0] for column in columns if column in table.elements}
        wanted = {name for column, name in enumerate(table.stored_names) if column in columns}
        row_bytes = max(self._row_bytes, 8 * sum(len(table.vectors[name]) for name in vectors))
        with open_columnar(self.file, table.description) as file:
            for batch in file.batches(self._group, [*wanted | vectors], -(-size // row_bytes)):
                try:
                    matrices = {
                        n: as_matrix(batch[n], printable(n), len(table.vectors[n])) for n in vectors
                    }
                except BadRow as fault:
                    row = first + fault.row + 1
                    raise UserError(f"{self.file.path}, row {row:,}: {fault.problem}") from None
                yield self._convert(batch, matrices, first)
                first += batch.num_rows

    def _convert(
        self, batch: pa.RecordBatch, matrices: dict[str, np.ndarray], first: int
    ) -> Uncoded:
        """Convert the selected columns of a batch that starts at the file's row `first`."""
        table, selection, stored = self._table, self._selection, self._table.stored_names

        def numbers(column: int) -> np.ndarray:
            if column in table.elements:
                return matrices[table.elements[column][0]][:, table.elements[column][1]]
            if column in table.ranges:
                index = table.ranges[column][first : first + batch.num_rows]
                return np.arange(index.start, index.stop, index.step)
            return self._numbers(batch[stored[column]], stored[column])

        def cells(column: int) -> Cells:
            if column >= len(stored):
                return Cells.of_numbers(numbers(column))
            return self._cells(batch[stored[column]], stored[column])

        values = np.empty((len(selection.numbers), batch.num_rows))
        for position, column in enumerate(selection.numbers):
            values[position] = numbers(column)
        values[np.isin(values, table.missing_numbers)] = np.nan
        rows = Uncoded(np.ascontiguousarray(values.T), cells=[*map(cells, selection.texts)])
        if (id := selection.id_column) is not None:
            is_stored = id < len(stored)
            rows.names = (
                _ids(batch[stored[id]]) if is_stored else np.array(cells(id).texts(), object)
            )
        return rows

    def _cells(self, column: pa.Array, name: str) -> Cells:
        """Convert a column to texts, or raise an error that names it."""
        import pyarrow as pa

        try:
            return Cells.of_arrow(spelled(column))
        except pa.ArrowException as error:
            raise UserError(
                f"{self.file.path}: column '{printable(name)}' holds {column.type}, not text"
            ) from error

    def _numbers(self, column: pa.Array, name: str) -> np.ndarray:
        """Convert a column to numbers, or raise an error that names it."""
        if is_numeric(column.type):
            return as_numbers(column)
        values, is_bad = read_numbers(column, self._table.notation)
        if is_bad.any():
            raise UserError(
                f"{self.file.path}: column '{printable(name)}' does not hold numbers. "
                "To leave it out, use --exclude."
            )
        return values


def _ids(column: pa.Array) -> np.ndarray:
    """Convert a column to Python strings, with a blank for a null."""
    return np.array(["" if id is None else str(id) for id in as_objects(column)], object)


def _pandas_index(schema: pa.Schema, rows: int) -> tuple[list[str], dict[str, range]]:
    """List the columns of pandas' index, and the values of one that is only a named range."""
    names = [name for name in schema.names if name.startswith("__index_level_")]
    ranges: dict[str, range] = {}
    try:
        for level in json.loads(schema.metadata[b"pandas"])["index_columns"]:
            if isinstance(level, str):
                names += [level] if level in schema.names else []
            elif level["name"] is not None and str(level["name"]) not in schema.names:
                index = range(level["start"], level["stop"], level["step"])
                ranges |= {str(level["name"]): index} if len(index) == rows else {}
    except (KeyError, TypeError, ValueError):
        pass  # pandas did not write the file.
    return [*dict.fromkeys(names), *ranges], ranges


def _is_float(text: str) -> bool:
    """Say whether Python reads a text as a number."""
    try:
        float(text)
    except ValueError:
        return False
    return True
