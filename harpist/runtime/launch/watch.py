"""The other end of the workers' links: hears their events, and notices the dead and the late."""

import os
import secrets
import socket
import tempfile
import time
from dataclasses import dataclass, field

from harpist.errors import WORTH_RETRYING, JobError, listing
from harpist.process import Scratch
from harpist.runtime import machine
from harpist.runtime.events import Event, Failure, Listener, Note
from harpist.runtime.launch.hub import Hub, Left, Pulse
from harpist.runtime.plugins.settings import JobSettings
from harpist.runtime.worker.link import Address, Beat, Hello

_LONGEST_SOCKET_FOLDER = 70
_PAUSE_SECONDS = 2.0  # A longer gap between two looks means that the watcher itself was stopped.
_LOOK_SECONDS = 0.1


class WorkerDied(Exception):
    """A worker's link closed before it was done."""

    def __init__(self, worker: "Worker") -> None:
        self.worker = worker


@dataclass
class Worker:
    """What is known of a worker."""

    hello: Hello
    heard: float = field(default_factory=time.monotonic)
    beat: Beat = field(default_factory=lambda: Beat("its start", 0, 0))
    is_done: bool = False
    failure: Failure | None = None

    def __str__(self) -> str:
        return f"worker {self.hello.rank} (process {self.hello.pid} on {self.hello.host})"


class Watch:
    """Wait on `hub`, call `hear` when it is ready, and call `check` several times a second."""

    def __init__(self, count: int, settings: JobSettings, is_remote: bool) -> None:
        self._count = count
        self.workers: dict[int, Worker] = {}
        short = None if len(tempfile.gettempdir()) < _LONGEST_SOCKET_FOLDER else "/tmp"
        self._folder = Scratch(short)
        patience = int(min(1e6, 2 * settings.stall_timeout))
        if is_remote:
            places = machine.addresses(settings.interface)
            server = socket.create_server(
                (places[0] if settings.interface else "", 0), backlog=count
            )
            self.address = Address(places, server.getsockname()[1], secrets.token_hex(16), patience)
        else:
            self.address = Address([os.path.join(self._folder.path, "socket")], 0, "", patience)
            server = socket.create_server(
                self.address.places[0], family=socket.AF_UNIX, backlog=2 * count
            )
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
        failures = [worker.failure for worker in self.workers.values() if worker.failure]
        are_sound = all(failure.status != WORTH_RETRYING for failure in failures)
        return are_sound and self._done + len(failures) == self._count

    def hear(self) -> None:
        """Take the workers' news. Raises the first failure or death among it."""
        errors: list[Exception] = []
        for hello, event in self.hub.news():
            worker = self.workers.get(hello.rank) or self.workers.setdefault(
                hello.rank, Worker(hello)
            )
            worker.heard = time.monotonic()
            if isinstance(event, Beat):
                worker.beat = event
            elif isinstance(event, Pulse):
                stepping = worker.beat.stepping + self.address.pulse_seconds * event.is_timeout
                worker.beat = Beat(event.place or worker.beat.place, 0, stepping)
            elif isinstance(event, Failure):
                worker.failure = event
                errors.append(event.as_error())
            elif isinstance(event, Left) and not worker.is_done:
                errors.append(WorkerDied(worker))
            elif event is None:
                worker.is_done, self._done = True, self._done + 1
            elif isinstance(event, Event):
                self._listener(event)
        if errors:
            raise errors[0]

    def check(self) -> None:
        """Raise if a worker is frozen or has not started, and look at the pace of the rest."""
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
            absent = sorted(set(range(self._count)) - self.workers.keys())
            raise JobError(
                f"worker {listing(absent)} did not start within {now - self._began:.0f} s "
                "(--stall-timeout)",
                WORTH_RETRYING,
            )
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
            raise JobError(
                f"a step or a wait has taken over {limit:g} s (--step-timeout): {where}",
                WORTH_RETRYING,
            )
        self._reported = waited
        who = "for one that is alive but late" if late else "inside a collective"
        self._listener(Note(f"Workers have waited {waited:.0f} s {who}: {where}."))
