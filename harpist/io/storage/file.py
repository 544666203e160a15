"""A file on any storage, ready to be opened."""

import os
from dataclasses import dataclass
from typing import BinaryIO

from harpist.errors import UserError
from harpist.io.storage.base import Entry
from harpist.io.storage.compression import decompressed, narrowed
from harpist.io.storage.schemes import storage_for


@dataclass(frozen=True)
class File(Entry):
    """An input file as it was when listed, on a disk or at a URL.

    Attributes:
        path: Its whole path or URL.
        size: In bytes, as stored.
        modified: In seconds since 1970.
    """

    @staticmethod
    def at(path: str | os.PathLike[str]) -> "File":
        """Look up one file.

        Args:
            path: A path or a URL. It is a `UserError` if no file is there.

        Returns:
            The file.
        """
        storage = storage_for(path := os.fspath(path))
        try:
            found = storage.find(storage.absolute(path))
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from error
        if found is None or found.is_folder:
            raise UserError(f"cannot read {path}: {'it is a folder' if found else 'no such file'}")
        return File.of(found)

    @staticmethod
    def of(entry: Entry) -> "File":
        """The file that a storage listed."""
        return File(**vars(entry))

    def open(self) -> BinaryIO:
        """Open the file for reading.

        Returns:
            The content from its start, decompressed if need be.
        """
        return decompressed(self.open_raw(), self.path)

    def open_raw(self) -> BinaryIO:
        """The bytes as stored. Seekable."""
        try:
            return storage_for(self.path).open(self.path, self.size)
        except OSError as error:
            raise UserError(f"cannot read {self.path}: {error.strerror}") from error


def open_text(file: File, wide_encoding: str | None) -> BinaryIO:
    """The file's content, decompressed, and in UTF-8 if it is in this UTF-16 or UTF-32."""
    return narrowed(file.open(), wide_encoding, file.path)


class UrlPath(str):
    """Stands in for the `Path` of an option that names a file on HDFS."""

    def open(self) -> BinaryIO:
        return File.at(self).open_raw()

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def read_text(self, encoding: str = "utf-8") -> str:
        return self.read_bytes().decode(encoding)
