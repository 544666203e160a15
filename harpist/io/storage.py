"""The one interface to wherever files are kept, and the local disk behind it."""

import fcntl
import os
import re
import shutil
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from harpist.errors import UserError

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")


@dataclass(frozen=True)
class File:
    """A file or folder as it was when listed. `modified` is in seconds since 1970."""

    path: str
    size: int
    modified: float
    is_folder: bool = False

    @staticmethod
    def at(path: str | os.PathLike[str]) -> "File":
        """The one file at a path or URL."""
        storage = storage_for(path := os.fspath(path))
        try:
            found = storage.find(storage.absolute(path))
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from error
        if found is None or found.is_folder:
            raise UserError(f"cannot read {path}: {'it is a folder' if found else 'no such file'}")
        return found

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    def open(self) -> BinaryIO:
        """The content from its start, decompressed if need be."""
        from harpist.io.compression import open_decompressed

        return open_decompressed(self)

    def open_raw(self) -> BinaryIO:
        """The bytes as stored. Seekable."""
        try:
            return storage_for(self.path).open(self.path, self.size)
        except OSError as error:
            raise UserError(f"cannot read {self.path}: {error.strerror}") from error


class Storage(ABC):
    """Paths are strings with `/` between their parts. Failures are `OSError`s."""

    @abstractmethod
    def absolute(self, path: str) -> str:
        """The path as every worker can use it."""

    @abstractmethod
    def find(self, path: str) -> File | None:
        """What is at the path, or None if nothing is."""

    @abstractmethod
    def names(self, folder: str) -> list[str]: ...

    def children(self, folder: str) -> dict[str, File | None]:
        """By name. Hidden ones may be None, and a broken link is."""
        names = self.names(folder)
        return {n: None if n[0] in "_." else self.find(os.path.join(folder, n)) for n in names}

    @abstractmethod
    def open(self, path: str, size: int | None = None) -> BinaryIO:
        """Its size, if known, may save asking."""

    @abstractmethod
    def create(self, path: str) -> BinaryIO: ...

    @abstractmethod
    def make_folder(self, path: str) -> None:
        """With its parents. It may exist."""

    @abstractmethod
    def rename(self, path: str, to: str) -> None:
        """In one step. Nothing may be at `to`."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """With all that is in it. It need not exist."""

    @abstractmethod
    def lock(self, path: str) -> AbstractContextManager[bool]:
        """Gives whether no one else holds it. The holder's death releases it."""

    def sync(self, stream: BinaryIO) -> None:  # noqa: B027
        """Make what was written outlast a power cut, if closing does not."""


class LocalStorage(Storage):
    def absolute(self, path: str) -> str:
        path = os.path.abspath(os.path.expanduser(path.removeprefix("file://")))
        return os.path.realpath(path) if os.path.isdir(path) else path

    def find(self, path: str) -> File | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        is_folder = stat.S_ISDIR(status.st_mode)
        if not is_folder and not stat.S_ISREG(status.st_mode):
            raise OSError(0, "it is a pipe or a device, and workers need a file", path)
        return File(path, status.st_size, status.st_mtime, is_folder)

    def names(self, folder: str) -> list[str]:
        return os.listdir(folder)

    def open(self, path: str, size: int | None = None) -> BinaryIO:
        return open(path, "rb")

    def create(self, path: str) -> BinaryIO:
        return open(path, "wb")

    def make_folder(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def rename(self, path: str, to: str) -> None:
        os.rename(path, to)

    def remove(self, path: str) -> None:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        elif os.path.lexists(path):
            os.remove(path)

    def sync(self, stream: BinaryIO) -> None:
        stream.flush()
        os.fsync(stream.fileno())

    @contextmanager
    def lock(self, path: str) -> Iterator[bool]:
        for _ in range(20):  # A holder that was just killed needs a moment.
            with open(path, "ab") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    time.sleep(0.1)
                    continue
                except OSError:
                    pass  # Some network file systems have no locks.
                if os.fstat(file.fileno()).st_nlink:  # Else its last holder removed it meanwhile.
                    try:
                        yield True
                    finally:
                        self.remove(path)
                    return
        yield False


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def storage_for(path: str) -> Storage:
    url = _URL.match(path)
    if not url or url[1] == "file":
        return LocalStorage()
    from harpist.io.hdfs import address, storage

    if url[1].lower() not in address.SCHEMES:
        raise UserError(f"{url[0]} is not supported; give a path on a mounted disk or on HDFS")
    return storage.HdfsStorage()


class UrlPath(str):
    """Stands in for the `Path` of an option that names a file on HDFS."""

    def open(self) -> BinaryIO:
        return File.at(self).open_raw()

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def read_text(self, encoding: str = "utf-8") -> str:
        return self.read_bytes().decode(encoding)
