"""The other end of the workers' links: hears their events, and notices the dead and the late.

Run as a program, it stands in for the launcher in a world that someone else started.
"""

import os
import pickle
import secrets
import socket
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import wait

from harpist.errors import WORTH_RETRYING, JobError, UserError, listing
from harpist.process import Scratch
from harpist.runtime import limits, machine
from harpist.runtime.console import Console, complain
from harpist.runtime.events import Event, Failure, Listener, Note
from harpist.runtime.launch.hub import Hub
from harpist.runtime.plugins.settings import JobSettings
from harpist.runtime.worker import link
from harpist.runtime.worker.link import ABORT, DONE, LEFT, Address, Beat, Hello, Pulse

_LONGEST_SOCKET_FOLDER = 70
_PAUSE_SECONDS = 2.0  # A longer gap between two looks means that the watcher itself was stopped.
_LOOK_SECONDS, _STARVING_SECONDS = 0.1, 5.0
_BUFFER_BYTES = 34 << 20  # A little more than OpenBLAS asks for.


@dataclass
class Worker:
    """What is known of a worker."""

    hello: Hello
    heard: float = field(default_factory=time.monotonic)
    beat: Beat = field(default_factory=lambda: Beat("its start", 0, 0))
    is_done: bool = False
    status: int = 0  # Of its failure.
    _progress: tuple[str, int] | None = None  # Near a `ulimit`: its place and its page faults,
    _stalled: tuple[float, int, int] = 0, 0, 0  # and the time and its ticks when those changed.

    def __str__(self) -> str:
        return f"worker {self.hello.rank} (process {self.hello.pid} on {self.hello.host})"

    def is_starving(self) -> bool:
        """Whether it keeps asking for memory in vain, as SciPy's OpenBLAS does at a `ulimit`.

        A long computation is spent outside the system, and a wait for others is known as such.
        """
        pid, is_here = self.hello.pid, self.hello.host == os.uname().nodename
        before, self._progress = self._progress, None
        if not is_here or self.beat.waiting or limits.process_room(pid) > _BUFFER_BYTES:
            return False
        with suppress(OSError):
            fields = (limits.PROC / f"{pid}/task/{pid}/stat").read_text().rpartition(")")[2].split()
            self._progress = self.beat.place, int(fields[7])
            now = time.monotonic(), int(fields[11]), int(fields[12])
            self._stalled = self._stalled if self._progress == before else now
            seconds, user, system = (a - b for a, b in zip(now, self._stalled, strict=True))
            return seconds > _STARVING_SECONDS and system > max(20, user / 2)
        return False


class WorkerDied(JobError):
    """A worker's link closed before it was done."""

    def __init__(self, worker: Worker) -> None:
        super().__init__(f"{worker} died without a word", WORTH_RETRYING)
        self.worker = worker


