"""A lock on HDFS: a file that only one can create, and whose holder keeps touching it."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from harpist.errors import JobError
from harpist.io.storage.hdfs.streams import Call

RENEW_SECONDS, STALE_SECONDS = 5.0, 45.0


@contextmanager
def lock(call: Call, path: str) -> Iterator[bool]:
    """Yields whether it was had. `call` must be for this alone, as a thread uses it."""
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
    """A holder is dead if it was on this host and is gone, or if its file stays untouched."""
    me = f"{os.uname().nodename} {os.getpid()} {time.time()}"
    first = None
    deadline = time.monotonic() + STALE_SECONDS

    def read(client: Any) -> tuple[str, int]:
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
    host, pid, *_ = *holder.split(), "", ""
    try:
        if host == os.uname().nodename:
            os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
