"""Looks at the start of each file of an input, with the work shared among the workers."""

from collections.abc import Callable, Sequence
from itertools import chain, zip_longest
from typing import TypeVar

from harpist.errors import UserError, listing
from harpist.io.storage.file import File
from harpist.runtime.inputs.changes import watch
from harpist.runtime.job.job import Job

Probe = TypeVar("Probe")


def probe_files(
    job: Job, files: Sequence[File], options: object, probe: Callable[..., Probe | None]
) -> list[Probe]:
    """Probe the first file that is not empty, then share out the rest to be probed like it."""
    from harpist.io.formats.sources import broken_formats, passed_over  # It imports kernels.

    def outcome(file: File, first: Probe | None) -> Probe | UserError | None:
        try:
            return probe(file, options, first)
        except UserError as error:
            hints = [hint for hint in broken_formats(file) if hint not in str(error)]
            return UserError(" ".join([f"{str(error).rstrip('.')}.", *hints])) if hints else error

    watch(job, files)
    remaining = iter(files)
    first = next(filter(None, (outcome(file, None) for file in remaining)), no_rows(files))
    if isinstance(first, UserError):
        raise first
    mine = [outcome(file, first) for file in list(remaining)[job.rank :: job.size]]
    probes = [first]
    for found in filter(None, chain(*zip_longest(*job.allgather(mine)))):
        if isinstance(found, UserError):
            raise found
        probes.append(found)
    for note in passed_over(files):
        job.note(note)
    return probes


def no_rows(files: Sequence[File]) -> UserError:
    """Make the error for an input that has no rows."""
    return UserError(f"there are no rows of data in {listing([f.path for f in files], 3, 4096)}")
