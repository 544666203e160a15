"""When `job.state` is saved, and which saved state a job goes on from."""

import os
import re
import time
from typing import Any

from harpist.errors import Interrupted, UserError, listing
from harpist.io.results.output import STATE
from harpist.io.storage.schemes import storage_for
from harpist.runtime import faults
from harpist.runtime.checkpoints import files
from harpist.runtime.checkpoints.files import CheckpointError, Saved
from harpist.runtime.job.job import Job
from harpist.runtime.plugins.request import Request
from harpist.runtime.result import load

_NAME = re.compile(r"loop-(\d+)-step-(\d+)")
_KEPT = 2  # So that there is one to fall back on.
_WORK_PER_SAVE = 50  # Unasked checkpoints come no more often than this many times their cost.


class Checkpoints:
    def __init__(self, job: Job, request: Request) -> None:
        self._job, self._request, self._settings = job, request, request.settings
        self._identity = request.identity()
        self._folder = request.output.path + ".checkpoints"
        self._storage = storage_for(self._folder)
        self._states = job.parts.states.declared
        self._saved: Saved | None = None
        self._resumed: dict[str, Any] = {"loop": 0, "steps": 0}  # The saved manifest.
        self._changed: str | None = None  # The one option that may differ, if it counts the steps.
        self._due = time.monotonic() + 60 * self._settings.checkpoint_minutes
        self._saves = 0
        self.is_stopping = False

        names, is_finished = job.broadcast(
            (self._whole(), request.is_finished()) if job.rank == 0 else None
        )
        if self._settings.resume:
            self._resume([self._path(name) for name in names], is_finished)
        elif names and not self._settings.overwrite:
            raise UserError(
                f"{self._folder} holds a checkpoint. Pass --resume to go on from it, or "
                "--overwrite to start again."
            )
        elif job.rank == 0:
            self.remove()

    def stop_after_step(self) -> bool:
        self.is_stopping = True
        return bool(self._states and self._job.parts.loop.steps)

    def first_step(self, loop: int, count: int) -> int:
        if self._changed and (
            self._request.options[self._changed] != count or count < self._resumed["steps"]
        ):
            raise self._refusal([self._changed])
        self._changed = None
        if loop == 2 and self._job.rank == 0:
            self._storage.remove(os.path.join(self._request.output.draft, STATE))
        if not self._states or loop > self._resumed["loop"]:
            return 0
        return count if loop < self._resumed["loop"] else self._resumed["steps"]

    def after_step(self, loop: int, done: int, count: int) -> None:
        if not self._states:
            return
        job, settings = self._job, self._settings
        is_due = bool(settings.checkpoint_minutes) and time.monotonic() > self._due
        with job.parts.gate.call("the end of a step", [self.is_stopping, is_due], "step") as (
            stops,
            dues,
        ):
            is_asked = bool(settings.checkpoint_every and done % settings.checkpoint_every == 0)
        manifest = {"loop": loop, "steps": done, "count": count, **self._identity}
        if is_asked or stops.any() or (dues.any() and not settings.checkpoint_every):
            with job.parts.clock.phase("write"):
                self._save(manifest, must=is_asked or stops.any())
        if stops.any():
            raise Interrupted(f"interrupted, and saved after step {done:,}. Add --resume to go on.")
        if (loop, done) == (1, count) and settings.keep_state and settings.output:
            with job.parts.clock.phase("write"):
                self._keep(manifest)

    def remove(self, keep: list[str] | None = None) -> None:
        """Only checkpoints: anything else in their folder stays."""
        for name in set(self._names()) - set(keep or ()):
            self._storage.remove(self._path(name, files.MANIFEST))
            self._storage.remove(self._path(name))
        if not keep and self._storage.find(self._folder) and not self._storage.names(self._folder):
            self._storage.remove(self._folder)

    def _save(self, manifest: dict[str, Any], must: bool) -> None:
        job = self._job
        name = "loop-{loop}-step-{steps}".format(**manifest)
        start = time.monotonic()
        self._saves += 1
        is_doomed = self._saves == 2 and job.rank == job.size - 1 and not self._saved
        try:
            files.save(
                job,
                self._path(name),
                self._states,
                manifest,
                is_doomed and faults.is_set(faults.KILL_WRITING),
            )
        except CheckpointError as error:
            problem = (
                f"cannot write a checkpoint to {self._folder}: {error}. Any earlier one is kept."
            )
            if job.rank == 0:
                self.remove(keep=self._whole())
            job.barrier()
            if must:
                raise UserError(problem) from None
            job.note(f"Going on, but {problem}")
        else:
            if job.rank == 0:
                whole = self._whole()
                self.remove(keep=whole[whole.index(name) :][:_KEPT])
        job.barrier()
        if is_doomed and faults.is_set(faults.KILL):
            faults.die()
        now = time.monotonic()
        self._due = now + max(
            60 * self._settings.checkpoint_minutes, _WORK_PER_SAVE * (now - start)
        )

    def _keep(self, manifest: dict[str, Any]) -> None:
        """The last step's state goes into the result, so that more steps can follow."""
        folder = os.path.join(self._request.output.draft, STATE)
        try:
            files.save(self._job, folder, self._states, manifest, is_durable=False)
        except CheckpointError as error:
            self._job.note(
                f"This run cannot be extended, because its state was not saved: {error}."
            )
            if self._job.rank == 0:
                self._storage.remove(folder)

    def _resume(self, folders: list[str], is_finished: bool) -> None:
        """From the newest that can be read. A finished result is here only if something changed."""
        job, output = self._job, self._request.output.path
        if is_finished and not folders:
            changes = self._request.changes_since(load(output).manifest)
            folders = [os.path.join(output, STATE)]
            if not (self._may_extend(changes, None) and self._storage.find(folders[0])):
                if self._settings.overwrite:
                    return
                raise self._refusal(changes)
        for folder in folders:
            try:
                manifest = files.read_manifest(job, folder)
                changes = self._request.changes_since(manifest)
                if changes and not self._may_extend(changes, manifest):
                    if is_finished and self._settings.overwrite:
                        return
                    raise self._refusal(changes)
                self._saved = Saved(job, folder, manifest["workers"])
            except CheckpointError as error:
                if folder == folders[-1]:
                    raise UserError(
                        f"the checkpoint {folder} is damaged ({error}); delete it to start again"
                    ) from None
                job.note(
                    f"The checkpoint {folder} is damaged ({error}), so the one before it is used."
                )
                continue
            self._resumed = manifest
            self._changed = next(iter(changes), None)
            job.parts.log.restore(self._saved.history)
            job.parts.states.restore = self._saved.restore
            job.note(f"Resuming after step {manifest['steps']:,}.")
            return

    def _may_extend(self, changes: list[str], manifest: dict[str, Any] | None) -> bool:
        """Whether the only change is to an option that seems to count the steps."""
        if len(changes) != 1 or type(self._request.options.get(changes[0])) is not int:
            return False
        return not manifest or (
            manifest["loop"] == 1 and manifest["options"][changes[0]] in (None, manifest["count"])
        )

    def _refusal(self, changes: list[str]) -> UserError:
        return UserError(
            f"cannot resume: {listing(changes, length=4096)} changed since the state was saved, "
            "and only a run that kept its state can take more steps. Undo that, or start again "
            "with --overwrite in place of --resume."
        )

    def _whole(self) -> list[str]:
        """The newest first."""
        whole = [
            name for name in self._names() if self._storage.find(self._path(name, files.MANIFEST))
        ]
        return sorted(whole, key=lambda name: [*map(int, re.findall(r"\d+", name))], reverse=True)

    def _names(self) -> list[str]:
        found = self._storage.find(self._folder)
        names = self._storage.names(self._folder) if found and found.is_folder else []
        return [name for name in names if _NAME.fullmatch(name)]

    def _path(self, *names: str) -> str:
        return os.path.join(self._folder, *names)
