"""Jobs on processes that are there already, as when a cluster's `mpiexec` or `srun` starts them."""

import os
import pickle
import stat
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

from harpist.collective.transport import Transport
from harpist.errors import JobError, UserError
from harpist.io.results.output import Output
from harpist.runtime import machine
from harpist.runtime.console import Console, complain
from harpist.runtime.events import Failure, Listener, Note, failure_of
from harpist.runtime.plugins.request import Request
from harpist.runtime.plugins.settings import JobSettings
from harpist.runtime.worker.execution import execute
from harpist.runtime.worker.hosts import threaded, world_transport
from harpist.runtime.worker.link import Link

Outcome = TypeVar("Outcome")

_PATIENCE_SECONDS = 5
_ALONE = "For a job of one process's own, use harpist.Session or in_process=True."


class World(AbstractContextManager["World"]):
    """Workers without a launcher of ours to end them.

    An error that leaves this context on only some would hang the rest, so it is printed and aborts
    them all. One that all workers raise goes on as usual.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport, self._lock = transport, ExitStack()
        self._link: Link | None = None
        self._output: Output | None = None  # To be cleared up before an abort.
        self._shared: BaseException | None = None  # An error that all are known to raise.

    def __exit__(self, _: object, error: BaseException | None, *__: object) -> None:
        if error and error is not self._shared and self._transport.size > 1:
            self._abort_unless_all(failure_of(error, self._transport.rank))
        self._lock.close()
        if self._link:
            self._link.close()

    def from_master(self, action: Callable[[], Outcome]) -> Outcome:
        """Have the master act. Every worker returns its outcome, or raises its error."""
        outcome: object
        try:
            outcome = action() if self._transport.rank == 0 else None
        except Exception as error:
            outcome = failure_of(error)
        if isinstance(shared := self._transport.broadcast(outcome, 0), Failure):
            self._shared = shared
            raise shared
        return shared

    def run(self, request: Request, listener: Listener) -> None:
        """Run a job with its output locked, unless it is done already."""

        def is_done() -> bool:
            self._lock.enter_context(request.output.exclusively())
            return request.is_done(listener)

        if not self.from_master(is_done):
            self._output = request.output
            execute(request, self._transport, listener, self._link)
            self._output = None  # The master may be committing it.
            self._transport.count(False)
        self._lock.close()

    def be_watched(self, settings: JobSettings, listener: Listener) -> None:
        """Have the master start a watcher, and link every worker to it, unless that is done."""
        if self._link:
            return
        transport, address = self._transport, None
        is_remote = len(set(transport.hosts)) > 1
        if transport.rank == 0:
            command, pipe = [sys.executable, "-Pm", "harpist.runtime.launch.watch"], subprocess.PIPE
            watcher = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
            assert watcher.stdin and watcher.stdout
            with suppress(EOFError), watcher.stdin:
                pickle.dump((transport.size, settings, is_remote), watcher.stdin)
                watcher.stdin.flush()
                address = pickle.load(watcher.stdout)
        problem = "the watcher did not start"
        try:
            if address := transport.broadcast(address, 0):
                link, problem = Link(address, transport.rank), ""
        except JobError as error:
            problem = str(error)
        if not (problem := max(transport.allgather(problem))):
            self._link = link
            link.start()
        elif transport.rank == 0:
            watcher.kill()
            listener(Note(f"Heartbeats are off, because {problem}."))

    def _abort_unless_all(self, failure: Failure) -> None:
        """End any workers that wait for the failed ones, once the first of these has spoken."""
        transport = self._transport
        if len(failed := transport.raise_alarm()) == transport.size:
            return
        if self._link:
            self._link.close(JobError(""))
        if transport.rank == failed[0]:
            complain(failure)
            if self._output:
                self._output.abandon()
        time.sleep(0.1 if transport.rank == failed[0] else _PATIENCE_SECONDS)
        transport.abort(failure.status)
        os._exit(failure.status)


def join(requests: Iterator[Request]) -> int:
    """Run the command's requests, which only the master makes. Returns the exit status."""
    os.environ[machine.WORKER_VARIABLE] = "1"
    machine.keep_freed_memory()
    rank, size = machine.advertised_world()

    def next_request() -> Request | None:
        try:
            return _fitted(next(requests), size)
        except (StopIteration, SystemExit) as end:  # The latter follows --help.
            if getattr(end, "code", None):
                raise
            return None

    try:
        with World(transport := world_transport()) as world:
            while request := world.from_master(next_request):
                with Console(request.settings.quiet, shows_summary=True) as console:
                    world.be_watched(request.settings, console)
                    with threaded(request, transport, is_joined=True) as request:
                        world.run(request, console)
    except BaseException as error:
        failure = failure_of(error, rank)
        return failure.status if rank else complain(failure)
    return 0


