"""The one interface to wherever files are kept."""

import os
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import BinaryIO


@dataclass(frozen=True)
class Entry:
    """A file or folder as it was when listed.

    Attributes:
        path: Its whole path or URL.
        size: In bytes.
        modified: In seconds since 1970.
        is_folder: Whether it is a folder.
        revision: Any text that changes whenever the content does, if the storage has one.
    """

    path: str
    size: int
    modified: float
    is_folder: bool = False
    revision: str = field(default="", compare=False, repr=False)

    @property
    def name(self) -> str:
        """The last part of the path."""
        return os.path.basename(self.path)


class Storage(ABC):
    """Paths are strings with `/` between their parts. Failures are `OSError`s."""

    @abstractmethod
    def absolute(self, path: str) -> str:
        """The path as every worker can use it."""

    @abstractmethod
    def find(self, path: str) -> Entry | None:
        """What is at the path, or None if nothing is."""

    @abstractmethod
    def names(self, folder: str) -> list[str]: ...

    def children(self, folder: str) -> dict[str, Entry | None]:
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
