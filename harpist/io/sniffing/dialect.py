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
from harpist.io.sniffing.decimal_mark import decimal_mark
from harpist.io.sniffing.head import Head
from harpist.io.sniffing.header import Rows, find_header, is_number, lacks_row_names, table_width
from harpist.io.sniffing.headings import two_row_header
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
    titles: int  # Lines passed over above the table.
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
    syntax = _syntax(text, head.is_whole, options, like)
    if options.separator is None and len(wanted) == 1 and _starts_with_only(text, wanted[0]):
        syntax = replace(syntax, separator="")
    records = Records.of(text, syntax, head.is_whole)
    if not len(records) and records.end - PADDING < len(text):
        fault = records.unfinished()
        line = count_lines(head.data[:start]) + fault.line + 1
        raise UserError(f"{path}, line {line:,}: {fault.problem}")
    if records.widths.max(initial=0) > MAX_COLUMNS:
        raise UserError(f"{path} has more columns than the limit of {MAX_COLUMNS:,}")

    def offset_of(row: int) -> int:
        """Of the row's line, in the head."""
        at = records.bounds[records.firsts[row], 0] if row < len(records) else records.end
        return min(start + int(at) - PADDING, len(head.data))

    rows = _first_rows(records, _SAMPLE_CELLS)
    missing = MISSING.union(options.missing or ())
    known = like.names if like and like.names else wanted
    try:
        top, has_header = find_header(rows, missing | NOT_AVAILABLE, options, known, prose)
        usual = like.notation.point if like else None
        point = options.decimal or decimal_mark(rows[top:], syntax.separator, usual)
    except UserError as doubt:
        raise UserError(f"{path}: {doubt}") from None

    def line_of(row: int) -> int:
        """Count the lines above a row."""
        return count_lines(head.data[: offset_of(row)])

    def is_r_header(row: int) -> bool:
        is_quoted = all(head.data[offset_of(r) :][:1] == b'"' for r in (row, row + 1))
        return options.header is not False and lacks_row_names(
            rows[row], rows[row + 1 :], is_quoted
        )

    follows_a_row = 0 < top < len(rows) and line_of(top) == line_of(top - 1) + 1
    could_be_data = not has_header or (options.header and any(map(is_number, rows[top])))
    if follows_a_row and could_be_data and is_r_header(top - 1):
        top, has_header = top - 1, True
    names, body = (rows[top], rows[top + 1 :]) if has_header else (None, rows[top:])
    if names and is_r_header(top):
        names = ["", *names]
    last, heading = top, ""  # The header's last row, and what a second one gave.
    if names and body and prose is None:
        try:
            both = two_row_header(
                [names, *body], missing | NOT_AVAILABLE, options, line_of(top + 1) + 1
            )
        except UserError as doubt:
            raise UserError(f"{path}: {doubt}") from None
        if both:
            (names, heading), body, last = both, body[1:], top + 1
    if follows_a_row and not has_header:
        line = line_of(top)
        raise UserError(
            f"{path}, line {line:,}: has {counted(len(rows[top - 1]), 'column')}, but the rows "
            f"below have {table_width(None, body)}. If it is a title, pass --skip-lines {line}; "
            "otherwise mend it, or say how the file is written with --separator or --decimal."
        )
    width, first = table_width(names, body), offset_of(last + has_header)
    check = RowCheck.of(width, body, _fewest_swallowed(text, syntax, options))
    if names is None and options.header is not False and syntax.separator not in ("", " "):
        names = _commented_header(head.data[start:first], syntax, body)
        is_wanted = names and {*map(name_key, wanted)} & {*map(name_key, names)}
        names = names if check.numeric or is_wanted else None
    above = head.data[head.start : offset_of(top)]
    if syntax.comment and syntax.separator != " " and 0 not in check.numeric:
        # The first column holds text, which may well start with a #.
        syntax, check = replace(syntax, comment=""), replace(check, has_comments=True)
        if names is None:
            first = _first_hash_row(head.data, start, first, syntax, check)
            above = head.data[head.start : first]
        elif has_header:
            first = _end_of_line(head.data, start + int(records.spans()[1][last]) - PADDING)
    names = names and [name.strip() for name in names[:width]]
    title = printable(b"".join(above.strip().splitlines()[:1]).decode())
    notation, line = Notation(point, missing), count_lines(head.data[:first])
    dialect = Dialect(
        syntax, notation, names, width, first, line, count_lines(above), title, check, heading
    )
    return dialect, body


