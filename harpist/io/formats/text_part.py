"""A file of text records, cut at any byte or streamed."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from harpist.errors import UserError
from harpist.io.formats.parts import Content, Extent, Part
from harpist.io.parsing import tokenizer
from harpist.io.parsing.records import (
    LINE_END,
    MAX_RECORD_BYTES,
    PADDING,
    BadData,
    Records,
    Syntax,
    padded,
    terminate,
)
from harpist.io.sniffing.footer import Footer
from harpist.io.sniffing.head import Head
from harpist.io.sniffing.row_check import RowCheck
from harpist.io.storage.encoding import Encoding
from harpist.io.storage.file import File, open_text

_OVERRUN_BYTES = 1 << 13  # Read this far past a cut at first, to finish the record across it.
_TAIL_BYTES = 1 << 16
_MOST_HELD_BLANKS = 1 << 20  # Bytes of blank lines that a stream holds back as a possible end.


@dataclass(frozen=True)
class TextLayout:
    """Where a file's records lie. It is small, and every worker gets a copy."""

    file: File
    syntax: Syntax
    start: int
    stop: int | None  # None if the file cannot be cut.
    first_line: int
    encoding: Encoding
    footer: Footer
    note: str  # About the footer, if the file can be cut.
    check: RowCheck

    @staticmethod
    def of(
        head: Head,
        syntax: Syntax,
        start: int,
        first_line: int = 1,
        footer: Footer | None = None,
        check: RowCheck | None = None,
    ) -> "TextLayout":
        """Lay out a file whose rows begin at `start`, and find their end if it can be cut."""
        footer = footer or Footer(syntax)
        stop, note = _end_of_rows(head, footer, start) if head.can_be_cut else (None, "")
        return TextLayout(
            head.file,
            syntax,
            start,
            stop,
            first_line,
            head.encoding,
            footer,
            note,
            check or RowCheck(),
        )


class TextPart(Part[Content]):
    """The records of a text file, which `decode` turns into rows a block at a time.

    Unless the rows keep some of the text (`keeps_text`), its encoding is not checked.
    """

    def __init__(
        self, layout: TextLayout, decode: Callable[[Records], Content], keeps_text: bool = True
    ) -> None:
        self.file, self.first_line, self.note = layout.file, layout.first_line, layout.note
        self.span = None if layout.stop is None else (layout.start, layout.stop)
        self.size = 3 * self.file.size if layout.stop is None else layout.stop - layout.start
        self._layout, self._decode, self._keeps_text = layout, decode, keeps_text

    def read(self, start: int, stop: int, is_exact: bool) -> tuple[Content | None, Extent]:
        """Read the rows that start in [start, stop), reading past `stop` to finish the last."""
        assert self.span
        begin = start if is_exact else start - 1  # A record starts just after a line end.
        overrun = _OVERRUN_BYTES
        while True:
            until = min(stop + overrun, self.span[1])
            data, end = self._load(begin, until), PADDING + until - begin
            if until == self.span[1]:
                end = terminate(data, end)
            shift = begin - PADDING  # From an offset in the buffer to one in the file.
            first = PADDING if is_exact else _guess_start(data[:end], self._layout.syntax)
            if first is None or first + shift >= stop:
                return None, Extent()
            records = Records.split(data, self._layout.syntax, first, stop - shift, end)
            is_done = records.end + shift >= stop
            cannot_finish = until == self.span[1] or records.state == tokenizer.STRAY_QUOTE
            if is_done or cannot_finish or overrun >= MAX_RECORD_BYTES:
                rows, extent = self._decoded(records, is_done)
                return rows, replace(extent, start=first + shift, end=records.end + shift)
            overrun = min(8 * overrun, MAX_RECORD_BYTES)

    def stream(self, size: int) -> Iterator[tuple[np.ndarray, bool, str]]:
        """Yield each block, whether it ends where a record does, and any note about the footer."""
        syntax, held = self._layout.syntax, b""
        with open_text(self.file, self._layout.encoding) as stream:
            stream.read(self._layout.start)
            while more := stream.read(max(size, len(held))):
                text = held + more
                # This may be the file's end, so what looks like a footer is held back.
                last = _last_cut(text, syntax)
                cut, _ = self._layout.footer.split(text, last)
                if last - cut > _MOST_HELD_BLANKS and not text[cut:last].strip(b" \r\n"):
                    cut = last
                if not cut and len(text) > MAX_RECORD_BYTES:
                    cut = Records.of(text, syntax, is_whole=False).end - PADDING
                    if not cut:  # `unpack` finds out why, and the line number follows from there.
                        yield np.frombuffer(text, np.uint8), False, ""
                        return
                held = text[cut:]
                if cut:
                    yield np.frombuffer(text, np.uint8, cut), True, ""
        kept, note = self._layout.footer.split(held)
        if kept or note:
            yield np.frombuffer(held[:kept] or b"\n", np.uint8), True, note

    def unpack(self, block: tuple[np.ndarray, bool, str]) -> tuple[Content | None, Extent]:
        """Split a streamed block into records, and decode them."""
        text, is_whole, note = block
        records = Records.of(text.data, self._layout.syntax, is_whole)
        rows, extent = self._decoded(records, records.end >= PADDING + len(text))
        return rows, replace(
            extent, note=note or extent.note, skipped=extent.skipped * (len(text) > 1 or not note)
        )

    def _load(self, start: int, stop: int) -> np.ndarray:
        """Read a range of the file into a padded buffer."""
        data = padded(stop - start)
        with self.file.open_raw() as stream:
            stream.seek(start)
            count = stream.readinto(data[PADDING : PADDING + stop - start])  # type: ignore[attr-defined]
        if count < stop - start:
            raise UserError(f"{self.file.path} became shorter while it was being read")
        return data

    def _decoded(self, records: Records, is_done: bool) -> tuple[Content | None, Extent]:
        """Decode records, and report any fault. Unless `is_done`, a record did not end."""
        try:
            note = self._check_encoding(records) if self._keeps_text else ""
            records = self._layout.check.rows(records)
            rows = self._decode(records)
        except BadData as fault:
            return None, Extent(fault=fault)
        if not is_done:
            return None, Extent(fault=records.unfinished())
        bad = getattr(rows, "bad", None)
        skipped = records.skipped + len(records) - len(rows) - (bad.rows if bad else 0)
        sign = "#" if self._layout.check.has_comments else records.syntax.comment
        comment = records.first_comment(sign) if sign and records.skipped else None
        return rows, Extent(len(rows), records.lines, skipped, bad=bad, note=note, comment=comment)

    def _check_encoding(self, records: Records) -> str:
        """Return a note, or raise `BadData`, if a block's encoding is not that of the head."""
        text = records.data[records.start : records.end]
        try:
            return self._layout.encoding.check(text.data) if text.max(initial=0) > 127 else ""
        except UnicodeDecodeError as error:
            raise BadData(records.line_at(records.start + error.start), error.reason) from None


