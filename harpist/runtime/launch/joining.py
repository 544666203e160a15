"""Jobs in a world that someone else started: a cluster's `mpiexec` or `srun`."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

from harpist.collective.transport import Transport, start_mpi
from harpist.errors import JobError, UserError
from harpist.runtime import machine
from harpist.runtime.console import Console, complain
from harpist.runtime.events import Failure, Listener, Note
from harpist.runtime.plugins.settings import JobSettings
from harpist.runtime.worker.link import Address, Link
from harpist.runtime.worker.threads import threaded

if TYPE_CHECKING:
    from harpist.io.results.output import Output
    from harpist.runtime.plugins.request import Request

_PATIENCE_SECONDS = 5


def join(requests: Iterator[Request]) -> int:
    """Run the master's requests on all workers of this world. Returns the exit status."""
    os.environ[machine.WORKER_VARIABLE] = "1"
    machine.keep_freed_memory()
    load_mpi()
    from harpist.runtime.worker.execution import execute

    transport, output, link = Transport(), None, None
    with ExitStack() as held:
        try:
            machine.require_world(transport.size)
            while True:
                request = transport.broadcast(
                    _next(requests, held) if transport.rank == 0 else None, 0
                )
                if isinstance(request, int):
                    if link:
                        link.close()
                    return request
                settings, output = request.settings, request.output
                require_fit(settings, transport.size)
                with (
                    Console(settings.quiet, shows_summary=True) as console,
                    threaded(request, transport, is_joined=True) as request,
                ):
                    link = link or _watched(transport, settings, console)
                    execute(request, transport, console, None, link)
                output = None if transport.rank else output  # The master may be committing it.
                transport.count(False)
        except BaseException as error:
            failure, failed = Failure.of(error, transport.rank), transport.raise_alarm()
            is_first = transport.rank == failed[0]
            if is_first and (transport.size > 1 or machine.advertised_world()[0] == 0):
                complain(failure.message)
            if link:
                link.close(Failure(failure.status, ""))
            abort_unless_all(transport, failed, Failure(failure.status, ""), output)
            return failure.status


def load_mpi() -> None:
    """Load the MPI library of whatever launcher started this process."""
    if "OMPI_COMM_WORLD_RANK" in os.environ:
        os.environ.setdefault("MPI4PY_LIBMPI", "libmpi.so.40")  # Else the bundled MPICH would load.
    machine.fit_shared_memory()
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


def require_fit(settings: JobSettings, size: int) -> None:
    """Refuse the options that only a launcher of our own could honour."""
    if (
        settings.workers not in (None, size)
        or settings.hosts
        or settings.hostfile
        or settings.restarts
    ):
        raise UserError(f"{size} workers were started, so leave out -n, --hosts and --restarts")


def _watched(transport: Transport, settings: JobSettings, listener: Listener) -> Link | None:
    """The master starts a watcher, and every worker links to it."""
    is_remote, address = len(set(transport.hosts)) > 1, None
    if transport.rank == 0:
        watcher = subprocess.Popen(
            [sys.executable, "-P", "-m", "harpist.runtime.launch.watcher"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert watcher.stdin and watcher.stdout
        with watcher.stdin:
            pickle.dump((transport.size, settings, is_remote), watcher.stdin)
        address = watcher.stdout.readline().decode()
    link, problem = None, ""
    try:
        link = Link(Address.parse(transport.broadcast(address, 0)), transport.rank)
    except (JobError, ValueError) as error:
        problem = str(error)
    if problem := next(filter(None, transport.allgather(problem)), ""):
        if transport.rank == 0:
            watcher.kill()
            listener(Note(f"Heartbeats are off, because {problem}."))
        return None
    assert link
    link.start()
    return link


def abort_unless_all(
    transport: Transport, failed: list[int], failure: Failure, output: Output | None = None
) -> None:
    """End any workers that wait for the failed ones, once the first of those has had its say."""
    if len(failed) == transport.size:
        return
    if transport.rank == failed[0] and failure.message:
        complain(failure.message)
    if transport.rank == failed[0] and output:
        output.abandon()
    time.sleep(0.1 if transport.rank == failed[0] else _PATIENCE_SECONDS)
    transport.abort(failure.status)
    os._exit(failure.status)


def _next(requests: Iterator[Request], held: ExitStack) -> Request | int:
    """The next request, with its output locked, or the exit status if there is none."""
    try:
        while True:
            held.close()
            if (request := next(requests, None)) is None:
                return 0
            held.enter_context(request.output.exclusively())
            if not request.is_done(Console(request.settings.quiet, shows_summary=False)):
                return request
    except SystemExit as stop:
        return int(stop.code or 0)
    except Exception as error:
        failure = Failure.of(error)
        complain(failure.message)
        return failure.status
