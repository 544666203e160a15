"""A result folder, which appears whole or not at all."""

import fcntl
import json
import math
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import BinaryIO

from harpist.errors import WORTH_RETRYING, JobError, UserError, listing
from harpist.io.results.access import restrict
from harpist.io.storage.base import Storage, explained
from harpist.io.storage.schemes import is_object_store, is_url, storage_for
from harpist.io.storage.swap import DRAFT, INNER, MARKER, finish, pending, recover, swap

MANIFEST, STATE, TRACE, REPORT = "result.json", "_state", "trace.json", "report.html"
DERIVED = {MANIFEST, MARKER, STATE, TRACE, REPORT, ".DS_Store"}
_JOINED_BYTES = 1 << 23  # S3 joins no parts under 5 MiB.


class Output:
    """Files are written into a hidden draft folder, which `commit` moves into place."""

    def __init__(self, path: str, overwrite: bool) -> None:
        """Check that the place is free. No draft is made yet."""
        storage = storage_for(path)
        self.path, self.overwrite = (path := storage.absolute(path)), overwrite
        with _explained(path):
            exists = storage.find(path) is not None
            if is_url(path) and not is_url(os.path.dirname(path)):
                if not exists:
                    raise UserError(f"cannot write the output {path}: the bucket does not exist")
                if is_object_store(path):  # Its checkpoints would go to another bucket.
                    raise UserError(f"the output {path} is a bucket; name a folder in it")
            # A folder that exists may be a mount point or someone's working directory: keep it.
            # An object store cannot rename a folder, so there too the files move one by one.
            if exists or is_object_store(path):
                self._stem = os.path.join(path, INNER)  # All attempts' drafts begin with it.
            else:
                code = zlib.crc32(os.fsencode(os.path.basename(path)))
                self._stem = os.path.join(os.path.dirname(path), f"{DRAFT}{code:08x}")
            self.draft = f"{self._stem}-{os.urandom(6).hex()}"
            if not (exists and recover(path)):  # Else taking the lock will tell what is wrong.
                self._replaceable()

    @property
    def _storage(self) -> Storage:
        """The storage that holds it."""
        return storage_for(self.path)

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Keep other attempts out while the block runs, and clear up before and after it."""
        pid = os.getpid()
        with ExitStack() as stack:
            with _explained(self.path):
                self._storage.make_folder(os.path.dirname(self.draft))
                if not stack.enter_context(self._storage.lock(f"{self._stem}.lock")):
                    raise JobError(f"another job is writing {self.path} right now", WORTH_RETRYING)
                self._clear_up()
            try:
                yield
            finally:
                with suppress(OSError, UserError, JobError):  # The storage may be what failed.
                    if os.getpid() == pid:
                        self._clear_up()

    def abandon(self) -> None:
        """Clear up and give up the lock, for a job that is about to abort inside `exclusively`."""
        with suppress(OSError, UserError, JobError):
            self._clear_up()
            self._storage.remove(f"{self._stem}.lock")

    def begin(self) -> None:
        """Make the draft folder."""
        with _explained(self.path):
            self._storage.make_folder(self.draft)
            restrict(self.draft, self.path)

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """Write a file of the draft."""
        path = os.path.join(self.draft, name)
        with _explained(self.path):
            self._storage.make_folder(os.path.dirname(path))
            with self._storage.create(path) as stream:
                yield stream

    @property
    def shortest_part(self) -> float:
        """The fewest bytes of a file that are worth a part of their own, if it can have parts."""
        if not is_url(self.path):
            return 1
        return _JOINED_BYTES if self._storage.can_join(self.path) else math.inf

    @contextmanager
    def create_part(self, name: str, start: int) -> Iterator[Callable[[bytes], object]]:
        """Give a function that writes a file on from an offset, while others write other parts."""
        if is_url(self.path):
            with self.create(_part_name(name, start)) as stream:
                yield stream.write
            return
        path, flags = os.path.join(self.draft, name), os.O_WRONLY | os.O_CREAT

        def write(data: bytes) -> None:
            nonlocal start
            with _explained(self.path), open(os.open(path, flags, 0o666), "wb") as file:
                # The lock keeps NFS from writing back whole pages, and so a neighbour's bytes.
                with suppress(OSError):
                    fcntl.lockf(file, fcntl.LOCK_EX, max(1, len(data)), start)
                file.seek(start)
                start += file.write(data)

        yield write

    def join(self, name: str, starts: list[int], size: int) -> None:
        """Make one file of so many bytes from the parts that begin at these offsets."""
        if len(starts) == 1 or not is_url(self.path):
            return
        storage = self._storage
        path, *parts = (os.path.join(self.draft, _part_name(name, start)) for start in starts)
        with _explained(self.path):
            try:
                storage.join(path, parts, size)
            except OSError:  # As in an encryption zone of HDFS.
                parts.insert(0, os.path.join(self.draft, f".{name}"))
                storage.rename(path, parts[0])
                with storage.create(path) as whole:
                    for part in parts:
                        with storage.open(part) as stream:
                            shutil.copyfileobj(stream, whole, _JOINED_BYTES)
            for part in parts:
                storage.remove(part)

    def commit(self) -> None:
        """Mark the draft as whole, and put it in the place of any earlier result."""
        storage = self._storage
        with _explained(self.path):
            if os.path.dirname(self.draft) == self.path:
                earlier = self._replaceable()
                restrict(self.draft, self.path)
                swap(self.draft, earlier)
            elif storage.find(self.path):  # The folder was made while the job ran.
                with (inside := Output(self.path, self.overwrite)).exclusively():
                    storage.rename(self.draft, inside.draft)
                    inside.commit()
            else:
                storage.create(os.path.join(self.draft, MARKER)).close()
                storage.rename(self.draft, self.path)

    def _clear_up(self) -> None:
        """Finish a swap that has begun, and remove the drafts of attempts that failed before."""
        home, stem = os.path.split(self._stem)
        if drafts := [name for name in self._storage.names(home) if name.startswith(f"{stem}-")]:
            if home == self.path and (draft := pending(home)):
                finish(draft)
            for name in drafts:
                self._storage.remove(os.path.join(home, name))

    def _replaceable(self) -> list[str]:
        """The names in the folder now, or an error unless all of them may go."""
        found = self._storage.find(self.path)
        if found and not found.is_folder:
            raise UserError(f"the output {self.path} is a file; name a folder")
        names = self._storage.names(self.path) if found else []
        names = sorted(name for name in names if not name.startswith(DRAFT))
        if not names:
            return []
        own = self._own_files() if MANIFEST in names else None
        if own is None:
            raise UserError(
                f"the output {self.path} is not empty and is not a Harpist result; "
                "name another folder"
            )
        if not self.overwrite:
            raise UserError(f"{self.path} already holds a result; pass --overwrite to replace it")
        if others := [name for name in names if name not in own]:
            raise UserError(
                f"--overwrite replaces only a result, but {self.path} also holds "
                f"{listing(others)}. Move that away, or name another folder."
            )
        return names

    def _own_files(self) -> set[str] | None:
        """The names that belong to the result that is there, or None if it is none."""
        try:
            with self._storage.open(os.path.join(self.path, MANIFEST)) as stream:
                manifest = json.load(stream)
            return DERIVED.union(manifest["files"]) if {"format", "plugin"} <= {*manifest} else None
        except (ValueError, KeyError, TypeError):
            return None


def _part_name(name: str, start: int) -> str:
    """The name of a part of a remote file. The first has the file's own."""
    return f".{name}.{start}" if start else name


def _explained(path: str) -> AbstractContextManager[None]:
    """Turn a failure to write into an error that names the output."""
    return explained(f"cannot write the output {path}")
