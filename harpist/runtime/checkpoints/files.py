"""A checkpoint on disk: the shared values, each worker's own, and a manifest.

The manifest is written last, holds the other files' checksums, and makes the checkpoint count.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple, cast
from zipfile import BadZipFile

from harpist.collective.agreement import together
from harpist.errors import CollectiveError, UserError
from harpist.io.migrations import manifests, states
from harpist.io.results.archive import Nested, read_archive, write_archive
from harpist.io.results.checksums import (
    Checksum,
    Manifest,
    SummingWriter,
    require_content,
    sealed,
    unsealed,
)
from harpist.io.results.folder import FORMAT
from harpist.io.storage.schemes import storage_for
from harpist.runtime import faults
from harpist.runtime.checkpoints.folder import MANIFEST
from harpist.runtime.job.job import Job

_SHARED = "shared.npz"
_DAMAGE = OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile, NotImplementedError


class CheckpointError(Exception):
    """One could not be written or read. Every worker raises it."""


class Content(NamedTuple):
    """What a worker writes or reads. It reads the files of several if there are fewer now."""

    shared: Nested
    shards: list[Nested]


def write(
    job: Job,
    folder: str,
    content: Content,
    manifest: Manifest,
    is_durable: bool = True,
    dies: bool = False,
) -> None:
    """Write a checkpoint, with all workers. `dies` injects a fault half way."""
    storage, checksums = storage_for(folder), dict[str, Checksum]()

    def write_file(name: str, fill: Callable[[IO[bytes]], object]) -> Checksum:
        with storage.create(os.path.join(folder, name)) as stream:
            fill(cast(IO[bytes], summing := SummingWriter(stream)))
            if dies:
                faults.die()
            if is_durable:
                storage.sync(stream)
        return summing.checksum

    with _everywhere(job):
        if job.rank == 0:
            storage.remove(os.path.join(folder, MANIFEST))
    with _everywhere(job):
        storage.make_folder(folder)
        name = _shard_name(job.rank)
        checksums[name] = write_file(name, lambda stream: write_archive(stream, *content.shards))
    for theirs in job.gather(checksums) or ():
        checksums = checksums | theirs
    with _everywhere(job):
        if job.rank == 0:
            checksums[_SHARED] = write_file(_SHARED, lambda s: write_archive(s, content.shared))
            whole = {"format": FORMAT, "workers": job.size, **manifest, "checksums": checksums}
            write_file("manifest", lambda stream: stream.write(sealed(whole)))
            storage.rename(os.path.join(folder, "manifest"), os.path.join(folder, MANIFEST))


def read_manifest(job: Job, folder: str) -> Manifest:
    """Read and check a checkpoint's manifest, on every worker."""
    with _everywhere(job, MANIFEST), storage_for(folder).open(f"{folder}/{MANIFEST}") as stream:
        manifest = unsealed(stream)
        manifest |= {key: int(manifest[key]) for key in ("format", "workers", "loop", "steps")}
    if manifest["format"] > FORMAT:
        raise UserError(f"{folder} is from a newer Harpist; upgrade to resume it")
    return manifest


def read(job: Job, folder: str, manifest: Manifest) -> Content:
    """Read this worker's share of a checkpoint, which any number of workers may have written."""
    storage, archives = storage_for(folder), []
    with _everywhere(job):
        for name in [_SHARED, *map(_shard_name, range(job.rank, manifest["workers"], job.size))]:
            with _explained(name), storage.open(os.path.join(folder, name)) as stream:
                if name in manifest["checksums"]:
                    require_content(stream, manifest["checksums"][name])
                    stream.seek(0)
                archives.append(read_archive(stream))
    return Content(states.upgraded(manifests.with_all_lists(archives[0]), manifest), archives[1:])


def _shard_name(rank: int) -> str:
    """The name of a worker's own file."""
    return f"worker-{rank}.npz"


@contextmanager
def _everywhere(job: Job, file: str = "") -> Iterator[None]:
    """Run work on files. If it fails on any worker, all raise `CheckpointError`."""
    try:
        with together(job.parts.gate.transport, CollectiveError), _explained(file):
            yield
    except CollectiveError as error:
        raise CheckpointError(str(error)) from None


@contextmanager
def _explained(file: str) -> Iterator[None]:
    """Turn what a damaged file or a full disk raises into a short message."""
    try:
        yield
    except _DAMAGE as error:
        problem = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise CollectiveError(f"{file}: {problem}" if file else problem) from error
