"""Jobs in a world that someone else started: a cluster's `mpiexec` or `srun`."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn

from harpist.errors import UserError
from harpist.runtime import machine
from harpist.runtime.console import Console
from harpist.runtime.events import Failure

if TYPE_CHECKING:
    from harpist.collective.transport import Transport
    from harpist.runtime.request import Request

_PATIENCE_SECONDS = 5


def join(requests: Iterator[Request]) -> int:
    """Run the master's requests on all workers of this world. Returns the exit status."""
    if "OMPI_COMM_WORLD_SIZE" in os.environ:
        os.environ.setdefault("MPI4PY_LIBMPI", "libmpi.so.40")  # Else the bundled MPICH would load.
    from harpist.collective.transport import Transport
    from harpist.runtime.execution import execute

    machine.keep_freed_memory()
    transport, request = Transport(), None
    try:
        machine.require_world(transport.size)
        while True:
            request = transport.broadcast(_next(requests) if transport.rank == 0 else None, 0)
            if isinstance(request, int):
                return request
            with Console(request.settings.quiet, shows_summary=True) as console:
                if request.settings.workers not in (None, transport.size):
                    raise UserError(f"{transport.size} workers were started, so leave out -n")
                execute(request, transport, console, None)
            transport.allgather_integers([0])
    except BaseException as error:
        failure, failed = Failure.of(error, transport.rank), transport.raise_alarm()
        if transport.rank == failed[0]:
            if request:
                request.output.discard()
            if transport.size > 1 or machine.advertised_world()[0] == 0:
                print(f"harpist: {failure.message}", file=sys.stderr, flush=True)
        if len(failed) < transport.size:
            abort(transport, failed, failure.status)
        return failure.status


def abort(transport: Transport, failed: list[int], status: int) -> NoReturn:
    """End workers that are waiting for failed ones, once the first of those has had its say."""
    time.sleep(0.1 if transport.rank == failed[0] else _PATIENCE_SECONDS)
    transport.abort(status)
    os._exit(status)


def _next(requests: Iterator[Request]) -> Request | int:
    """The next request, or the command's exit status if there is none."""
    try:
        return next(requests, 0)
    except SystemExit as stop:
        return int(stop.code or 0)
    except Exception as error:
        failure = Failure.of(error)
        print(f"harpist: {failure.message}", file=sys.stderr, flush=True)
        return failure.status
