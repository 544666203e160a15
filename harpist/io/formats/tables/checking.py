"""What any format does with a block's cells that are no numbers, or that a job refuses."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from harpist.errors import printable
from harpist.io.data.columns import Selection
from harpist.io.data.rows import Uncoded
from harpist.io.formats.parts import BadCells
from harpist.io.parsing.cells import Cells, CodedCells
from harpist.io.parsing.records import BadData


class RawBlock(NamedTuple):
    """Some rows as their format has them."""

    names: Sequence[str]
    cells: Callable[[Sequence[int]], Sequence[Cells | CodedCells]]  # Of some columns.
    line: Callable[[int, int], int]  # Of a row's cell in a column, counted within the block.
    advice: Callable[[str], str]  # For a cell that is no number.

    def rows(
        self, selection: Selection, values: np.ndarray, bad: np.ndarray, is_lenient: bool
    ) -> Uncoded:
        """Complete the selected numbers, or raise `BadData`. The flat positions `bad` are NaN."""
        rows = Uncoded(values, cells=self.cells(selection.texts) if selection.texts else ())
        columns, kept = [*selection.numbers], np.arange(len(rows))
        if is_lenient and selection.refuses == "missing":
            is_bad = np.column_stack([~np.isfinite(values), *(c.lengths == 0 for c in rows.cells)])
            bad, kept = np.flatnonzero(is_bad), np.flatnonzero(~is_bad.any(axis=1))
            rows.values, rows.cells = values[kept], [cells.take(kept) for cells in rows.cells]
            columns += selection.texts
        if refused := selection.first_refused(rows):
            raise self.fault(kept[refused[0]], refused[1], verb=f"{refused[2]}, not")
        if len(bad):
            row, position = divmod(int(bad[0]), len(columns))
            if not is_lenient:
                advice = self.advice(self.cell(row, columns[position]))
                why = f", which is not a number. {advice}; to leave the column out, use --exclude."
                why += " A learner takes a column of codes with --categories."
                raise self.fault(row, columns[position], why)
            rows.bad = BadCells(
                len(bad), values.shape[0] - len(kept), self.fault(row, columns[position])
            )
        if selection.id_column is not None:
            rows.names = np.array(self.cells([selection.id_column])[0].texts(), object)[kept]
        return rows

    def cell(self, row: int, column: int) -> str:
        """Spell one cell."""
        return self.cells([column])[0].take(np.array([row])).texts()[0]

    def fault(self, row: int, column: int, why: str = "", verb: str = "holds") -> BadData:
        """Make the error that shows a cell."""
        name, cell = printable(self.names[column]), printable(self.cell(row, column))
        return BadData(self.line(row, column), f"column '{name}' {verb} '{cell}'{why}")
