"""The other end of the workers' links: hears their events, and notices the dead and the late."""

import os
import re
import secrets
import socket
import struct
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any

from harpist.errors import WORTH_RETRYING, JobError, listing
from harpist.runtime import machine
from harpist.runtime.events import Failure, Listener, Note
from harpist.runtime.plugins.settings import JobSettings
from harpist.runtime.worker.link import Address, Beat, Hello, keep_alive

_LONGEST_SOCKET_FOLDER = 70
_PAUSE_SECONDS = 2.0  # A longer gap between two looks means that the watcher itself was stopped.
_MAIN_FRAME = re.compile(r'(?s:.*)most recent call first\):\n  File "(.*)", line (\d+)')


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

    def __str__(self) -> str:
        return f"worker {self.hello.rank} (process {self.hello.pid} on {self.hello.host})"


class Watch:
    """Wait on `sources`, pass the ready ones to `hear`, and call `check` several times a second."""

    def __init__(
        self,
        count: int,
        settings: JobSettings,
        is_remote: bool,
        listener: Listener,
        orders: list[bytes],
    ) -> None:
        self._count = count
        self._settings = settings
        self._listener = listener
        self._orders = orders
        self.workers: dict[int, Worker] = {}
        self._channels: dict[Connection, Hello] = {}
        self._began = self._checked = time.monotonic()
        self._reported = 0.0
        short = None if len(tempfile.gettempdir()) < _LONGEST_SOCKET_FOLDER else "/tmp"
        self._folder = tempfile.TemporaryDirectory(prefix="harpist-", dir=short)
        patience = int(min(1e6, 2 * settings.stall_timeout))
        if is_remote:
            places = machine.addresses(settings.interface)
            self._server = socket.create_server(
                (places[0] if settings.interface else "", 0), backlog=2 * count
            )
            self.address = Address(
                places,
                self._server.getsockname()[1],
                secrets.token_hex(16),
                patience,
            )
        else:
            self.address = Address([os.path.join(self._folder.name, "socket")], 0, "", patience)
            self._server = socket.create_server(
                self.address.places[0], family=socket.AF_UNIX, backlog=2 * count
            )

    @property
    def sources(self) -> list[Any]:
        """The socket that workers connect to, and their channels."""
        return [self._server, *self._channels]

    @property
    def is_done(self) -> bool:
        """Whether every worker has ended well."""
        return sum(worker.is_done for worker in self.workers.values()) == self._count

    def hear(self, source: Any) -> None:
        """Take what a ready source has. Raises if that is a worker's failure or death."""
        if source is self._server:
            self._admit()
            return
        hello = self._channels[source]
        worker = self.workers[hello.rank]
        worker.heard = time.monotonic()
        try:
            event = self._pulse(source, worker) if hello.is_pulse else source.recv()
        except (EOFError, OSError):
            del self._channels[source]
            source.close()
            if worker.is_done or hello.is_pulse:
                return
            raise WorkerDied(worker) from None
        if isinstance(event, Failure):
            raise event.as_error()
        if isinstance(event, Beat):
            worker.beat = event
        elif event is None:
            worker.is_done = True
        else:
            self._listener(event)

    def check(self) -> None:
        """Raise if a worker is frozen or has not started, and look at the pace of the rest."""
        now, limit = time.monotonic(), self._settings.stall_timeout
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

    def ask(self, request: str) -> None:
        """Send a request to every worker."""
        for channel, hello in self._channels.items():
            with suppress(OSError):
                if not hello.is_pulse:
                    channel.send(request)

    def close(self, seconds: float = 0) -> None:
        """Close the links, which ends any worker that is left, waiting so long for that."""
        deadline = time.monotonic() + seconds
        self._server.close()
        for channel in self._channels:
            with suppress(OSError):
                while channel.poll(max(0, deadline - time.monotonic())):
                    if not os.read(channel.fileno(), 1 << 16):
                        break
            channel.close()
        self._folder.cleanup()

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

    def _pulse(self, channel: Connection, worker: Worker) -> Beat:
        """The beat that a dump of the stacks stands for, from a worker too busy to send one."""
        if not (text := os.read(channel.fileno(), 1 << 16).decode(errors="replace")):
            raise EOFError
        frame = _MAIN_FRAME.match(text)
        return Beat(
            f"{frame[1]}:{frame[2]}" if frame else worker.beat.place,
            0,
            worker.beat.stepping + self.address.pulse_seconds * ("Timeout" in text),
        )

    def _admit(self) -> None:
        """Accept a worker's channel, and send it the job."""
        stream = self._server.accept()[0]
        if self.address.port:
            keep_alive(stream, self.address.patience)
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 5, 0))
        channel = Connection(stream.detach())
        try:
            if self.address.port:  # Nothing is unpickled from anyone who lacks the key.
                deliver_challenge(channel, self.address.key.encode())
                answer_challenge(channel, self.address.key.encode())
            hello = channel.recv()
            for order in () if hello.is_pulse else self._orders:
                channel.send_bytes(order)
        except (EOFError, OSError, AuthenticationError, AssertionError):
            channel.close()
            return
        self._channels[channel] = hello
        self.workers.setdefault(hello.rank, Worker(hello))
