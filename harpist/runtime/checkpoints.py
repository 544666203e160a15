"""Saves `job.state` between steps, and restores it at any worker count.

A checkpoint is a folder with the shared values, each worker's partitions, and a manifest that
is written last and makes it count.
"""

import json
import os
import re
from types import SimpleNamespace
from typing import Any
from zipfile import BadZipFile

import numpy as np

from harpist.collective import Table
from harpist.collective.bundle import Bundle, merge
from harpist.errors import UserError, listing
from harpist.io.archive import read_archive, write_archive
from harpist.io.storage import storage_for
from harpist.runtime.job import Job, Snapshot
from harpist.runtime.request import Request
from harpist.runtime.sameness import require_same
from harpist.runtime.shards import require_disjoint

FORMAT = 1
_MANIFEST, _SHARED = "checkpoint.json", "shared.npz"
_NAME = re.compile(r"loop-(\d+)-step-(\d+)")


class Checkpoints:
    def __init__(self, job: Job, request: Request) -> None:
        self._job, self._request, self._identity = job, request, request.identity()
        self._every = request.settings.checkpoint_every
        self._folder = request.output.path + ".checkpoints"
        self._storage = storage_for(self._folder)
        self._states: list[SimpleNamespace] = []
        self._resumed = 0, 0  # The loop, and the steps of it that were done.
        self._shared: list[dict[str, Any]] = []  # What was saved of each state.
        self._shards: list[list[dict[str, Any]]] = []  # Likewise, from each file that we read.
        if latest := job.broadcast(self._latest() if job.rank == 0 else None):
            if not request.settings.resume:
                raise UserError(
                    f"{self._folder} holds a checkpoint. Pass --resume to go on from it, "
                    "or delete it to start again."
                )
            self._load(latest)

    def track(self, state: SimpleNamespace) -> None:
        """Save this state from now on, after restoring it if it was saved before."""
        index = len(self._states)
        self._states.append(state)
        if index >= len(self._shared):
            return
        declared = dict(vars(state))
        vars(state).clear()
        vars(state).update(self._shared[index]["values"])
        for name in self._shared[index]["tables"]:
            saved = [Bundle(*shard[index].pop(name)) for shard in self._shards]
            if isinstance(value := declared.get(name, Table()), Snapshot):
                value.restore(self._restored(saved, value.take()))
                setattr(state, name, value)
            else:
                setattr(state, name, self._restored(saved, value))

    def first_step(self, loop: int, count: int) -> int:
        resumed_loop, done = self._resumed
        return count if loop < resumed_loop else done if loop == resumed_loop else 0

    def after_step(self, loop: int, done: int) -> None:
        if self._every and done % self._every == 0:
            with self._job._clock.phase("write"):
                self._save(loop, done)

    def remove(self, keep: str = "") -> None:
        """Only checkpoints: anything else in their folder stays."""
        for name in set(self._names()) - {keep}:
            self._storage.remove(self._path(name, _MANIFEST))
            self._storage.remove(self._path(name))
        if self._storage.find(self._folder) and not self._storage.names(self._folder):
            self._storage.remove(self._folder)

    def _save(self, loop: int, done: int) -> None:
        job, name = self._job, f"loop-{loop}-step-{done}"
        shared, shard = [], []
        for state in self._states:
            values = {k: v.take() if isinstance(v, Snapshot) else v for k, v in vars(state).items()}
            require_same(job, values, "job.state")
            tables = sorted(key for key, value in values.items() if isinstance(value, Table))
            for key in tables:
                require_disjoint(job, key, values[key].ids)
            bundles = {key: values[key]._bundle() for key in tables}
            shard.append({key: (bundle.ids, bundle.data) for key, bundle in bundles.items()})
            plain = {key: value for key, value in values.items() if key not in tables}
            shared.append({"values": plain, "tables": tables})
        self._storage.make_folder(self._path(name))
        self._write(name, f"worker-{job.rank}.npz", shard)
        job.barrier()
        if job.rank == 0:
            self._write(name, _SHARED, {"states": shared, "history": job._history})
            manifest = {"format": FORMAT, "loop": loop, "steps": done, "workers": job.size}
            with self._storage.create(self._path(name, "manifest")) as stream:
                stream.write(json.dumps(manifest | self._identity).encode())
            self._storage.rename(self._path(name, "manifest"), self._path(name, _MANIFEST))
            self.remove(keep=name)
        job.barrier()

    def _load(self, name: str) -> None:
        job = self._job
        try:
            with self._storage.open(self._path(name, _MANIFEST)) as stream:
                manifest = json.load(stream)
            self._require_same_job(manifest)
            shared = self._read(name, _SHARED)
            ranks = range(job.rank, manifest["workers"], job.size)
            self._shards = [self._read(name, f"worker-{rank}.npz") for rank in ranks]
        except UserError:
            raise
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise UserError(
                f"the checkpoint {self._path(name)} is damaged ({error}); delete it to start again"
            ) from error
        self._shared, job._history = shared["states"], shared["history"]
        self._resumed = manifest["loop"], manifest["steps"]
        job.note(f"Resuming after step {manifest['steps']:,}.")

    def _require_same_job(self, manifest: dict[str, Any]) -> None:
        if manifest["format"] > FORMAT:
            raise UserError(f"{self._folder} is from a newer Harpist; upgrade to resume it")
        if changed := self._request.changes_since(manifest):
            raise UserError(
                f"cannot resume: {listing(changed, length=4096)} changed since the checkpoint. "
                f"Undo that, or delete {self._folder} to start again."
            )

    def _restored(self, saved: list[Bundle], declared: Table) -> Table:
        """A saved id goes to whoever declares it now or, if no one does, to worker `id % size`."""
        job, moving = self._job, declared._like(merge(saved, "sum"))
        claims = job.join(
            Table.from_rows(declared.ids, np.full(len(declared), job.rank), "min"), moving
        )
        owners = moving.ids % job.size
        owners[np.searchsorted(moving.ids, claims.ids)] = claims.rows
        return job.regroup(moving, lambda _: owners)

    def _latest(self) -> str | None:
        whole = [name for name in self._names() if self._storage.find(self._path(name, _MANIFEST))]
        return max(whole, key=lambda name: [*map(int, re.findall(r"\d+", name))], default=None)

    def _names(self) -> list[str]:
        names = self._storage.names(self._folder) if self._storage.find(self._folder) else []
        return list(filter(_NAME.fullmatch, names))

    def _write(self, name: str, file: str, value: Any) -> None:
        with self._storage.create(self._path(name, file)) as stream:
            write_archive(stream, value)

    def _read(self, name: str, file: str) -> Any:
        with self._storage.open(self._path(name, file)) as stream:
            return read_archive(stream)

    def _path(self, *names: str) -> str:
        return os.path.join(self._folder, *names)
