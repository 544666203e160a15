"""Reads the typed columns of any `Format` as a table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import UserError, printable
from harpist.io.data import arrow
from harpist.io.data.buffers import (
    as_cells,
    as_coded_cells,
    as_matrix,
    element_names,
    may_be_vector,
)
from harpist.io.data.columns import Selection
from harpist.io.data.rows import Matrix, Uncoded
from harpist.io.formats.interface import Piece
from harpist.io.formats.parts import Extent, Part
from harpist.io.formats.sources import Source, SourcePart
from harpist.io.formats.tables.base import TableFile, without_marks
from harpist.io.formats.tables.checking import RawBlock
from harpist.io.parsing.cells import Cells, CodedCells
from harpist.io.parsing.numbers import MISSING, Notation
from harpist.io.parsing.records import BadData
from harpist.io.sniffing.units import first_rows, learn
from harpist.kernels.columns import TYPES, Columns

if TYPE_CHECKING:
    import pyarrow as pa

_SAMPLE_BYTES, _SAMPLE_ROWS = 1 << 20, 256


class TypedTable(TableFile):
    """A source's columns, and after them the elements of its vectors."""

    def __init__(self, source: Source) -> None:
        layout, options, stored = source.layout, source.options, source.names
        self.source, self.file, self.format = source, source.file, source.format
        self.description, self.has_names = layout.description, layout.has_names
        self.notation = Notation(options.decimal or ".", MISSING.union(options.missing or ()))
        self.names, self.row_labels, self.vectors = stored, layout.row_labels, {}
        types = dict(zip(stored, layout.schema.types, strict=False))
        self.declared = {name: kind for name in stored if (kind := arrow.kind_of(types[name]))}
        for name in (name for name in stored if may_be_vector(types[name])):
            if elements := self._elements_of(name):
                self.vectors[name], self.names = elements, [*self.names, *elements]
                self.declared |= dict.fromkeys(elements, "number")
        self.type_counts = np.zeros((2, len(self.names)), np.int64)

    def parts(self, selection: Selection) -> list[Part[Uncoded]]:
        """Return a part for each piece."""
        return [_Batches(self, piece, selection) for piece in self.source.pieces]

    def _elements_of(self, name: str) -> list[str]:
        """Name a vector's elements, by its first rows that are not all null."""
        for piece in self.source.pieces:
            for _, batch in self.source.batches(piece, [name], _SAMPLE_BYTES, _SAMPLE_ROWS):
                if batch[name].null_count < len(batch):
                    return element_names(name, batch[name], self.names)
        return []


class _Batches(SourcePart[Uncoded]):
    """The selected columns of a piece. The worker that streams them also converts them."""

    def __init__(self, table: TypedTable, piece: Piece | None, selection: Selection) -> None:
        super().__init__(table.source, piece)
        self._table, self._selection = table, selection
        self._is_lenient = table.source.options.bad_values == "missing"
        self._row_bytes = 8 * max(1, len(selection.numbers) + len(selection.texts))
        if piece:
            self.size = piece.rows * self._row_bytes
        if self._is_lenient and selection.refuses == "missing":
            self.rows = None  # Some may be dropped.

    def stream(self, size: int) -> Iterator[Uncoded]:
        table, source, selection = self._table, self._source, self._selection
        chosen = (*selection.numbers, *selection.texts, selection.id_column)
        wanted = {table.names[column] for column in chosen if column is not None}
        vectors = {name: each for name, each in table.vectors.items() if wanted.intersection(each)}
        row_bytes = max(self._row_bytes, 8 * sum(map(len, vectors.values())))
        self._signs: dict[str, str] = {}  # The units so far, of numbers that are strings.
        self._learn_signs()
        for first, batch in source.batches(
            self._piece, {*wanted, *vectors}, size, -(-size // row_bytes)
        ):
            try:
                yield self._convert(batch, vectors)
            except BadData as fault:
                raise UserError(self.located(fault, first + 1)) from None

    def unpack(self, block: Uncoded) -> tuple[Uncoded | None, Extent]:
        return block, Extent(
            len(block), len(block) + (block.bad.rows if block.bad else 0), bad=block.bad
        )

    def _learn_signs(self) -> None:
        """Take the units from the file's first rows, which a later piece must agree with."""
        table, source = self._table, self._source
        names = {table.names[column] for column in self._selection.numbers} - {*table.declared}
        if names and self._piece and self._piece.first:
            _, batch = next(source.batches(source.pieces[0], names, _SAMPLE_BYTES, _SAMPLE_ROWS))
            with suppress(BadData):  # The first piece reports it.
                for name in names:
                    self._numbers(name, batch[name])

    def _convert(self, batch: pa.RecordBatch, vectors: Mapping[str, Sequence[str]]) -> Uncoded:
        """Convert a batch, or raise `BadData` for a cell in it."""
        selection, names, elements = self._selection, self._table.names, dict[str, np.ndarray]()
        for name, each in vectors.items():
            elements |= zip(each, as_matrix(batch[name], name, len(each)).T, strict=True)

        def cells(columns: Sequence[int]) -> list[Cells | CodedCells]:
            return [
                Cells.of_numbers(elements[name])
                if name in elements
                else as_coded_cells(batch[name])
                for name in (names[column] for column in columns)
            ]

        columns, bad = [], [np.empty(0, np.intp)]
        for position, name in enumerate(names[column] for column in selection.numbers):
            if name in elements:
                columns.append(without_marks(elements[name], self._table.notation))
            else:
                numbers, wrong = self._numbers(name, batch[name])
                columns.append(numbers)
                bad += [wrong * len(selection.numbers) + position] if len(wrong) else []
        advice = "See --missing, --bad-values and --decimal"
        raw = RawBlock(names, cells, lambda row, _: row, lambda _: advice)
        values: Matrix = Columns(columns, len(batch))
        values = values if selection.in_place else np.asarray(values)
        return raw.rows(selection, values, np.sort(np.concatenate(bad)), self._is_lenient)

    def _numbers(self, name: str, column: pa.Array) -> tuple[pa.Array | np.ndarray, np.ndarray]:
        """Read a column's numbers, with NaN for its other cells, and list the bad ones' rows."""
        notation, units, bad = self._table.notation, None, np.empty(0, np.intp)
        is_plain = str(column.type) in TYPES and not notation.missing_numbers
        if is_plain and name in self._table.declared:
            return column, bad
        is_typed = arrow.is_numeric(column.type)
        if is_typed:
            values = without_marks(arrow.as_numbers(column), notation, column.type == "float32")
        else:
            records = as_cells(column).as_records()
            values, bad, units = notation.read_with_units(records, np.arange(len(column)), [0])
            values, units = values[:, 0], None if units is None else units[:, 0]
        if not (is_typed and name in self._table.declared):
            if self._table.declared.get(name) == "number":  # Its first batch had no signs.
                self._signs.setdefault(name, "")
            for row in first_rows(values, units):
                if problem := learn(self._signs, name, "" if units is None else units[row]):
                    problem += ", or leave it out with --exclude."
                    raise BadData(row, f"column '{printable(name)}' {problem}")
        return values, bad
