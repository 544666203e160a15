"""`harpist.run` in a program that `mpiexec` started, whose processes are the workers."""

from __future__ import annotations

import os
import stat
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import UserError
from harpist.io.results.output import Output
from harpist.runtime import machine
from harpist.runtime.console import Console
from harpist.runtime.events import Failure
from harpist.runtime.launch.joining import abort_unless_all, load_mpi, require_fit
from harpist.runtime.plugins.request import Request
from harpist.runtime.worker.threads import threaded

if TYPE_CHECKING:
    from harpist.collective.transport import Transport

_ALONE = "For a job of one process's own, use harpist.Session or in_process=True."


def is_in_world() -> bool:
    """Whether this process is one of several that a launcher started, and is no worker of ours.

    A notebook's kernel, or any other child of such a process, only inherits the variables.
    """
    if machine.WORKER_VARIABLE in os.environ or "ipykernel" in sys.modules:
        return False
    if (descriptor := os.getenv("PMI_FD", "")).isdecimal():
        try:
            if not stat.S_ISSOCK(os.fstat(int(descriptor)).st_mode):
                return False
        except OSError:
            return False
    return machine.advertised_world()[1] > 1


def run_together(prepare: Callable[[], Request], patience: float) -> Request:
    """Run the job that every process prepares. Returns this one's request, now done."""
    load_mpi()
    from harpist.collective.transport import Transport

    deadline = time.monotonic() + patience

    def give_up() -> None:
        if time.monotonic() > deadline:
            raise UserError(
                "under mpiexec, harpist.run makes all the processes its workers, but not all have "
                f"called it within {patience:g} s (stall_timeout). {_ALONE}"
            )

    transport = Transport(if_long=give_up)
    try:
        machine.require_world(transport.size)
        mine = _agreed(transport, prepare)
        _execute(transport, transport.broadcast(mine, 0))
        if not mine.settings.output:  # Each result lasts as long as its own process needs it.
            _copy_from_master(transport, Path(mine.output.path))
        return mine
    finally:
        transport.close()


def _agreed(transport: Transport, prepare: Callable[[], Request]) -> Request:
    """Prepare the job, and raise on all processes unless all have prepared the same."""
    try:
        request = prepare()
        require_fit(request.settings, transport.size)
    except Exception as error:
        transport.allgather(Failure.of(error))
        raise
    fixed = request.identity.fixed
    inputs = [{key: each[key] for key in each.keys() - {"modified"}} for each in fixed["inputs"]]
    everyone = transport.allgather(fixed | {"inputs": inputs, "settings": request.settings})
    for theirs in everyone:
        if isinstance(theirs, Failure):
            raise theirs.as_error()
    for rank, theirs in enumerate(everyone):
        if changed := [name for name in theirs if theirs[name] != everyone[0][name]]:
            raise UserError(
                "under mpiexec, harpist.run is one job of all the processes, but they differ: "
                f"0 and {rank} in their {changed[0]}. {_ALONE}"
            )
    return request


def _execute(transport: Transport, request: Request) -> None:
    """Run the master's request. An error on only some would hang the rest, so it aborts."""
    from harpist.runtime.worker.execution import execute

    settings, is_master = request.settings, transport.rank == 0
    with ExitStack() as stack:
        console = stack.enter_context(Console(settings.quiet, shows_summary=False))
        output: Output | None = request.output
        outcome: Failure | bool = False
        try:
            if is_master:
                stack.enter_context(request.output.exclusively())
                outcome = request.is_done(console)
        except Exception as error:
            outcome = Failure.of(error)
        if isinstance(outcome := transport.broadcast(outcome, 0), Failure):
            raise outcome.as_error()
        try:
            if not outcome:
                with threaded(request, transport, is_joined=True) as request:
                    execute(request, transport, console, None)
            output = output if is_master else None  # The master may be committing it.
            transport.count(False)
        except BaseException as error:
            failure = Failure.of(error, transport.rank)
            abort_unless_all(transport, transport.raise_alarm(), failure, output)
            raise failure.as_error() from error


def _copy_from_master(transport: Transport, folder: Path) -> None:
    """Give every process the master's files, under its own folder."""
    names = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    for name in transport.broadcast(names, 0):
        content = transport.broadcast(
            np.fromfile(folder / name, np.uint8) if transport.rank == 0 else None, 0
        )
        if transport.rank:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            content.tofile(folder / name)
