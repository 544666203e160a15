"""A file of text records, cut at any byte or streamed."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from harpist.errors import UserError
from harpist.io.formats.parts import Content, Extent, Part
from harpist.io.parsing import tokenizer
from harpist.io.parsing.numbers import Notation
from harpist.io.parsing.records import (
    LINE_END,
    MAX_RECORD_BYTES,
    PADDING,
    BadData,
    Records,
    Syntax,
    even_rows,
    padded,
    terminate,
)
from harpist.io.sniffing import totals
from harpist.io.sniffing.footer import Footer
from harpist.io.sniffing.head import Head
from harpist.io.sniffing.row_check import RowCheck
from harpist.io.storage.encoding import UTF8, WESTERN, Encoding, Utf8Stream, problem
from harpist.io.storage.file import File, open_text
from harpist.io.storage.schemes import is_url

_OVERRUN_BYTES = 1 << 13  # Read this far past a cut at first, to finish the record across it.
_TAIL_BYTES = 1 << 16
_NEAR_ROWS, _LABELLED_ROWS = 200, 12  # Above a last row: read as numbers first, and as texts.
_MOST_HELD_BLANKS = 1 << 20  # Bytes of blank lines that a stream holds back as a possible end.

Reader = Callable[[Records, np.ndarray], tuple[np.ndarray, np.ndarray]]  # As `Notation.read`.


@dataclass(frozen=True)
class TextLayout:
    """Where a file's records lie. It is small, and every worker gets a copy."""

    file: File
    syntax: Syntax
    start: int
    first_line: int
    encoding: Encoding
    footer: Footer
    check: RowCheck
    notation: Notation | None  # If there is one, a last row of totals is left out.
    stop: int | None = None  # None if the file cannot be cut.
    note: str = ""  # About the footer, if the file can be cut.
    stated_rows: int | None = None  # As in `Part`.

    @staticmethod
    def of(
        head: Head,
        syntax: Syntax,
        start: int,
        first_line: int = 1,
        footer: Footer | None = None,
        check: RowCheck | None = None,
        notation: Notation | None = None,
    ) -> "TextLayout":
        """Lay out a file whose rows begin at `start`, and find their end if it can be cut."""
        if is_western := head.encoding.name == WESTERN:  # The head is converted, unlike blocks.
            start = len(head.data[:start].decode())
        rules = head.encoding, footer or Footer(syntax), check or RowCheck(), notation
        layout, size = TextLayout(head.file, syntax, start, first_line, *rules), _TAIL_BYTES
        while head.can_be_cut:
            offset, tail = start, head.data[start:]
            if is_western or not head.is_whole:
                with head.file.open_raw() as stream:
                    offset, tail = stream.seek(max(start, head.file.size - size)), stream.read(size)
            kept, note = layout.end_of_rows(tail, is_all=offset == start)
            if kept or offset == start or size > MAX_RECORD_BYTES:
                return replace(layout, stop=offset + kept, note=note)
            size *= 16
        return layout

    @property
    def of_blocks(self) -> str:
        """The encoding in which blocks are read, as far as the file's start tells."""
        return WESTERN if self.encoding.name == WESTERN else UTF8

    def end_of_rows(self, tail: bytes, is_all: bool) -> tuple[int, str]:
        """Return the length of a file's `tail` without totals and footnotes, and a note."""
        kept, note = self.footer.split(tail, encoding=self.of_blocks)
        if not self.notation:
            return kept, note
        first = max(0, kept - _TAIL_BYTES)
        is_all, text = is_all and not first, tail[first:kept]
        if not is_all:
            data = np.frombuffer(bytes(PADDING) + text, np.uint8)
            text = text[(_guess_start(data, self.syntax) or len(data)) - PADDING :]
        filler = b" \t\x1a" + self.syntax.separator.encode()
        footnotes = sum(bool(line.strip(filler)) for line in tail[kept:].splitlines())
        try:
            records = self.check.rows(Records.of(self.in_utf8(text)[0], self.syntax))
            last = self._totals_in(records, self.notation, is_all, footnotes)
        except (BadData, UnicodeDecodeError):  # Reading will tell its line.
            return kept, note
        except totals.DoubtfulTotal as doubt:
            raise UserError(f"{self.file.path}: {doubt}") from None
        if not last:
            return kept, note
        lines = records.lines - records.line_at(records.spans()[0][-1])
        kept -= sum(map(len, text.splitlines(keepends=True)[-lines:]))
        return Footer(self.syntax).split(tail, kept)[0], totals.note(last) + (note and f". {note}")

    def in_utf8(self, text: bytes) -> tuple[bytes, str]:
        """Convert some lines, with a note if their accents are the first to tell the encoding."""
        try:
            return text.decode(self.of_blocks).encode(), ""
        except UnicodeDecodeError:
            if self.encoding.name:
                raise
        found = _later_encoding(self.file)
        return text.decode(found.name).encode(), f"Read the text as {found.description}"

    def numbers(self, read: Reader) -> Iterator[np.ndarray]:
        """Read all rows, any totals too, in this process alone. It is for rare, closer looks."""

        def decode(records: Records) -> np.ndarray:
            return read(records, even_rows(records, self.check.width)[0])[0]

        part, line = TextPart(replace(self, notation=None), decode), self.first_line
        for rows, extent in map(part.unpack, part.stream(4 * _TAIL_BYTES)):
            if extent.fault:
                raise UserError(part.located(extent.fault, line))
            line += extent.lines
            yield cast(np.ndarray, rows)

    def _totals_in(
        self, records: Records, notation: Notation, is_all: bool, footnotes: int
    ) -> list[str] | None:
        """Return the last of the file's last `records`, if it sums all the rows above it."""
        firsts, ragged = even_rows(records, width := self.check.width)
        if ragged or len(firsts) < 2:
            return None
        near = firsts[-_NEAR_ROWS - 1 : -1]

        def numbers(columns: list[int]) -> Iterator[np.ndarray]:
            yield (held := notation.read(records, near, columns)[0])
            if not is_all or len(near) + 1 < len(firsts):
                held = held[:0]
                for more in self.numbers(functools.partial(notation.read, columns=columns)):
                    above, held = np.split(np.vstack([held, more]), [-len(near) - 1])
                    yield above

        rows = (records.texts(first + np.arange(min(width, 3))) for first in near[-_LABELLED_ROWS:])
        last = records.texts(firsts[-1] + np.arange(width))
        is_total = totals.is_total(last, rows, numbers, notation, self.footer.lines, footnotes)
        return last if is_total else None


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
        self.bulk = 2 if is_url(self.file.path) else 1  # Each block costs a NameNode a request.
        self._layout, self._decode, self._keeps_text = layout, decode, keeps_text
        self.stated_rows = layout.stated_rows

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
        layout, is_converted = self._layout, self._layout.encoding.needs_converting
        # The last block is held back, as it may end in totals, and so is a possible footer.
        sent, block, held = b"", memoryview(b""), b""
        with open_text(self.file, layout.encoding) if is_converted else self.file.open() as stream:
            stream.read(layout.start)
            while more := stream.read(max(size, len(held))):
                text = held + more
                last = _last_cut(text, layout.syntax)
                cut, _ = layout.footer.split(text, last, layout.of_blocks)
                if last - cut > _MOST_HELD_BLANKS and not text[cut:last].strip(b" \r\n"):
                    cut = last
                is_too_long = not cut and len(text) > MAX_RECORD_BYTES
                if block and (cut or is_too_long):
                    yield np.frombuffer(block, np.uint8), True, ""
                    sent = (sent + block[-_TAIL_BYTES:])[-_TAIL_BYTES:]
                if is_too_long:
                    cut = Records.of(text, layout.syntax, is_whole=False).end - PADDING
                if is_too_long and not cut:
                    yield np.frombuffer(text, np.uint8), False, ""  # `unpack` finds out why.
                    return
                block, held = memoryview(text)[:cut] or block, text[cut:]
        text = sent + block + held
        kept, note = layout.end_of_rows(text, is_all=len(sent) < _TAIL_BYTES)
        if kept > len(sent) or note:
            yield np.frombuffer(text[len(sent) : kept] or b"\n", np.uint8), True, note

    def unpack(self, block: tuple[np.ndarray, bool, str]) -> tuple[Content | None, Extent]:
        """Split a streamed block into records, and decode them."""
        text, is_whole, note = block
        records = Records.of(text.data, self._layout.syntax, is_whole)
        rows, extent = self._decoded(records, records.end >= PADDING + len(text))
        return rows, replace(
            extent,
            note=". ".join(filter(None, [extent.note, note])),
            skipped=extent.skipped * (len(text) > 1 or not note),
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
        """Decode records in any encoding, and report any fault."""
        text = records.data[records.start : records.end]
        try:
            if self._keeps_text and not records.is_ascii:
                str(text.data, "ascii" if self._layout.of_blocks == WESTERN else UTF8)
            return self._rows(records, is_done)
        except UnicodeDecodeError:
            pass
        try:
            converted, note = self._layout.in_utf8(text.tobytes())
        except UnicodeDecodeError as error:
            line = records.line_at(records.start + error.start)
            return None, Extent(fault=BadData(line, problem(error)))
        again = replace(Records.of(converted, records.syntax), state=records.state)
        rows, extent = self._rows(again, is_done)
        return rows, replace(extent, note=note)

    def _rows(self, records: Records, is_done: bool) -> tuple[Content | None, Extent]:
        """Decode records in UTF-8. Unless `is_done`, a record did not end."""
        try:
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
        return rows, Extent(len(rows), records.lines, skipped, bad=bad, comment=comment)


@functools.lru_cache(16)
def _later_encoding(file: File) -> Encoding:
    """Read a file that starts in ASCII up to its first accents, which tell its encoding."""
    with Utf8Stream(file.open(), Encoding(), file.path) as text:
        while not text.encoding.name and text.read(_TAIL_BYTES):
            pass
        return text.encoding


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
    return max(feed := text.rfind(b"\n"), text.rfind(b"\r", feed + 1, -1)) + 1
