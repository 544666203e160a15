"""Files on HDFS as Python streams. A broken transfer continues from where it stopped."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, TypeVar

from harpist.errors import UserError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer
    from hdfs import Client

Value = TypeVar("Value")

_FIRST_BYTES, _MOST_BYTES = 1 << 14, 1 << 23  # Of one request.
WRITTEN_BYTES = 1 << 24


class Call(Protocol):
    """Runs an action on a cluster's client, with retries, and returns its result."""

    def __call__(self, action: Callable[[Client], Value], /) -> Value:
        """Return `action(client)`."""


class Reader(io.RawIOBase):
    """Reads a file by byte ranges, which grow longer while the reading is sequential."""

    def __init__(self, call: Call, url: str, path: str, size: int) -> None:
        self._call, self._url, self._path, self._size = call, url, path, size
        self._position, self._start, self._held = 0, -1, bytearray()
        self._is_streamed = False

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
        if self._position >= self._size:  # HDFS calls that an error.
            return 0
        buffer = memoryview(buffer).cast("B")
        if not 0 <= self._position - self._start < len(self._held):
            is_sequential = self._position == self._start + len(self._held)
            # A short read after a long one is the tail of a range, and no sign of more to come.
            ahead = 2 * len(self._held) if is_sequential and self._is_streamed else _FIRST_BYTES
            self._is_streamed = is_sequential or len(buffer) <= _FIRST_BYTES
            self._fetch(min(max(len(buffer), ahead), _MOST_BYTES, self._size - self._position))
        piece = memoryview(self._held)[self._position - self._start :][: len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _fetch(self, length: int) -> None:
        """Hold the `length` bytes that start at the position."""
        self._start, self._held = self._position, bytearray()

        def more(client: Client) -> None:
            before = len(self._held)
            try:
                with client.read(
                    self._path, self._start + before, length - before, chunk_size=1 << 16
                ) as chunks:
                    for chunk in chunks:
                        self._held += chunk
            except OSError:  # The errors of `requests` are OSErrors too.
                if len(self._held) == before:
                    raise
            if len(self._held) == before:
                raise EOFError

        try:
            while len(self._held) < length:
                self._call(more)
        except OSError as error:
            raise UserError(f"cannot read {self._url}: {error.strerror}") from error


class Writer(io.RawIOBase):
    """Writes a file by creating it with its first piece and appending the others.

    An exception leaves the file truncated, so callers mark it as whole only after closing it.
    """

    def __init__(self, call: Call, path: str) -> None:
        self._call, self._path, self._stored, self._held = call, path, 0, bytearray()

    def writable(self) -> bool:
        """Return True."""
        return True

    def tell(self) -> int:
        """Count the bytes written so far, whether or not they have been sent."""
        return self._stored + len(self._held)

    def write(self, data: ReadableBuffer) -> int:
        """Hold the data, and send a piece whenever enough is held."""
        view = memoryview(data).cast("B") if memoryview(data).nbytes else memoryview(b"")
        for start in range(0, len(view), WRITTEN_BYTES):
            self._held += view[start : start + WRITTEN_BYTES]
            if len(self._held) >= WRITTEN_BYTES:
                self._send()
        return len(view)

    def close(self) -> None:
        """Send what is still held."""
        if not self.closed:
            super().close()
            if self._held or not self._stored:
                self._send()

    def __exit__(self, failure: object, *_: object) -> None:
        (super().close if failure else self.close)()

    def __del__(self) -> None:
        """Send nothing if the stream was never closed."""

    def _send(self) -> None:
        """Send the bytes that are held. A retry sends only those that did not arrive."""
        attempts = 0

        def send(client: Client) -> None:
            nonlocal attempts
            attempts += 1
            if not self._stored:
                client.write(self._path, bytes(self._held), overwrite=True)
                return
            arrived = client.status(self._path)["length"] - self._stored if attempts > 1 else 0
            client.write(self._path, bytes(self._held[arrived:]), append=True)
            if attempts > 1 and client.status(self._path)["length"] != self.tell():
                raise UserError(f"writing {self._path} to HDFS was broken off; run the job again")

        self._call(send)
        self._stored, self._held = self.tell(), bytearray()
