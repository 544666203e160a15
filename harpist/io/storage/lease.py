"""A lock on remote storage: a file that one process creates, and then keeps renewing."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from harpist.errors import JobError
from harpist.io.storage.base import is_running

RENEW_SECONDS, STALE_SECONDS = 5.0, 45.0


class LockFile(Protocol):
    """The file that serves as a lock. A thread calls `renew`."""

    def create(self, holder: str) -> None:
        """Write the holder's name into a new file, or raise `FileExistsError`."""

    def read(self) -> tuple[str, object]:
        """Return the holder and a value that each renewal changes, or raise `FileNotFoundError`."""

    def renew(self) -> None:
        """Show that the holder is alive."""

    def delete(self) -> None:
        """Delete the file, if it exists."""


@contextmanager
def lease(file: LockFile) -> Iterator[bool]:
    """Yield whether the lock was taken, and keep it until the block ends."""
    if not _acquire(file):
        yield False
        return
    released = threading.Event()

    def renew() -> None:
        while not released.wait(RENEW_SECONDS):
            with suppress(OSError, JobError):
                file.renew()

    renewer = threading.Thread(target=renew, daemon=True)
    try:
        renewer.start()
        yield True
    finally:
        released.set()
        if renewer.is_alive():
            renewer.join(RENEW_SECONDS)  # A late renewal could bring the file back.
        with suppress(OSError, JobError):
            file.delete()


def _acquire(file: LockFile) -> bool:
    """Create the lock file, replacing one whose holder has died or has stopped renewing it."""
    me = f"{os.uname().nodename} {os.getpid()} {time.time()}"
    first = None
    deadline = time.monotonic() + STALE_SECONDS
    while True:
        with suppress(FileExistsError):
            file.create(me)
            return True
        with suppress(FileNotFoundError):
            holder, _ = seen = file.read()
            if holder == me:  # The answer to our own write was lost.
                return True
            if seen != (first := first or seen):
                return False
            if _is_dead_here(holder) or time.monotonic() > deadline:
                file.delete()
            else:
                time.sleep(0.5)


def _is_dead_here(holder: str) -> bool:
    """Say whether a lock's holder was a process on this host that has ended."""
    host, pid, *_ = *holder.split(), "", ""
    return host == os.uname().nodename and pid.isdecimal() and not is_running(int(pid))
