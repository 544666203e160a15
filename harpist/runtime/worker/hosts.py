"""Checks that the workers' hosts have the same Harpist, see the same input and share the output."""

import hashlib

from harpist.errors import UserError
from harpist.io.storage.file import File
from harpist.io.storage.schemes import is_object_store, is_url, storage_for
from harpist.runtime.inputs.keeping import is_known
from harpist.runtime.job.job import Job
from harpist.runtime.plugins.identity import stamp_of
from harpist.runtime.plugins.request import Request
from harpist.version import __version__

_SAMPLED_FILES, _SAMPLED_BYTES = 64, 1 << 16


def require_same_view(job: Job, request: Request) -> bool:
    """Refuse hosts that see other inputs. Returns whether all see the output's draft."""
    hosts = job.parts.gate.transport.hosts
    if len(set(hosts)) == 1:
        return True
    stored = (
        file.container or file
        for files in request.files.values()
        for file in files
        if not is_known(file)
    )
    files = [file for file in dict.fromkeys(stored) if not is_url(file.path)]
    step, view = 1 + len(files) // _SAMPLED_FILES, None
    if hosts.index(hosts[job.rank]) == job.rank:
        view = {file.path: _fingerprint(file, n % step == 0) for n, file in enumerate(files)}
        view["Harpist's version"] = __version__
    first = job.broadcast(view)
    odd = [(name, seen) for name, seen in (view or {}).items() if not seen or seen != first[name]]
    for host, found in zip(hosts, job.allgather(odd[:1]), strict=True):
        for name, theirs in found:
            problem = (
                f"differs between {hosts[0]} and {host}"
                if theirs
                else f"is missing or has changed on {host}"
            )
            raise UserError(
                f"{name} {problem}. Every host must see the same files at the same paths."
            )

    draft = request.output.draft
    # An object store shows no empty folder, but asking it shows early whether this host may.
    sightings = job.allgather(bool(storage_for(draft).find(draft)) or is_object_store(draft))
    if blind := [host for host, sees in zip(hosts, sightings, strict=True) if not sees]:
        settings = request.settings
        if (
            settings.output_format == "parquet"
            or settings.checkpoint_every
            or settings.resume
            or settings.restarts
        ):
            raise UserError(
                f"{blind[0]} does not share the output's folder, which checkpoints and Parquet "
                "parts need"
            )
        if settings.output:
            job.note(f"{blind[0]} does not share the output's folder, so there are no checkpoints.")
    return not blind


def _fingerprint(file: File, by_content: bool) -> str:
    """A hash of a file's two ends, as copies differ in time. Empty if it is not as listed."""
    try:
        if file.is_folder:
            file = stamp_of(file)
        elif File.at(file.path).size != file.size:
            return ""
        hasher = hashlib.sha256()
        with file.open_raw() as stream:
            for start in (0, max(0, file.size - _SAMPLED_BYTES)) if by_content else ():
                stream.seek(start)
                hasher.update(stream.read(_SAMPLED_BYTES))
    except UserError:
        return ""
    return hasher.hexdigest()
