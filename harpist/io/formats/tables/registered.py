"""Reads a file in a registered format as a table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import printable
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
from harpist.io.data.columns import NumberedColumns, Selection
from harpist.io.data.rows import Uncoded
from harpist.io.formats.parts import BadCells, Extent, Part, RowPart
from harpist.io.formats.registered import RegisteredFile
from harpist.io.formats.tables.base import TableFile
from harpist.io.parsing.cells import Cells
from harpist.io.parsing.numbers import MISSING, Notation
from harpist.io.parsing.records import BadData
from harpist.io.sniffing.head import Head

if TYPE_CHECKING:
    import pyarrow as pa


class RegisteredTable(TableFile):
    """A table whose columns and their types come from a registered format's first rows."""

    format = "registered"

    def __init__(self, source: RegisteredFile) -> None:
        self.source, self.file, self.description = source, source.file, source.description
        options = source.options
        self.notation = Notation(options.decimal or ".", MISSING.union(options.missing or ()))
        if (sample := source.sample()) is None:
            return
        self.names = self.stored_names = sample.schema.names
        self.description = source.layout
        self.has_names = NumberedColumns(len(self.names)) != self.names
        self.vectors = {}
        for name in (field.name for field in sample.schema if may_be_vector(field.type)):
            if elements := element_names(name, sample[name], self.names):
                self.vectors[name], self.names = elements, [*self.names, *elements]
        kinds = [
            *map(kind_of, sample.schema.types),
            *["number"] * (len(self.names) - sample.num_columns),
        ]
        self.declared = {n: kind for n, kind in zip(self.names, kinds, strict=True) if kind}
        self.type_counts = np.zeros((2, len(self.names)), np.int64)

    @staticmethod
    def recognises(head: Head) -> bool:
        """Return False, because `RegisteredFile.find` asks the format itself."""
        return False

    @property
    def is_empty(self) -> bool:
        """Whether the format gave no rows."""
        return not self.names

    def parts(self, selection: Selection) -> list[Part[Uncoded]]:
        """Return the whole file as one part, which is streamed."""
        return [_Batches(self, selection)]


class _Batches(RowPart):
    """The rows of a registered format. The worker that streams them also converts them."""

    def __init__(self, table: RegisteredTable, selection: Selection) -> None:
        super().__init__(table.file, selection, table.names)
        self._source, self._notation, self.size = table.source, table.notation, 3 * table.file.size
        self._stored_names, self._vectors = table.stored_names, table.vectors

    def stream(self, size: int) -> Iterator[Uncoded]:
        selection, first = self._selection, 0
        columns = (*selection.numbers, *selection.texts, selection.id_column)
        wanted = {self._names[column] for column in columns if column is not None}
        vectors = [name for name, each in self._vectors.items() if not wanted.isdisjoint(each)]
        for batch in self._source.batches(size, self._stored_names, wanted.union(vectors)):
            try:
                rows = self._convert(self._with_elements(batch, vectors) if vectors else batch)
            except BadData as fault:
                raise self._source.error(first + fault.line, fault.problem) from None
            except BadRow as fault:
                raise self._source.error(first + fault.row, fault.problem) from None
            yield rows
            first += len(batch)

    def unpack(self, block: Uncoded) -> tuple[Uncoded | None, Extent]:
        dropped = block.bad.rows if block.bad else 0
        return block, Extent(len(block), lines=len(block) + dropped, bad=block.bad)

    def _with_elements(self, batch: pa.RecordBatch, vectors: list[str]) -> pa.RecordBatch:
        """Add a column for each element of some vector columns."""
        import pyarrow as pa

        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name in vectors:
            matrix = as_matrix(batch[name], printable(name), len(self._vectors[name]))
            columns |= zip(self._vectors[name], matrix.T, strict=True)
        return pa.record_batch(columns)

    def _convert(self, batch: pa.RecordBatch) -> Uncoded:
        """Convert the selected columns, or raise `BadData` for a cell that is not allowed."""
        selection = self._selection
        values = np.empty((len(batch), len(selection.numbers)))
        is_bad = np.zeros(values.shape, bool)
        for position, column in enumerate(selection.numbers):
            cells = batch[self._names[column]]
            values[:, position], is_bad[:, position] = read_numbers(cells, self._notation)

        kept, bad = np.arange(len(batch)), None
        is_lenient = self._source.options.bad_values == "missing"
        if is_lenient and selection.refuses == "missing":
            is_bad = ~np.isfinite(values)
            kept = np.flatnonzero(~is_bad.any(axis=1))
        if is_bad.any():
            fault = self._first_bad(batch, is_bad)
            if not is_lenient:
                raise BadData(
                    fault.line,
                    f"{fault.problem}, which is not a number. See --missing, --bad-values and "
                    "--decimal; to leave the column out, use --exclude.",
                )
            bad = BadCells(int(is_bad.sum()), len(batch) - len(kept), fault)

        texts = [self._texts(batch, column).take(kept) for column in selection.texts]
        rows = Uncoded(values[kept], cells=texts, bad=bad)
        if refused := selection.first_refused(rows):
            row, column, problem = refused
            raise BadData(int(kept[row]), f"column '{printable(self._names[column])}' {problem}")
        if selection.id_column is not None:
            rows.names = np.array(self._texts(batch, selection.id_column).texts(), object)[kept]
        return rows

    def _first_bad(self, batch: pa.RecordBatch, is_bad: np.ndarray) -> BadData:
        """Describe the first of the marked cells."""
        row, position = divmod(int(is_bad.argmax()), is_bad.shape[1])
        name = self._names[self._selection.numbers[position]]
        cell = batch[name][row].as_py()
        shown = "" if cell is None else printable(str(cell))
        return BadData(row, f"column '{printable(name)}' holds '{shown}'")

    def _texts(self, batch: pa.RecordBatch, column: int) -> Cells:
        """Convert one column to texts, or raise `BadData` if its type has no spelling."""
        import pyarrow as pa

        cells = batch[self._names[column]]
        try:
            return Cells.of_arrow(spelled(cells))
        except pa.ArrowException:
            problem = f"column '{printable(self._names[column])}' holds {cells.type}, not text"
            raise BadData(int(_is_valid(cells).argmax()), problem) from None


def read_numbers(column: pa.Array, notation: Notation) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's numbers, with NaN for the other cells, and which of those are bad."""
    is_bad = np.zeros(len(column), bool)
    if is_numeric(column.type):
        values = as_numbers(column)
        return np.where(np.isin(values, notation.missing_numbers), np.nan, values), is_bad
    values, bad = notation.read(
        Cells.of_arrow(spelled(column)).as_records(), np.arange(len(column))
    )
    is_bad[bad] = True
    return values[:, 0], is_bad


def _is_valid(column: pa.Array) -> np.ndarray:
    """Mark the cells that are not null."""
    return as_numbers(column.is_valid()) > 0
