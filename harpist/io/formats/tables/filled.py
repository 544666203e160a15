"""Gives a file's rows the columns that it does not store: constants, and vectors' elements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from harpist.errors import UserError, printable
from harpist.io.data.columns import Selection
from harpist.io.data.rows import Rows, Uncoded
from harpist.io.formats.parts import Extent, Packet, Part
from harpist.io.parsing.cells import Cells
from harpist.io.parsing.numbers import Notation
from harpist.io.parsing.records import BadData, Records, Syntax

Outcome = tuple[Uncoded | None, Extent]
Fill = Callable[[Uncoded, Extent], Outcome]

_BRACKETS = str.maketrans("[]{},\r\n", " " * 7)


class Filling:
    """The selected columns that have one value in all of a file's rows.

    `constants` has those values by column: a partition folder's, or a blank if the file lacks the
    column. `stored` is the rest of the selection, which the file must give.
    """

    def __init__(
        self,
        selection: Selection,
        constants: Mapping[int, str],
        names: Sequence[str],
        notation: Notation,
    ) -> None:
        self._selection, self._constants, self._names = selection, constants, names
        self.stored = replace(
            selection,
            numbers=[column for column in selection.numbers if column not in constants],
            texts=[column for column in selection.texts if column not in constants],
            id_column=None if selection.id_column in constants else selection.id_column,
        )
        self._is_stored = np.array([c not in constants for c in selection.numbers], bool)
        self._row, self._problem = np.full(len(selection.numbers), np.nan), ""
        for position, column in enumerate(selection.numbers):
            if column in constants:
                self._row[position] = self._number(column, notation)

    def fill(self, rows: Uncoded, extent: Extent) -> Outcome:
        """Add the constants to a block of the stored columns, or report one that is not allowed."""
        selection, stored_cells = self._selection, iter(rows.cells)
        values = np.tile(self._row, (len(rows), 1))
        values[:, self._is_stored] = rows.values
        rows.values = values
        rows.cells = [
            _repeated(self._constants[c], len(rows)) if c in self._constants else next(stored_cells)
            for c in selection.texts
        ]
        if selection.id_column is not None and selection.id_column in self._constants:
            rows.names = np.full(len(rows), self._constants[selection.id_column], object)
        problem = self._problem
        if refused := selection.first_refused(rows):
            problem = f"column '{printable(self._names[refused[1]])}' {refused[2]}"
            problem += ", but neither this file nor the name of its folder gives one"
        if problem and len(rows):
            return None, replace(extent, fault=BadData(0, problem))
        return rows, extent

    def _number(self, column: int, notation: Notation) -> float:
        """Read a constant, and remember if it is not a number."""
        text = self._constants[column]
        if notation.is_missing(text):
            return np.nan
        plain = notation.plain(text)
        if plain is None:
            self._problem = (
                f"its folder gives column '{printable(self._names[column])}' the value "
                f"'{printable(text)}', which is not a number. See --missing and --exclude."
            )
        return float(plain or "nan")


class Expansion:
    """The selected elements of vectors that are written as text, such as `[0.1, 0.2]`.

    `vectors` has the columns of each one's elements. `stored` selects the texts in their place.
    """

    def __init__(
        self,
        selection: Selection,
        vectors: Mapping[int, range],
        names: Sequence[str],
        notation: Notation,
    ) -> None:
        chosen = {*selection.numbers, *selection.texts}
        self._selection, self._names, self._notation = selection, names, notation
        self.vectors = {c: each for c, each in vectors.items() if not chosen.isdisjoint(each)}
        elements = {element for each in vectors.values() for element in each}
        if selection.id_column in elements:
            raise UserError("--id-column cannot be an element of a vector")
        self.stored = replace(
            selection,
            numbers=[column for column in selection.numbers if column not in elements],
            texts=[
                *(column for column in selection.texts if column not in elements),
                *self.vectors,
            ],
        )

    def fill(self, rows: Uncoded, extent: Extent) -> Outcome:
        """Put the elements among a block's columns, or report a cell that is no such vector."""
        numbers = dict(zip(self.stored.numbers, rows.values.T, strict=True))
        cells = dict(zip(self.stored.texts, rows.cells, strict=True))
        for column, elements in self.vectors.items():
            texts = cells[column].texts()
            matrix, wrong = written_vectors(texts, len(elements), self._notation)
            if wrong is not None:
                name, cell = printable(self._names[column]), printable(texts[wrong])
                problem = (
                    f"column '{name}' holds '{cell}', not a vector of {len(elements):,} numbers"
                )
                return None, replace(extent, fault=BadData(wrong, problem))
            numbers |= zip(elements, matrix.T, strict=True)
        rows.cells = [cells.get(c) or Cells.of_numbers(numbers[c]) for c in self._selection.texts]
        columns = [numbers[column] for column in self._selection.numbers]
        rows.values = np.column_stack([np.empty((len(rows), 0)), *columns])
        return rows, extent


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
    texts = [cells[row].strip() for row in given]
    is_wrong = np.array([text[0] + text[-1] not in ("[]", "{}") for text in texts], bool)
    # The 0 keeps an empty vector from being a blank line.
    lines = "".join(f"0 {text.translate(_BRACKETS)}\n" for text in texts)
    records = Records.of(lines.encode(), Syntax(" ", quote=""))
    if not (is_wrong := is_wrong | (records.widths != 1 + length)).any():
        values, bad = notation.read(records, records.firsts[:-1], range(1, 1 + length))
        matrix[given], is_wrong = values, np.isinf(values).any(axis=1)
        is_wrong[bad // length] = True
    return matrix, int(given[is_wrong.argmax()]) if is_wrong.any() else None


def filled(parts: Sequence[Part[Rows]], fill: Fill) -> list[Part[Rows]]:
    """Wrap some parts, so that `fill` completes each of their blocks."""
    return [cast(Part[Rows], _FilledPart(part, fill)) for part in parts]


class _FilledPart:
    """Stands in for a part."""

    def __init__(self, part: Part[Any], fill: Fill) -> None:
        self._part, self._fill = part, fill

    def __getattr__(self, name: str) -> object:
        return getattr(self._part, name)

    def read(self, start: int, stop: int, is_exact: bool) -> Outcome:
        rows, extent = self._part.read(start, stop, is_exact)
        return (rows, extent) if rows is None else self._fill(rows, extent)

    def unpack(self, block: Packet) -> Outcome:
        rows, extent = self._part.unpack(block)
        return (rows, extent) if rows is None else self._fill(rows, extent)


def _repeated(text: str, count: int) -> Cells:
    """Make a column that holds one text in every row."""
    one = Cells.of_texts([text])
    return Cells(one.data, np.repeat(one.bounds, count, axis=0))
