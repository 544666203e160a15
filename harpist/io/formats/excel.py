"""Excel workbooks: finds the table among a sheet's titles, footnotes and totals."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from harpist.errors import UserError, counted, listing, printable
from harpist.io.data.arrow import as_column, spell
from harpist.io.data.columns import NumberedColumns, unique_names
from harpist.io.formats.interface import Format, Layout
from harpist.io.formats.workbooks import OLD_MAGIC, Sheet, Shown, read_sheet
from harpist.io.options import DialectOptions
from harpist.io.parsing.numbers import MISSING, NOT_AVAILABLE, Notation, unit_of
from harpist.io.parsing.records import Syntax
from harpist.io.sniffing import totals
from harpist.io.sniffing.footer import Footer
from harpist.io.sniffing.header import Rows, find_header, two_row_header
from harpist.io.sniffing.kinds import are_row_labels
from harpist.io.storage.file import File

_TELLING_ROWS = 300  # At each end of a sheet.


class Excel(Format):
    """One sheet of a workbook."""

    description = "an Excel workbook"

    def recognises(self, file: File, head: bytes) -> bool:
        """Go by the first bytes and the name. Other spreadsheets are refused."""
        name = file.name.lower()
        if head.startswith(OLD_MAGIC):
            return name.endswith((".xls", ".xlsx", ".xlsm"))
        if not head.startswith(b"PK\x03\x04"):
            return False
        if name.endswith((".ods", ".xlsb", ".numbers")):
            raise UserError(
                f"{file.path} is a spreadsheet that Harpist cannot read. Save it as .xlsx or CSV."
            )
        return name.endswith((".xlsx", ".xlsm")) or b"xl/work" in head

    def survey(self, file: File, options: DialectOptions) -> Layout:
        """Read the sheet, and find its table."""
        return _table_of(file, options)[0]

    def read(
        self, file: File, options: DialectOptions, columns: Sequence[str] | None
    ) -> Iterator[pa.Table]:
        """Give the whole table at once."""
        yield _table_of(file, options)[1]


def _table_of(file: File, options: DialectOptions) -> tuple[Layout, pa.Table]:
    """Find a workbook's table, which this process keeps for the next passes."""
    missing = (*(options.missing or ()),)
    dialect = replace(DialectOptions.like(options), missing=missing)  # type: ignore[arg-type]
    prose = hasattr(options, "text_column") and (options.text_column or "text")
    return _found(file, file.revision, dialect, prose or None)


@functools.lru_cache(4)
def _found(
    file: File, revision: str, options: DialectOptions, prose: str | None
) -> tuple[Layout, pa.Table]:
    """Read a table. `prose` is a column of documents, and the revision only a key of the cache."""
    sheet = read_sheet(file, options.sheet)
    grid = _Grid(sheet, options)
    names, first = grid.header(prose)
    rows = grid.body(first)
    columns = [*map(grid.column, zip(*map(grid.cells, rows), strict=True))]
    table = pa.table(columns, names=[*(names or NumberedColumns(len(columns)))][: len(columns)])
    labels = [row[0] for row in grid.texts(rows[:_TELLING_ROWS])]
    has_labels = names and rows and are_row_labels(names[0], labels)
    description = f"an Excel workbook, the sheet '{printable(sheet.name)}'"
    if hidden := sheet.passed_over:
        description += f" and not {counted(len(hidden), 'hidden sheet')} ({listing(hidden, 1)})"
    facts = [description, "a header" if names else "no header", *dict.fromkeys(grid.facts)]
    if has_labels:
        facts.append("row labels in the first column (read only if a flag names it)")
    if any(max(top + 1, first) < stop for top, stop, _ in sheet.merged):
        facts.append("merged cells filled down")
    if formulas := sheet.uncalculated:
        shown = f"{counted(len(formulas), 'formula')} with no stored result"
        facts.append(f"{shown}, first in {formulas[0]} (to calculate, open and save it)")
    skipped = np.setdiff1d(np.arange(rows[-1] if rows else 0), rows)
    return Layout(
        ", ".join(facts),
        table.schema,
        has_names=bool(names),
        row_labels=unique_names(table.column_names)[: bool(has_labels)],
        gaps=(skipped - np.arange(len(skipped))).tolist(),
        note=grid.note,
    ), table


