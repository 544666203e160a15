"""Starts the workers, and again if asked after losing one. This process never initialises MPI."""

import codecs
import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import wait
from typing import Any

import cloudpickle

from harpist.errors import FAILED, WORTH_RETRYING, Interrupted, JobError, UserError
from harpist.runtime import limits, machine
from harpist.runtime.console import write
from harpist.runtime.events import Listener, Note, out_of_memory
from harpist.runtime.launch.capacity import checked_workers
from harpist.runtime.launch.mpiexec import worker_command, worker_environment
from harpist.runtime.launch.starvation import Starvation
from harpist.runtime.launch.watch import Watch, Worker, WorkerDied
from harpist.runtime.plugins.request import Request
from harpist.runtime.plugins.settings import hosts_of
from harpist.runtime.worker.link import ADDRESS_VARIABLE, STOP

_POLL_SECONDS, _EXIT_SECONDS, _LAST_WORDS_SECONDS = 0.2, 5.0, 0.05
_FATAL_SIGNALS = {
    signal.Signals[f"SIG{name}"] for name in ("KILL", "SEGV", "BUS", "ABRT", "ILL", "FPE", "XCPU")
}


def launch(request: Request, listener: Listener, width: int | None = None) -> None:
    """Run the job to its end, or raise the error of the first worker that fails."""
    restarts, count = request.settings.restarts, checked_workers(request)
    with request.output.exclusively():
        for attempt in range(restarts + 1):
            if request.is_done(listener):
                return
            workers = _Attempt(request, count, width, listener)
            try:
                workers.run()
                return
            except JobError as error:
                was_asked = workers.was_interrupted or isinstance(error, Interrupted)
                if was_asked or error.status != WORTH_RETRYING or attempt == restarts:
                    raise
                listener(Note(f"Restart {attempt + 1} of {restarts}, because {error}"))
            finally:
                workers.end()
                request.output.discard()
            request = replace(request, is_restart=True)


