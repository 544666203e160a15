"""What a process holds that neither a fork nor a kill may spoil: temporary folders and channels."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import shutil
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn, Protocol, TypeVar

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

# Waits until all the processes that hold its input have ended, and removes the folders they left.
_JANITOR = """
trap '' HUP INT TERM
exec 3<&0
(read _ <&3; rm -rf "$1"* || { sleep 1; rm -rf "$1"*; }) &
"""


class _Closable(Protocol):
    def close(self) -> None: ...


Channel = TypeVar("Channel", bound=_Closable)

_unshared: weakref.WeakSet[_Closable] = weakref.WeakSet()
# By the path of each of this process's folders, a pipe from each fork that may be using it.
_heirs: dict[str, list[Connection]] = {}
_forking = threading.local()


class Scratch:
    """A private temporary folder. It is gone once this process and its forks are, however they end.

    As a context, it gives its path and is removed at the end.
    """

    def __init__(self, parent: str | None = None) -> None:
        parent = parent or tempfile.gettempdir()
        self.path = tempfile.mkdtemp(prefix=_watched_prefix(parent, os.getpid()), dir=parent)
        _heirs[self.path] = []

    def __enter__(self) -> str:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()

    def tie_to(self, owner: object) -> None:
        """Remove the folder when an object is dropped."""
        weakref.finalize(owner, self.remove)

    def remove(self) -> None:
        """Remove the folder now, unless this is a fork, or a fork may still need it."""
        heirs = _heirs.pop(self.path, None)
        if heirs is not None and not _living(heirs):
            shutil.rmtree(self.path, ignore_errors=True)


def unshared(channel: Channel) -> Channel:
    """Have a socket or a locked file closed in each fork, so that it ends with this process."""
    _unshared.add(channel)
    return channel


def end_process(status: int) -> NoReturn:
    """Exit without taking the interpreter apart, which would take longer than a small job."""
    atexit._run_exitfuncs()  # noqa: SLF001
    with suppress(OSError):
        sys.stdout.flush()
    ctypes.CDLL(None).exit(status)  # Only in C's own exit does MPICH take leave of its launcher.
    raise SystemExit(status)


@functools.cache
def _watched_prefix(parent: str, pid: int) -> str:
    """Start a janitor for a process's folders in `parent`, and return how their names begin."""
    import subprocess

    prefix, (ending, _) = f"harpist-{os.urandom(4).hex()}", os.pipe()  # One end stays open.
    with suppress(OSError):  # Without a shell, only a kill leaves anything behind.
        subprocess.run(
            ["/bin/sh", "-c", _JANITOR, "janitor", os.path.join(parent, prefix)],
            stdin=ending,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.defpath},
            start_new_session=True,
        )
    os.close(ending)
    return prefix


def _living(heirs: list[Connection]) -> list[Connection]:
    """The pipes whose forks have not ended."""
    return [pipe for pipe in heirs if not pipe.poll()]


def _before_fork() -> None:
    """Give the fork a pipe, which it holds open for as long as it lives."""
    from multiprocessing.connection import Pipe

    heard, _forking.held = Pipe(duplex=False)
    for heirs in list(_heirs.values()):
        heirs[:] = [*_living(heirs), heard]


def _in_fork() -> None:
    """Let go of what is the parent's."""
    os.dup(_forking.held.fileno())
    _heirs.clear()
    for channel in list(_unshared):
        channel.close()


os.register_at_fork(
    before=_before_fork, after_in_parent=lambda: _forking.held.close(), after_in_child=_in_fork
)
