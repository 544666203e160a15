"""A lock on HDFS: a file that only one process can create, and which its holder keeps touching."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from harpist.errors import JobError
from harpist.io.storage.base import is_running
from harpist.io.storage.hdfs.streams import Call

if TYPE_CHECKING:
    from hdfs import Client

RENEW_SECONDS, STALE_SECONDS = 5.0, 45.0


@contextmanager
def lock(call: Call, path: str) -> Iterator[bool]:
    """Yield whether the lock was taken. A thread uses `call`, so nothing else may share it."""
    if not _acquire(call, path):
        yield False
        return
    released = threading.Event()

    def renew() -> None:
        while not released.wait(RENEW_SECONDS):
            with suppress(OSError, JobError):
                call(
                    lambda client: client.set_times(path, modification_time=int(time.time() * 1000))
                )

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield True
    finally:
        released.set()
        with suppress(OSError, JobError):
            call(lambda client: client.delete(path))


def _acquire(call: Call, path: str) -> bool:
    """Create the lock file, replacing one whose holder has died or has stopped touching it."""
    me = f"{os.uname().nodename} {os.getpid()} {time.time()}"
    first = None
    deadline = time.monotonic() + STALE_SECONDS

    def read(client: Client) -> tuple[str, int]:
        status = client.status(path)
        if not status["length"]:
            return "", status["modificationTime"]
        with client.read(path) as stream:
            return stream.read().decode(), status["modificationTime"]

    while True:
        with suppress(FileExistsError):
            call(lambda client: client.write(path, me))
            return True
        with suppress(FileNotFoundError):
            holder, touched = call(read)
            if holder == me:  # The answer to our own write was lost.
                return True
            if _is_dead_here(holder) or time.monotonic() > deadline:
                call(lambda client: client.delete(path))
            elif touched != (first := first or touched):
                return False
            else:
                time.sleep(0.5)


def _is_dead_here(holder: str) -> bool:
    """Say whether a lock's holder was a process on this host that has ended."""
    host, pid, *_ = *holder.split(), "", ""
    return host == os.uname().nodename and not is_running(int(pid))
