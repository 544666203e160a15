"""A file on any storage, ready to be opened."""

import io
import os
from dataclasses import dataclass, field
from typing import BinaryIO

from harpist.errors import UserError
from harpist.io.storage.base import Entry, explained
from harpist.io.storage.compression import decompressed
from harpist.io.storage.encoding import Encoding, Utf8Stream
from harpist.io.storage.schemes import is_url, storage_for

Partitions = tuple[tuple[str, str], ...]  # Names and values. A missing value is blank.


@dataclass(frozen=True)
class File(Entry):
    """An input file as it was when listed, on a disk or at a URL.

    Attributes:
        path: Its whole path or URL.
        size: Its size in bytes, as stored.
        modified: When it was last written, in seconds since 1970.
    """

    # For the framework: the host that listed a local file. Other hosts may hold copies.
    host: str = field(default="", compare=False, repr=False)
    # Also for the framework: the stored file that holds this one, such as an archive,
    container: "File | None" = field(default=None, compare=False, repr=False)
    # and the columns that folders like year=2023 give to its rows.
    partitions: Partitions = field(default=(), compare=False, repr=False)
    # The name under which a session's workers keep what they have read of it.
    dataset: str = field(default="", compare=False, repr=False)
    # All the columns of its Delta table, with the names of their types there.
    schema: tuple[tuple[str, str], ...] = field(default=(), compare=False, repr=False)

    @staticmethod
    def at(path: str | os.PathLike[str]) -> "File":
        """Look up one file.

        Args:
            path: A path or a URL. It is a `UserError` if no file is there.

        Returns:
            The file.
        """
        storage = storage_for(path := os.fspath(path))
        with explained(f"cannot read {path}"):
            found = storage.find(storage.absolute(path))
        if found is None or found.is_folder:
            raise UserError(f"cannot read {path}: {'it is a folder' if found else 'no such file'}")
        return File.of(found)

    @staticmethod
    def of(entry: Entry) -> "File":
        """Make a file from what a storage listed on this host."""
        if isinstance(entry, File):
            return entry
        host = "" if is_url(entry.path) else os.uname().nodename
        return File(entry.path, entry.size, entry.modified, entry.is_folder, entry.revision, host)

    def open(self) -> BinaryIO:
        """Open the file for reading.

        Returns:
            The content from its start, decompressed if it is in gzip, bzip2, xz or zstd.
        """
        return decompressed(self.open_raw(), self.path)

    def open_raw(self) -> BinaryIO:
        """Open the bytes as they are stored, without decompressing them.

        Returns:
            A stream that can seek.
        """
        with explained(f"cannot read {self.path}"):
            return storage_for(self.path).open(self.path, self.size)


def open_text(file: File, encoding: Encoding) -> BinaryIO:
    """Open a file's decompressed content, as valid UTF-8."""
    return io.BufferedReader(Utf8Stream(file.open(), encoding, file.path))


class UrlPath(str):
    """Stands in for the `Path` of an option that names a file by its URL."""

    def open(self) -> BinaryIO:
        """Open the bytes as they are stored."""
        return File.at(self).open_raw()

    def read_bytes(self) -> bytes:
        """Read the whole file."""
        with self.open() as stream:
            return stream.read()

    def read_text(self, encoding: str = "utf-8") -> str:
        """Read the whole file as text."""
        return self.read_bytes().decode(encoding)
