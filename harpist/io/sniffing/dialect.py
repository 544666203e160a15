"""Detects the separator, comments, decimal mark and header from the start of a file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from harpist.errors import UserError, counted
from harpist.io.options import DialectOptions
from harpist.io.parsing.numbers import MISSING, Notation
from harpist.io.parsing.records import LINE_END, MAX_RECORD_BYTES, PADDING, Records, Syntax, decoded
from harpist.io.sniffing.head import Head
from harpist.io.sniffing.header import Rows, find_header, is_number, table_width

MAX_COLUMNS = 1_000_000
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
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")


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

    def __str__(self) -> str:
        separator = self.syntax.separator
        name = {**_SEPARATORS, " ": "space"}.get(separator, repr(separator))
        facts = [
            f"{name}-separated" if separator else "one value a line",
            "a header" if self.names else "no header",
            "decimal commas" if self.notation.point == "," else "",
            f"{counted(self.titles, 'line')} skipped at the top" if self.titles else "",
        ]
        return ", ".join(filter(None, facts))


def detect(
    head: Head, options: DialectOptions, like: Dialect | None, wanted: Sequence[str] = ()
) -> tuple[Dialect, Rows]:
    """Detect a file's dialect, and return it with the first rows of data.

    `like` is that of the input's first file. A row with all the `wanted` names is the header.
    """
    head, start = _head_with_whole_rows(head, options)
    text, path = head.data[start:], head.file.path
    syntax = _syntax(text, head.is_whole, options, like)
    records = Records.of(text, syntax, head.is_whole)
    if not len(records) and records.end - PADDING < len(text):
        fault = records.unfinished()
        line = _count_lines(head.data[:start]) + fault.line + 1
        raise UserError(f"{path}, line {line:,}: {fault.problem}")
    if records.widths.max(initial=0) > MAX_COLUMNS:
        raise UserError(f"{path} has more columns than the limit of {MAX_COLUMNS:,}")

    def offset_of(row: int) -> int:
        """Of the row's line, in the head."""
        at = records.bounds[records.firsts[row], 0] if row < len(records) else records.end
        return min(start + int(at) - PADDING, len(head.data))

    rows = _first_rows(records, _SAMPLE_CELLS)
    missing = MISSING.union(options.missing or ())
    point = options.decimal or _decimal_mark(rows, syntax, like, path)
    top, has_header = find_header(
        rows, missing, options, like.names if like and like.names else wanted
    )
    names, body = (rows[top], rows[top + 1 :]) if has_header else (None, rows[top:])
    line = _count_lines(head.data[: offset_of(top)])
    if (
        top
        and body
        and not has_header
        and line == _count_lines(head.data[: offset_of(top - 1)]) + 1
    ):
        raise UserError(
            f"{path}, line {line:,}: has {counted(len(rows[top - 1]), 'column')}, but the rows "
            f"below have {table_width(None, body)}. If it is a title, pass --skip-lines {line}; "
            "otherwise mend it, or say how the file is written with --separator or --decimal."
        )
    if names is None and options.header is not False and syntax.separator not in ("", " "):
        names = _commented_header(head.data[start : offset_of(top)], syntax, body)
    width, first = table_width(names, body), offset_of(top + has_header)
    names = names and [name.strip() for name in names[:width]]
    notation = Notation(point, missing)
    return Dialect(
        syntax, notation, names, width, first, _count_lines(head.data[:first]), line
    ), body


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
        if len(Records.of(head.data[start:], syntax, is_whole=False)) >= _FEWEST_ROWS:
            return head, start
        head = Head.of(head.file, min(8 * len(head.data), MAX_RECORD_BYTES))


def _syntax(text: bytes, is_whole: bool, options: DialectOptions, like: Dialect | None) -> Syntax:
    """Decide the separator, and whether # starts a comment."""

    def rows_by(separator: str) -> Rows:
        records = Records.of(text, Syntax(separator, options.quote_sign, "#"), is_whole)
        if not len(records):  # Perhaps every row starts with a #.
            records = Records.of(text, Syntax(separator, options.quote_sign), is_whole)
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
    syntax = Syntax(separator, options.quote_sign)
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
    return replace(syntax, comment="#") if _COMMENT.search(text) and not any(is_data) else syntax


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
        if not rival or (numbers[" "] == 1 > rival and evenness[" "] >= evenness[best]):
            return " "
    return best


def _decimal_mark(rows: Rows, syntax: Syntax, like: Dialect | None, path: str) -> str:
    """Decide the decimal mark by the cells that only one mark explains: 1,5 but not 1,500."""
    cells = [cell for row in rows for cell in row]
    with_comma = [cell for cell in cells if "," in cell and is_number(cell)]
    doubtful = [cell for cell in with_comma if _THOUSANDS.fullmatch(cell)]
    commas = sum(Notation(".").plain(cell) is None for cell in with_comma)
    if not with_comma:
        is_open = like and not any(
            Notation(",").plain(cell) is None for cell in cells if "." in cell and is_number(cell)
        )
        return like.notation.point if like and is_open else "."
    points = sum(is_number(cell) and Notation(",").plain(cell) is None for cell in cells)
    if commas or points:
        return "," if commas > points else "."
    if like and like.syntax.separator == syntax.separator:
        return like.notation.point
    if syntax.separator != ",":
        raise UserError(
            f"{path}: {doubtful[0]} could have a decimal comma or grouped thousands. "
            "Pass --decimal , for the first or --decimal . for the second."
        )
    return "."


def _commented_header(above: bytes, syntax: Syntax, body: Rows) -> list[str] | None:
    """Find column names in a last comment like `# x,y`, which NumPy and many instruments write."""
    comments = _COMMENT.findall(above)
    if not syntax.comment or not comments or not body:
        return None
    names = decoded(comments[-1]).split(syntax.separator)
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


def _count_lines(text: bytes) -> int:
    """Count the line ends in a text."""
    return len(LINE_END.findall(text))