def _starts_with_only(text: bytes, name: str) -> bool:
    """Say whether the first line is this column's name and nothing else."""
    line = text[: _end_of_line(text, 0)].decode()
    return not name.isdigit() and name_key(line.replace('"', "")) == name_key(name)


def _end_of_line(text: bytes, offset: int) -> int:
    """Find where the line after this offset starts."""
    line_end = LINE_END.search(text, offset)
    return line_end.end() if line_end else len(text)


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
    while True:
        ends = [
            0,
            *(m.end() for m in islice(LINE_END.finditer(head.data), options.skip_lines or 0)),
        ]
        start = (
            max(head.start, ends[-1]) if len(ends) > (options.skip_lines or 0) else len(head.data)
        )
        syntax = Syntax(options.separator_sign or ",", options.quote_sign, "#")
        if head.is_whole or len(head.data) >= MAX_RECORD_BYTES:
            return head, start
        records = Records.of(head.data[start:], syntax, is_whole=False)
        if not len(records) and records.skipped > _MOST_BLANK_LINES:
            raise UserError(
                f"{head.file.path} starts with more blank or comment lines than the limit of "
                f"{_MOST_BLANK_LINES:,}"
            )
        if len(records) >= _FEWEST_ROWS or records.skipped > _MOST_BLANK_LINES:
            return head, start
        head = head.resized(min(8 * len(head.data), MAX_RECORD_BYTES))


def _syntax(text: bytes, is_whole: bool, options: DialectOptions, like: Dialect | None) -> Syntax:
    """Decide the separator, and whether # starts a comment."""
    plain = Syntax("", options.quote_sign, has_escapes=_has_escapes(text, options))

    def rows_by(separator: str) -> Rows:
        records = Records.of(text, replace(plain, separator=separator, comment="#"), is_whole)
        if not len(records):  # Perhaps every row starts with a #.
            records = Records.of(text, replace(plain, separator=separator), is_whole)
        return _first_rows(records, _SEPARATOR_CELLS, most=200)

    separator = options.separator_sign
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
    width = _usual_width(rows_by(separator))[0]
    comments = [
        Records.of(b"#" + line, syntax).row(0)
        for line in _COMMENT.findall(text)[:200]
        if b'"' not in line
    ]
    is_data = (
        row[0] in MISSING or (row[0] != "#" and len(row) == width and any(map(is_number, row[1:])))
        for row in comments
    )
    has_comments = b"#" in text and _COMMENT.search(text) and not any(is_data)
    return replace(syntax, comment="#") if has_comments else syntax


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
    for sign in (
        sign for sign in evenness if sign not in ", " and evenness[sign] >= evenness.get(",", 2)
    ):
        if all(is_number(cell) for row in tables[sign][1:] for cell in row if "," in cell):
            signs = [other for other in signs if other != ","]  # All commas lie inside numbers.
    best = max(signs, key=lambda sign: evenness[sign] + numbers[sign], default="")
    # Spaces also occur inside text, so they must do clearly better than a real separator.
    if numbers.get(" ") and evenness[" "] > 0.5:
        rival = numbers.get(best, 0)
        is_as_even = evenness[" "] >= evenness.get(best, 0)
        is_prose = numbers[" "] < 0.5 and not is_as_even
        if not (rival or is_prose) or (numbers[" "] == 1 > rival and is_as_even):
            return " "
    return best


def _commented_header(above: bytes, syntax: Syntax, body: Rows) -> list[str] | None:
    """Find column names in a last comment like `# x,y`, which NumPy and many instruments write."""
    comments = _COMMENT.findall(above)
    if not syntax.comment or not comments or not body:
        return None
    names = comments[-1].decode().split(syntax.separator)
    return names if len(names) == table_width(None, body) else None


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
