"""Objects as Python streams."""

from __future__ import annotations

import weakref
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from harpist.errors import JobError, UserError
from harpist.io.storage.base import explained
from harpist.io.storage.objects.connection import Connection
from harpist.io.storage.ranges import PieceWriter, RangeReader

if TYPE_CHECKING:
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
        with explained(f"cannot read {self._url}"):
            data = self._connection.call(
                lambda files: files.cat_file(self._path, start=start, end=end), self._url
            )
        if len(data) != length:
            raise UserError(
                f"cannot read {self._url}: {len(data):,} bytes came where {length:,} were asked "
                "for, so it has changed, or its store does not serve ranges"
            )
        return data


class Writer(PieceWriter):
    """Uploads an object in parts. It appears only if the stream is closed without an exception."""

    def __init__(self, connection: Connection, url: str, path: str) -> None:
        super().__init__(PART_BYTES)
        upload = connection.call(lambda files: files.open(path, "wb", block_size=PART_BYTES), url)
        self._upload, self._once = upload, partial(connection.call, url=url, may_repeat=False)
        # fsspec would complete an upload that is merely dropped, however little of it was written.
        self._abandon = weakref.finalize(self, _abandon, connection, upload, url)

    def _take(self, piece: memoryview) -> None:
        self._once(lambda _: self._upload.write(piece))

    def _end(self, is_whole: bool) -> None:
        try:
            if is_whole:
                self._once(lambda _: self._upload.close())
                self._abandon.detach()
        finally:
            self._abandon()


def _abandon(connection: Connection, upload: AbstractBufferedFile, url: str) -> None:
    """Keep an upload from being completed, and delete its parts if the store answers."""
    upload.closed = True
    with suppress(OSError, JobError):
        connection.call(lambda _: upload.discard(), url, may_repeat=False)