class _Attempt:
    """One start of the workers, and what watches them."""

    def __init__(self, request: Request, count: int, width: int | None, listener: Listener) -> None:
        try:
            orders = [pickle.dumps(sys.path), cloudpickle.dumps((request, width))]
        except Exception as error:
            raise UserError(
                f"{request.plugin.name} cannot be sent to the workers, because of something that "
                f"it refers to: {error}"
            ) from error
        self._settings = settings = request.settings
        self._is_remote = bool(hosts_of(settings))
        self._kills = machine.kills_for_memory()
        self.was_interrupted = False
        self._starvation = Starvation()
        self._lack_of_memory = ""  # What a library printed about it, under a `ulimit`.
        worker = "-m", "harpist.runtime.worker.main"
        command = worker_command(count, *worker, settings=settings, also=[ADDRESS_VARIABLE])
        self._is_direct = command[0] == sys.executable
        self._watch = Watch(count, settings, self._is_remote, listener, orders)
        self._process = subprocess.Popen(
            command,
            env=worker_environment(settings) | {ADDRESS_VARIABLE: str(self._watch.address)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C reaches the launcher alone.
        )
        # What workers print goes through sys.stdout and sys.stderr, which a notebook replaces.
        decoder = codecs.getincrementaldecoder("utf-8")
        self._pipes: dict[Any, tuple[str, codecs.IncrementalDecoder]] = {
            self._process.stdout: ("stdout", decoder("replace")),
            self._process.stderr: ("stderr", decoder("replace")),
        }

    def run(self) -> None:
        """Follow the job to its end. At a first interrupt, the workers get time to save a step."""
        try:
            self._follow(float("inf"))
        except KeyboardInterrupt:
            self.was_interrupted = True
            if not self._watch.workers:
                raise
            self._watch.ask(STOP)
            self._follow(time.monotonic() + self._settings.grace)

    def end(self) -> None:
        """Leave no process behind. Those on other hosts end when their links close."""
        for worker in self._watch.workers.values():
            with suppress(ProcessLookupError):
                if not (worker.is_done or self._is_remote):
                    os.kill(worker.hello.pid, signal.SIGKILL)
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._watch.close(0 if self._is_remote else _EXIT_SECONDS)
        for pipe in (self._process.stdout, self._process.stderr):
            assert pipe
            pipe.close()

    def _follow(self, deadline: float) -> None:
        """Pass on the workers' events and output, until they are done or the deadline."""
        while not self._watch.is_done:
            if time.monotonic() > deadline:
                grace = f"{self._settings.grace:g} s (--grace)"
                raise Interrupted(f"interrupted, and the step did not end within {grace}")
            ready = wait([*self._watch.sources, *self._pipes], _POLL_SECONDS)
            try:
                for source in sorted(ready, key=self._pipes.__contains__):
                    (self._relay if source in self._pipes else self._watch.hear)(source)
            except WorkerDied as death:
                cause = self._cause(death.worker)
                raise self._loss(str(death.worker), cause, WORTH_RETRYING) from None
            except (JobError, UserError):
                self._drain(_LAST_WORDS_SECONDS)
                raise
            if not ready and self._process.poll() is not None:
                cause = (
                    f"the workers did not start (exit status {self._process.returncode}); "
                    "`harpist doctor` may tell why"
                )
                raise self._loss("a worker", cause, FAILED)
            self._watch.check()
            self._check_memory()
        self._drain(_EXIT_SECONDS)

    def _check_memory(self) -> None:
        """Raise if a worker of this host is stuck for lack of memory under a `ulimit`."""
        if not limits.ulimits():
            return
        for worker in self._watch.workers.values():
            if worker.hello.host == os.uname().nodename and self._starvation.is_stuck(worker):
                detail = f"a library keeps asking for more, at {worker.beat.place}"
                raise UserError(out_of_memory(str(worker), detail))

    def _loss(self, who: str, cause: str, status: int) -> Exception:
        """Make the error for a worker that ended unasked, as libraries do when memory runs out."""
        if self._lack_of_memory:
            return UserError(out_of_memory(who, self._lack_of_memory))
        if advice := limits.ulimit_advice():
            cause = f"{cause.rstrip('.')}. It may have run out of memory: {advice}"
        return JobError(cause, status)

    def _cause(self, worker: Worker) -> str:
        """Why a worker died, as far as its exit status and the system tell."""
        self._pipes.pop(self._process.stdout, None)  # MPI's launcher prints a banner there.
        self._drain(2.0)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        status = self._process.returncode or 0
        number = -status if self._is_direct else status & 127  # As MPI's launchers pass it on.
        if machine.kills_for_memory() > self._kills:
            return (
                f"{worker} was killed because memory ran out. Use fewer workers a host, or more "
                "hosts."
            )
        if number not in _FATAL_SIGNALS:
            return (
                f"{worker} died without a word at {worker.beat.place}: it exited, or its host or "
                "link went down"
            )
        hint = ", as happens when memory runs out" * (number == signal.SIGKILL and self._is_remote)
        return (
            f"{worker} was killed by {signal.Signals(number).name}{hint}. It was last at "
            f"{worker.beat.place}."
        )

    def _drain(self, seconds: float) -> None:
        """Pass on what the workers still print, for this long at most."""
        deadline = time.monotonic() + seconds
        while self._pipes and (left := deadline - time.monotonic()) > 0:
            for pipe in wait(list(self._pipes), left):
                self._relay(pipe)

    def _relay(self, pipe: Any) -> None:
        """Pass on what is waiting in one of the workers' pipes."""
        name, decoder = self._pipes[pipe]
        if data := os.read(pipe.fileno(), 1 << 16):
            write(text := decoder.decode(data), getattr(sys, name))
            if limits.ulimits() and (sign := limits.OUT_OF_MEMORY.search(text)):
                self._lack_of_memory = f"it printed {sign[0]!r}"
        else:
            del self._pipes[pipe]
