"""A block of delimited text, split into records and fields."""

import re
from dataclasses import dataclass

import numpy as np

from harpist.errors import counted, printable
from harpist.io.parsing import tokenizer

PADDING = tokenizer.STRIDE  # Kernels may read this far before and after the text.
MAX_RECORD_BYTES = 64 << 20
LINE_END = re.compile(rb"\r\n?|\n")
_ESCAPE = re.compile(rb'\\([\\"])')


class BadData(Exception):
    """An error in the data, `line` lines into a block. `Scan` works out the line in the file."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(line, problem)
        self.line, self.problem = line, problem


@dataclass(frozen=True)
class Syntax:
    """The special characters of delimited text. An empty string means that there is none.

    A space as the separator means any run of spaces and tabs.
    """

    separator: str = ","
    quote: str = '"'
    comment: str = ""
    has_escapes: bool = False  # Whether a quote within quotes has a backslash, as Spark writes it.

    @property
    def marks(self) -> np.ndarray:
        """The characters in the form that the tokenizer takes."""
        signs = (self.separator or "\0", self.quote or "\n", self.comment or "\n")
        flags = len(self.separator) > 1, self.has_escapes
        return np.array([*(ord(sign[0]) for sign in signs), *flags], np.uint8)


@dataclass(frozen=True)
class Records:
    """The rows and fields that were found in a buffer of text.

    Row r is fields firsts[r] to firsts[r + 1]. Field f is data[bounds[f, 0] : bounds[f, 1]].
    """

    data: np.ndarray
    syntax: Syntax
    bounds: np.ndarray
    firsts: np.ndarray
    start: int  # In `data`.
    end: int  # Of the last whole record.
    lines: int
    skipped: int  # Blank and comment lines.
    state: int  # The tokenizer's, where it stopped.
    is_ascii: bool = False  # If false, it may be all the same.

    @staticmethod
    def split(data: np.ndarray, syntax: Syntax, start: int, stop: int, end: int) -> "Records":
        """Find the records of a padded buffer that start in [start, stop) and end by `end`."""
        marks = syntax.marks
        room, is_ascii = tokenizer.survey(data, start, end, int(marks[0]))
        bounds, firsts = np.empty((room, 2), np.int32), np.empty(room + 1, np.int32)
        firsts[0] = 0
        rows, position, lines, skipped, state = tokenizer.split_records(
            data, start, stop, end, marks, bounds, firsts[1:]
        )
        bounds, firsts = bounds[: firsts[rows]], firsts[: rows + 1]
        found = position, lines, skipped, state, is_ascii
        return Records(data, syntax, bounds, firsts, start, *found)

    @staticmethod
    def of(text: bytes | memoryview, syntax: Syntax, is_whole: bool = True) -> "Records":
        """Split a text. Unless it `is_whole`, its last line counts only if it has ended."""
        data = padded(len(text))
        data[PADDING : PADDING + len(text)] = np.frombuffer(text, np.uint8)
        end = terminate(data, PADDING + len(text)) if is_whole else PADDING + len(text)
        return Records.split(data, syntax, PADDING, PADDING + len(text), end)

    def __len__(self) -> int:
        return len(self.firsts) - 1

    @property
    def widths(self) -> np.ndarray:
        """The number of fields in each row."""
        return np.diff(self.firsts)

    def texts(self, fields: np.ndarray) -> list[str]:
        """Decode some fields, without their quotes or the spaces around them."""
        return [field.decode() for field in self.raw_texts(fields)]

    def raw_texts(self, fields: np.ndarray) -> list[bytes]:
        """Return some fields as bytes, without their quotes or the spaces around them."""
        raw, quote = self.data.data, self.syntax.quote.encode()
        texts = [bytes(raw[a:b]).strip(b" \t") for a, b in self.bounds[fields].tolist()]
        has_escapes = self.syntax.has_escapes
        return [_unquoted(t, quote, has_escapes) if t[:1] == quote else t for t in texts]

    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the offsets in `data` at which each row starts, and those at which each stops."""
        return self.bounds[self.firsts[:-1], 0], self.bounds[self.firsts[1:] - 1, 1]

    def first_comment(self, sign: str) -> BadData | None:
        """Find the first line that starts with a comment's sign and lies in no row."""
        starts, stops = self.spans()
        pattern = re.compile(rb"(?<![^\r\n])[ \t]*(%s[^\r\n]*)" % re.escape(sign.encode()))
        for line in pattern.finditer(self.data.data[self.start : self.end]):
            offset = self.start + line.start(1)
            row = np.searchsorted(starts, offset, side="right") - 1
            if row < 0 or offset >= stops[row]:
                return BadData(self.line_at(offset), f"'{printable(line[1].decode())}'")
        return None

    def row(self, row: int) -> list[str]:
        """Decode the fields of one row."""
        return self.texts(np.arange(self.firsts[row], self.firsts[row + 1]))

    def line_at(self, offset: int) -> int:
        """Count the lines that end before this offset in `data`."""
        return count_lines(self.data[self.start : offset].tobytes())

    def fault(self, field: int, problem: str) -> BadData:
        """Make the error for a problem in a field."""
        return BadData(self.line_at(self.bounds[field, 0]), problem)

    def refuse(self, faults: dict[str, np.ndarray]) -> None:
        """Raise for the earliest field that has a problem. `faults` lists each problem's fields."""
        if found := [
            (f.min(), n, problem) for n, (problem, f) in enumerate(faults.items()) if len(f)
        ]:
            field, _, problem = min(found)
            raise self.fault(field, f"'{printable(self.texts(np.array([field]))[0])}' {problem}")

    def unfinished(self) -> BadData:
        """Make the error that says why the record after the last whole one does not end."""
        limit = f"{MAX_RECORD_BYTES >> 20} MiB"
        advice = (
            "Mend the row, or pass --quote none if quotes mean nothing in this file, "
            "or --quote backslash if a backslash escapes them."
        )
        problem = {
            tokenizer.QUOTED: f"a quote is not closed, within {limit} or by the end. {advice}",
            tokenizer.STRAY_QUOTE: f"a quote runs into the next lines and ends mid-field. {advice}",
        }.get(self.state, f"the line is longer than the limit of {limit}")
        return BadData(self.lines, problem)


