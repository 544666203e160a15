"""Gives a file's rows the columns that the file does not store."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from harpist.errors import printable
from harpist.io.data.columns import Selection
from harpist.io.data.rows import Uncoded
from harpist.io.formats.parts import Extent, Packet, Part
from harpist.io.parsing.cells import Cells
from harpist.io.parsing.numbers import Notation
from harpist.io.parsing.records import BadData

Outcome = tuple[Uncoded | None, Extent]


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

    def fill(self, rows: Uncoded | None, extent: Extent) -> Outcome:
        """Add the constants to a block of the stored columns, or report one that is not allowed."""
        if rows is None:
            return rows, extent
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


class FilledPart:
    """Stands in for a part, and fills in its blocks."""

    def __init__(self, part: Part[Uncoded], filling: Filling) -> None:
        self._part, self._filling = part, filling

    def __getattr__(self, name: str) -> object:
        return getattr(self._part, name)

    def read(self, start: int, stop: int, is_exact: bool) -> Outcome:
        """Read a range of the part, with all the selected columns."""
        return self._filling.fill(*self._part.read(start, stop, is_exact))

    def unpack(self, block: Packet) -> Outcome:
        """Decode a streamed block, with all the selected columns."""
        return self._filling.fill(*self._part.unpack(block))


def _repeated(text: str, count: int) -> Cells:
    """Make a column that holds one text in every row."""
    one = Cells.of_texts([text])
    return Cells(one.data, np.repeat(one.bounds, count, axis=0))
