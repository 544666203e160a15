"""A result folder, which appears whole or not at all."""

import fcntl
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO

from harpist.errors import WORTH_RETRYING, JobError, UserError, listing
from harpist.io.storage.base import Storage
from harpist.io.storage.schemes import is_object_store, is_url, storage_for

MANIFEST, MARKER, STATE, TRACE = "result.json", "_SUCCESS", "_state", "trace.json"
REPORT = "report.html"
_DRAFT = ".harpist-draft-"
DERIVED = {MANIFEST, MARKER, STATE, TRACE, REPORT, ".DS_Store"}


@dataclass(frozen=True)
class Output:
    """Files are written into a hidden draft folder, which `commit` moves into place."""

    path: str
    overwrite: bool
    draft: str

    @staticmethod
    def at(path: str, overwrite: bool) -> "Output":
        """The output at a path, after checking that the place is free. Nothing is written yet."""
        storage = storage_for(path)
        path = storage.absolute(path)
        with _explained(path):
            exists = storage.find(path) is not None
            if is_url(path) and not is_url(os.path.dirname(path)):
                if not exists:
                    raise UserError(f"cannot write the output {path}: the bucket does not exist")
                if is_object_store(path):  # Its checkpoints would go to another bucket.
                    raise UserError(f"the output {path} is a bucket; name a folder in it")
            # A folder that exists may be a mount point or someone's working directory: keep it.
            # An object store cannot rename a folder, so there too the files move one by one.
            home = path if exists or is_object_store(path) else os.path.dirname(path)
            code = zlib.crc32(os.fsencode(os.path.basename(path)))
            name = f"{_DRAFT}{code:08x}-{os.urandom(6).hex()}"
            output = Output(path, overwrite, os.path.join(home, name))
            output._replaceable()
        return output

    @property
    def _storage(self) -> Storage:
        """The storage that holds it."""
        return storage_for(self.path)

    @property
    def _stem(self) -> str:
        """What the drafts of all attempts at this output begin with."""
        return self.draft.rpartition("-")[0]

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Keep other attempts out while the block runs, and clear what dead ones left."""
        storage, (home, stem) = self._storage, os.path.split(self._stem)
        with ExitStack() as stack:
            with _explained(self.path):
                storage.make_folder(home)
                if not stack.enter_context(storage.lock(f"{self._stem}.lock")):
                    raise JobError(f"another job is writing {self.path} right now", WORTH_RETRYING)
                for name in storage.names(home):
                    if name.startswith(f"{stem}-"):
                        storage.remove(os.path.join(home, name))
            yield

    def unlock(self) -> None:
        """Give up the lock, for a job that is about to abort inside `exclusively`."""
        with suppress(OSError, UserError, JobError):
            self._storage.remove(f"{self._stem}.lock")

    def begin(self) -> None:
        """Make the draft folder."""
        with _explained(self.path):
            self._storage.make_folder(self.draft)

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """Write a file of the draft."""
        path = os.path.join(self.draft, name)
        with _explained(self.path):
            self._storage.make_folder(os.path.dirname(path))
            with self._storage.create(path) as stream:
                yield stream

    def write_at(self, name: str, offset: int, data: bytes | memoryview) -> None:
        """Write into a file of a local draft, of which other workers write other ranges."""
        path = os.path.join(self.draft, name)
        with (
            _explained(self.path),
            open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file,
        ):
            # The lock keeps NFS from writing back whole pages, and so a neighbour's bytes.
            with suppress(OSError):
                fcntl.lockf(file, fcntl.LOCK_EX, max(1, len(data)), offset)
            file.seek(offset)
            file.write(data)

    def commit(self) -> None:
        """Mark the draft as whole, and put it in the place of any earlier result."""
        storage = self._storage
        with self.create(MARKER), _explained(self.path):
            earlier = self._replaceable()
        with _explained(self.path):
            if not storage.find(self.path):
                storage.rename(self.draft, self.path)
                return
            # At every moment a marker means a whole result, and a manifest lists all that is here.
            retired = self.draft + "-replaced"
            storage.make_folder(retired)
            for name in sorted(earlier, key=lambda name: (name != MARKER, name == MANIFEST)):
                if is_object_store(self.path):  # Moving it aside would be slower, as a copy.
                    storage.remove(os.path.join(self.path, name))
                else:
                    storage.rename(os.path.join(self.path, name), os.path.join(retired, name))
            for name in sorted(
                storage.names(self.draft), key=lambda name: (name == MARKER, name != MANIFEST)
            ):
                storage.rename(os.path.join(self.draft, name), os.path.join(self.path, name))
            storage.remove(retired)
            storage.remove(self.draft)

    def discard(self) -> None:
        """Remove the draft if that works. The storage may be what failed."""
        with suppress(OSError, UserError, JobError):
            self._storage.remove(self.draft)

    def _replaceable(self) -> list[str]:
        """The names in the folder now, or an error unless all of them may go."""
        found = self._storage.find(self.path)
        if found and not found.is_folder:
            raise UserError(f"the output {self.path} is a file; name a folder")
        names = self._storage.names(self.path) if found else []
        names = sorted(name for name in names if not name.startswith(_DRAFT))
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


@contextmanager
def _explained(path: str) -> Iterator[None]:
    """Turn a failure to write into an error that names the output."""
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write the output {path}: {error.strerror or error}") from error
