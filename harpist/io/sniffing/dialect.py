"""Detects the separator, comments, decimal mark and header from the start of a file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise

import numpy as np

from harpist.errors import UserError, counted, printable
from harpist.io.data.columns import name_key
from harpist.io.options import DialectOptions
from harpist.io.parsing.numbers import MISSING, NOT_AVAILABLE, Notation
from harpist.io.parsing.records import (
    LINE_END,
    MAX_RECORD_BYTES,
    PADDING,
    Records,
    Syntax,
    count_lines,
)
from harpist.io.sniffing import header
from harpist.io.sniffing.decimal_mark import decimal_mark
from harpist.io.sniffing.head import Head
from harpist.io.sniffing.header import Rows, is_number
from harpist.io.sniffing.row_check import RowCheck

MAX_COLUMNS = 1_000_000
_MOST_BLANK_LINES = 500_000  # Above a table.
_SEPARATORS = {
    "\x01": "Ctrl-A",
    "\t": "tab",
    ",": "comma",
    ";": "semicolon",
    "|": "pipe",
    "::": "double-colon",
}
_SAMPLE_CELLS, _SEPARATOR_CELLS, _FEWEST_ROWS = 20_000, 1_000, 4
_COMMENT = re.compile(rb"(?:^|(?<=[\r\n]))[ \t]*#([^\r\n]*)")
# A field in quotes, by each way of escaping them. The group matches if it ends where it should.
_DOUBLED, _ESCAPED = (
    re.compile(rb'(?<![^,;\t|\x01\r\n])"(?:%s)*+("(?![^,;\t|\x01\r\n]))?' % inner, re.DOTALL)
    for inner in (rb'[^"]++|""', rb'[^"\\]++|\\.')
)


@dataclass(frozen=True)
class Dialect:
    """How one file of delimited text is written, and where its rows start."""

    syntax: Syntax
    notation: Notation
    names: list[str] | None  # None without a header.
    width: int
    start: int  # The offset of the first row of data,
    line: int  # and how many lines lie before it.
    titles: int = 0  # Lines passed over above the table.
    title: str = ""  # The first of them that is not blank.
    check: RowCheck = field(default_factory=RowCheck)
    heading: str = ""  # What was made of a second header row.

    def __str__(self) -> str:
        separator = self.syntax.separator
        name = {**_SEPARATORS, " ": "space"}.get(separator, repr(separator))
        title = f" (from '{self.title}')" if self.title else ""
        facts = [
            f"{name}-separated" if separator else "one value a line",
            "a header" if self.names else "no header",
            self.heading,
            "decimal commas" if self.notation.point == "," else "",
            "backslashes before quotes" if self.syntax.has_escapes else "",
            f"{counted(self.titles, 'line')} skipped at the top{title}" if self.titles else "",
        ]
        return ", ".join(filter(None, facts))


def detect(
    head: Head,
    options: DialectOptions,
    like: Dialect | None,
    wanted: Sequence[str] = (),
    prose: int | None = None,
) -> tuple[Dialect, Rows]:
    """Detect a file's dialect, and return it with the first rows of data.

    `like` is that of the input's first file. A row with all the `wanted` names is the header.
    `prose` is the position of a column of documents, if that is known.
    """
    head, start = _head_with_whole_rows(head, options)
    text, path = head.data[start:], head.file.path
    syntax = _syntax(text, head.is_whole, options, like, wanted)
    records = Records.of(text, syntax, head.is_whole)
    if not len(records) and records.end - PADDING < len(text):
        fault = records.unfinished()
        line = count_lines(head.data[:start]) + fault.line + 1
        raise UserError(f"{path}, line {line:,}: {fault.problem}")
    if records.widths.max(initial=0) > MAX_COLUMNS:
        raise UserError(f"{path} has more columns than the limit of {MAX_COLUMNS:,}")
    rows, missing = _first_rows(records, _SAMPLE_CELLS), MISSING.union(options.missing or ())
    # Where each row starts in the head, and then where the last one ends.
    offsets = np.append(records.spans()[0], records.end) + start - PADDING

    def line_of(row: int) -> int:
        """Count the lines above a row."""
        return count_lines(head.data[: offsets[row]])

    def is_r_header(row: int) -> bool:
        is_quoted = all(head.data.startswith(b'"', offset) for offset in offsets[row : row + 2])
        below = rows[row + 1 :]
        return options.header is not False and header.lacks_row_names(rows[row], below, is_quoted)

    try:
        known, blanks = like.names if like and like.names else wanted, missing | NOT_AVAILABLE
        top, has_header = header.find_header(rows, blanks, options, known, prose)
        usual = like.notation.point if like else None
        point = options.decimal or decimal_mark(rows[top:], syntax.separator, usual)
        follows_a_row = 0 < top < len(rows) and line_of(top) == line_of(top - 1) + 1
        could_be_data = not has_header or (options.header and any(map(is_number, rows[top])))
        if follows_a_row and could_be_data and is_r_header(top - 1):
            top, has_header = top - 1, True
        below, heading = top + has_header, ""  # The first row of data, and what two headers gave.
        names = [""] * is_r_header(top) + rows[top] if has_header else None
        if names and prose is None:
            table, second_line = [names, *rows[below:]], line_of(below) + 1
            if both := header.two_row_header(table, blanks, options, second_line):
                (names, heading), below = both, below + 1
    except UserError as doubt:
        raise UserError(f"{path}: {doubt}") from None
    width = header.table_width(names, body := rows[below:])
    if follows_a_row and not has_header:
        raise UserError(
            f"{path}, line {line_of(top):,}: has {counted(len(rows[top - 1]), 'column')}, but the "
            f"rows below have {width}. If it is a title, pass --skip-lines {line_of(top)}; "
            "otherwise mend it, or say how the file is written with --separator or --decimal."
        )
    first, above = min(int(offsets[below]), len(head.data)), head.data[head.start : offsets[top]]
    check = RowCheck.of(width, body, _fewest_swallowed(text, syntax, options))
    if names is None and options.header is not False and syntax.separator not in ("", " "):
        names = _commented_header(head.data[start:first], syntax, width)
        is_wanted = names and {*map(name_key, wanted)} & {*map(name_key, names)}
        names = names if check.numeric or is_wanted else None
    if syntax.comment and syntax.separator != " " and 0 not in check.numeric:
        # The first column holds text, which may well start with a #.
        syntax, check = replace(syntax, comment=""), replace(check, has_comments=True)
        if names is None:
            first = _first_hash_row(head.data, start, first, syntax, check)
            above = head.data[head.start : first]
        elif has_header:
            first = _after_lines(head.data, start + int(records.spans()[1][below - 1]) - PADDING, 1)
    names = names and [name.strip() for name in names[:width]]
    title = printable(b"".join(above.strip().splitlines()[:1]).decode())
    told = count_lines(head.data[:first]), count_lines(above), title
    return Dialect(
        syntax, Notation(point, missing), names, width, first, *told, check, heading
    ), body


def _after_lines(text: bytes, offset: int, lines: int) -> int:
    """Find the offset after so many more line ends, or else that of the text's end."""
    ends = [offset, *(end.end() for end in islice(LINE_END.finditer(text, offset), lines))]
    return ends[-1] if len(ends) > lines else len(text)


