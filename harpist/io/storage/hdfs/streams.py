"""Files on HDFS as Python streams. A broken transfer continues from where it stopped."""

from __future__ import annotations

import errno
import io
import posixpath
import tempfile
from collections.abc import Callable
from typing import IO, TYPE_CHECKING, Protocol, TypeVar

from harpist.errors import UserError
from harpist.io.storage.ranges import RangeReader

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer
    from hdfs import Client

Value = TypeVar("Value")

WRITTEN_BYTES = 1 << 24


class Call(Protocol):
    """Runs an action on a cluster's client, with retries, and returns its result."""

    def __call__(self, action: Callable[[Client], Value], /) -> Value:
        """Return `action(client)`."""


class Reader(RangeReader):
    """Reads a file on HDFS by byte ranges."""

    def __init__(self, call: Call, url: str, path: str, size: int) -> None:
        super().__init__(size)
        self._call, self._url, self._path = call, url, path

    def _fetch(self, length: int) -> bytearray:
        """Request the `length` bytes that start at the position."""
        held = bytearray()

        def more(client: Client) -> None:
            before = len(held)
            try:
                with client.read(
                    self._path, self._position + before, length - before, chunk_size=1 << 16
                ) as chunks:
                    for chunk in chunks:
                        held.extend(chunk)
            except OSError:  # The errors of `requests` are OSErrors too.
                if len(held) == before:
                    raise
            if len(held) == before:
                raise EOFError

        try:
            while len(held) < length:
                self._call(more)
        except OSError as error:
            raise UserError(f"cannot read {self._url}: {error.strerror}") from error
        return held


class Writer(io.RawIOBase):
    """Writes a file by creating it with its first piece and appending the others.

    An erasure-coded file takes no appends. Its pieces go to a temporary file, which is streamed
    in one request at the end, and can be sent again if that breaks off.

    An exception leaves the file truncated, so callers mark it as whole only after closing it.
    """

    def __init__(self, call: Call, path: str) -> None:
        self._call, self._path, self._stored, self._held = call, path, 0, bytearray()
        self._spool: IO[bytes] | None = None

    def writable(self) -> bool:
        """Return True."""
        return True

    def tell(self) -> int:
        """Count the bytes written so far, whether or not they have been sent."""
        return self._stored + len(self._held)

    def write(self, data: ReadableBuffer) -> int:
        """Hold the data, and pass on a piece whenever enough is held."""
        view = memoryview(data).cast("B") if memoryview(data).nbytes else memoryview(b"")
        for start in range(0, len(view), WRITTEN_BYTES):
            self._held += view[start : start + WRITTEN_BYTES]
            if len(self._held) >= WRITTEN_BYTES:
                if not self._stored and self._is_erasure_coded():
                    self._add_to_spool(b"")
                self._store()
        return len(view)

    def close(self) -> None:
        """Send what has not been sent."""
        if self.closed:
            return
        try:
            if self._held or not self._stored:
                self._store()
            if spool := self._spool:
                self._call(lambda client: self._create_from(spool, client))
        finally:
            self._release()

    def __exit__(self, failure: object, *_: object) -> None:
        (self._release if failure else self.close)()

    def __del__(self) -> None:
        """Send nothing if the stream was never closed."""

    def _release(self) -> None:
        """Close the stream without sending anything."""
        super().close()
        if self._spool:
            self._spool.close()

    def _is_erasure_coded(self) -> bool:
        """Say whether the file's folder exists and says that it is erasure-coded."""
        try:
            status = self._call(lambda client: client.status(posixpath.dirname(self._path)))
        except FileNotFoundError:
            return False
        return bool(status.get("ecBit") or status.get("ecPolicy"))

    def _store(self) -> None:
        """Pass on the bytes that are held, to HDFS or else to the temporary file."""
        if not self._spool:
            try:
                self._send()
            except OSError as error:
                if error.errno != errno.ENOTSUP or not self._stored:
                    raise
                # The append was refused after all, so take back what was sent.
                sent = Reader(self._call, self._path, self._path, self._stored)
                while piece := sent.read(WRITTEN_BYTES):
                    self._add_to_spool(piece)
        if self._spool:
            self._add_to_spool(self._held)
        self._stored, self._held = self.tell(), bytearray()

    def _add_to_spool(self, data: bytes | bytearray) -> None:
        """Append to the temporary file, making it if need be."""
        try:
            self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115
            self._spool.write(data)
            self._spool.flush()
        except OSError as error:
            raise OSError(
                error.errno,
                f"an erasure-coded file is first written to {tempfile.gettempdir()}, which says: "
                f"{error.strerror}. Set TMPDIR to a folder with room",
            ) from error

    def _create_from(self, spool: IO[bytes], client: Client) -> None:
        """Create the file from the whole temporary file."""
        spool.seek(0)
        client.write(self._path, spool, overwrite=True)

    def _send(self) -> None:
        """Send the bytes that are held. A retry sends only those that did not arrive."""
        attempts = 0

        def send(client: Client) -> None:
            nonlocal attempts
            attempts += 1
            if not self._stored:
                client.write(self._path, _body(self._held), overwrite=True)
                return
            arrived = client.status(self._path)["length"] - self._stored if attempts > 1 else 0
            client.write(self._path, _body(self._held[arrived:]), append=True)
            if attempts > 1 and client.status(self._path)["length"] != self.tell():
                raise UserError(f"writing {self._path} to HDFS was broken off; run the job again")

        self._call(send)


def _body(data: bytearray) -> io.BytesIO | bytes:
    """Wrap bytes as a stream, whose sending is timed piece by piece and not as a whole."""
    return io.BytesIO(data) if data else b""
