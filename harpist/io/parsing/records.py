"""A block of delimited text, split into records and fields."""

import re
from dataclasses import dataclass
from typing import AnyStr

import numpy as np

from harpist.errors import printable
from harpist.io.parsing import tokenizer

PADDING = tokenizer.STRIDE  # Kernels may read this far before and after the text.
MAX_RECORD_BYTES = 64 << 20
LINE_END = re.compile(rb"\r\n?|\n")


class BadData(Exception):
    """A fault `line` lines into a block. Only the workers together know the true line number."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(line, problem)
        self.line, self.problem = line, problem


@dataclass(frozen=True)
class Syntax:
    """A space as the separator means any run of spaces and tabs. Empty means none."""

    separator: str = ","
    quote: str = '"'
    comment: str = ""

    @property
    def marks(self) -> np.ndarray:
        signs = (self.separator or "\0", self.quote or "\n", self.comment or "\n")
        return np.array([*(ord(sign[0]) for sign in signs), len(self.separator) > 1], np.uint8)


@dataclass(frozen=True)
class Records:
    """Row r is fields firsts[r] to firsts[r + 1]; field f is data[bounds[f, 0] : bounds[f, 1]]."""

    data: np.ndarray
    syntax: Syntax
    bounds: np.ndarray
    firsts: np.ndarray
    start: int  # In `data`.
    end: int  # Of the last whole record.
    lines: int
    skipped: int  # Blank and comment lines.
    state: int  # The tokenizer's, where it stopped.

    @staticmethod
    def split(data: np.ndarray, syntax: Syntax, start: int, stop: int, end: int) -> "Records":
        """The records of a padded buffer that start in [start, stop) and are whole by `end`."""
        room = end - start + 1  # Only the part that is used is ever touched.
        bounds, firsts = np.empty((room, 2), np.int32), np.empty(room // 2 + 2, np.int32)
        firsts[0] = 0
        rows, position, lines, skipped, state = tokenizer.split_records(
            data, start, stop, end, syntax.marks, bounds, firsts[1:]
        )
        bounds, firsts = bounds[: firsts[rows]], firsts[: rows + 1]
        return Records(data, syntax, bounds, firsts, start, position, lines, skipped, state)

    @staticmethod
    def of(text: bytes | memoryview, syntax: Syntax, is_whole: bool = True) -> "Records":
        """Unless the text `is_whole`, its last line counts only if it has ended."""
        data = padded(len(text))
        data[PADDING : PADDING + len(text)] = np.frombuffer(text, np.uint8)
        end = terminate(data, PADDING + len(text)) if is_whole else PADDING + len(text)
        return Records.split(data, syntax, PADDING, PADDING + len(text), end)

    def __len__(self) -> int:
        return len(self.firsts) - 1

    @property
    def widths(self) -> np.ndarray:
        return np.diff(self.firsts)

    def texts(self, fields: np.ndarray) -> list[str]:
        """Without quotes or the spaces around them."""
        raw, quote = self.data.data, self.syntax.quote
        return [
            unquoted(decoded(raw[a:b]).strip(" \t"), quote) for a, b in self.bounds[fields].tolist()
        ]

    def raw_texts(self, fields: np.ndarray) -> list[bytes]:
        """Likewise, but not decoded."""
        raw, quote = self.data.data, self.syntax.quote.encode()
        return [unquoted(bytes(raw[a:b]).strip(), quote) for a, b in self.bounds[fields].tolist()]

    def row(self, row: int) -> list[str]:
        return self.texts(np.arange(self.firsts[row], self.firsts[row + 1]))

    def line_at(self, offset: int) -> int:
        """How many lines end before this offset in `data`."""
        return len(LINE_END.findall(self.data.data[self.start : offset]))

    def fault(self, field: int, problem: str) -> BadData:
        return BadData(self.line_at(self.bounds[field, 0]), problem)

    def refuse(self, faults: dict[str, np.ndarray]) -> None:
        """Given the fields that have each problem, raise for the earliest, if there is one."""
        if found := [
            (f.min(), n, problem) for n, (problem, f) in enumerate(faults.items()) if len(f)
        ]:
            field, _, problem = min(found)
            raise self.fault(field, f"'{printable(self.texts(np.array([field]))[0])}' {problem}")

    def unfinished(self) -> BadData:
        """Why the record after the last whole one does not end."""
        limit = f"{MAX_RECORD_BYTES >> 20} MiB"
        advice = "Mend the row, or pass --quote none if quotes mean nothing in this file."
        problem = {
            tokenizer.QUOTED: f"a quote is not closed, within {limit} or by the end. {advice}",
            tokenizer.STRAY_QUOTE: f"a quote runs into the next lines and ends mid-field. {advice}",
        }.get(self.state, f"the line is longer than the limit of {limit}")
        return BadData(self.lines, problem)


def padded(size: int) -> np.ndarray:
    return np.empty(PADDING + size + 1 + PADDING, np.uint8)


def terminate(data: np.ndarray, end: int) -> int:
    """End the last line of a padded buffer if the file does not. Returns the new end."""
    if end == PADDING or data[end - 1] == ord("\n"):
        return end
    data[end] = ord("\n")
    return end + 1


def decoded(raw: bytes | memoryview) -> str:
    """UTF-8 or else Windows-1252, whose accented text is almost never valid UTF-8."""
    try:
        return str(raw, "utf-8")
    except UnicodeDecodeError:
        return str(raw, "cp1252", errors="replace")


def unquoted(field: AnyStr, quote: AnyStr) -> AnyStr:
    if quote and len(field) > 1 and field[:1] == field[-1:] == quote:
        return field[1:-1].replace(2 * quote, quote)
    return field
