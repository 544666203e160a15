"""Decompresses files and converts UTF-16, going by their first bytes and never by their names."""

from __future__ import annotations

import codecs
import io
import re
import zlib
from typing import TYPE_CHECKING, BinaryIO, Protocol, cast

from harpist.errors import UserError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_MAGIC = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd"),
}


class _Decoder(Protocol):
    """Anything that gives decoded bytes, a piece at a time."""

    def read(self, size: int, /) -> bytes: ...


def compression_of(raw: BinaryIO) -> str | None:
    """Name a seekable stream's compression, if it has any, and rewind the stream."""
    head = raw.read(10)
    raw.seek(0)
    return next((name for name, magic in _MAGIC.items() if magic.match(head)), None)


def decompressed(raw: BinaryIO, path: str) -> BinaryIO:
    """Wrap a seekable stream so that it gives its decompressed content. Errors name `path`."""
    compression = compression_of(raw)
    if compression is None:
        return raw
    return _buffered(_DecodedStream(_decompressor(compression, raw), raw, path, compression))


def wide_encoding_of(head: bytes) -> str | None:
    """Detect UTF-16 or UTF-32, by a byte-order mark or by every other byte being zero."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if re.match(rb"([\t\n\r -\xff]\0){4}", head):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(\0[\t\n\r -\xff]){4}", head) else None


def as_utf8(stream: BinaryIO, wide_encoding: str | None, path: str) -> BinaryIO:
    """Wrap a stream in UTF-16 or UTF-32 so that it gives UTF-8. Errors name `path`."""
    if wide_encoding is None:
        return stream
    text = io.TextIOWrapper(stream, wide_encoding, newline="")
    return _buffered(_DecodedStream(_Utf8Reader(text), stream, path, wide_encoding))


def _decompressor(compression: str, raw: BinaryIO) -> _Decoder:
    """Open the library's reader for a compression."""
    if compression == "gzip":
        import gzip

        return gzip.GzipFile(fileobj=raw)
    if compression == "bzip2":
        import bz2

        return bz2.BZ2File(raw)
    if compression == "xz":
        import lzma

        return lzma.LZMAFile(raw)
    import pyarrow

    return pyarrow.CompressedInputStream(raw, compression)


def _buffered(raw: io.RawIOBase) -> BinaryIO:
    """Put a buffer in front of a raw stream."""
    return cast(BinaryIO, io.BufferedReader(raw))


class _Utf8Reader:
    """Reads a text stream as UTF-8 bytes."""

    def __init__(self, text: io.TextIOWrapper) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        """Read at most `size` bytes, but at least one character."""
        return self._text.read(max(1, size // 4)).encode()  # A character takes up to four bytes.


class _DecodedStream(io.RawIOBase):
    """A decoder as a raw stream. Its errors become a `UserError` that names the file."""

    def __init__(self, decoder: _Decoder, source: BinaryIO, path: str, coding: str) -> None:
        self._decoder, self._source, self._path, self._coding = decoder, source, path, coding
        self._unread = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        from lzma import LZMAError

        buffer = memoryview(buffer)
        try:
            data = self._unread or self._decoder.read(len(buffer))
        except (EOFError, OSError, UnicodeError, LZMAError, zlib.error) as error:
            raise UserError(
                f"{self._path} is truncated or damaged: its {self._coding} data cannot be read "
                f"to the end ({error}). Copy or download it again."
            ) from error
        count = min(len(data), len(buffer))
        buffer[:count], self._unread = data[:count], data[count:]
        return count

    def close(self) -> None:
        self._source.close()
        super().close()
