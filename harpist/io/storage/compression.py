"""Streams that decompress a file, going by its first bytes, and that convert it to UTF-8."""

from __future__ import annotations

import io
import re
import zlib
from typing import TYPE_CHECKING, BinaryIO, Protocol, TextIO, cast

from harpist.errors import UserError
from harpist.io.storage.encoding import Encoding, decoded

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_MAGIC = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),  # Or a skippable frame.
}
_UNFINISHED = re.compile(rb"([\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z")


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


def as_utf8(stream: BinaryIO, encoding: Encoding, path: str) -> BinaryIO:
    """Wrap a stream so that it gives UTF-8, if its encoding needs that. Errors name `path`."""
    if not encoding.needs_converting:
        return stream
    text = io.TextIOWrapper(stream, encoding.name, newline="")
    return _buffered(_DecodedStream(_Utf8Reader(text), stream, path, encoding.name))


def as_text(stream: BinaryIO, encoding: Encoding, path: str) -> TextIO:
    """Wrap a stream so that it gives text, without any byte-order mark. Errors name `path`."""
    reader = _CheckedReader(as_utf8(stream, encoding, path), encoding)
    checked = _buffered(_DecodedStream(reader, stream, path, encoding.name))
    return io.TextIOWrapper(checked, "utf-8-sig")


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


class _CheckedReader:
    """Reads valid UTF-8 from a stream that may also hold Windows-1252."""

    def __init__(self, stream: BinaryIO, encoding: Encoding) -> None:
        self._stream, self._encoding = stream, encoding

    def read(self, size: int) -> bytes:
        """Read about `size` bytes, and the rest of the last character."""
        text = self._stream.read(size)
        while _UNFINISHED.search(text[-3:]) and (more := self._stream.read(1)):
            text += more
            if len(text) > size + 3:
                break
        if self._encoding.check(text) or not text.isascii():
            return "".join(map(decoded, text.splitlines(keepends=True))).encode()
        return text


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
        except UnicodeError as error:
            raise UserError(
                f"{self._path} cannot be read as {self._coding} "
                f"({getattr(error, 'reason', error)}). If it is not truncated or damaged, "
                "name its encoding with --encoding."
            ) from error
        except (EOFError, OSError, LZMAError, zlib.error) as error:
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