def last_line(head: Head, layout: TextLayout) -> bytes:
    """Return the file's last row, if it is short and can be reached without reading it all."""
    tail = head.data[layout.start :] if head.is_whole else b""
    if layout.stop is not None and not head.is_whole:
        with head.file.open_raw() as stream:
            tail = stream.read(layout.stop - stream.seek(max(layout.start, layout.stop - 4096)))
    return b"".join(tail[: layout.footer.split(tail)[0]].splitlines()[-1:])


def _guess_start(data: np.ndarray, syntax: Syntax) -> int | None:
    """Find the offset after the first line end that seems to lie outside quotes."""
    line_end = LINE_END.search(data.data, PADDING)
    if line_end is None or not syntax.quote:
        return line_end and line_end.end()
    window, quote = data[PADDING : PADDING + _TAIL_BYTES].tobytes(), syntax.quote.encode()
    if quote not in window:
        return line_end.end()
    # The first quote that plainly opens or closes a field tells about those before it.
    mark, edge = re.escape(quote), re.escape(syntax.separator.encode()) + rb"\r\n"
    inner = b"[^ " + edge + mark + b"]"
    clear_quote = re.search(b"(%s%s[%s])|[%s]%s%s" % (inner, mark, edge, edge, mark, inner), window)
    if clear_quote is None:
        return line_end.end()
    is_quoted = (window.count(quote, 0, clear_quote.start() + 1) % 2 == 1) != bool(clear_quote[1])
    for sign in re.compile(mark + b"|" + LINE_END.pattern).finditer(data.data, PADDING):
        if sign[0] == quote:
            is_quoted = not is_quoted
        elif not is_quoted:
            return sign.end()
    return None


def _last_cut(text: bytes, syntax: Syntax) -> int:
    """Find the end of the last whole record."""
    if syntax.quote and syntax.quote.encode() in text:
        return Records.of(text, syntax, is_whole=False).end - PADDING
    return max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1


def _end_of_rows(head: Head, footer: Footer, start: int) -> tuple[int, str]:
    """Find the offset at which a file's footer starts, and a note on what that holds."""
    size = _TAIL_BYTES
    with head.file.open_raw() as stream:
        while True:
            offset = stream.seek(start if head.is_whole else max(start, head.file.size - size))
            kept, note = footer.split(head.data[start:] if head.is_whole else stream.read(size))
            if kept or offset == start or size > MAX_RECORD_BYTES:
                return offset + kept, note
            size *= 16
