"""Checks a block's records against what the first rows showed a row to look like."""

import re
from dataclasses import dataclass, replace

import numpy as np

from harpist.io.parsing.numbers import MISSING, NOT_AVAILABLE
from harpist.io.parsing.records import Records
from harpist.io.sniffing.header import Rows, is_number, numeric_columns, shape_of

_MOST_SHAPES, _MOST_COLUMNS = 30, 200
_BLANKS = MISSING | NOT_AVAILABLE


@dataclass(frozen=True)
class RowCheck:
    """Finds the comments among rows that may start with #, and the rows that a quote swallowed."""

    width: int = 0
    numeric: tuple[int, ...] = ()  # Columns.
    shapes: tuple[tuple[int, frozenset[str]], ...] = ()  # Of the columns of labels or ids.
    has_comments: bool = False  # Whether a line with a # is skipped unless it looks like a row.
    fewest_swallowed: int = 0  # So many lines in one record are suspect. 0 trusts all quotes.

    @staticmethod
    def of(width: int, rows: Rows, fewest_swallowed: int) -> "RowCheck":
        """Learn from the table's first rows."""
        whole = [row[: min(width, _MOST_COLUMNS)] for row in rows[:200] if len(row) >= width]
        numeric = tuple(numeric_columns(whole[:20], _BLANKS))
        columns = () if numeric else zip(*whole, strict=True)  # Numbers are the better sign.
        found = [frozenset(map(shape_of, cells)) for cells in columns]
        most = min(_MOST_SHAPES, (len(whole) + 1) // 2)
        shapes = tuple((c, known) for c, known in enumerate(found) if len(known) <= most)
        return RowCheck(width, numeric, shapes, fewest_swallowed=fewest_swallowed)

    def is_comment(self, cells: list[str]) -> bool:
        """Say whether a line that starts with # has the wrong width, or text for all numbers."""
        if len(cells) < self.width or any(cells[self.width :]):
            return True
        numbers = [cells[column] for column in self.numeric]
        return bool(numbers) and not any(is_number(cell) or cell in _BLANKS for cell in numbers)

    def rows(self, records: Records) -> Records:
        """Return the records without comments, or raise `BadData` if a quote swallowed rows."""
        if self.fewest_swallowed and records.lines > len(records) + records.skipped:
            self._refuse_swallowed_rows(records)
        return self._without_comments(records) if self.has_comments else records

    def _without_comments(self, records: Records) -> Records:
        """Drop the comments, and count them as skipped."""
        starts, stops = records.spans()
        is_kept = np.ones(len(records), bool)
        for row in np.flatnonzero(np.isin(records.data[starts], list(b"# \t"))).tolist():
            if re.match(rb"[ \t]*#", records.data.data[starts[row] : stops[row]]):
                is_kept[row] = not self.is_comment(records.row(row))
        if is_kept.all():
            return records
        return replace(
            records,
            bounds=records.bounds[np.repeat(is_kept, records.widths)],
            firsts=np.cumsum([0, *records.widths[is_kept]], dtype=np.int32),
            skipped=records.skipped + int((~is_kept).sum()),
        )

    def _refuse_swallowed_rows(self, records: Records) -> None:
        """Raise for a record of several lines, each of which would be a row without the quotes."""
        (starts, stops), text = records.spans(), records.data[records.start : records.end]
        ends = records.start + np.flatnonzero((text == ord("\n")) | (text == ord("\r")))
        separator = records.syntax.separator
        for row in np.flatnonzero(ends.searchsorted(starts) < ends.searchsorted(stops)).tolist():
            lines = [*filter(None, records.data[starts[row] : stops[row]].tobytes().splitlines())]
            if len(lines) >= self.fewest_swallowed and all(
                self._is_row(line.decode(), separator) for line in lines
            ):
                raise records.fault(
                    records.firsts[row],
                    f"a quote joins {len(lines):,} lines into one row, but each looks like a row "
                    "of its own. If they are, pass --quote none; if not, pass --quote double.",
                )

    def _is_row(self, line: str, separator: str) -> bool:
        """Say whether a line has the table's width, and cells like those of its other rows."""
        cells = line.split(None if separator == " " else separator)
        if len(cells) != self.width:
            return False
        cells = [cell.strip(' "') for cell in cells]
        if numbers := [cells[column] for column in self.numeric if cells[column] not in _BLANKS]:
            return all(map(is_number, numbers))
        is_familiar = any(shape_of(cells[column]) in known for column, known in self.shapes)
        return is_familiar or separator in ("\t", "\x01")  # Text seldom holds these.
