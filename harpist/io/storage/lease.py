"""A lock where the storage has none: a file that one process creates, and keeps rewriting."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

from harpist.errors import JobError, UserError

_Files: TypeAlias = Any  # A `Storage`, whose own default lock this is.

RENEW_SECONDS, STALE_SECONDS = 5.0, 45.0


@contextmanager
def lease(
    storage: _Files, path: str, claim: Callable[[bytes], object] | None = None
) -> Iterator[bool]:
    """Yield whether the lock was taken, and keep it until the block ends.

    `claim` writes the file or raises `FileExistsError`, if the storage can do that in one step.
    """
    pid, released = os.getpid(), threading.Event()

    def signature() -> bytes:
        return f"{os.uname().nodename} {pid} {time.time():.6f}".encode()

    def write(content: bytes) -> None:
        with storage.create(path) as stream:
            stream.write(content)

    def renew() -> None:
        while not released.wait(RENEW_SECONDS):
            with suppress(Exception):
                write(signature())

    if not _acquire(storage, path, claim or write, signature()):
        yield False
        return
    (renewer := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield True
    finally:
        released.set()
        renewer.join(RENEW_SECONDS)  # A late renewal could bring the file back.
        with suppress(OSError, JobError):
            if os.getpid() == pid:
                storage.remove(path)


def _acquire(storage: _Files, path: str, claim: Callable[[bytes], object], mine: bytes) -> bool:
    """Create the lock file, replacing one whose holder has died or has stopped renewing it."""
    first, deadline = None, time.monotonic() + STALE_SECONDS
    while True:
        with suppress(FileExistsError):
            if not storage.find(path):
                claim(mine)
                return True
        seen = b""  # If it goes or changes just now.
        with suppress(FileNotFoundError, UserError), storage.open(path) as stream:
            seen = stream.read()
        if seen == mine:  # The answer to our own write was lost.
            return True
        if seen and seen != (first := first or seen):
            return False
        if _is_dead_here(seen.decode(errors="replace")) or time.monotonic() > deadline:
            storage.remove(path)
        else:
            time.sleep(0.5)


def _is_dead_here(holder: str) -> bool:
    """Say whether a lock's holder was a process on this host that has ended."""
    host, pid, *_ = *holder.split(), "", ""
    try:
        if host == os.uname().nodename and pid.isdecimal():
            os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