def _first_hash_row(text: bytes, start: int, first: int, syntax: Syntax, check: RowCheck) -> int:
    """Move the start of a table without a header up, over any rows that start with a #."""
    for line in reversed(text[start:first].splitlines(keepends=True)):
        records = Records.of(line, syntax)
        if line.startswith(b"# ") or len(records) != 1 or check.is_comment(records.row(0)):
            break
        first -= len(line)
    return first


def _fewest_swallowed(text: bytes, syntax: Syntax, options: DialectOptions) -> int:
    """Decide how many lines like rows make a quoted field suspect, or return 0 to trust all."""
    if options.quote != syntax.quote or not syntax.separator:
        return 0
    # Where quotes are in regular use, two such lines are more likely to be chance.
    return 3 if text.count(syntax.quote.encode()) > 20 and syntax.separator != "\t" else 2


def _has_escapes(text: bytes, options: DialectOptions) -> bool:
    """Say whether more quoted fields end where they should if a backslash escapes a quote."""
    if options.quote != '"' or b'\\"' not in text:
        return options.quote == "backslash"
    return _ESCAPED.findall(text).count(b"") < _DOUBLED.findall(text).count(b"")


def _head_with_whole_rows(head: Head, options: DialectOptions) -> tuple[Head, int]:
    """Read on until the head has a few whole rows. Also returns where its table may start."""
    syntax = Syntax(options.separator_sign or ",", options.quote_sign, "#")
    while True:
        start = _after_lines(head.data, head.start, options.skip_lines or 0)
        if head.is_whole or len(head.data) >= MAX_RECORD_BYTES:
            return head, start
        records = Records.of(head.data[start:], syntax, is_whole=False)
        if not len(records) and records.skipped > _MOST_BLANK_LINES:
            problem = f"more blank or comment lines than the limit of {_MOST_BLANK_LINES:,}"
            raise UserError(f"{head.file.path} starts with {problem}")
        if len(records) >= _FEWEST_ROWS or records.skipped > _MOST_BLANK_LINES:
            return head, start
        head = head.resized(min(8 * len(head.data), MAX_RECORD_BYTES))


