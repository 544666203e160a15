"""Sparse matrices seen as tables of `row, column, value`, which is how ratings are read."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harpist.io.data.columns import Selection
from harpist.io.data.rows import Rows, Uncoded
from harpist.io.formats.parts import Part, RowPart
from harpist.io.formats.tables.base import TableFile, select_columns
from harpist.io.formats.tables.delimited import DelimitedFile
from harpist.io.formats.text_part import TextLayout
from harpist.io.options import TableOptions
from harpist.io.parsing.numbers import Notation
from harpist.io.sniffing.dialect import Dialect
from harpist.io.sniffing.head import Head
from harpist.io.sniffing.matrix_market import SYNTAX, MatrixHeader

_NAMES = ["row", "column", "value"]


class MatrixMarketFile(DelimitedFile):
    """A Matrix Market file, read as space-separated text below its line of sizes."""

    description, has_names = "Matrix Market", True

    def __init__(self, head: Head, options: TableOptions, first: TableFile | None) -> None:
        header = MatrixHeader.of(head)
        self.file, self.names = head.file, _NAMES[: header.width]
        self.dialect = Dialect(SYNTAX, Notation(), None, header.width, header.start, header.lines)
        layout = TextLayout.of(head, SYNTAX, header.start, header.lines + 1)
        self._layout = replace(layout, stated_rows=header.entries)


class SparseEntries(TableFile):
    """A sparse table seen as a table of its entries, whose rows and columns count from 0."""

    format, names, has_names = "npz", _NAMES, True

    def __init__(self, matrix: TableFile) -> None:
        self.file, self.description, self._matrix = matrix.file, matrix.description, matrix

    def parts(self, selection: Selection) -> list[Part[Uncoded]]:
        """Wrap each of the sparse table's parts."""
        return [_EntriesPart(part, selection) for part in self._matrix.parts(selection)]


class _EntriesPart(RowPart):
    """The entries of one part of a sparse table."""

    unit = "entry"

    def __init__(self, matrix: Part[Rows], selection: Selection) -> None:
        super().__init__(matrix.file, selection, _NAMES)
        self._matrix, self.size = matrix, matrix.size

    def stream(self, size: int) -> Iterator[Uncoded]:
        first = 0
        for rows in self._matrix.stream(size):
            entries = rows.values.tocoo()
            triples = np.stack([entries.row + first, entries.col, entries.data], axis=1)
            yield select_columns(triples, self._selection)
            first += len(rows)
