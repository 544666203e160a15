"""What each column of a table holds, by the files' types or else by its first cells."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from harpist.io.data.columns import Kind, Selection
from harpist.io.data.names import Encoder
from harpist.io.data.rows import Rows, Uncoded
from harpist.io.formats.parts import Part
from harpist.io.formats.tables.base import kind_of_cells
from harpist.io.formats.tables.table_input import TableInput
from harpist.runtime.inputs.keeping import kept
from harpist.runtime.inputs.scan import Scan
from harpist.runtime.job.job import Job

_SAMPLE_CELLS, _FEWEST_ROWS, _MOST_ROWS = 20_000, 8, 2_000
_MOST_PARTS = 16  # From which the first rows are taken.
_BLOCK_BYTES = 1 << 17


class Kinds:
    """Tells the kinds of a table's columns. All workers must make the same calls."""

    def __init__(self, job: Job, table: TableInput) -> None:
        self._job, self._table, self._declared = job, table, table.declared()
        self._samples: dict[int, list[str]] = {}

    def __call__(self, among: Sequence[int], finds_blanks: bool = False) -> list[Kind]:
        """Judge some columns. One with a type is looked at only if it `finds_blanks`."""
        table, declared = self._table, self._declared
        numbers, texts = table.type_counts()
        unseen = (column for column in among if not numbers[column] + texts[column])
        samples = self.samples([c for c in unseen if finds_blanks or c not in declared])
        dates = {name for file in table.files for name in file.dates}
        booleans = {name for file in table.files for name in file.booleans}

        def kind(column: int) -> Kind:
            if column in declared and samples.get(column, True):
                return declared[column]
            if column in samples:
                return kind_of_cells(samples[column])
            if texts[column] > numbers[column]:
                return "date" if table.names[column] in dates else "text"
            return "boolean" if booleans and table.names[column] in booleans else "number"

        return [*map(kind, among)]

    def samples(self, columns: Sequence[int]) -> dict[int, list[str]]:
        """Spell the first cells of some columns that are not missing. A blank column has none."""
        if new := [column for column in dict.fromkeys(columns) if column not in self._samples]:
            dataset, way = self._table.kept_as
            self._samples |= kept(self._job, dataset, (way, *new), partial(self._sampled, new))
        return {column: self._samples[column] for column in columns}

    def _sampled(self, columns: list[int]) -> dict[int, list[str]]:
        """Sample the first rows, and search the whole input for columns that are blank there."""
        most = min(_MOST_ROWS, max(_FEWEST_ROWS, _SAMPLE_CELLS // len(columns)))
        found = first_cells(self._table, columns, most)
        blank = [column for column in columns if not found[column]]
        return found | (self._searched(blank, most) if blank else {})

    def _searched(self, columns: list[int], most: int) -> dict[int, list[str]]:
        """Find each column's first cells that are not missing, by a pass over the whole input."""
        mine: list[list[tuple[int, int, str]]] = [[] for _ in columns]  # A part, a row and a cell.
        for part, first, rows in Scan(self._job, self._table.parts(Selection((), texts=columns))):
            assert isinstance(rows, Uncoded)
            for found, cells in zip(mine, rows.cells, strict=True):
                if cells.lengths.any() and (len(found) < most or (part, first) < found[-1]):
                    codes, texts = (encoder := Encoder()).encode(cells, 0), encoder.cells().texts()
                    is_missing = np.array([*map(self._table.notation.is_missing, texts)])
                    given = np.flatnonzero(~is_missing[codes])[:most].tolist()
                    more = [(part, first + row, texts[codes[row]]) for row in given]
                    found[:] = sorted(found + more)[:most]
        everyones = zip(*self._job.allgather(mine), strict=True)
        firsts = ([cell for *_, cell in sorted(chain(*shares))[:most]] for shares in everyones)
        return dict(zip(columns, firsts, strict=True))


def first_cells(table: TableInput, columns: list[int], rows: int) -> dict[int, list[str]]:
    """Spell the cells that are not missing in so many first rows, on this worker alone."""
    found: dict[int, list[str]] = {column: [] for column in columns}
    parts = table.parts(Selection((), texts=columns))[:_MOST_PARTS] if columns else []
    for block in chain.from_iterable(map(_first_blocks, parts)):
        assert isinstance(block, Uncoded)
        for column, cells in zip(columns, block.cells, strict=True):
            texts = cells.take(np.arange(min(rows, len(block)))).texts()
            found[column] += [text for text in texts if not table.notation.is_missing(text)]
        if (rows := rows - len(block)) <= 0:
            break
    return found


def _first_blocks(part: Part[Rows]) -> Iterator[Rows]:
    """Read a part from its start, on this worker alone. A fault is left for a pass to report."""
    if part.span is None:
        for packet in part.stream(_BLOCK_BYTES):
            if (rows := part.unpack(packet)[0]) is None:
                return
            yield rows
        return
    start, stop = part.span
    while start < stop:
        rows, extent = part.read(start, min(stop, start + _BLOCK_BYTES), True)
        if rows is None:
            return
        yield rows
        start = extent.end
