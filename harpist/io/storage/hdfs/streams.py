"""Files on HDFS as Python streams. A broken transfer continues from where it stopped."""

from __future__ import annotations

import errno
import io
import tempfile
from collections.abc import Callable
from typing import IO, TYPE_CHECKING, Protocol, TypeVar

from harpist.errors import UserError
from harpist.io.storage.base import explained
from harpist.io.storage.ranges import PieceWriter, RangeReader

if TYPE_CHECKING:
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

        with explained(f"cannot read {self._url}"):
            while len(held) < length:
                self._call(more)
        return held


class Writer(PieceWriter):
    """Writes a file by creating it with its first piece and appending the others.

    An erasure-coded file refuses appends. Its pieces go to a temporary file, which is streamed
    in one request at the end, and can be sent again if that breaks off.

    An exception leaves the file truncated, so callers mark it as whole only after closing it.
    """

    def __init__(self, call: Call, path: str) -> None:
        super().__init__(WRITTEN_BYTES)
        self._call, self._path, self._stored, self._held = call, path, 0, bytearray()
        self._spool: IO[bytes] | None = None

    def _take(self, piece: memoryview) -> None:
        self._held += piece
        if len(self._held) >= WRITTEN_BYTES:
            self._store()

    def _end(self, is_whole: bool) -> None:
        try:
            if is_whole and (self._held or not self._stored):
                self._store()
            if is_whole and (spool := self._spool):
                self._call(lambda client: self._create_from(spool, client))
        finally:
            if self._spool:
                self._spool.close()

    def _store(self) -> None:
        """Pass on the bytes that are held, to HDFS or else to the temporary file."""
        if not self._spool:
            try:
                self._send()
            except OSError as error:
                if error.errno != errno.ENOTSUP or not self._stored:
                    raise
                # The append was refused, so take back what was sent.
                sent = Reader(self._call, self._path, self._path, self._stored)
                while piece := sent.read(WRITTEN_BYTES):
                    self._add_to_spool(piece)
        if self._spool:
            self._add_to_spool(self._held)
        self._stored, self._held = self._stored + len(self._held), bytearray()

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
        attempts, end = 0, self._stored + len(self._held)

        def send(client: Client) -> None:
            nonlocal attempts
            attempts += 1
            if not self._stored:
                client.write(self._path, _body(self._held), overwrite=True)
                return
            arrived = client.status(self._path)["length"] - self._stored if attempts > 1 else 0
            client.write(self._path, _body(self._held[arrived:]), append=True)
            if attempts > 1 and client.status(self._path)["length"] != end:
                raise UserError(f"writing {self._path} to HDFS was broken off; run the job again")

        self._call(send)


def _body(data: bytearray) -> io.BytesIO | bytes:
    """Wrap bytes as a stream, whose sending is timed piece by piece and not as a whole."""
    return io.BytesIO(data) if data else b""
