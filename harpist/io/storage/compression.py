"""Undoes compression and UTF-16, which are told by a file's first bytes and never by its name."""

import codecs
import io
import re
import zlib
from typing import Any, BinaryIO, cast

from harpist.errors import UserError

_MAGIC = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd"),
}


def compression_of(raw: BinaryIO) -> str | None:
    """The name of a seekable stream's compression, if any. The stream is left at its start."""
    head = raw.read(10)
    raw.seek(0)
    return next((name for name, magic in _MAGIC.items() if magic.match(head)), None)


def decompressed(raw: BinaryIO, path: str) -> BinaryIO:
    """The content of a seekable stream. Errors name the `path`."""
    compression = compression_of(raw)
    if compression is None:
        return raw
    return _buffered(_Guarded(_decompressor(compression, raw), raw, path, compression))


def wide_encoding_of(head: bytes) -> str | None:
    """UTF-16 or UTF-32, by the byte-order mark or by ASCII text with every other byte zero."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if re.match(rb"([\t\n\r -\xff]\0){4}", head):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(\0[\t\n\r -\xff]){4}", head) else None


def narrowed(stream: BinaryIO, wide_encoding: str | None, path: str) -> BinaryIO:
    """The stream with one byte for each ASCII character. Errors name the `path`."""
    if wide_encoding is None:
        return stream
    text = io.TextIOWrapper(stream, wide_encoding, newline="")
    return _buffered(_Guarded(_AsUtf8(text), stream, path, wide_encoding))


def _decompressor(compression: str, raw: BinaryIO) -> Any:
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
    return cast(BinaryIO, io.BufferedReader(raw))


class _AsUtf8:
    def __init__(self, text: io.TextIOWrapper) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        return self._text.read(max(1, size // 4)).encode()  # A character takes up to four bytes.


class _Guarded(io.RawIOBase):
    """Turns a decoder's complaints into an error that names the file."""

    def __init__(self, decoder: Any, source: BinaryIO, path: str, coding: str) -> None:
        self._decoder, self._source, self._path, self._coding = decoder, source, path, coding
        self._unread = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        from lzma import LZMAError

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
