"""Looks at the start of each file of an input, with the work shared among the workers."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from harpist.errors import UserError, listing
from harpist.io.storage.file import File
from harpist.runtime.job.job import Job

Probe = TypeVar("Probe")


def probe_files(
    job: Job, files: Sequence[File], probe: Callable[[File, Probe | None], Probe | None]
) -> list[Probe]:
    """Probe the first file that is not empty, then share out the rest to be probed like it."""
    remaining = iter(files)
    first = next(filter(None, (probe(file, None) for file in remaining)), None)
    if first is None:
        raise no_rows(files)
    others = list(remaining)
    mine: list[Any] = []
    for file in others[job.rank :: job.size]:
        try:
            mine.append(probe(file, first))
        except UserError as error:
            mine.append(error)
    shares = job.allgather(mine)
    probes = [shares[index % job.size][index // job.size] for index in range(len(others))]
    if refusals := [found for found in probes if isinstance(found, UserError)]:
        raise refusals[0]
    return [first, *filter(None, probes)]


def no_rows(files: Sequence[File]) -> UserError:
    return UserError(f"there are no rows of data in {listing([f.path for f in files], 3, 4096)}")
