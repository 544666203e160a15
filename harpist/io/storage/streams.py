"""Streams over files that are fetched and sent a piece at a time."""

import io
import weakref
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, BinaryIO, TypeAlias, cast

# Given an offset and a length, it returns those bytes, or at least the first of them.
Fetch: TypeAlias = Callable[[int, int], bytes | bytearray]
# It is sent a file's pieces, and then None if the file is whole. Otherwise it is closed.
Sender: TypeAlias = Generator[None, memoryview | None, None]

_FIRST_BYTES, _AHEAD_BYTES, _MOST_BYTES = 1 << 14, 1 << 23, 1 << 25  # Of one request.
_PIECE_BYTES = 1 << 24


def by_ranges(size: int, fetch: Fetch) -> BinaryIO:
    """Read a file of this size by ranges, which grow longer while the reading is sequential."""
    return cast(BinaryIO, io.BufferedReader(_Download(size, fetch)))


def in_pieces(sender: Sender) -> BinaryIO:
    """Write a file through a sender, which finishes it only if it is closed and nothing failed."""
    return cast(BinaryIO, _Upload(sender))


class _Download(io.RawIOBase):
    """The stream of `by_ranges`."""

    def __init__(self, size: int, fetch: Fetch) -> None:
        self._size, self._fetch, self._position = size, fetch, 0
        self._held, self._start, self._is_streamed = memoryview(b""), -1, False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:  # A server would call that an error.
            return 0
        if not 0 <= self._position - self._start < len(self._held):
            is_sequential = self._position == self._start + len(self._held)
            # A short read after a long one is the tail of a range, and no sign of more to come.
            ahead = 2 * len(self._held) if is_sequential and self._is_streamed else _FIRST_BYTES
            self._is_streamed = is_sequential or len(buffer) <= _FIRST_BYTES
            wanted = max(len(buffer), min(ahead, _AHEAD_BYTES))
            length = min(wanted, _MOST_BYTES, self._size - self._position)
            self._held = memoryview(self._fetch(self._position, length))
            self._start = self._position
        piece = self._held[self._position - self._start :][: len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)


def _stop(sender: Sender) -> None:
    """End a sender, unless another thread is still in it as the process exits."""
    with suppress(ValueError):
        sender.close()


class _Upload(io.RawIOBase):
    """The stream of `in_pieces`."""

    def __init__(self, sender: Sender) -> None:
        self._sender, self._written = sender, 0
        self._abandon = weakref.finalize(self, _stop, sender)
        next(sender)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any) -> int:
        view = memoryview(data)
        for start in range(0, view.nbytes, _PIECE_BYTES):
            self._send(view.cast("B")[start : start + _PIECE_BYTES])
        self._written += view.nbytes
        return view.nbytes

    def close(self) -> None:
        super().close()
        self._send(None)

    def _send(self, piece: memoryview | None) -> None:
        with suppress(StopIteration):  # The sender has finished, or has raised its error already.
            self._sender.send(piece)

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self._abandon()
        self.close()

    def __del__(self) -> None:
        """Do not close a stream that is merely dropped, as that would finish its file."""
