"""Looks at the start of each file of an input, with the work shared among the workers."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from harpist.errors import UserError, listing
from harpist.io.storage.file import File
from harpist.runtime.inputs.changes import watch
from harpist.runtime.job.job import Job

Probe = TypeVar("Probe")


def probe_files(
    job: Job, files: Sequence[File], probe: Callable[[File, Probe | None], Probe | None]
) -> list[Probe]:
    """Probe the first file that is not empty, then share out the rest to be probed like it."""
    from harpist.io.formats.sources import broken_formats, passed_over  # It imports kernels.

    def explained(file: File, first: Probe | None) -> Probe | None:
        try:
            return probe(file, first)
        except UserError as error:
            if hints := [hint for hint in broken_formats(file) if hint not in str(error)]:
                raise UserError(" ".join([f"{str(error).rstrip('.')}.", *hints])) from error
            raise

    watch(job, files)
    remaining = iter(files)
    first = next(filter(None, (explained(file, None) for file in remaining)), None)
    if first is None:
        raise no_rows(files)
    others = list(remaining)
    mine: list[Probe | UserError | None] = []
    for file in others[job.rank :: job.size]:
        try:
            mine.append(explained(file, first))
        except UserError as error:
            mine.append(error)
    shares, probes = job.allgather(mine), [first]
    for index in range(len(others)):
        if isinstance(found := shares[index % job.size][index // job.size], UserError):
            raise found
        if found is not None:
            probes.append(found)
    for note in passed_over(files):
        job.note(note)
    return probes


def no_rows(files: Sequence[File]) -> UserError:
    """Make the error for an input that has no rows."""
    return UserError(f"there are no rows of data in {listing([f.path for f in files], 3, 4096)}")
