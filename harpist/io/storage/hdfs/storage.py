"""The storage interface, on HDFS."""

from __future__ import annotations

import errno
import functools
import io
import os
import threading
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, BinaryIO, TypedDict, cast

from harpist.io.storage.base import Entry, Storage
from harpist.io.storage.hdfs import address
from harpist.io.storage.hdfs.streams import Call, Reader, Writer
from harpist.io.storage.lease import lease

if TYPE_CHECKING:
    from harpist.io.storage.hdfs.connection import Connection


class _Status(TypedDict):
    """The fields that are used of WebHDFS's FileStatus."""

    length: int
    modificationTime: int
    type: str
    permission: str
    group: str


class HdfsStorage(Storage):
    """Files on HDFS, reached through WebHDFS."""

    def absolute(self, path: str) -> str:
        """Return the URL with the web addresses of its NameNodes."""
        return address.locate(path)[0]

    def find(self, path: str) -> Entry | None:
        """Look up a file or folder."""
        call, name = _call_and_path(path)
        try:  # Strictly, or else a refusal would look like an absence.
            return _entry(path, call(lambda client: client.status(name)))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except PermissionError as error:
            if "is not a directory" in str(error):
                return None
            raise

    def children(self, folder: str) -> dict[str, Entry | None]:
        """Look up all that is in a folder, with one request."""
        call, name = _call_and_path(folder)
        listed = call(lambda client: client.list(name, status=True))
        return {child: _entry(os.path.join(folder, child), status) for child, status in listed}

    def names(self, folder: str) -> list[str]:
        """List a folder."""
        return list(self.children(folder))

    def open(self, path: str, size: int | None = None) -> BinaryIO:
        """Open a file for reading by byte ranges."""
        call, name = _call_and_path(path)
        size = call(lambda client: client.status(name))["length"] if size is None else size
        return cast(BinaryIO, io.BufferedReader(Reader(call, path, name, size)))

    def create(self, path: str) -> BinaryIO:
        """Open a file for writing in pieces."""
        return cast(BinaryIO, Writer(*_call_and_path(path)))

    def make_folder(self, path: str) -> None:
        """Make a folder and any missing parents."""
        call, name = _call_and_path(path)
        call(lambda client: client.makedirs(name))

    def rename(self, path: str, to: str) -> None:
        """Move a file or folder, refusing if something is at `to`.

        HDFS itself would move it into a folder that is there, and a retry may find the work done.
        """
        (call, old), new = _call_and_path(path), _call_and_path(to)[1]
        taken = FileExistsError(errno.EEXIST, "something is already there", to)
        if self.find(to):
            raise taken
        moved = self.find(path)
        try:
            call(lambda client: client.rename(old, new))
        except OSError:
            if not moved or self.find(path) or not self.find(to):
                raise
        inside = os.path.join(to, os.path.basename(path))
        if moved and moved.is_folder and self.find(inside):
            call(lambda client: client.rename(_call_and_path(inside)[1], old))
            raise taken

    def remove(self, path: str) -> None:
        """Delete a file or folder, if it exists."""
        call, name = _call_and_path(path)
        call(lambda client: client.delete(name, recursive=True))

    def can_join(self, path: str) -> bool:
        """Return True."""
        return True

    def join(self, path: str, parts: list[str], size: int) -> None:
        """Have the NameNode move the parts' blocks to the file."""
        call, name = _call_and_path(path)
        sources = ",".join(_call_and_path(part)[1] for part in parts)
        call(lambda c: c.status(name)["length"] == size or c.concat(name, sources=sources))

    def set_access(self, path: str, mode: int, group: str) -> None:
        """Change the group and the permission bits."""
        call, name = _call_and_path(path)
        if group:
            call(lambda client: client.set_owner(name, group=group))
        call(lambda client: client.set_permission(name, f"{mode:o}"))

    def lock(self, path: str) -> AbstractContextManager[bool]:
        """Take a lock file, which HDFS refuses to create if it exists."""
        call, name = _call_and_path(path)
        return lease(self, path, lambda holder: call(lambda client: client.write(name, holder)))


def _call_and_path(url: str) -> tuple[Call, str]:
    """Return a function that calls the URL's cluster, and the path there."""
    scheme, hosts, path = address.split(address.locate(url)[0])
    caller = os.getpid(), threading.get_ident()
    connection = _connected(scheme, hosts, address.identity(hosts), caller)
    return functools.partial(connection.call, url=url), path


@functools.lru_cache
def _connected(scheme: str, hosts: str, identity: address.Identity, caller: object) -> Connection:
    """Connect to a cluster, once for each identity in each process and thread."""
    from harpist.io.storage.hdfs.connection import Connection

    return Connection(address.http_urls(scheme, hosts), identity)


def _entry(url: str, status: _Status) -> Entry:
    """Convert WebHDFS's description of a file or folder."""
    known = url, status["length"], status["modificationTime"] / 1000, status["type"] == "DIRECTORY"
    return Entry(
        *known, mode=int(status.get("permission", "777"), 8), group=status.get("group", "")
    )
