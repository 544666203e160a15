"""The interface to wherever files are kept."""

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO

from harpist.errors import UserError
from harpist.io.storage.lease import lease


@dataclass(frozen=True)
class Entry:
    """A file or folder as it was when listed.

    Attributes:
        path: Its whole path or URL.
        size: Its size in bytes.
        modified: When it was last written, in seconds since 1970.
        is_folder: Whether it is a folder.
        revision: Any text that changes whenever the content does, such as an ETag. It is empty if
            the storage has none.
        mode: Its permission bits, if the storage has those.
        group: The name or number of the group that they refer to.
    """

    path: str
    size: int
    modified: float
    is_folder: bool = False
    revision: str = field(default="", compare=False, repr=False)
    mode: int = field(default=0o777, compare=False, repr=False, kw_only=True)
    group: str = field(default="", compare=False, repr=False, kw_only=True)

    @property
    def name(self) -> str:
        """The last part of the path."""
        return os.path.basename(self.path)


class Storage(ABC):
    """A place where files are kept, which a URL scheme names.

    Register a subclass in the entry-point group `harpist.storage`, under the scheme's name. Each
    process makes one instance, without arguments. Inputs need only `find`, `names` and `open`.
    Results and checkpoints also need `create`, `make_folder`, `rename` and `remove`.

    Every path is a whole URL like `scheme://bucket/folder/file`, and every failure is an `OSError`.
    """

    @abstractmethod
    def find(self, path: str) -> Entry | None:
        """Look up a file or folder.

        Args:
            path: Its URL.

        Returns:
            What is there, with `path` as its path, or None if nothing is.
        """

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """List a folder.

        Args:
            folder: Its URL.

        Returns:
            The names of the files and folders directly inside it, in any order.
        """

    @abstractmethod
    def open(self, path: str, size: int | None = None) -> BinaryIO:
        """Open a file for reading.

        Args:
            path: Its URL.
            size: Its size if the caller knows it, which may save a request.

        Returns:
            A buffered binary stream that can seek, like that of `open(path, "rb")`.
        """

    def create(self, path: str) -> BinaryIO:
        """Open a file for writing, replacing any that is there. By default this is refused.

        Args:
            path: Its URL, in a folder that exists.

        Returns:
            A binary stream. The file must be whole once the stream is closed.
        """
        raise self._unsupported("create", path)

    def make_folder(self, path: str) -> None:
        """Make a folder and any missing parents. By default this is refused.

        Args:
            path: Its URL. The folder may exist already.
        """
        raise self._unsupported("make_folder", path)

    def rename(self, path: str, to: str) -> None:
        """Move a file or folder in one step. By default this is refused.

        Args:
            path: Its URL.
            to: Its new URL, at which there is nothing yet.
        """
        raise self._unsupported("rename", path)

    def remove(self, path: str) -> None:
        """Delete a file, or a folder with all that is in it. By default this is refused.

        Args:
            path: Its URL. It is no error if nothing is there.
        """
        raise self._unsupported("remove", path)

    def absolute(self, path: str) -> str:
        """Put a path that a user gave into the one form that every worker can use.

        Args:
            path: The path or URL as given, or one that this method returned.

        Returns:
            The full form. By default it is the URL without any slash at its end.
        """
        scheme, mark, rest = path.partition("://")
        return scheme.lower() + mark + rest.rstrip("/")

    def children(self, folder: str) -> dict[str, Entry | None]:
        """Look up all that is in a folder. Override this if one request can do it.

        Args:
            folder: Its URL.

        Returns:
            What `find` gives for each name. Names that start with `_` or `.` may have None.
        """
        names = self.names(folder)
        return {n: None if n[0] in "_." else self.find(os.path.join(folder, n)) for n in names}

    def lock(self, path: str) -> AbstractContextManager[bool]:
        """Keep other jobs from writing the same result. The holder's death must release the lock.

        The default writes a file, and a thread rewrites it every few seconds. Two jobs that start
        at the same moment may both get it, so override it if the storage has real locks.

        Args:
            path: The URL of a file that may serve as the lock.

        Returns:
            A context that gives whether the lock was taken, and releases it at its end.
        """
        return lease(self, path)

    def can_join(self, path: str) -> bool:
        """Say whether `join` works. If so, all workers write parts of a large result.

        Args:
            path: A URL in the place where it would be used.

        Returns:
            By default False, and then the master writes each file.
        """
        return False

    def join(self, path: str, parts: list[str], size: int) -> None:
        """Append files to another within the storage. By default this is refused.

        Args:
            path: The URL of the file.
            parts: Those of the others, in its folder and in order. They may be removed.
            size: Its size afterwards, which tells a retry that the work is done.
        """
        raise self._unsupported("join", path)

    def set_access(self, path: str, mode: int, group: str) -> None:  # noqa: B027
        """Change who may use a file or folder. By default, a storage has no such settings.

        Args:
            path: Its URL.
            mode: Its new permission bits.
            group: Its new group, as an `Entry` gave it, or nothing to leave that as it is.
        """

    def sync(self, stream: BinaryIO) -> None:  # noqa: B027
        """Make what was written outlast a power cut. By default, closing is trusted to do that.

        Args:
            stream: An open stream from `create`.
        """

    def _unsupported(self, method: str, path: str) -> OSError:
        """Make the error for a method that a subclass left out."""
        problem = f"the storage is read-only ({type(self).__name__} has no {method})"
        return OSError(errno.EROFS, problem, path)


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """Turn a storage's error into a `UserError` that starts by saying what failed."""
    try:
        yield
    except OSError as error:
        raise UserError(f"{failure}: {error.strerror or error}") from error
