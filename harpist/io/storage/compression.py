"""Streams that decompress a file, going by its first bytes."""

import io
import re
from importlib import import_module
from typing import Any, BinaryIO, cast

from harpist.errors import JobError, UserError

_MAGIC = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),  # Or a skippable frame.
}
_LIBRARIES = {"gzip": "isal.igzip", "bzip2": "bz2", "xz": "lzma"}


def compression_of(raw: BinaryIO) -> str | None:
    """Name a seekable stream's compression, if it has any, and rewind the stream."""
    head = raw.read(10)
    raw.seek(0)
    return next((name for name, magic in _MAGIC.items() if magic.match(head)), None)


def decompressed(raw: BinaryIO, path: str) -> BinaryIO:
    """Wrap a seekable stream so that it gives its decompressed content. Errors name `path`."""
    if (coding := compression_of(raw)) is None:
        return raw
    return cast(BinaryIO, io.BufferedReader(_DecodedStream(raw, path, coding)))


class _DecodedStream(io.RawIOBase):
    """A library's decoder as a raw stream. Its errors become a `UserError` that names the file."""

    def __init__(self, source: BinaryIO, path: str, coding: str) -> None:
        self._source, self._path, self._coding = source, path, coding
        if coding == "zstd":
            self._decoder = import_module("pyarrow").CompressedInputStream(source, coding)
        else:
            self._decoder = import_module(_LIBRARIES[coding]).open(source)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._decoder.read(len(buffer))
        except (JobError, MemoryError, UserError):  # Those of the storage below.
            raise
        except Exception as error:  # Each library has its own.
            raise UserError(
                f"{self._path} is truncated or damaged: its {self._coding} data cannot be read "
                f"to the end ({error}). Copy or download it again."
            ) from error
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._source.close()
        super().close()