def _syntax(
    text: bytes,
    is_whole: bool,
    options: DialectOptions,
    like: Dialect | None,
    wanted: Sequence[str],
) -> Syntax:
    """Decide the separator, and whether # starts a comment."""
    plain = Syntax("", options.quote_sign, has_escapes=_has_escapes(text, options))

    def rows_by(separator: str) -> Rows:
        records = Records.of(text, replace(plain, separator=separator, comment="#"), is_whole)
        if not len(records):  # Perhaps every row starts with a #.
            records = Records.of(text, replace(plain, separator=separator), is_whole)
        return _first_rows(records, _SEPARATOR_CELLS, most=200)

    separator = options.separator_sign
    if separator is None and len(wanted) == 1 and not wanted[0].isdigit():
        line = text[: _after_lines(text, 0, 1)].decode().replace('"', "")
        separator = "" if name_key(line) == name_key(wanted[0]) else None  # It is the only column.
    if separator is None and like:
        widths = {len(row) for row in rows_by(like.syntax.separator)[-1:]}
        if like.syntax.separator and widths <= {like.width, like.width + 1}:
            separator = like.syntax.separator
    if separator is None:
        signs = [sign for sign in (*_SEPARATORS, " ") if sign == " " or sign.encode() in text]
        if options.decimal == "," and all(is_number(row[0]) for row in rows_by("")[1:]):
            signs = []
        separator = _best_separator({sign: rows_by(sign) for sign in signs})

    # A line that starts with # is a comment, unless it looks like a row: "#1,4.5" or "#N/A".
    syntax = replace(plain, separator=separator)
    if b"#" not in text or not (lines := _COMMENT.findall(text)[:200]):
        return syntax
    width = _usual_width(rows_by(separator))[0]
    unquoted = (b"#" + line for line in lines if b'"' not in line)
    for first, *rest in (Records.of(line, syntax).row(0) for line in unquoted):
        is_row = first != "#" and len(rest) + 1 == width and any(map(is_number, rest))
        if is_row or first in MISSING:
            return syntax
    return replace(syntax, comment="#")


def _best_separator(tables: dict[str, Rows]) -> str:
    """Pick the separator that gives rows of one width and the most numbers; on a tie, the first."""
    evenness, numbers = {}, {}
    for sign, rows in tables.items():
        width, share = _usual_width(rows)
        if width > 1:
            cells = [cell for row in rows[len(rows) > 1 :] for cell in row[:200] if cell]
            evenness[sign] = share
            numbers[sign] = sum(map(is_number, cells)) / max(1, len(cells))
    signs = [sign for sign in evenness if sign != " "]
    rivals = [sign for sign in signs if sign != "," and evenness[sign] >= evenness.get(",", 2)]
    if any(all(is_number(c) for row in tables[s][1:] for c in row if "," in c) for s in rivals):
        signs.remove(",")  # All commas lie inside numbers.
    best = max(signs, key=lambda sign: evenness[sign] + numbers[sign], default="")
    # Spaces also occur inside text, so they must do clearly better than a real separator.
    if numbers.get(" ") and evenness[" "] > 0.5:
        rival = numbers.get(best, 0)
        is_as_even = evenness[" "] >= evenness.get(best, 0)
        is_prose = numbers[" "] < 0.5 and not is_as_even
        if not (rival or is_prose) or (numbers[" "] == 1 > rival and is_as_even):
            return " "
    return best


def _commented_header(above: bytes, syntax: Syntax, width: int) -> list[str] | None:
    """Find column names in a last comment like `# x,y`, which NumPy and many instruments write."""
    comments = _COMMENT.findall(above) if syntax.comment else []
    names = comments[-1].decode().split(syntax.separator) if comments else []
    return names if names and len(names) == width else None


def _first_rows(records: Records, cells: int, most: int = 2_000) -> Rows:
    """Decode the first rows, up to about so many `cells` and at `most` so many rows."""
    count = max(int(np.searchsorted(records.firsts, cells)), _FEWEST_ROWS)
    firsts = records.firsts[: min(count, most) + 1].tolist()
    texts = records.texts(np.arange(firsts[-1]))
    return [texts[first:stop] for first, stop in pairwise(firsts)]


def _usual_width(rows: Rows) -> tuple[int, float]:
    """Return the commonest width, the wider on a tie, and the share of rows that have it."""
    counts = Counter(map(len, rows))
    width = max(counts, key=lambda width: (counts[width], width), default=0)
    return width, counts[width] / max(1, len(rows))
