"""A checkpoint on disk: the shared values, each worker's partitions, and a manifest.

The manifest is written last, and makes the checkpoint count.
"""

import json
import os
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np

from harpist.collective import Table
from harpist.collective.bundle import Bundle, merge
from harpist.errors import UserError
from harpist.io.results.archive import read_archive, write_archive
from harpist.io.storage.schemes import storage_for
from harpist.runtime import faults
from harpist.runtime.job.job import Job
from harpist.runtime.job.sameness import require_disjoint, require_same
from harpist.runtime.job.state import Snapshot

Value = TypeVar("Value")

FORMAT = 1
MANIFEST, _SHARED = "checkpoint.json", "shared.npz"
_DAMAGE = OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile, NotImplementedError


class CheckpointError(Exception):
    """One could not be written or read. Every worker raises it."""


def save(
    job: Job,
    folder: str,
    states: Sequence[SimpleNamespace],
    manifest: dict[str, Any],
    dies: bool = False,
    is_durable: bool = True,
) -> None:
    storage, shared, shard = storage_for(folder), [], []
    for state in states:
        values = {k: v.take() if isinstance(v, Snapshot) else v for k, v in vars(state).items()}
        require_same(job, values, "job.state")
        tables = sorted(key for key, value in values.items() if isinstance(value, Table))
        for key in tables:
            require_disjoint(job, key, values[key].ids)
        shard.append({key: _packed(values[key]._bundle()) for key in tables})
        shared.append(
            {"values": {k: v for k, v in values.items() if k not in tables}, "tables": tables}
        )

    def write(name: str, content: Callable[[Any], object]) -> None:
        with storage.create(os.path.join(folder, name)) as stream:
            content(stream)
            if dies:
                faults.die()
            if is_durable:
                storage.sync(stream)

    def write_own() -> None:
        storage.make_folder(folder)
        write(f"worker-{job.rank}.npz", lambda stream: write_archive(stream, shard))

    def write_shared() -> None:
        write(
            _SHARED,
            lambda stream: write_archive(
                stream, {"states": shared, "history": job.parts.log.history}
            ),
        )
        text = json.dumps({"format": FORMAT, "workers": job.size, **manifest})
        write("manifest", lambda stream: stream.write(text.encode()))
        storage.rename(os.path.join(folder, "manifest"), os.path.join(folder, MANIFEST))

    _together(
        job, lambda: storage.remove(os.path.join(folder, MANIFEST)) if job.rank == 0 else None
    )
    _together(job, write_own)
    _together(job, write_shared if job.rank == 0 else lambda: None)


def read_manifest(job: Job, folder: str) -> dict[str, Any]:
    def read() -> dict[str, Any]:
        with storage_for(folder).open(os.path.join(folder, MANIFEST)) as stream:
            manifest = json.load(stream)
        return manifest | {
            key: int(manifest[key]) for key in ("format", "workers", "loop", "steps")
        }

    if (manifest := _together(job, read))["format"] > FORMAT:
        raise UserError(f"{folder} is from a newer Harpist; upgrade to resume it")
    return manifest


class Saved:
    """What this worker read of a checkpoint, which any number of workers may have written."""

    def __init__(self, job: Job, folder: str, workers: int) -> None:
        def read(name: str) -> Any:
            with storage_for(folder).open(os.path.join(folder, name)) as stream:
                return read_archive(stream)

        names = [_SHARED, *(f"worker-{rank}.npz" for rank in range(job.rank, workers, job.size))]
        shared, *self._shards = _together(job, lambda: [*map(read, names)])
        self._job, self._states, self.history = job, shared["states"], shared["history"]

    def restore(self, index: int, state: SimpleNamespace) -> None:
        """The job's state with this number, if it had been declared by then."""
        if index >= len(self._states):
            return
        declared = dict(vars(state))
        vars(state).clear()
        vars(state).update(self._states[index]["values"])
        for name in self._states[index]["tables"]:
            saved = [_unpacked(*shard[index].pop(name)) for shard in self._shards]
            if isinstance(value := declared.get(name, Table()), Snapshot):
                value.restore(self._dealt(saved, value.take()))
                setattr(state, name, value)
            else:
                setattr(state, name, self._dealt(saved, value))

    def _dealt(self, saved: list[Bundle], declared: Table) -> Table:
        """A saved id goes to whoever declares it now or, if no one does, to worker `id % size`."""
        job, moving = self._job, declared._like(merge(saved, "sum"))
        if all(job.allgather(len(saved) == 1 and np.array_equal(moving.ids, declared.ids))):
            return moving
        claims = job.join(
            Table.from_rows(declared.ids, np.full(len(declared), job.rank), "min"), moving
        )
        owners = moving.ids % job.size
        owners[np.searchsorted(moving.ids, claims.ids)] = claims.rows
        return job.regroup(moving, lambda _: owners)


def _packed(bundle: Bundle) -> tuple[Any, Any]:
    """Consecutive ids are stored as the first of them."""
    is_run = len(bundle) and int(bundle.ids[-1]) - int(bundle.ids[0]) == len(bundle) - 1
    return int(bundle.ids[0]) if is_run else bundle.ids, bundle.data


def _unpacked(ids: Any, data: Any) -> Bundle:
    return Bundle(ids + np.arange(len(data)) if isinstance(ids, int) else ids, data)


def _together(job: Job, work: Callable[[], Value]) -> Value:
    problem, result = "", None
    try:
        result = work()
    except _DAMAGE as error:
        problem = getattr(error, "strerror", None) or str(error) or type(error).__name__
    if problem := next(filter(None, job.allgather(problem)), ""):
        raise CheckpointError(problem)
    return result  # type: ignore[return-value]