def padded(size: int) -> np.ndarray:
    """Allocate a buffer for `size` bytes of text, a line end, and padding on both sides."""
    return np.empty(PADDING + size + 1 + PADDING, np.uint8)


def terminate(data: np.ndarray, end: int) -> int:
    """End the last line of a padded buffer if the file does not. Returns the new end."""
    if end == PADDING or data[end - 1] == ord("\n"):
        return end
    data[end] = ord("\n")
    return end + 1


def count_lines(text: bytes) -> int:
    """Count the line ends in a text."""
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def _unquoted(field: bytes, quote: bytes, has_escapes: bool) -> bytes:
    """Remove the quotes around a field, and the escapes or the doubling of those inside it."""
    if quote and len(field) > 1 and field[:1] == field[-1:] == quote:
        inner = field[1:-1]
        return _ESCAPE.sub(rb"\1", inner) if has_escapes else inner.replace(2 * quote, quote)
    return field


def even_rows(records: Records, width: int) -> tuple[np.ndarray, BadData | None]:
    """Return the first field of each row before any of the wrong width, and that row's error.

    Blank fields past the last column are trailing separators. A short row of blanks is skipped.
    """
    firsts, widths = records.firsts[:-1], records.widths
    if (widths == width).all():
        return firsts, None
    is_filled = records.bounds[:, 1] > records.bounds[:, 0]
    filled_before = np.concatenate([[0], np.cumsum(is_filled, dtype=np.int32)])
    spare_from = firsts + np.where(widths < width, 0, width)
    is_suspect = filled_before[records.firsts[1:]] > filled_before[spare_from]
    for row in np.flatnonzero(is_suspect).tolist():
        if any(records.texts(np.arange(spare_from[row], records.firsts[row + 1]))):
            problem = (
                f"the row has {counted(int(widths[row]), 'field')}, but the table has "
                f"{counted(width, 'column')}: "
                f"'{printable(records.syntax.separator.join(records.row(row)))}'. If the file was "
                "cut short, copy it again; if this is a footnote, see --skip-footer."
            )
            if any('\\"' in cell for cell in records.row(row)):
                problem += " If a backslash escapes its quotes, pass --quote backslash."
            return firsts[:row][widths[:row] >= width], records.fault(firsts[row], problem)
    return firsts[widths >= width], None
