"""The storage interface, on a disk that is mounted."""

import fcntl
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from harpist.io.storage.base import Entry, Storage
from harpist.process import unshared


class LocalStorage(Storage):
    """The files of this host, including those on network file systems that it has mounted."""

    def absolute(self, path: str) -> str:
        """Expand `~`, make the path absolute, and follow links if it is a folder."""
        path = os.path.abspath(os.path.expanduser(path.removeprefix("file://")))
        return os.path.realpath(path) if os.path.isdir(path) else path

    def find(self, path: str) -> Entry | None:
        """Look up a file or folder. Its revision is the time of its last change of status."""
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        is_folder = stat.S_ISDIR(status.st_mode)
        if not is_folder and not stat.S_ISREG(status.st_mode):
            raise OSError(0, "it is a pipe or a device, and workers need a file", path)
        known = path, status.st_size, status.st_mtime, is_folder, str(status.st_ctime_ns)
        return Entry(*known, mode=stat.S_IMODE(status.st_mode), group=str(status.st_gid))

    def names(self, folder: str) -> list[str]:
        """List a folder."""
        return os.listdir(folder)

    def open(self, path: str, size: int | None = None) -> BinaryIO:
        """Open a file for reading."""
        return open(path, "rb")

    def create(self, path: str) -> BinaryIO:
        """Open a file for writing."""
        return open(path, "wb")

    def make_folder(self, path: str) -> None:
        """Make a folder and any missing parents."""
        os.makedirs(path, exist_ok=True)

    def rename(self, path: str, to: str) -> None:
        """Move a file or folder within its file system."""
        os.rename(path, to)

    def remove(self, path: str) -> None:
        """Delete a file, link or folder, if it exists."""
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        elif os.path.lexists(path):
            os.remove(path)

    def set_access(self, path: str, mode: int, group: str) -> None:
        """Change the group and the permission bits."""
        os.chown(path, -1, int(group or -1))
        os.chmod(path, mode)

    def sync(self, stream: BinaryIO) -> None:
        """Wait until what was written is on the disk."""
        stream.flush()
        os.fsync(stream.fileno())

    @contextmanager
    def lock(self, path: str) -> Iterator[bool]:
        """Take an `flock` on the file, trying for two seconds."""
        for _ in range(20):  # A holder that was just killed needs a moment.
            with unshared(open(path, "ab", 0)) as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    time.sleep(0.1)
                    continue
                except OSError:  # Some network file systems have no locks.
                    with super().lock(f"{path}-lease") as is_held:
                        self.remove(path)
                        yield is_held
                    return
                if os.fstat(file.fileno()).st_nlink:  # Else its last holder removed it meanwhile.
                    try:
                        yield True
                    finally:
                        if not file.closed:  # As it is in a fork.
                            self.remove(path)
                    return
        yield False
