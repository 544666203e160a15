"""CSV and its relatives."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import filterfalse
from types import MappingProxyType

import numpy as np

from harpist.errors import UserError, listing
from harpist.io.data.columns import NumberedColumns, Selection, unique_names
from harpist.io.data.rows import Uncoded
from harpist.io.formats.parts import Part
from harpist.io.formats.tables.base import TableFile
from harpist.io.formats.tables.checking import RawBlock
from harpist.io.formats.text_part import TextLayout, TextPart
from harpist.io.options import TableOptions
from harpist.io.parsing.cells import CodedCells
from harpist.io.parsing.numbers import unit_of
from harpist.io.parsing.records import Records, even_rows
from harpist.io.sniffing.dialect import Dialect, detect
from harpist.io.sniffing.footer import Footer
from harpist.io.sniffing.head import Head
from harpist.io.sniffing.header import Rows, is_number
from harpist.io.sniffing.kinds import are_booleans, are_dates, are_row_labels, is_date
from harpist.io.sniffing.units import first_rows, learn

_MARKUP = re.compile(rb'\s*(\[\s*)?\{\s*"|\s*<(\?xml|!doctype|html)|%%MatrixMarket', re.IGNORECASE)
_PLAIN, _NUMBER = b"0123456789.+- \r", re.compile(r"-?[0-9]+\.?[0-9]*")
_TELLING_ROWS, _LONGEST_ROW = 5, 1 << 16


class DelimitedFile(TableFile):
    """A file of delimited text, whose dialect and column types come from its first rows."""

    format = "csv"
    dialect: Dialect
    _signs: Mapping[str, str] = MappingProxyType({})  # Like `units`, with "" for plain numbers.
    _layout: TextLayout
    _is_lenient = False
    _opening: tuple[bytes, str] | None = None  # If later files may go by this one.

    def __init__(self, head: Head, options: TableOptions, first: TableFile | None) -> None:
        super().__init__(head, options, first)
        head.require_text()
        if not options.format and _MARKUP.match(head.data, head.start):
            raise UserError(
                f"{head.file.path} looks like JSON, XML, HTML or Matrix Market, not a table. "
                "Save it as CSV or Parquet, or pass --format csv if it is one."
            )
        like = first if isinstance(first, DelimitedFile) else None
        if like and like._is_model_for(head):  # noqa: SLF001
            vars(self).update(vars(like), file=head.file, _opening=None)
            self.type_counts = np.zeros((2, like.dialect.width), np.int64)
            footer = like._layout.footer  # noqa: SLF001
        else:
            footer = self._detect(head, options, like)
        dialect, self.is_empty = self.dialect, not self.dialect.width
        rules = footer, dialect.check, dialect.notation
        self._layout = TextLayout.of(head, dialect.syntax, dialect.start, dialect.line + 1, *rules)

    def _detect(self, head: Head, options: TableOptions, like: "DelimitedFile | None") -> Footer:
        """Find the dialect and what the columns hold, and return how to tell a footer."""
        dialect, rows = detect(head, options, like.dialect if like else None)
        self._signs = like._signs if like else {}  # noqa: SLF001
        self.dialect, self.has_names = dialect, dialect.names is not None
        self.names = unique_names(dialect.names or ()) or NumberedColumns(dialect.width)
        self.description = head.describe(str(dialect))
        self._sample_columns([row for row in rows if len(row) >= dialect.width])
        self._is_lenient = options.bad_values == "missing"
        is_sure = len(rows) >= _TELLING_ROWS and np.all(self.type_counts.min(axis=0) == 0)  # type: ignore[union-attr]
        if is_sure and not dialect.syntax.comment and dialect.syntax.separator not in ("", " "):
            self._opening = head.data[: dialect.start], head.describe("")
        return Footer.of(dialect.syntax, dialect.width, rows, options.skip_footer)

    def _is_model_for(self, head: Head) -> bool:
        """Say whether a later file is so like this one that detection could find nothing new.

        It must have the same bytes above its rows, and then no sign that may change a dialect.
        This makes a folder of many small files quick to open.
        """
        dialect = self.dialect
        if self._opening != (head.data[: dialect.start], head.describe("")):
            return False
        body, separator = head.data[dialect.start :], dialect.syntax.separator.encode()
        first_row = body[:_LONGEST_ROW].partition(b"\n")[0]
        if first_row.count(separator) != dialect.width - 1:
            return False
        if not (self.has_names and dialect.start) and first_row.translate(None, _PLAIN + separator):
            return False  # It may be a header.
        other_mark = b"." if dialect.notation.point == "," else b"," * (separator != b",")
        return len(body.translate(None, b'#\\"$%' + other_mark)) == len(body) and body.isascii()

    def _sample_columns(self, rows: Rows) -> None:
        """Find what each column holds, and describe what a user may not expect."""
        dialect, dates, booleans, signs = self.dialect, set(), set(), dict(self._signs)
        self.type_counts = np.zeros((2, dialect.width), np.int64)
        for column, cells in zip(range(dialect.width), zip(*rows, strict=False), strict=False):
            odd = {*filterfalse(_NUMBER.fullmatch, {*cells}), *dialect.notation.missing}
            gaps = {*filter(dialect.notation.is_missing, odd)}
            if not (given := [*filterfalse(gaps.__contains__, cells)]):
                continue
            texts, name = {*filterfalse(is_number, odd - gaps)}, self.names[column]
            numbers = len(given) - sum(map(texts.__contains__, given))
            self.type_counts[:, column] = numbers, len(given) - numbers
            if 2 * numbers < len(given):
                dates |= {name} if are_dates(given) else set()
            elif are_booleans(given):
                booleans.add(name)
            else:
                has_signs, plain = unit_of(" ".join(odd - gaps)), dialect.notation.plain
                neutral = 0, *dialect.notation.missing_numbers
                for cell in given:
                    sign = has_signs and unit_of(cell)
                    if signs.get(name) != sign and float(plain(cell) or 0) not in neutral:
                        learn(signs, name, sign)
        self.dates, self.booleans, self._signs = dates, booleans, signs
        self.units = {name: sign for name, sign in signs.items() if sign}
        if units := [f"{sign} in {name}" for name, sign in self.units.items()]:
            self.description += f", signs dropped from numbers ({listing(units)})"
        labels = [row[0] for row in rows if any(row)]
        if dialect.names and labels and are_row_labels(dialect.names[0], labels):
            self.row_labels = self.names[:1]
            self.description += f", row labels in {self.names[0]} (read only if a flag names it)"

    def parts(self, selection: Selection) -> list[Part[Uncoded]]:
        """Return the file as one part, which can be cut unless it is compressed or converted."""
        keeps_text = bool(selection.texts) or selection.id_column is not None
        return [TextPart(self._layout, partial(self._decode, selection), keeps_text)]

    def _decode(self, selection: Selection, records: Records) -> Uncoded:
        """Convert the selected fields, or raise `BadData` for a row or cell that is wrong."""
        firsts, ragged = even_rows(records, self.dialect.width)
        values, bad = self._numbers(selection.numbers, records, firsts)
        rows = self._raw(records, firsts).rows(selection, values, bad, self._is_lenient)
        if ragged:
            raise ragged
        return rows

    def _raw(self, records: Records, firsts: np.ndarray) -> RawBlock:
        """View the rows that start at these fields."""
        return RawBlock(
            self.names,
            partial(CodedCells.of_fields, records, firsts),
            lambda row, column: records.line_at(records.bounds[firsts[row] + column, 0]),
            self._advice,
        )

    def _numbers(
        self,
        columns: Sequence[int],
        records: Records,
        firsts: np.ndarray,
        seen: dict[str, str] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read some columns, or raise `BadData` if a sign clashes with those sampled, or `seen`."""
        values, bad, signs = self.dialect.notation.read_with_units(records, firsts, columns)
        if signs is None and not self.units and seen is None:
            return values, bad
        known = dict(self._signs) if seen is None else seen
        for place, name in enumerate(self.names[column] for column in columns):
            for row in first_rows(values[:, place], None if signs is None else signs[:, place]):
                [cell] = records.texts(firsts[[row]] + columns[place])
                if problem := learn(known, name, unit_of(cell)):
                    problem = f", and so {problem}, or leave it out with --exclude."
                    raise self._raw(records, firsts).fault(row, columns[place], problem)
        # Another worker may meet another sign that the sample lacks, so all rows must be compared.
        added = {name for name, sign in known.items() if sign != self._signs.get(name, "")}
        if added and seen is None:
            new, seen = [c for c in columns if self.names[c] in added], dict(self._signs)
            deque(self._layout.numbers(partial(self._numbers, new, seen=seen)), maxlen=0)
            self._signs = seen
        return values, bad

    def _advice(self, cell: str) -> str:
        """Say what to do about text in a numeric column."""
        if is_number(cell):
            point = self.dialect.notation.point
            return f"The file's decimal mark was taken to be '{point}'; set it with --decimal"
        if is_date(cell):
            return "It is a date, in a column of numbers"
        return (
            "If it stands for a missing value, pass it to --missing, or pass --bad-values missing"
            + "; if the first row names the columns, pass --header" * (not self.has_names)
        )
