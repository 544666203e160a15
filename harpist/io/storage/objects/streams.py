"""Objects as Python streams."""

from __future__ import annotations

import io
import weakref
from contextlib import suppress
from typing import TYPE_CHECKING

from harpist.errors import JobError, UserError
from harpist.io.storage.objects.connection import Connection
from harpist.io.storage.ranges import RangeReader

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer
    from fsspec.spec import AbstractBufferedFile

PART_BYTES = 1 << 25  # S3 takes 10,000 parts, so an object may have 335 GB.


class Reader(RangeReader):
    """Reads an object by byte ranges."""

    def __init__(self, connection: Connection, url: str, path: str, size: int) -> None:
        super().__init__(size)
        self._connection, self._url, self._path = connection, url, path

    def _fetch(self, length: int) -> bytes:
        """Request the `length` bytes that start at the position."""
        start, end = self._position, self._position + length
        try:
            data = self._connection.call(
                lambda files: files.cat_file(self._path, start=start, end=end), self._url
            )
        except OSError as error:
            raise UserError(f"cannot read {self._url}: {error.strerror}") from error
        if len(data) != length:
            raise UserError(
                f"cannot read {self._url}: {len(data):,} bytes came where {length:,} were asked "
                "for, so it has changed, or its store does not serve ranges"
            )
        return data


class Writer(io.RawIOBase):
    """Uploads an object in parts. It appears only if the stream is closed without an exception."""

    def __init__(self, connection: Connection, url: str, path: str) -> None:
        self._connection, self._url, self._has_failed = connection, url, False
        self._upload = connection.call(
            lambda files: files.open(path, "wb", block_size=PART_BYTES), url
        )
        # fsspec would complete an upload that is merely dropped, however little of it was written.
        self._abandon = weakref.finalize(self, _abandon, connection, self._upload, url)

    def writable(self) -> bool:
        """Return True."""
        return True

    def tell(self) -> int:
        """Count the bytes written so far, whether or not they have been sent."""
        return self._upload.tell()

    def write(self, data: ReadableBuffer) -> int:
        """Hold the data, and send a part whenever enough is held."""
        view = memoryview(data).cast("B") if memoryview(data).nbytes else memoryview(b"")

        def send(_: object) -> None:
            for start in range(0, len(view), PART_BYTES):
                self._upload.write(view[start : start + PART_BYTES])

        try:
            self._connection.call(send, self._url, may_repeat=False)
        except BaseException:
            self._has_failed = True
            raise
        return len(view)

    def close(self) -> None:
        """Send what is still held, which makes the object appear, unless a write has failed."""
        if self.closed:
            return
        super().close()
        try:
            if not self._has_failed:
                self._connection.call(lambda _: self._upload.close(), self._url, may_repeat=False)
                self._abandon.detach()
        finally:
            self._abandon()

    def __exit__(self, failure: object, *_: object) -> None:
        self._has_failed |= failure is not None
        self.close()

    def __del__(self) -> None:
        """Send nothing if the stream was never closed."""


def _abandon(connection: Connection, upload: AbstractBufferedFile, url: str) -> None:
    """Keep an upload from being completed, and delete its parts if the store answers."""
    upload.closed = True
    with suppress(OSError, JobError):
        connection.call(lambda _: upload.discard(), url, may_repeat=False)
