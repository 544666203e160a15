"""The one interface to wherever files are kept, and the local disk behind it."""

import os
import re
import shutil
import stat
from abc import ABC, abstractmethod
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
            return storage_for(self.path).open(self.path)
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

    @abstractmethod
    def open(self, path: str) -> BinaryIO: ...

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

    def open(self, path: str) -> BinaryIO:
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


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def storage_for(path: str) -> Storage:
    url = _URL.match(path)
    if url and url[1] != "file":
        raise UserError(f"{path}: {url[1]}:// is not supported; give a path on a mounted disk")
    return LocalStorage()
