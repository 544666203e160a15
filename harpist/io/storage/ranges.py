"""Streams over files that are fetched and sent a range of bytes at a time."""

from __future__ import annotations

import io
from abc import abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_FIRST_BYTES, _AHEAD_BYTES, _MOST_BYTES = 1 << 14, 1 << 23, 1 << 25  # Of one request.


class RangeReader(io.RawIOBase):
    """Reads a file by byte ranges, which grow longer while the reading is sequential."""

    def __init__(self, size: int) -> None:
        self._size, self._position, self._start, self._is_streamed = size, 0, -1, False
        self._held: bytes | bytearray = b""

    def readable(self) -> bool:
        """Return True."""
        return True

    def seekable(self) -> bool:
        """Return True."""
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move the position, without making a request."""
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: WriteableBuffer) -> int:
        """Copy bytes from the range that is held, fetching another if need be."""
        if self._position >= self._size:  # A server would call that an error.
            return 0
        buffer = memoryview(buffer).cast("B")
        if not 0 <= self._position - self._start < len(self._held):
            is_sequential = self._position == self._start + len(self._held)
            # A short read after a long one is the tail of a range, and no sign of more to come.
            ahead = 2 * len(self._held) if is_sequential and self._is_streamed else _FIRST_BYTES
            self._is_streamed = is_sequential or len(buffer) <= _FIRST_BYTES
            wanted = max(len(buffer), min(ahead, _AHEAD_BYTES))
            length = min(wanted, _MOST_BYTES, self._size - self._position)
            self._start, self._held = self._position, self._fetch(length)
        piece = memoryview(self._held)[self._position - self._start :][: len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    @abstractmethod
    def _fetch(self, length: int) -> bytes | bytearray:
        """Request the `length` bytes that start at the position."""


class PieceWriter(io.RawIOBase):
    """Passes data on in pieces. The file is finished only if it is closed and nothing failed."""

    def __init__(self, piece_bytes: int) -> None:
        self._piece_bytes, self._written, self._has_failed = piece_bytes, 0, False

    def writable(self) -> bool:
        """Return True."""
        return True

    def tell(self) -> int:
        """Count the bytes written so far, whether or not they have been sent."""
        return self._written

    def write(self, data: ReadableBuffer) -> int:
        """Pass on all of any contiguous buffer."""
        view = memoryview(data).cast("B") if memoryview(data).nbytes else memoryview(b"")
        try:
            for start in range(0, len(view), self._piece_bytes):
                self._take(view[start : start + self._piece_bytes])
        except BaseException:
            self._has_failed = True
            raise
        self._written += len(view)
        return len(view)

    def close(self) -> None:
        """Send what is still held, unless something has failed."""
        if not self.closed:
            super().close()
            self._end(is_whole=not self._has_failed)

    def __exit__(self, failure: object, *_: object) -> None:
        self._has_failed |= failure is not None
        self.close()

    def __del__(self) -> None:
        """Send nothing if the stream was never closed."""

    @abstractmethod
    def _take(self, piece: memoryview) -> None:
        """Hold a piece, and send what is held once that is enough."""

    @abstractmethod
    def _end(self, is_whole: bool) -> None:
        """Finish the file if it is whole, and let go of what it took."""
