"""Sets the workers up on their hosts: starts MPI, shares out the cores, and compares the files."""

import hashlib
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from harpist.collective.transport import Alone, Transport, start_mpi
from harpist.errors import UserError
from harpist.io.storage.file import File
from harpist.io.storage.schemes import is_object_store, is_url, storage_for
from harpist.runtime import machine
from harpist.runtime.inputs.keeping import is_known
from harpist.runtime.job.job import Job
from harpist.runtime.plugins.identity import stamp_of
from harpist.runtime.plugins.request import Request
from harpist.version import __version__

_SAMPLED_FILES, _SAMPLED_BYTES = 64, 1 << 16


def world_transport(if_long: Callable[[], None] | None = None) -> Transport:
    """Connect the processes that were started with this one, by their launcher's MPI library."""
    machine.fit_shared_memory()
    if (size := machine.advertised_world()[1]) == 1:
        return Alone()
    if "OMPI_COMM_WORLD_RANK" in os.environ:
        os.environ.setdefault("MPI4PY_LIBMPI", "libmpi.so.40")  # Else the bundled MPICH would load.
    try:
        start_mpi()
    except (ImportError, RuntimeError) as error:
        if not (library := os.getenv("MPI4PY_LIBMPI")):
            raise
        raise UserError(
            f"the environment says that an MPI launcher started this process, but its library "
            f"{library} cannot be loaded. Load your cluster's MPI module, or set MPI4PY_LIBMPI to "
            "the library's path. If no launcher did, unset OMPI_COMM_WORLD_SIZE and PMI_SIZE."
        ) from error
    if (transport := Transport(if_long=if_long)).size == 1:
        raise UserError(
            f"{size} processes were started, but MPI sees each one alone: the launcher belongs to "
            "another MPI library than the one loaded. Set MPI4PY_LIBMPI to the path of that "
            "launcher's libmpi.so, or let Harpist start it with --mpi system. With Slurm, use "
            "`srun --mpi=pmi2`. If this is the only process, unset whichever of "
            f"{', '.join(machine.WORLD_SIZES)} is set."
        )
    return transport


@contextmanager
def threaded(request: Request, transport: Transport, is_joined: bool) -> Iterator[Request]:
    """Settle the request's threads, and hold BLAS to as many. All workers must call.

    Unless the world `is_joined`, our launcher started it, and BLAS begins with one thread.
    """
    settings = request.settings
    threads = settings.threads or (1 if settings.workers else _share(request, transport, is_joined))
    with machine.thread_limit(threads) if is_joined or threads > 1 else nullcontext():
        yield replace(request, settings=replace(settings, threads=threads))


def _share(request: Request, transport: Transport, is_joined: bool) -> int:
    """Count the threads that the input has work for, and that every worker has cores for."""
    host, mask = os.uname().nodename, machine.own_cores()
    masks = [cores for place, cores in transport.allgather((host, mask)) if place == host]
    mine = min(
        len(mask) / sum(bool(cores & mask) for cores in masks),
        machine.allowed_cores() / len(masks),
        machine.task_cores() if is_joined else machine.cores() / len(masks),
        math.ceil(min(request.useful_cores / transport.size, len(mask))),
    )
    return max(1, int(min(transport.allgather(mine))))


def require_same_view(job: Job, request: Request) -> bool:
    """Refuse hosts that see other inputs. Returns whether all see the output's draft."""
    hosts = job.parts.gate.transport.hosts
    if len(set(hosts)) == 1:
        return True
    unread = (file for files in request.files.values() for file in files if not is_known(file))
    stored = dict.fromkeys(file.container or file for file in unread)
    files = [file for file in stored if not is_url(file.path)]
    step, view = 1 + len(files) // _SAMPLED_FILES, None
    if hosts.index(hosts[job.rank]) == job.rank:
        view = {file.path: _fingerprint(file, n % step == 0) for n, file in enumerate(files)}
        view["Harpist's version"] = __version__
    first = job.broadcast(view)
    odd = [(name, seen) for name, seen in (view or {}).items() if not seen or seen != first[name]]
    for host, found in zip(hosts, job.allgather(odd[:1]), strict=True):
        for name, theirs in found:
            problem = f"differs between {hosts[0]} and" if theirs else "is missing or changed on"
            advice = "Every host must see the same files at the same paths."
            raise UserError(f"{name} {problem} {host}. {advice}")

    draft = request.output.draft
    # An object store shows no empty folder, but asking it shows early whether this host may.
    sightings = job.allgather(bool(storage_for(draft).find(draft)) or is_object_store(draft))
    if blind := [host for host, sees in zip(hosts, sightings, strict=True) if not sees]:
        settings, problem = request.settings, f"{blind[0]} does not share the output's folder"
        saves = settings.checkpoint_every or settings.resume or settings.restarts
        if saves or settings.output_format == "parquet":
            raise UserError(f"{problem}, which checkpoints and Parquet parts need")
        if settings.output:
            job.note(f"{problem}, so there are no checkpoints.")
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
