"""A worker's end of its line to whoever watches the job. No data travels on it."""

import errno
import faulthandler
import fcntl
import hashlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from queue import SimpleQueue
from typing import TYPE_CHECKING, NamedTuple

from harpist.errors import WORTH_RETRYING, Interrupted, JobError
from harpist.process import unshared
from harpist.runtime.events import Failure
from harpist.stack import plugin_place

if TYPE_CHECKING:
    from harpist.runtime.job.job import JobParts

ADDRESS_VARIABLE = "HARPIST_LAUNCHER"  # Not an argument, which anyone could read.
BEAT_SECONDS = 0.5
STOP, ABORT = "stop", "abort"  # What a watcher may ask.
JOINED, DONE, LEFT = "joined", "done", "left"  # A link has opened; a job has ended; a link closed.
RELAY = -1  # In place of a rank: the process that speaks for all the workers of a host.


class Address(NamedTuple):
    """Where the watcher listens: a Unix socket's path, or else addresses to try and a TCP port."""

    places: list[str]
    port: int
    key: bytes
    patience: int  # Seconds after which a TCP link that is silent counts as cut.

    @property
    def pulse_seconds(self) -> float:
        """How long a worker must be too busy for beats before its stacks are dumped instead."""
        return self.patience / 6

    def variables(self) -> dict[str, str]:
        """What to add to the environment of a process that is to find it."""
        return {ADDRESS_VARIABLE: pickle.dumps(self).hex()}

    @staticmethod
    def inherited() -> "Address":
        """Take the address out of this process's environment."""
        return pickle.loads(bytes.fromhex(os.environ.pop(ADDRESS_VARIABLE)))


class Hello(NamedTuple):
    """A worker's first message on each of its two channels: for events, and for stack dumps."""

    rank: int
    pid: int
    host: str
    is_pulse: bool


class Order(NamedTuple):
    """A job for workers that our launcher started."""

    request: bytes  # Pickled, as it can be loaded only with the path below.
    python_path: list[str]
    folder: str  # The caller's working folder.
    datasets: list[str]  # Those that a session still wants kept.
    is_last: bool


class Beat(NamedTuple):
    """A heartbeat, which tells where the worker is."""

    place: str
    waiting: float  # Seconds in the collective that is under way,
    stepping: float  # and in the step.


class Pulse(NamedTuple):
    """Stands for a heartbeat of a worker that is too busy to send one, and dumps its stacks."""

    place: str | None
    is_timeout: bool


class Link:
    """Sends a heartbeat, passes on a request to stop, and ends the process with the watcher."""

    def __init__(self, address: Address, rank: int) -> None:
        self.parts: JobParts | None = None  # Of the job that is under way.
        self._sending, self._is_open = threading.Lock(), True
        self._pulse_seconds = address.pulse_seconds
        self._orders: SimpleQueue[Order] = SimpleQueue()
        self._is_idle = False
        reach = _connect_to_relay if address.port else connect
        # The pulse comes first, as the watcher may send a long order as soon as it has the other.
        self._pulse, self.channel = (
            reach(address, Hello(rank, os.getpid(), os.uname().nodename, is_pulse))
            for is_pulse in (True, False)
        )

    def start(self) -> None:
        """Begin the heartbeats, and heed signals and the watcher from now on."""
        # A kernel that holds the GIL stops our threads. So the system itself ends this process when
        # the pulse's socket closes, and Python's fault handler, which needs no GIL, beats on it.
        fcntl.fcntl(self._pulse, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self._pulse, fcntl.F_SETFL, os.O_ASYNC)
        signal.signal(signal.SIGTERM, self._on_signal)
        signal.signal(signal.SIGINT, self._on_signal)
        # Else a plugin's pool of forks could not be ended.
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
        threading.Thread(target=self._follow, daemon=True).start()

    def send(self, event: object) -> None:
        """Send an event. Any thread may."""
        with self._sending:
            self.channel.send(event)

    def next_order(self) -> Order:
        """Wait for a job. There are no heartbeats meanwhile, as nobody may be reading them."""
        self.parts, self._is_idle = None, True
        order = self._orders.get()
        self._is_idle = False
        return order

    def close(self, last: Failure | str = DONE) -> None:
        """Tell the watcher that this worker has ended, with a failure or without."""
        self._is_open = False
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        faulthandler.cancel_dump_traceback_later()
        with suppress(OSError):
            self.send(last)

    def _follow(self) -> None:
        """Send heartbeats and take the watcher's requests, in a thread of its own."""
        with suppress(EOFError, OSError):
            while self._is_open:
                faulthandler.dump_traceback_later(self._pulse_seconds, True, self._pulse.fileno())
                if not self.channel.poll(BEAT_SECONDS):
                    if not self._is_idle:
                        self.send(self._beat())
                elif isinstance(request := self.channel.recv(), Order):
                    self._orders.put(request)
                elif request == ABORT:
                    break
                elif not self._stop_after_step():
                    self.send(Interrupted("interrupted"))
        if self._is_open:
            os._exit(WORTH_RETRYING)

    def _beat(self) -> Beat:
        """Where the main thread is now."""
        frame = sys._current_frames().get(threading.main_thread().ident or 0)  # noqa: SLF001
        innermost = f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else "an unknown place"
        place, parts = plugin_place(frame) or innermost, self.parts
        if parts is None:
            return Beat(place, 0, 0)
        return Beat(place, parts.clock.waiting(), parts.loop.seconds_in_step)

    def _on_signal(self, *_: object) -> None:
        """Stop after this step if there is a state to save, and at once if not."""
        if not self._stop_after_step():
            raise KeyboardInterrupt

    def _stop_after_step(self) -> bool:
        """Ask the job to stop, and return whether it has a state to save first."""
        return (parts := self.parts) is not None and parts.loop.checkpoints.stop_after_step()


