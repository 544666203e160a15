"""The start of a file, from which its format and dialect are decided."""

import codecs
import io
import re
from dataclasses import dataclass, replace
from typing import BinaryIO, TextIO

from harpist.errors import UserError
from harpist.io.options import DialectOptions
from harpist.io.parsing.records import count_lines
from harpist.io.storage.compression import compression_of, decompressed
from harpist.io.storage.encoding import UTF8, Encoding, Utf8Stream
from harpist.io.storage.file import File, open_text

HEAD_BYTES = 1 << 17

_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook",
    b"%PDF": "a PDF document",
    b"\x89HDF": "an HDF5 file",
    b"Obj\x01": "an Avro file",
    b"SEQ\x06": "a Hadoop SequenceFile",
    b"SQLite format": "an SQLite database",
    b"ARROW1": "an Arrow file",
    b"RCF\x01": "a Hive RCFile",
    b"\x04\x22\x4d\x18": "compressed with LZ4",
    b"\x89LZO": "compressed with LZO",
    b"\xff\x06\x00\x00sNaPpY": "compressed with Snappy",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"Rar!\x1a": "a RAR archive",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
}
_CONTROL = re.compile(rb"[\x02-\x08\x0e-\x19\x1c-\x1e]")


@dataclass(frozen=True)
class Head:
    """The first bytes of a file's content, and how the file is compressed and encoded."""

    file: File
    data: bytes  # Decompressed, and if it is text, whole characters of UTF-8.
    is_whole: bool
    compression: str | None
    encoding: Encoding

    @staticmethod
    def of(file: File, size: int = HEAD_BYTES, encoding: str | None = None) -> "Head":
        """Read the first `size` bytes of a file's content. `encoding` is the user's --encoding."""
        with file.open_raw() as raw:
            compression, data = compression_of(raw), decompressed(raw, file.path).read(size + 1)
        is_whole = len(data) <= size
        found = Encoding.of(data, encoding, is_whole)
        head = Head(file, data[:size], is_whole, compression, found)
        is_binary = data.startswith((*_OTHER_FORMATS,)) or (b"\0" in data and found.name == UTF8)
        if is_binary or (data.isascii() and not found.needs_converting):
            return head
        return head.resized(size, io.BytesIO(data) if is_whole else None)

    def resized(self, size: int, content: BinaryIO | None = None) -> "Head":
        """Read the first `size` bytes of the same text, from the file or from all its `content`."""
        text = Utf8Stream(content or self.file.open(), self.encoding, self.file.path)
        with io.BufferedReader(text) as stream:
            data = stream.read(size + 1)
        whole = data[:size].decode(errors="ignore").encode()  # The cut may split a character.
        return replace(self, data=whole, is_whole=len(data) <= size, encoding=text.encoding)

    @property
    def can_be_cut(self) -> bool:
        """Whether records can be found from any offset in the file."""
        return self.compression is None and not self.encoding.needs_converting

    @property
    def start(self) -> int:
        """Where the text starts, after any byte-order mark."""
        return len(codecs.BOM_UTF8) if self.data.startswith(codecs.BOM_UTF8) else 0

    def describe(self, content: str) -> str:
        """Put the file's compression and encoding before a description of its content."""
        return ", ".join(filter(None, [self.compression, self.encoding.description, content]))

    @property
    def is_blank(self) -> bool:
        """Whether the file holds nothing but white space."""
        return self.is_whole and not self.data[self.start :].strip()

    def first_lines(self) -> list[bytes]:
        """Give up to 100 lines of words, without the last word if the head's end may cut it."""
        *lines, last = self.data[self.start :].splitlines()[:100] or [b""]
        return [*lines, last if self.is_whole else last.rpartition(b" ")[0]]

    def require_uncompressed(self, what: str) -> "Head":
        """Return the head, or refuse a compressed file, which is `what` and so must seek."""
        if packing := self.compression:
            raise UserError(f"{self.file.path} is {what} inside {packing}; decompress it first")
        return self

    def require_text(self) -> "Head":
        """Return the head, or refuse a binary file and say what kind it is if that is known."""
        kinds = (kind for magic, kind in _OTHER_FORMATS.items() if self.data.startswith(magic))
        kind = next(kinds, None)
        if kind is None and self.data[257:262] == b"ustar":
            kind = "a tar archive"
        if kind is None and (nul := self.data.find(0)) >= 0:
            kind = f"a binary file (with a NUL byte in line {count_lines(self.data[:nul]) + 1:,})"
        if kind or len(_CONTROL.findall(self.data)) > len(self.data) / 50:
            if self.file.name.endswith((".snappy", ".lz4", ".deflate")):  # Hadoop's have no magic.
                kind = f"compressed with {self.file.name.rpartition('.')[2]}"
            raise UserError(
                f"{self.file.path} is {kind or 'a binary file'}, which Harpist cannot read. "
                "Save it as CSV or Parquet, or leave it out of the input."
            )
        return self


def open_as_text(file: File, options: DialectOptions) -> TextIO:
    """Open any file as text: decompressed, in its --encoding or the detected one, with LF ends."""
    head = Head.of(file, encoding=options.encoding).require_text()
    return io.TextIOWrapper(open_text(file, head.encoding), "utf-8-sig")
