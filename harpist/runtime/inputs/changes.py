"""Finds input files that were edited, replaced or deleted after they were listed.

A file at a URL, or on the host that listed it, is compared with the listing. Another host may hold
a copy with times of its own, so there it is compared with how that host first saw it.
"""

import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from weakref import WeakKeyDictionary

from harpist.errors import UserError
from harpist.io.storage.base import Entry
from harpist.io.storage.file import File
from harpist.io.storage.schemes import is_url, storage_for
from harpist.runtime.job.job import Job

# By job: each worker's host, and the copies as this worker first saw them.
_seen: WeakKeyDictionary[Job, tuple[list[str], dict[File, Entry]]] = WeakKeyDictionary()


def watch(job: Job, files: Iterable[File]) -> dict[File, Entry]:
    """Give this worker's share of some files, each as it was at first. All call it together.

    One worker looks at a URL, and one a host at a local file. The path alone decides which, so that
    a copy stays with the worker that first saw it.
    """
    if job not in _seen:
        _seen[job] = job.allgather(os.uname().nodename), {}
    (hosts, copies), share = _seen[job], {}
    neighbours = [rank for rank, host in enumerate(hosts) if host == hosts[job.rank]]
    for file in dict.fromkeys(file.container or file for file in files if not file.is_folder):
        ranks = range(job.size) if is_url(file.path) else neighbours
        if ranks[zlib.crc32(os.fsencode(file.path)) % len(ranks)] != job.rank:
            continue
        if file.host not in ("", hosts[job.rank]) and file not in copies:
            with suppress(OSError):
                copies[file] = storage_for(file.path).find(file.path) or file
        share[file] = copies.get(file, file)
    return share


def require_unchanged(job: Job, files: Iterable[File], is_strict: bool) -> None:
    """Raise `UserError` on every worker if a file is not as listed. All call it together.

    Sizes and modification times are compared, and with `is_strict` also revisions, which a change
    of a local file's permissions or links changes too. Folders are ignored.
    """
    problems = (_change_of(file, then, is_strict) for file, then in watch(job, files).items())
    if found := [*filter(None, job.allgather(min(filter(None, problems), default="")))]:
        raise UserError(min(found))


def _change_of(file: File, then: Entry, is_strict: bool) -> str:
    """Look a file up and say how it has changed, or return nothing if it has not."""
    try:
        now = storage_for(file.path).find(file.path)
    except (OSError, UserError) as error:
        return f"cannot read {file.path} any more: {getattr(error, 'strerror', None) or error}"
    if now is None:
        return f"{file.path} was deleted or moved while the job was running"
    is_revised = is_strict and then.revision not in ("", now.revision)
    if now.is_folder or now.size != file.size or now.modified != then.modified or is_revised:
        return (
            f"{file.path} changed while the job was running, so the result could mix its old "
            "and new content. Run the job again when nothing is writing to the file."
        )
    return ""
