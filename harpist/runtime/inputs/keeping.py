"""What the workers of a session keep of an input between jobs, so that it is parsed once."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from harpist.io.storage.file import File
from harpist.runtime.job.job import Job

Value = TypeVar("Value")


@dataclass
class _Entry:
    """One way of reading an input."""

    value: Any
    notes: list[str]  # Those that the reading gave, on the master.
    is_guess: bool = False  # Whether it was read ahead, and no job has used it yet.


_entries: dict[str, dict[Hashable, _Entry]] = {}  # By dataset.


def dataset_of(files: Sequence[File]) -> str:
    """The name of the session's dataset that these files are, or nothing if they are not one."""
    names = {file.dataset for file in files}
    return names.pop() if len(names) == 1 else ""


def is_known(file: File) -> bool:
    """Whether this worker has read the file for an earlier job of the session."""
    return file.dataset in _entries


def kept(job: Job, dataset: str, way: Hashable, read: Callable[[], Value]) -> Value:
    """Call `read`, unless an earlier job read the dataset in this way. All workers must call.

    The value is the one that later jobs will get too, so the caller must not change it.
    """
    if not dataset:
        return read()
    entries, notes = _entries.setdefault(dataset, {}), job.parts.log.notes
    if job.allreduce(int(way in entries)) < job.size:  # After a failure, only some may have it.
        for unused in [key for key, entry in entries.items() if entry.is_guess]:
            del entries[unused]
        earlier = len(notes)
        entries[way] = _Entry(read(), notes[earlier:])
    entry = entries[way]
    entry.is_guess = False
    for note in entry.notes:
        job.note(note)
    return entry.value


def mark_as_guess(dataset: str) -> None:
    """Have what was read of a dataset so far dropped again, if its first job wants another way."""
    for entry in _entries.get(dataset, {}).values():
        entry.is_guess = True


def keep_only(datasets: Collection[str]) -> None:
    """Free what is kept of all other datasets."""
    for name in _entries.keys() - datasets:
        del _entries[name]
