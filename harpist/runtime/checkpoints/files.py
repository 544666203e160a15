"""Checkpoints on disk: a folder each, with the shared values, each worker's own, and a manifest.

The manifest is written last, holds the other files' checksums, and makes the checkpoint count.
If one cannot be written or read, every worker raises `CollectiveError`.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import IO, cast
from zipfile import BadZipFile

from harpist.collective.agreement import together
from harpist.errors import CollectiveError, UserError
from harpist.io.migrations import states
from harpist.io.results import checksums
from harpist.io.results.archive import Nested, read_archive, write_archive
from harpist.io.results.checksums import Checksum, Manifest
from harpist.io.results.folder import FORMAT
from harpist.io.storage.schemes import storage_for
from harpist.runtime import faults
from harpist.runtime.job.job import Job

_MANIFEST, _SHARED, _OWN = "checkpoint.json", "shared.npz", "worker-{}.npz"
# A run that starts again while another's checkpoints still stand gets the next number.
_NAME = re.compile(r"loop-(?P<loop>\d+)-step-(?P<step>\d+)(-run-(?P<run>\d+))?")
_DAMAGE = OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile, NotImplementedError


class CheckpointFolder:
    """`OUTPUT.checkpoints`, with a folder for each checkpoint. Anything else is left alone."""

    def __init__(self, output: str) -> None:
        self.path = output + ".checkpoints"
        self._storage = storage_for(self.path)

    def place(self, run: int, loop: int, step: int) -> str:
        """The path for a checkpoint."""
        return f"{self.path}/loop-{loop}-step-{step}" + f"-run-{run}" * (run > 1)

    def whole(self) -> dict[str, int]:
        """The paths of those that were written to their end, newest first, each with its run."""
        return {p: run for p, run in self._all().items() if self._storage.find(f"{p}/{_MANIFEST}")}

    def remove(self, keep: Collection[str] = ()) -> None:
        """Remove all checkpoints but these, and the folder if that leaves it empty."""
        for path in self._all().keys() - keep:
            self._storage.remove(f"{path}/{_MANIFEST}")
            self._storage.remove(path)
        with suppress(PermissionError):
            if not keep and self._storage.find(self.path) and not self._storage.names(self.path):
                self._storage.remove(self.path)

    def _all(self) -> dict[str, int]:
        """Like `whole`, with those that are not."""
        try:
            found = self._storage.find(self.path)
        except PermissionError:  # A user may have rights to the output alone.
            return {}
        names = self._storage.names(self.path) if found and found.is_folder else []
        matches = filter(None, map(_NAME.fullmatch, names))
        places = [(int(m["run"] or 1), int(m["loop"]), int(m["step"])) for m in matches]
        return {self.place(*place): place[0] for place in sorted(places, reverse=True)}


def write(
    job: Job, folder: str, content: Nested, manifest: Manifest, is_durable: bool, dies: bool = False
) -> None:
    """Write the shared `content` and each worker's own, which are a pair. `dies` is a fault."""
    storage, (shared, own) = storage_for(folder), content

    def written(name: str, fill: Callable[[IO[bytes]], object]) -> dict[str, Checksum]:
        with storage.create(os.path.join(folder, name)) as stream:
            fill(cast(IO[bytes], summing := checksums.SummingWriter(stream)))
            if dies:
                faults.die()
            if is_durable:
                storage.sync(stream)
        return {name: summing.checksum}

    with _everywhere(job):
        if job.rank == 0:
            storage.remove(f"{folder}/{_MANIFEST}")
    with _everywhere(job):
        storage.make_folder(folder)
        mine = written(_OWN.format(job.rank), lambda stream: write_archive(stream, own))
    sums = {name: it for theirs in job.gather(mine) or () for name, it in theirs.items()}
    with _everywhere(job):
        if job.rank == 0:
            sums |= written(_SHARED, lambda stream: write_archive(stream, shared))
            whole = {"format": FORMAT, "workers": job.size, **manifest, "checksums": sums}
            written("manifest", lambda stream: stream.write(checksums.sealed(whole)))
            storage.rename(f"{folder}/manifest", f"{folder}/{_MANIFEST}")


def read_manifest(job: Job, folder: str) -> Manifest:
    """Read and check a checkpoint's manifest, on every worker."""
    with _everywhere(job, _MANIFEST), storage_for(folder).open(f"{folder}/{_MANIFEST}") as stream:
        manifest = checksums.unsealed(stream)
        manifest |= {key: int(manifest[key]) for key in ("format", "workers", "loop", "steps")}
    if manifest["format"] > FORMAT:
        raise UserError(f"{folder} is from a newer Harpist; upgrade to resume it")
    return manifest


def read(job: Job, folder: str, manifest: Manifest) -> list[Nested]:
    """Read the shared content, and then this worker's share of those of the workers that saved."""
    contents = []
    with _everywhere(job):
        for name in [_SHARED, *map(_OWN.format, range(job.rank, manifest["workers"], job.size))]:
            with _explained(name), storage_for(folder).open(f"{folder}/{name}") as stream:
                if name in manifest["checksums"]:
                    checksums.require_content(stream, manifest["checksums"][name])
                    stream.seek(0)
                contents.append(read_archive(stream))
    return [states.upgraded(contents[0], manifest), *contents[1:]]


@contextmanager
def _everywhere(job: Job, file: str = "") -> Iterator[None]:
    """Run work on files, and raise on all workers if it fails on any."""
    with together(job.parts.gate.transport, CollectiveError), _explained(file):
        yield


@contextmanager
def _explained(file: str) -> Iterator[None]:
    """Turn what a damaged file or a full disk raises into a short message."""
    try:
        yield
    except _DAMAGE as error:
        problem = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise CollectiveError(f"{file}: {problem}" if file else problem) from error
