"""Decides when a job's state is saved, and which checkpoints are kept."""

import os
import time
from types import SimpleNamespace

from harpist.errors import CollectiveError, Interrupted, UserError
from harpist.io.results.access import restrict
from harpist.io.results.checksums import Manifest
from harpist.io.results.output import STATE
from harpist.io.storage.schemes import storage_for
from harpist.runtime import faults
from harpist.runtime.checkpoints import files
from harpist.runtime.checkpoints.resuming import resume
from harpist.runtime.checkpoints.states import content_of
from harpist.runtime.job.job import Job
from harpist.runtime.job.steps import Checkpointer
from harpist.runtime.plugins.request import Request

_WORK_PER_SAVE = 50  # Unasked checkpoints come no more often than this many times their cost.


class Checkpoints(Checkpointer):
    """Saves a job between its steps. An earlier run's checkpoints stay until one is replaced."""

    def __init__(self, job: Job, request: Request) -> None:
        self._job, self._settings = job, request.settings
        self.folder = files.CheckpointFolder(request.output.path)
        self._kept_state = os.path.join(request.output.draft, STATE)
        self._due = time.monotonic() + 60 * self._settings.checkpoint_minutes
        self._saves, self._is_stopping = 0, False
        seen = (self.folder.whole(), request.is_finished()) if job.rank == 0 else None
        runs, is_finished = job.broadcast(seen)
        may_resume = self._settings.resume or request.is_restart
        if runs and not (may_resume or self._settings.overwrite):
            advice = "Pass --resume to go on from it, or --overwrite to start again."
            raise UserError(f"{self.folder.path} holds a checkpoint. {advice}")
        self._resumed = resumed = resume(job, request, [*runs], is_finished) if may_resume else None
        self.request = request.as_begun(resumed.manifest) if resumed else request  # The job to run.
        # The newest checkpoint of this run, which is kept as the one to fall back on.
        self._last = resumed.path if resumed and resumed.path in runs else None
        self._run = next((run + (path != self._last) for path, run in runs.items()), 1)

    def restore(self, index: int, state: SimpleNamespace) -> None:
        """If the job is resuming, fill its state of this number with the saved values."""
        if self._resumed:
            self._resumed.restore(index, state)

    def first_step(self, loop: int, count: int) -> int:
        """The step at which a loop starts. Those that ended before the checkpoint are skipped."""
        job, resumed = self._job, self._resumed
        if resumed:
            resumed.require_longer_run(self.request, count)
        if loop == 2 and job.rank == 0:
            storage_for(self._kept_state).remove(self._kept_state)
        if not (resumed and job.parts.states) or loop > resumed.manifest["loop"]:
            return 0
        if loop < resumed.manifest["loop"]:
            return count
        job.parts.log.restore(resumed.history)
        self._keep_last_state(loop, resumed.manifest["steps"], count)
        return resumed.manifest["steps"]

    def after_step(self, loop: int, done: int, count: int) -> None:
        """Save if that was asked for or is due, and stop if any worker was told to."""
        job, settings = self._job, self._settings
        if not job.parts.states:
            return
        is_due = bool(settings.checkpoint_minutes) and time.monotonic() > self._due
        stops, dues = job.parts.gate.sums("the end of a step", (self._is_stopping, is_due), "step")
        is_asked = bool(settings.checkpoint_every and done % settings.checkpoint_every == 0)
        if is_asked or stops or (dues and not settings.checkpoint_every):
            with job.parts.clock.phase("write"):
                self._save(self._manifest(loop, done, count), must=is_asked or bool(stops))
        if stops:
            raise Interrupted(f"interrupted, and saved after step {done:,}. Add --resume to go on.")
        self._keep_last_state(loop, done, count)

    def stop_after_step(self) -> bool:
        """Have the job end at this step's end. Returns whether there is a state to save then."""
        self._is_stopping = True
        return bool(self._job.parts.states and self._job.parts.loop.steps)

    def after_plugin(self) -> None:
        """Check that a changed option was borne out by a loop, now that there will be no more."""
        if self._resumed:
            self._resumed.require_longer_run(self.request, -1)
        if self._saves and self._is_doomed(faults.KILL_AT_END):
            faults.die()

    def _manifest(self, loop: int, done: int, count: int) -> Manifest:
        """Where the job is, and what it is. Only the master's is written."""
        place = {"loop": loop, "steps": done, "count": count, "started": self.request.started}
        return place | (self.request.identity.record() if self._job.rank == 0 else {})

    def _save(self, manifest: Manifest, must: bool) -> None:
        """Write a checkpoint, and then remove all but it and the one before."""
        job, start = self._job, time.monotonic()
        path = self.folder.place(self._run, manifest["loop"], manifest["steps"])
        content = content_of(job)
        self._saves += 1
        try:
            dies = self._saves == 2 and self._is_doomed(faults.KILL_WRITING)
            files.write(job, path, content, manifest, is_durable=True, dies=dies)
        except CollectiveError as error:
            problem = f"cannot write a checkpoint to {self.folder.path}: {error}. "
            problem += "Any earlier one is kept."
            if job.rank == 0:
                self.folder.remove(keep=self.folder.whole())
            job.barrier()
            if must:
                raise UserError(problem) from None
            job.note(f"Going on, but {problem}")
        else:
            if job.rank == 0:
                self.folder.remove(keep=[path, self._last or path])
                restrict(self.folder.path, self.request.output.path)
            self._last = path
        job.barrier()
        if self._saves == 2 and self._is_doomed(faults.KILL):
            faults.die()
        now = time.monotonic()
        pause = max(60 * self._settings.checkpoint_minutes, _WORK_PER_SAVE * (now - start))
        self._due = now + pause

    def _keep_last_state(self, loop: int, done: int, count: int) -> None:
        """After the first loop's last step, keep the state in the result, to be extended."""
        job, settings = self._job, self._settings
        if (loop, done) != (1, count) or not (settings.keep_state and settings.output):
            return
        with job.parts.clock.phase("write"):
            content, manifest = content_of(job), self._manifest(loop, done, count)
            try:
                files.write(job, self._kept_state, content, manifest, is_durable=False)
            except CollectiveError as error:
                job.note(f"This run cannot be extended, because its state was not saved: {error}.")
                if job.rank == 0:
                    storage_for(self._kept_state).remove(self._kept_state)

    def _is_doomed(self, fault: str) -> bool:
        """Whether this worker is to suffer an injected fault, which spares a job that resumed."""
        return faults.is_set(fault) and self._job.rank == self._job.size - 1 and not self._resumed
