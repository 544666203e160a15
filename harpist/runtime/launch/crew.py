"""One start of the workers: their process, their output, and their end."""

import codecs
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from harpist.errors import FAILED, WORTH_RETRYING, Interrupted, JobError, UserError
from harpist.runtime import limits, machine
from harpist.runtime.console import write
from harpist.runtime.events import Failure, Listener
from harpist.runtime.launch.mpiexec import worker_command, worker_environment
from harpist.runtime.launch.spare import Spare
from harpist.runtime.launch.watch import Watch, WorkerDied
from harpist.runtime.plugins.settings import JobSettings, hosts_of
from harpist.runtime.worker.link import ADDRESS_VARIABLE, STOP, Order

_POLL_SECONDS, _EXIT_SECONDS, _LAST_WORDS_SECONDS = 0.2, 5.0, 0.05
_STOP_SECONDS, _OUTPUT_SECONDS = 0.5, 0.002
_MOST_FAILURES = 100  # Each leaves a communicator behind, of which MPI has about 2,000.
_FATAL_SIGNALS = {
    signal.Signals[f"SIG{name}"] for name in ("KILL", "SEGV", "BUS", "ABRT", "ILL", "FPE", "XCPU")
}


class Crew:
    """Workers that run one job or, in a session, one after another."""

    def __init__(self, count: int, settings: JobSettings, spare: Spare | None = None) -> None:
        self.was_interrupted = False
        self._owner: int | None = os.getpid()  # The process that may end them, until it has.
        self._failures, self._kills = 0, machine.kills_for_memory()
        self._lack_of_memory = ""  # What a library printed about it, under a `ulimit`.
        self._is_remote = bool(hosts_of(settings))
        worker = "-m", "harpist.runtime.worker.main"
        command = worker_command(count, *worker, settings=settings, also=[ADDRESS_VARIABLE])
        self._is_direct = command[0] == sys.executable
        self._watch = Watch(count, settings, self._is_remote)
        environment = worker_environment(settings) | self._watch.address.variables()
        may_fork = not self._is_remote and settings.mpi == "bundled" and sys.platform == "linux"
        forked = spare.start(count, environment) if spare and may_fork else None
        self._process = forked or subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C reaches the launcher alone.
        )
        # What workers print goes through sys.stdout and sys.stderr, which a notebook replaces.
        decoder = codecs.getincrementaldecoder("utf-8")
        self._pipes: dict[Any, tuple[str, codecs.IncrementalDecoder]] = {
            getattr(self._process, name): (name, decoder("replace"))
            for name in ("stdout", "stderr")
        }

    @property
    def is_ready(self) -> bool:
        """Whether the workers can take another job."""
        return self._owner == os.getpid() and self._process.poll() is None

    def run(self, order: Order, settings: JobSettings, listener: Listener) -> None:
        """Run a job to its end. The workers end too, unless they are fit for another order."""
        self.was_interrupted = are_fit = False
        try:
            self._watch.begin(settings, listener)
            self._watch.hub.tell(order)
            self._follow_to_end(settings.grace)
            self._drain(_EXIT_SECONDS if order.is_last else _OUTPUT_SECONDS)
            are_fit = True
        except (JobError, UserError):
            self._failures += 1
            may_go_on = not (order.is_last or self.was_interrupted)
            are_fit = may_go_on and self._failures < _MOST_FAILURES and self._all_stop()
            raise
        finally:
            if order.is_last or not are_fit:
                self.end(order.is_last)

    def end(self, was_last: bool = False) -> None:
        """Leave no process behind. Those on other hosts end when their links close.

        If their job `was_last`, the workers that have done it are ending by themselves.
        """
        if self._owner != os.getpid():
            return
        self._owner, is_running = None, self._process.poll() is None
        for worker in self._watch.workers.values():
            if (not worker.is_done if was_last else is_running) and not self._is_remote:
                with suppress(ProcessLookupError):
                    os.kill(worker.hello.pid, signal.SIGKILL)
        if is_running:
            with suppress(ProcessLookupError):  # A spare may not have its own group yet.
                os.killpg(self._process.pid, signal.SIGKILL)
            os.kill(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._watch.close(0 if self._is_remote else _EXIT_SECONDS)
        for pipe in filter(None, (self._process.stdout, self._process.stderr)):
            pipe.close()

    def _follow_to_end(self, grace: float) -> None:
        """Follow the job. At a first interrupt, the workers get so many seconds to save a step."""
        try:
            self._follow(float("inf"))
        except KeyboardInterrupt:
            self.was_interrupted = True
            if not self._watch.workers:
                raise
            self._watch.hub.tell(STOP)
            self._follow(time.monotonic() + grace)
        if not self._watch.is_done:
            raise Interrupted(f"interrupted, and the step did not end within {grace:g} s (--grace)")

    def _follow(self, deadline: float) -> None:
        """Pass on the workers' events and output, until they are done or the deadline."""
        while not self._watch.is_done and time.monotonic() < deadline:
            ready = wait([self._watch.hub.fileno(), *self._pipes], _POLL_SECONDS)
            try:
                self._watch.hear()
            except WorkerDied as death:
                raise self._loss(str(death.worker), self._cause(death), WORTH_RETRYING) from None
            except (JobError, UserError):
                self._drain(_LAST_WORDS_SECONDS)
                raise
            for pipe in filter(self._pipes.__contains__, ready):
                self._relay(pipe)
            if not ready and (code := self._process.poll()) is not None:
                cause = f"the workers did not start (exit status {code})"
                status = WORTH_RETRYING if self._is_remote else FAILED  # A host may have been lost.
                raise self._loss("a worker", f"{cause}; `harpist doctor` may tell why", status)
            self._watch.check()

    def _all_stop(self) -> bool:
        """After a failure, wait a moment, and say whether no worker is left waiting for another."""
        deadline = time.monotonic() + _STOP_SECONDS
        while not self._watch.has_stopped and (left := deadline - time.monotonic()) > 0:
            wait([self._watch.hub.fileno()], left)
            try:
                self._watch.hear()
            except (JobError, UserError) as failure:
                if isinstance(failure, WorkerDied):
                    return False
        return self._watch.has_stopped

    def _loss(self, who: str, cause: str, status: int) -> Failure:
        """Make the error for a worker that ended unasked, as libraries do when memory runs out."""
        if self._lack_of_memory:
            return limits.out_of_memory(who, self._lack_of_memory)
        if advice := limits.ulimit_advice():
            cause = f"{cause.rstrip('.')}. It may have run out of memory: {advice}"
        return JobError(cause, status)

    def _cause(self, death: WorkerDied) -> str:
        """Why a worker died, as far as its exit status and the system tell."""
        self._pipes.pop(self._process.stdout, None)  # MPI's launcher prints a banner there.
        self._drain(2.0)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        worker, place = death.worker, death.worker.beat.place
        status = self._process.returncode or 0
        number = -status if self._is_direct else status & 127  # As MPI's launchers pass it on.
        if machine.kills_for_memory() > self._kills:
            advice = "Use fewer workers a host, or more hosts."
            return f"{worker} was killed because memory ran out. {advice}"
        if number not in _FATAL_SIGNALS:
            return f"{death} at {place}: it exited, or its host or link went down"
        hint = ", as happens when memory runs out" * (number == signal.SIGKILL and self._is_remote)
        name = signal.Signals(number).name
        return f"{worker} was killed by {name}{hint}. It was last at {place}."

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