def is_in_world() -> bool:
    """Whether this process is one of several that a launcher started, and is no worker of ours.

    A notebook's kernel, or any other child of such a process, only inherits the variables.
    """
    if machine.WORKER_VARIABLE in os.environ or "ipykernel" in sys.modules:
        return False
    is_connected = not (descriptor := os.getenv("PMI_FD", "")).isdecimal()
    with suppress(OSError):
        is_connected = is_connected or stat.S_ISSOCK(os.fstat(int(descriptor)).st_mode)
    return is_connected and machine.advertised_world()[1] > 1


def run_together(prepare: Callable[[], Request], patience: float) -> Request:
    """Run the job that every process of a program prepares. Returns this one's request, done."""
    deadline = time.monotonic() + patience

    def give_up() -> None:
        if time.monotonic() > deadline:
            raise UserError(
                "under mpiexec, harpist.run makes all the processes its workers, but not all have "
                f"called it within {patience:g} s (stall_timeout). {_ALONE}"
            )

    with closing(world_transport(give_up)) as transport:
        mine = _agreed(transport, prepare)
        try:
            with World(transport) as world, Console(mine.settings.quiet) as console:
                with threaded(transport.broadcast(mine, 0), transport, is_joined=True) as request:
                    world.run(request, console)
                if not mine.settings.output:  # Each result lasts as long as its process needs it.
                    _copy_from_master(transport, Path(mine.output.path))
        except BaseException as error:
            raise failure_of(error, transport.rank) from error
    return mine


def _fitted(request: Request, size: int) -> Request:
    """Refuse the options that only a launcher of our own could honour."""
    settings = request.settings
    has_hosts = settings.hosts or settings.hostfile
    if has_hosts or settings.restarts or settings.workers not in (None, size):
        raise UserError(f"{size} workers were started, so leave out -n, --hosts and --restarts")
    return request


def _agreed(transport: Transport, prepare: Callable[[], Request]) -> Request:
    """Prepare the job, and raise on all processes unless all have prepared the same."""
    try:
        request = _fitted(prepare(), transport.size)
    except Exception as error:
        transport.allgather(failure_of(error))
        raise
    fixed = request.identity.fixed
    inputs = [each | {"modified": None} for each in fixed["inputs"]]
    everyone = transport.allgather(fixed | {"inputs": inputs, "settings": request.settings})
    if failures := [theirs for theirs in everyone if isinstance(theirs, Failure)]:
        raise failures[0]
    for rank, theirs in enumerate(everyone):
        if changed := [name for name in theirs if theirs[name] != everyone[0][name]]:
            raise UserError(
                "under mpiexec, harpist.run is one job of all the processes, but they differ: "
                f"0 and {rank} in their {changed[0]}. {_ALONE}"
            )
    return request


def _copy_from_master(transport: Transport, folder: Path) -> None:
    """Give every process the master's files, under its own folder."""
    names = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    for name in transport.broadcast(names, 0):
        mine = None if transport.rank else np.fromfile(folder / name, np.uint8)
        content = transport.broadcast(mine, 0)
        if transport.rank:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            content.tofile(folder / name)