def outlast_interrupts() -> None:
    """Ignore the signals that stop a job, in a process that the workers need while they save."""
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, signal.SIG_IGN)


def keep_alive(stream: socket.socket, seconds: int) -> None:
    """Have the system notice a dead peer or a cut link within this many seconds."""
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    values = {"KEEPIDLE": 10, "KEEPINTVL": 10, "USER_TIMEOUT": 1000 * seconds, "NODELAY": 1}
    for name, value in values.items():
        if option := getattr(socket, f"TCP_{name}", None):
            stream.setsockopt(socket.IPPROTO_TCP, option, value)


def connect(address: Address, hello: Hello) -> Connection:
    """Open a channel to the watcher, at the first of its addresses that answers."""
    for place in address.places:
        with suppress(OSError, EOFError):
            if address.port:
                stream = socket.create_connection((place, address.port), 3)
                stream.settimeout(None)
                keep_alive(stream, address.patience)
            else:
                (stream := socket.socket(socket.AF_UNIX)).connect(place)
            return _introduced(stream, address.key, hello)
    raise _unreachable(address, hello)


def _connect_to_relay(address: Address, hello: Hello) -> Connection:
    """Open a channel to this host's relay. The first worker that finds none starts it."""
    name = f"\0harpist-{hashlib.sha256(address.key).hexdigest()[:32]}"
    while (stream := socket.socket(socket.AF_UNIX)).connect_ex(name) == errno.ECONNREFUSED:
        stream.close()
        try:
            server = socket.create_server(name, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
        except OSError:
            time.sleep(0.01)  # Another worker has just taken it.
            continue
        with server, connect(address, hello._replace(rank=RELAY, is_pulse=False)) as upstream:
            files = server.fileno(), upstream.fileno()
            subprocess.Popen(
                [sys.executable, "-P", "-m", "harpist.runtime.launch.hub", *map(str, files)],
                env=os.environ | address.variables(),
                pass_fds=files,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
    with suppress(OSError, EOFError):  # The worker that was to start it found no watcher.
        return _introduced(stream, address.key, hello)
    raise _unreachable(address, hello)


def _introduced(stream: socket.socket, key: bytes, hello: Hello) -> Connection:
    """Prove that this worker has the key, if there is one, and say which it is."""
    channel = unshared(Connection(stream.detach()))
    if key:
        answer_challenge(channel, key)
        deliver_challenge(channel, key)
    channel.send(hello)
    return channel


def _unreachable(address: Address, hello: Hello) -> JobError:
    """Make the error for a watcher that does not answer."""
    problem = f"{hello.host} cannot reach the launcher on TCP port {address.port}"
    return JobError(f"{problem}; see --interface and any firewall")