class _Grid:
    """The columns of a sheet that its table uses. It collects what the user must be told."""

    def __init__(self, sheet: Sheet, options: DialectOptions) -> None:
        self._sheet, self._options = sheet, options
        self.notation = Notation(options.decimal or ".", MISSING.union(options.missing or ()))
        self.facts, self.note = list[str](), ""
        self._filled = [
            n for n, row in enumerate(sheet.rows) if row and n >= (options.skip_lines or 0)
        ]
        # A title may stand in a column that the table does not use.
        rows = [sheet.rows[n] for n in self._filled]
        top = next((n for n, row in enumerate(rows) if len(row) - row.count(None) > 1), 0)
        columns = enumerate(zip_longest(*rows[top:]))
        self._columns = [column for column, cells in columns if cells.count(None) < len(cells)]

    def cells(self, row: int) -> list[Any]:
        """Give a row's values."""
        cells = self._sheet.rows[row]
        return [cells[column] if column < len(cells) else None for column in self._columns]

    def texts(self, rows: Iterable[int]) -> Rows:
        """Spell some rows."""
        return [[spell(c.value if type(c) is Shown else c) for c in self.cells(n)] for n in rows]

    def header(self, prose: str | None) -> tuple[list[str] | None, int]:
        """Find the columns' names, if they have any, and the sheet's first row below those."""
        places, missing = self._filled[:_TELLING_ROWS], self.notation.missing | NOT_AVAILABLE
        rows, position = self.texts(places), int(prose) - 1 if prose and prose.isdecimal() else 0
        known = ([prose], position) if prose else ([], None)
        top, has_header = find_header(rows, missing, self._options, *known)
        if top == len(rows):
            return None, len(self._sheet.rows)
        names, first = (rows[top], places[top] + 1) if has_header else (None, places[top])
        # Where names repeat, what seemed a title may tell them apart.
        has_repeats = has_header and len({*rows[top]}) < len(rows[top])
        follows_groups = places[top - 1] == places[top] - 1 and sum(map(bool, rows[top - 1])) > 1
        upper = top - (has_repeats and follows_groups)
        line = places[min(upper + 1, len(rows) - 1)] + 1
        if both := two_row_header(rows[upper:], missing, self._options, line):
            names, top, first = both[0], upper, line
            self.facts.append(both[1])
        if titles := [row for row in self._sheet.rows[: places[top]] if row]:
            title = printable(spell(next(cell for cell in titles[0] if cell is not None)))
            self.facts.append(f"{counted(places[top], 'row')} skipped at the top (from '{title}')")
        return names, first

    def body(self, first: int) -> list[int]:
        """List the sheet's rows from `first` on that are data: no footnotes, and no totals."""
        rows, options = [row for row in self._filled if row >= first], self._options
        if not rows:
            return rows
        # A footnote is told by how it reads as a line.
        tail = range(rows[-_TELLING_ROWS - (options.skip_footer or 0) :][0], rows[-1] + 1)
        texts = ([" ".join(cell.split()) for cell in row] for row in self.texts(tail))
        text = "".join("\t".join(row) + "\n" for row in texts).encode()
        syntax, sample = Syntax("\t", quote=""), self.texts(rows[:_TELLING_ROWS])
        footer = Footer.of(syntax, len(self._columns), sample, options.skip_footer)
        kept, self.note = footer.split(text)
        stop = tail.start + text.count(b"\n", 0, kept)
        footnotes, rows = sum(row >= stop for row in rows), [row for row in rows if row < stop]
        if declared := self._sheet.totals.intersection(rows):
            self.facts.append(f"without its table's totals in row {min(declared) + 1:,}")
            return [row for row in rows if row not in declared]

        def numbers(columns: list[int]) -> Iterator[np.ndarray]:
            for start in range(0, len(rows) - 1, _TELLING_ROWS):
                some = self.texts(rows[start : min(start + _TELLING_ROWS, len(rows) - 1)])
                yield np.array([[plain(row[c]) or "nan" for c in columns] for row in some], float)

        plain = Notation().plain
        *near, last = self.texts(rows[-12:]) or [[]]
        if totals.is_total(last, near, numbers, Notation(), options.skip_footer, footnotes):
            self.note = ". ".join(filter(None, [self.note, totals.note(last)]))
            return rows[:-1]
        return rows

    def column(self, cells: Sequence[Any]) -> pa.Array:
        """Convert a column, with per cents that were typed as text on the scale of those shown.

        Several currencies are spelled out, so that the column is refused if it is read as numbers.
        """
        plain, point = self.notation.plain, self.notation.point
        if not (signs := {cell.sign for cell in cells if type(cell) is Shown}):
            return as_column(cells, point)
        written = {c: n for c in cells if type(c) is str and unit_of(c) and (n := plain(c))}
        if len(signs.union(map(unit_of, written))) > 1:
            texts = {
                c: spell(c.value).replace(".", point) + c.sign for c in cells if type(c) is Shown
            }
            return as_column([texts.get(cell, cell) for cell in cells], point)
        scale = 100 if signs == {"%"} else 1
        if written and scale > 1:
            self.facts.append(
                f"per cents like {min(written)} divided by 100, as those beside them are"
            )
        numbers = {cell: float(Decimal(number) / scale) for cell, number in written.items()}
        return as_column([c.value if type(c) is Shown else numbers.get(c, c) for c in cells], point)
