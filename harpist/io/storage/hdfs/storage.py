"""The storage interface, on HDFS."""

import errno
import io
import os
import tempfile
from contextlib import AbstractContextManager, suppress
from typing import IO, Any, BinaryIO

from harpist.errors import UserError
from harpist.io.storage.base import Entry, explained
from harpist.io.storage.hdfs import address
from harpist.io.storage.hdfs.connection import place_at
from harpist.io.storage.lease import lease
from harpist.io.storage.remote import Place, RemoteStorage
from harpist.io.storage.streams import Sender, in_pieces

WRITTEN_BYTES = 1 << 24  # In one request.


class HdfsStorage(RemoteStorage):
    """Files on HDFS, reached through WebHDFS."""

    at = staticmethod(place_at)

    def absolute(self, path: str) -> str:
        """Return the URL with the web addresses of its NameNodes."""
        return address.locate(path)[0]

    def find(self, path: str) -> Entry | None:
        """Look up a file or folder."""
        with suppress(FileNotFoundError, NotADirectoryError):
            return _entry(path, self.at(path).status())  # Strictly, or a refusal would be None too.
        return None

    def children(self, folder: str) -> dict[str, Entry | None]:
        """Look up all that is in a folder, with one request."""
        listed = self.at(folder).list(status=True)
        return {name: _entry(os.path.join(folder, name), status) for name, status in listed}

    def fetch(self, file: Place, start: int, length: int) -> bytearray:
        """Request a range. If that breaks off, the next request goes on from there."""
        return file.read_some(start, length)

    def create(self, path: str) -> BinaryIO:
        """Open a file for writing. An exception leaves it truncated."""
        return in_pieces(_sender(self.at(path)))

    def make_folder(self, path: str) -> None:
        """Make a folder and any missing parents."""
        self.at(path).makedirs()

    def rename(self, path: str, to: str) -> None:
        """Move a file or folder, refusing if something is at `to`.

        HDFS itself would move it into a folder that is there, and a retry may find the work done.
        """
        taken = FileExistsError(errno.EEXIST, "something is already there", to)
        if self.find(to):
            raise taken
        moved, inside = self.find(path), os.path.join(to, os.path.basename(path))
        try:
            self.at(path).rename(self.at(to).path)
        except OSError:
            if not moved or self.find(path) or not self.find(to):
                raise
        if moved and moved.is_folder and self.find(inside):
            self.at(inside).rename(self.at(path).path)
            raise taken

    def remove(self, path: str) -> None:
        """Delete a file or folder, if it exists."""
        self.at(path).delete(recursive=True)

    def can_join(self, path: str) -> bool:
        """Return True."""
        return True

    def join(self, path: str, parts: list[str], size: int) -> None:
        """Have the NameNode move the parts' blocks to the file."""
        file, rest = self.at(path), ",".join(address.split(part)[2] for part in parts)
        file.call(
            lambda c: c.status(file.path)["length"] == size or c.concat(file.path, sources=rest)
        )

    def set_access(self, path: str, mode: int, group: str) -> None:
        """Change the group and the permission bits."""
        if group:
            self.at(path).set_owner(group=group)
        self.at(path).set_permission(f"{mode:o}")

    def lock(self, path: str) -> AbstractContextManager[bool]:
        """Take a lock file, which HDFS refuses to create if it exists."""
        return lease(self, path, self.at(path).write)


def _entry(url: str, status: dict[str, Any]) -> Entry:
    """Convert WebHDFS's description of a file or folder."""
    known = url, status["length"], status["modificationTime"] / 1000, status["type"] == "DIRECTORY"
    mode = int(status.get("permission", "777"), 8)
    return Entry(*known, mode=mode, group=status.get("group", ""))


def _sender(file: Place) -> Sender:
    """Create a file with its first bytes, and append the others."""
    held, stored = io.BytesIO(), 0
    while piece := (yield):
        held.write(piece)
        if held.tell() >= WRITTEN_BYTES:
            stored = _send(file, held, stored)
            if "ecPolicy" in file.status():
                return (yield from _erasure_coded_sender(file, held.getbuffer()))
            held = io.BytesIO()
    if held.tell() or not stored:
        _send(file, held, stored)


def _erasure_coded_sender(file: Place, piece: memoryview | None) -> Sender:
    """Such a file refuses appends, so gather all of it in a temporary file, and create it anew."""
    advice = f"an erasure-coded file is first written to {tempfile.gettempdir()} (see TMPDIR)"
    with tempfile.TemporaryFile() as spool:
        while piece:
            with explained(f"cannot write {file.url}: {advice}"):
                spool.write(piece)
                spool.flush()
            piece = yield
        _send(file, spool, 0)


def _send(file: Place, held: IO[bytes], stored: int) -> int:
    """Add what is held to a file's `stored` bytes, and return their sum. A retry adds the rest."""
    size = stored + held.tell()

    def send(client: Any) -> None:
        arrived = held.seek(stored and client.status(file.path)["length"] - stored)
        # As a stream, a body is timed piece by piece and not as a whole.
        body = held if stored + arrived < size else b""
        client.write(file.path, body, overwrite=not stored, append=bool(stored))

    file.call(send)
    if stored and file.status()["length"] != size:
        raise UserError(f"writing {file.url} was broken off; run the job again")
    return size
