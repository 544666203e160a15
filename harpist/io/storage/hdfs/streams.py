"""Files on HDFS as Python streams. Both go on from where a broken transfer got to."""

import io
from collections.abc import Callable
from typing import Any

from harpist.errors import UserError

Call = Callable[[Callable[[Any], Any]], Any]  # Runs an action on a client, with retries.

_FIRST_BYTES, _MOST_BYTES = 1 << 14, 1 << 23  # Of one request.
WRITTEN_BYTES = 1 << 24


class Reader(io.RawIOBase):
    """Asks for exact ranges, and for longer ones while the reading is sequential."""

    def __init__(self, call: Call, url: str, path: str, size: int) -> None:
        self._call, self._url, self._path, self._size = call, url, path, size
        self._position, self._start, self._held = 0, -1, bytearray()
        self._is_streamed = False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:  # HDFS calls that an error.
            return 0
        if not 0 <= self._position - self._start < len(self._held):
            is_sequential = self._position == self._start + len(self._held)
            # A short read after a long one is the tail of a range, and no sign of more to come.
            ahead = 2 * len(self._held) if is_sequential and self._is_streamed else _FIRST_BYTES
            self._is_streamed = is_sequential or len(buffer) <= _FIRST_BYTES
            self._fetch(min(max(len(buffer), ahead), _MOST_BYTES, self._size - self._position))
        piece = memoryview(self._held)[self._position - self._start :][: len(buffer)]
        memoryview(buffer).cast("B")[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _fetch(self, length: int) -> None:
        self._start, self._held = self._position, bytearray()

        def more(client: Any) -> None:
            before = len(self._held)
            try:
                with client.read(
                    self._path, self._start + before, length - before, chunk_size=1 << 16
                ) as chunks:
                    for chunk in chunks:
                        self._held += chunk
            except OSError:  # Those of `requests` are.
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
    """Creates the file with its first piece and appends the others, so memory stays bounded.

    What an exception leaves is truncated. Callers mark a file as whole only after closing it.
    """

    def __init__(self, call: Call, path: str) -> None:
        self._call, self._path, self._stored, self._held = call, path, 0, bytearray()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._stored + len(self._held)

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B") if memoryview(data).nbytes else memoryview(b"")
        for start in range(0, len(view), WRITTEN_BYTES):
            self._held += view[start : start + WRITTEN_BYTES]
            if len(self._held) >= WRITTEN_BYTES:
                self._send()
        return len(view)

    def close(self) -> None:
        if not self.closed:
            super().close()
            if self._held or not self._stored:
                self._send()

    def __exit__(self, failure: Any, *_: object) -> None:
        (super().close if failure else self.close)()

    def __del__(self) -> None:
        """One that was never closed sends nothing."""

    def _send(self) -> None:
        attempts = 0

        def send(client: Any) -> None:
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
