"""The file that serves as a lock on HDFS."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from harpist.io.storage.hdfs.streams import Call

if TYPE_CHECKING:
    from hdfs import Client


class HdfsLockFile:
    """A file that its holder keeps touching. A thread uses `call`, so nothing else may share it."""

    def __init__(self, call: Call, path: str) -> None:
        self._call, self._path = call, path

    def create(self, holder: str) -> None:
        """Write the file, unless it exists."""
        self._call(lambda client: client.write(self._path, holder))

    def read(self) -> tuple[str, object]:
        """Return the holder, and the time at which the file was last touched."""

        def read(client: Client) -> tuple[str, int]:
            status = client.status(self._path)
            if not status["length"]:
                return "", status["modificationTime"]
            with client.read(self._path) as stream:
                return stream.read().decode(), status["modificationTime"]

        return self._call(read)

    def renew(self) -> None:
        """Touch the file."""
        now = int(time.time() * 1000)
        self._call(lambda client: client.set_times(self._path, modification_time=now))

    def delete(self) -> None:
        """Delete the file."""
        self._call(lambda client: client.delete(self._path))
