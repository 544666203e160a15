"""Tells the empty rows and the footnotes at the end of a file from its last rows of data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from harpist.errors import counted, printable
from harpist.io.parsing.numbers import MISSING
from harpist.io.parsing.records import LINE_END, Records, Syntax
from harpist.io.sniffing.header import is_number, shape_of

_MOST_LINES, _LONGEST_LINE = 200, 1 << 14
_WORD = re.compile(r"[^\W\d]{3}")
_MARKER = re.compile(
    r"[*\u2020\u2021\u00a9(\[#]|(foot)?notes?\b|(data )?sources?\b|copyright\b|(last )?updated\b|"
    r"(generated|exported|downloaded|printed)\b|end of (data|file|report)|\d+ (rows?|records?)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Footer:
    """What is known of a table's rows, by which to tell them from the footnotes below it.

    Without a width, it finds only empty rows. A doubtful line stays, and so is data or an error.
    """

    syntax: Syntax
    width: int = 0
    numeric: tuple[int, ...] = ()  # Columns.
    first_cells: frozenset[str] = frozenset()  # Of the sampled rows.
    lines: int | None = None  # By --skip-footer.
    prose: int | None = None  # The column of documents. A whole row that has one is data.

    @staticmethod
    def of(syntax: Syntax, width: int, rows: Sequence[list[str]], lines: int | None) -> "Footer":
        """Learn from the table's first rows. `lines` is the user's --skip-footer."""
        whole = [row for row in rows[:200] if len(row) >= width and any(row[width > 1 :])]
        columns = enumerate(islice(zip(*whole, strict=False), min(width, 200)))
        numeric = tuple(c for c, cells in columns if 2 * sum(map(is_number, cells)) > len(cells))
        firsts = frozenset(row[0] for row in whole if width > 1 and 0 not in numeric)
        return Footer(syntax, width if numeric or width > 1 else 0, numeric, firsts, lines)

    def split(
        self, text: bytes, end: int | None = None, encoding: str = "utf-8"
    ) -> tuple[int, str]:
        """Return the length of text[:end] without its footer, and a note on what was skipped."""
        kept = end = self._without_empty_rows(text, len(text) if end is None else end)
        skipped, seen = "", 0
        most = _MOST_LINES * bool(self.width) if self.lines is None else self.lines
        while end and seen < most:
            last = len(text[max(0, end - 2) : end].rstrip(b"\r\n")) + max(0, end - 2)
            earliest = max(0, last - _LONGEST_LINE)
            start = 1 + max(text.rfind(sign, earliest, last) for sign in (b"\n", b"\r"))
            line = text[start:last].decode(encoding, "backslashreplace")  # As for a first accent.
            end, seen = self._without_empty_rows(text, start), seen + 1
            verdict = True if self.lines else self._is_footnote(line, end < start)
            if verdict is None:
                break
            if verdict:
                shown = printable(line.strip(self.syntax.separator + " "))
                kept = end
                skipped = f"Skipped {counted(seen, 'line')} below the table, from '{shown}'"
        return kept, skipped

    def _is_footnote(self, line: str, follows_gap: bool) -> bool | None:
        """Return True for a footnote, None for data, and False if the lines above must decide."""
        if len(line) > _LONGEST_LINE:
            return None
        if self.syntax.comment and line.lstrip().startswith(self.syntax.comment):
            return False
        records = Records.of(line.encode(), self.syntax)
        if len(records) != 1 or line.count(self.syntax.quote or "\n") % 2:
            return None
        cells = records.row(0)
        opening = line.lstrip('" \t' + self.syntax.separator)
        numbers = sum(is_number(cells[column]) for column in self.numeric if column < len(cells))
        is_marked = bool(_MARKER.match(opening)) and not any(map(_MARKER.match, self.first_cells))
        is_whole = len(cells) >= self.width > 1
        if is_whole and (numbers if self.numeric else any(cells[1:])):
            return None
        if is_whole and self.prose is not None and cells[self.prose]:
            return None
        if cells[0] and self._starts_like_data(cells[0]):
            return None
        if not cells[0] and (numbers or not _WORD.search(opening)):
            return None
        words = opening.rstrip('" \t' + self.syntax.separator).split()
        if is_whole and not follows_gap and 0 not in self.numeric:
            # It may be a row whose other cells are blank, so the signs must be stronger.
            is_marked &= ":" in opening or opening[0] in "*\u2020\u2021\u00a9" or len(words) > 3
            is_prose = len(words) > 4 and self._is_sentence(words)
        else:
            is_prose = self._is_sentence(words) and not numbers
        is_apart = follows_gap or (0 in self.numeric and bool(_WORD.search(cells[0])))
        return is_marked or is_prose or (is_apart and not numbers and self.width > 1)

    def _is_sentence(self, words: list[str]) -> bool:
        """Say whether words read as a sentence, and not as a name like the rows' first cells."""
        longest = max((len(cell.split()) for cell in self.first_cells), default=0)
        if len(words) < max(3, longest + 2):
            return False
        small = sum(not word[0].isupper() for word in words)
        return not self.first_cells or (not words[0][0].islower() and 2 * small > len(words))

    def _starts_like_data(self, cell: str) -> bool:
        """Say whether a line's first cell looks like that of a row, even one cut short."""
        shape, known = shape_of(cell), map(shape_of, self.first_cells)
        return is_number(cell) or cell in MISSING or any(each.startswith(shape) for each in known)

    def _without_empty_rows(self, text: bytes, end: int) -> int:
        """Return the length of text[:end] without the last rows that hold only separators."""
        filler = b" \t\r\n\x1a" + self.syntax.separator.encode()
        tail = max(0, end - 256)
        last = tail + len(text[tail:end].rstrip(filler))
        if last == tail:
            last = len(text[:end].rstrip(filler))
        line_end = LINE_END.search(text, last, end)
        return (line_end.end() if line_end else end) if last else 0
