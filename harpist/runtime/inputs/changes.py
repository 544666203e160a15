"""Finds input files that were edited, replaced or deleted after they were listed.

A file at a URL, or on the host that listed it, is compared with the listing. Another host may hold
a copy with times of its own, so there it is compared with how that host first saw it.
"""

import os
import zlib
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from harpist.errors import UserError
from harpist.io.storage.base import Entry
from harpist.io.storage.file import File
from harpist.io.storage.schemes import is_url, storage_for
from harpist.runtime.job.job import Job


def watch(job: Job, files: Iterable[File]) -> None:
    """Record the times of any copies that other hosts hold. All workers call it together.

    Without this, `require_unchanged` can compare only a copy's size the first time.
    """
    watcher = _watcher_of(job)
    for file in watcher.share_of(files):
        if watcher.is_new_copy(file):
            watcher.problem_with(file, is_strict=False)


def require_unchanged(job: Job, files: Iterable[File], is_strict: bool) -> None:
    """Raise `UserError` on every worker if a file is not as listed. All call it together.

    Sizes and modification times are compared, and with `is_strict` also revisions, which a change
    of a local file's permissions or links changes too. Folders are ignored.
    """
    watcher = _watcher_of(job)
    problems = (watcher.problem_with(file, is_strict) for file in watcher.share_of(files))
    if found := [*filter(None, job.allgather(min(filter(None, problems), default="")))]:
        raise UserError(min(found))


class _Watcher:
    """One worker's part in watching a job's files."""

    def __init__(self, rank: int, hosts: list[str]) -> None:
        self._rank, self._host = rank, hosts[rank]
        self._everyone = range(len(hosts))
        self._on_this_host = [rank for rank, host in enumerate(hosts) if host == self._host]
        self._copies: dict[File, Entry] = {}  # As this worker first saw them.

    def share_of(self, files: Iterable[File]) -> list[File]:
        """Pick this worker's files. One worker looks at a URL, and one a host at a local file."""
        stored = dict.fromkeys(file.container or file for file in files)
        return [file for file in stored if self._is_mine(file)]

    def is_new_copy(self, file: File) -> bool:
        """Say whether another host listed this local file, and this one has yet to see it."""
        return file.host not in ("", self._host) and file not in self._copies

    def problem_with(self, file: File, is_strict: bool) -> str:
        """Look a file up and say how it has changed, or return nothing if it has not."""
        try:
            now = storage_for(file.path).find(file.path)
        except (OSError, UserError) as error:
            return f"cannot read {file.path} any more: {getattr(error, 'strerror', None) or error}"
        if now is None:
            return f"{file.path} was deleted or moved while the job was running"
        if self.is_new_copy(file):
            self._copies[file] = now
        then = self._copies.get(file, file)
        is_revised = is_strict and then.revision not in ("", now.revision)
        if now.is_folder or now.size != file.size or now.modified != then.modified or is_revised:
            return (
                f"{file.path} changed while the job was running, so the result could mix its old "
                "and new content. Run the job again when nothing is writing to the file."
            )
        return ""

    def _is_mine(self, file: File) -> bool:
        """Decide by the path alone, so that a file stays with the worker that first saw it."""
        ranks = self._everyone if is_url(file.path) else self._on_this_host
        owner = ranks[zlib.crc32(os.fsencode(file.path)) % len(ranks)]
        return owner == self._rank and not file.is_folder


_watchers: WeakKeyDictionary[Job, _Watcher] = WeakKeyDictionary()


def _watcher_of(job: Job) -> _Watcher:
    """Return the job's watcher, which the workers make together on first use."""
    if job not in _watchers:
        _watchers[job] = _Watcher(job.rank, job.allgather(os.uname().nodename))
    return _watchers[job]
