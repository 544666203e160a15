"""The storage interface, on HDFS."""

import errno
import functools
import io
import posixpath
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, cast

from harpist.io.storage.base import Entry, Storage
from harpist.io.storage.hdfs import address
from harpist.io.storage.hdfs.lock import lock
from harpist.io.storage.hdfs.streams import Call, Reader, Writer


class HdfsStorage(Storage):
    def absolute(self, path: str) -> str:
        return address.locate(path)[0]

    def find(self, path: str) -> Entry | None:
        call, name = _reach(path)
        try:  # Strictly, or else a refusal would look like an absence.
            return _file(path, call(lambda client: client.status(name)))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except PermissionError as error:
            if "is not a directory" in str(error):
                return None
            raise

    def children(self, folder: str) -> dict[str, Entry | None]:
        call, name = _reach(folder)
        listed = call(lambda client: client.list(name, status=True))
        return {child: _file(posixpath.join(folder, child), status) for child, status in listed}

    def names(self, folder: str) -> list[str]:
        return list(self.children(folder))

    def open(self, path: str, size: int | None = None) -> BinaryIO:
        call, name = _reach(path)
        size = call(lambda client: client.status(name))["length"] if size is None else size
        return cast(BinaryIO, io.BufferedReader(Reader(call, path, name, size)))

    def create(self, path: str) -> BinaryIO:
        return cast(BinaryIO, Writer(*_reach(path)))

    def make_folder(self, path: str) -> None:
        call, name = _reach(path)
        call(lambda client: client.makedirs(name))

    def rename(self, path: str, to: str) -> None:
        """HDFS would move it into a folder that is at `to`, and a retry may find the work done."""
        (call, old), new = _reach(path), _reach(to)[1]
        taken = FileExistsError(errno.EEXIST, "something is already there", to)
        if self.find(to):
            raise taken
        moved = self.find(path)
        try:
            call(lambda client: client.rename(old, new))
        except OSError:
            if not moved or self.find(path) or not self.find(to):
                raise
        if (
            self.find(inside := posixpath.join(to, posixpath.basename(path)))
            and moved
            and moved.is_folder
        ):
            call(lambda client: client.rename(_reach(inside)[1], old))
            raise taken

    def remove(self, path: str) -> None:
        call, name = _reach(path)
        call(lambda client: client.delete(name, recursive=True))

    def lock(self, path: str) -> AbstractContextManager[bool]:
        scheme, hosts, name = address.split(path)
        own = _connected.__wrapped__(scheme, hosts, address.identity(hosts))
        return lock(functools.partial(own.call, url=path), name)


def _reach(url: str) -> tuple[Call, str]:
    """A way to call the URL's cluster, and the path there."""
    scheme, hosts, path = address.split(address.locate(url)[0])
    return functools.partial(_connection(scheme, hosts).call, url=url), path


def _connection(scheme: str, hosts: str) -> Any:
    return _connected(scheme, hosts, address.identity(hosts))


@functools.cache
def _connected(scheme: str, hosts: str, identity: address.Identity) -> Any:
    from harpist.io.storage.hdfs.connection import Connection

    return Connection(address.http_urls(scheme, hosts), identity)


def _file(url: str, status: dict[str, Any]) -> Entry:
    return Entry(
        url, status["length"], status["modificationTime"] / 1000, status["type"] == "DIRECTORY"
    )
