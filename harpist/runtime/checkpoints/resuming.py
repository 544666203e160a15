"""Which saved state a job goes on from, if any."""

import os

from harpist.errors import CollectiveError, UserError, listing
from harpist.io.results.checksums import Manifest
from harpist.io.results.folder import DamagedResultError, read_manifest
from harpist.io.results.output import STATE
from harpist.io.storage.schemes import storage_for
from harpist.runtime.checkpoints import files
from harpist.runtime.checkpoints.states import SavedStates
from harpist.runtime.job.job import Job
from harpist.runtime.plugins.request import Request


class Resumed(SavedStates):
    """A checkpoint that has been read, and the one option that has changed since, if any."""

    def __init__(self, job: Job, path: str, manifest: Manifest, changed: str | None = None) -> None:
        super().__init__(job, manifest["workers"], *files.read(job, path, manifest))
        self.path, self.manifest, self.changed = path, manifest, changed

    def require_longer_run(self, request: Request, count: int) -> None:
        """Once the loop's length is known, refuse a changed option unless it only adds steps."""
        name, self.changed = self.changed, None
        if name is None:
            return
        is_shown = request.options[name] == count != self.manifest["count"]
        if count < self.manifest["steps"] or not (request.plugin.declaration or is_shown):
            raise _refusal(request, [name])


def resume(job: Job, request: Request, checkpoints: list[str], is_finished: bool) -> Resumed | None:
    """Read the newest of the checkpoints that is whole, or else a finished result's last state.

    Returns None if the job is to start afresh.
    """
    if is_finished and not checkpoints and request.settings.resume:
        checkpoints = _state_of_result(request)
    for path in checkpoints:
        try:
            manifest = files.read_manifest(job, path)
            if not request.settings.resume and manifest.get("started") != request.started:
                return None  # A restart goes on only from what this very command saved.
            changes = request.identity.changes_since(manifest)
            if changes and not _may_extend(request, changes, manifest):
                if is_finished and request.settings.overwrite:
                    return None
                raise _refusal(request, changes)
            resumed = Resumed(job, path, manifest, *changes)
            job.note(f"Resuming after step {manifest['steps']:,}.")
            return resumed
        except CollectiveError as error:
            problem = f"checkpoint {path} is damaged ({error})"
            if path == checkpoints[-1]:
                raise UserError(f"the {problem}; delete it to start again") from None
            job.note(f"The {problem}, so the one before it is used.")
    return None


def _state_of_result(request: Request) -> list[str]:
    """The path of the state that a finished result kept, if this job can go on from it.

    A result of this very job gets here only if it is damaged, and is then made again.
    """
    output, may_replace = request.output.path, request.settings.overwrite
    try:
        changes = request.identity.changes_since(read_manifest(output)[1])
    except DamagedResultError as error:
        if may_replace:
            return []
        raise UserError(f"cannot resume: {error}. Pass --overwrite to replace it.") from None
    state = os.path.join(output, STATE)
    if _may_extend(request, changes, None) and storage_for(state).find(state):
        return [state]
    if changes and not may_replace:
        raise _refusal(request, changes)
    return []


def _may_extend(request: Request, changes: list[str], manifest: Manifest | None) -> bool:
    """Whether the only change is to the option that counts the steps.

    A plugin that declares nothing must show that the option does: its loop was as long as the old
    value here, and must be as long as the new one when it begins.
    """
    if len(changes) != 1 or (manifest and manifest["loop"] != 1):
        return False
    [name], declared = changes, request.plugin.declaration
    if declared:
        return name == declared.steps
    is_own = any(option.name == name for option in request.plugin.options)
    had_its_length = not manifest or manifest["options"].get(name) in (None, manifest["count"])
    return is_own and type(request.options[name]) is int and had_its_length


def _refusal(request: Request, changes: list[str]) -> UserError:
    """The error for a job that is not the one whose state was saved."""
    flags = [o.flag for o in request.plugin.options if o.name == request.plugin.declaration.steps]
    return UserError(
        f"cannot resume: {listing(changes, length=4096)} changed since the state was saved. All "
        f"that may change is {flags[0] if flags else 'the number of steps'}, upwards, in a run "
        "that kept its state. Undo that, or start again with --overwrite in place of --resume."
    )