class Watch:
    """Wait on `hub`, call `hear` when it is ready, and call `check` several times a second."""

    def __init__(self, count: int, settings: JobSettings, is_remote: bool) -> None:
        self._count = count
        self.workers: dict[int, Worker] = {}
        short = None if len(tempfile.gettempdir()) < _LONGEST_SOCKET_FOLDER else "/tmp"
        self._folder = Scratch(short)
        patience = int(min(1e6, 2 * settings.stall_timeout))
        if is_remote:
            places, key = machine.addresses(settings.interface), secrets.token_bytes(16)
            host = places[0] if settings.interface else ""
            server = socket.create_server((host, 0), backlog=count)
            self.address = Address(places, server.getsockname()[1], key, patience)
        else:
            path = os.path.join(self._folder.path, "socket")
            server = socket.create_server(path, family=socket.AF_UNIX, backlog=2 * count)
            self.address = Address([path], 0, b"", patience)
        self.hub = Hub(server, self.address, count)

    def begin(self, settings: JobSettings, listener: Listener) -> None:
        """Start watching a job."""
        self._settings, self._listener = settings, listener
        self._began = self._checked = time.monotonic()
        self._reported, self._done = 0.0, 0
        self.workers = {rank: Worker(worker.hello) for rank, worker in self.workers.items()}

    @property
    def is_done(self) -> bool:
        """Whether every worker has ended the job well."""
        return self._done == self._count

    @property
    def has_stopped(self) -> bool:
        """Whether every worker has ended the job, well or with an error of its own making."""
        statuses = [worker.status for worker in self.workers.values() if worker.status]
        return WORTH_RETRYING not in statuses and self._done + len(statuses) == self._count

    def hear(self) -> None:
        """Take the workers' news. Raises the first failure or death among it."""
        errors: list[Failure] = []
        for hello, event in self.hub.news():
            if hello.rank not in self.workers:
                self.workers[hello.rank] = Worker(hello)
            (worker := self.workers[hello.rank]).heard = time.monotonic()
            if isinstance(event, Beat):
                worker.beat = event
            elif isinstance(event, Pulse):
                stepping = worker.beat.stepping + self.address.pulse_seconds * event.is_timeout
                worker.beat = Beat(event.place or worker.beat.place, 0, stepping)
            elif isinstance(event, Event):
                self._listener(event)
            elif isinstance(event, Failure):
                worker.status = event.status
                errors.append(event)
            elif event == LEFT and not worker.is_done:
                errors.append(WorkerDied(worker))
            elif event == DONE:
                worker.is_done, self._done = True, self._done + 1
        if errors:
            raise errors[0]

    def check(self) -> None:
        """Raise if a worker is frozen, starving or absent, and look at the pace of the rest."""
        now, limit = time.monotonic(), self._settings.stall_timeout
        if now < self._checked + _LOOK_SECONDS:
            return
        gap, self._checked = now - self._checked, now
        running = [worker for worker in self.workers.values() if not worker.is_done]
        if gap > _PAUSE_SECONDS:
            self._began += gap
            for worker in running:
                worker.heard = now
        elif silent := [worker for worker in running if now - worker.heard > limit]:
            raise JobError(
                f"{listing(silent, 4, 200)} gave no heartbeat for {limit:g} s (--stall-timeout): "
                "it is frozen, or its host or link is down. It was last at "
                f"{silent[0].beat.place}.",
                WORTH_RETRYING,
            )
        elif len(self.workers) < self._count and now - self._began > max(limit, 20):
            absent = listing(sorted(set(range(self._count)) - self.workers.keys()))
            problem = f"worker {absent} did not start within {now - self._began:.0f} s"
            raise JobError(f"{problem} (--stall-timeout)", WORTH_RETRYING)
        elif limits.ulimits() and (starving := next(filter(Worker.is_starving, running), None)):
            detail = f"a library keeps asking for more, at {starving.beat.place}"
            raise limits.out_of_memory(str(starving), detail)
        elif running:
            self._check_pace(running)

    def close(self, seconds: float = 0) -> None:
        """Close the links, which ends any worker that is left, waiting so long for that."""
        self.hub.close(seconds)
        self._folder.remove()

    def _check_pace(self, running: list[Worker]) -> None:
        """Name the workers that the others wait for, and enforce --step-timeout."""
        waited = max(worker.beat.waiting for worker in running)
        limit = self._settings.step_timeout
        longest = max(waited, *(worker.beat.stepping for worker in running))
        self._reported = min(self._reported, waited)
        is_over = limit is not None and longest > limit
        if not is_over and waited <= max(self._settings.stall_timeout / 2, 2 * self._reported):
            return
        late = [worker for worker in running if worker.beat.waiting <= waited / 4]
        where = "; ".join(f"{worker} is at {worker.beat.place}" for worker in (late or running)[:4])
        if is_over:
            problem = f"a step or a wait has taken over {limit:g} s (--step-timeout)"
            raise JobError(f"{problem}: {where}", WORTH_RETRYING)
        self._reported = waited
        who = "for one that is alive but late" if late else "inside a collective"
        self._listener(Note(f"Workers have waited {waited:.0f} s {who}: {where}."))


def _watch_world(count: int, settings: JobSettings, is_remote: bool) -> None:
    """Print the address, watch until the workers are done, and end all if one dies or freezes."""
    link.outlast_interrupts()
    watch = Watch(count, settings, is_remote)
    watch.begin(settings, Console(settings.quiet))
    os.write(1, pickle.dumps(watch.address))
    try:
        while not watch.is_done:
            wait([watch.hub.fileno()], 0.2)
            watch.hear()
            watch.check()
    except (JobError, UserError) as failure:
        if str(failure):  # Else a worker has told of its own failure, and ends the others itself.
            complain(failure)
            watch.hub.tell(ABORT)
            time.sleep(0.5)
        watch.close(0 if str(failure) else 10)
    else:
        watch.close()


if __name__ == "__main__":
    _watch_world(*pickle.load(sys.stdin.buffer))
