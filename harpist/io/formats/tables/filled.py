"""Gives a file's rows the columns that it does not store: constants, and vectors' elements."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from harpist.errors import printable
from harpist.io.data.columns import Selection
from harpist.io.data.rows import Uncoded
from harpist.io.formats.parts import Extent, Packet, Part
from harpist.io.parsing.cells import Cells, CodedCells
from harpist.io.parsing.numbers import Notation
from harpist.io.parsing.records import BadData, Records, Syntax

Outcome = tuple[Uncoded | None, Extent]

_BRACKETS = str.maketrans("[]{},\r\n", " " * 7)


class Filling:
    """Completes a selection of a file's columns, of which the file must give those in `stored`.

    `constants` has the text of each column that the file lacks: a partition folder's, or a blank.
    `vectors` has the elements of each column of texts like `[0.1, 0.2]`.
    """

    def __init__(
        self,
        selection: Selection,
        constants: Mapping[int, str],
        vectors: Mapping[int, range],
        names: Sequence[str],
        notation: Notation,
    ) -> None:
        self._selection, self._names, self._notation = selection, names, notation
        chosen = {*selection.numbers, *selection.texts, selection.id_column}
        self._constants = constants
        self._vectors = {c: each for c, each in vectors.items() if not chosen.isdisjoint(each)}
        made = set(self._constants).union(*self._vectors.values())
        self._is_stored = np.array([column not in made for column in selection.numbers], bool)
        self.stored = replace(
            selection,
            numbers=[column for column in selection.numbers if column not in made],
            texts=[column for column in (*selection.texts, *self._vectors) if column not in made],
            id_column=None if selection.id_column in made else selection.id_column,
        )

    def fill(self, rows: Uncoded | None, extent: Extent) -> Outcome:
        """Complete a block of the stored columns, or report a cell that is not allowed."""
        try:
            return None if rows is None else self._filled(rows), extent
        except BadData as fault:
            return None, replace(extent, fault=fault)

    def _filled(self, rows: Uncoded) -> Uncoded:
        """Complete a block, or raise `BadData`."""
        selection, count = self._selection, len(rows)
        cells = dict(zip(self.stored.texts, rows.cells, strict=True))
        numbers: dict[int, np.ndarray] = {}
        for column, elements in self._vectors.items():
            texts = self._cells(column, cells, numbers, count).texts()
            matrix, wrong = written_vectors(texts, len(elements), self._notation)
            if wrong is not None:
                problem = (
                    f"holds '{printable(texts[wrong])}', not a vector of {len(elements):,} numbers"
                )
                raise BadData(wrong, f"column '{printable(self._names[column])}' {problem}")
            numbers |= zip(elements, matrix.T, strict=True)
        values = np.empty((count, len(selection.numbers)))
        values[:, self._is_stored], rows.values = rows.values, values
        for position in np.flatnonzero(~self._is_stored).tolist():
            column = selection.numbers[position]
            values[:, position] = numbers[column] if column in numbers else self._number(column)
        rows.cells = [self._cells(column, cells, numbers, count) for column in selection.texts]
        if selection.id_column not in (None, self.stored.id_column):
            ids = self._cells(selection.id_column, cells, numbers, count)
            rows.names = np.array(ids.texts(), object)
        if refused := selection.first_refused(rows):
            problem = f"{refused[2]}, but neither this file nor the name of its folder gives one"
            raise BadData(0, f"column '{printable(self._names[refused[1]])}' {problem}")
        return rows

    def _cells(
        self, column: int, stored: dict[int, Cells], elements: dict[int, np.ndarray], count: int
    ) -> Cells | CodedCells:
        """Give any column of a block as texts."""
        if column in self._constants:
            return CodedCells(Cells.of_texts([self._constants[column]]), np.zeros(count, np.int32))
        return stored.get(column) or Cells.of_numbers(elements[column])

    def _number(self, column: int) -> float:
        """Read a constant as a number."""
        text = self._constants[column]
        if plain := "nan" if self._notation.is_missing(text) else self._notation.plain(text):
            return float(plain)
        raise BadData(
            0,
            f"its folder gives column '{printable(self._names[column])}' the value "
            f"'{printable(text)}', which is not a number. See --missing and --exclude.",
        )


def vector_length(cells: Sequence[str], notation: Notation) -> int:
    """Count the elements of cells like `[0.1, 0.2]`, or return 0 unless all are such vectors."""
    length = len(cells[0].translate(_BRACKETS).split()) if cells and cells[0][0] in "[{" else 0
    return length if length > 1 and written_vectors(cells, length, notation)[1] is None else 0


def written_vectors(
    cells: Sequence[str], length: int, notation: Notation
) -> tuple[np.ndarray, int | None]:
    """Read vectors as JSON, NumPy or PostgreSQL writes them, and find the first bad cell."""
    matrix = np.full((len(cells), length), np.nan)
    given = np.flatnonzero([not notation.is_missing(cell) for cell in cells])
    texts = [cells[row].strip() for row in given.tolist()]
    is_wrong = np.array([text[0] + text[-1] not in ("[]", "{}") for text in texts], bool)
    # The 0 keeps an empty vector from being a blank line.
    lines = "".join(f"0 {text.translate(_BRACKETS)}\n" for text in texts)
    records = Records.of(lines.encode(), Syntax(" ", quote=""))
    if not (is_wrong := is_wrong | (records.widths != 1 + length)).any():
        values, bad = notation.read(records, records.firsts[:-1], range(1, 1 + length))
        matrix[given], is_wrong = values, np.isinf(values).any(axis=1)
        is_wrong[bad // length] = True
    return matrix, int(given[is_wrong.argmax()]) if is_wrong.any() else None


class FilledPart:
    """Stands in for a part, and completes its blocks."""

    def __init__(self, part: Part[Any], filling: Filling) -> None:
        self._part, self._filling = part, filling

    def __getattr__(self, name: str) -> object:
        return getattr(self._part, name)

    def read(self, start: int, stop: int, is_exact: bool) -> Outcome:
        """Read a range of the part, with all the selected columns."""
        return self._filling.fill(*self._part.read(start, stop, is_exact))

    def unpack(self, block: Packet) -> Outcome:
        """Decode a streamed block, with all the selected columns."""
        return self._filling.fill(*self._part.unpack(block))
