"""The listening end of the workers' links, in the watcher and in each host's relay."""

import os
import re
import selectors
import socket
import struct
import time
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any, NamedTuple

from harpist.process import unshared
from harpist.runtime import machine
from harpist.runtime.worker.link import RELAY, Address, Hello, Order, keep_alive

_MAIN_FRAME = re.compile(r'(?s:.*)most recent call first\):\n  File "(.*)", line (\d+)')


class Joined(NamedTuple):
    """A worker has opened its link."""


class Left(NamedTuple):
    """A worker's link has closed."""


class Pulse(NamedTuple):
    """Stands for a heartbeat of a worker that is too busy to send one, and dumps its stacks."""

    place: str | None
    is_timeout: bool


News = list[tuple[Hello, object]]  # Workers' events, in the order of their arrival.


class Hub:
    """Accepts workers and relays, and hears them all. Wait on it as on a file."""

    def __init__(self, server: socket.socket, address: Address, workers: int) -> None:
        self._server, self._address = unshared(server), address
        self._selector = selectors.DefaultSelector()
        self._selector.register(server, selectors.EVENT_READ)
        self._channels: dict[Connection, Hello] = {}
        self._relayed: dict[Connection, set[Hello]] = {}  # The workers behind each relay.
        self._requests: list[object] = []  # What a worker that comes late must be told.
        machine.allow_files_for(workers)

    def fileno(self) -> int:
        """A descriptor that is ready to read whenever there is news."""
        return self._selector.fileno()

    def news(self) -> News:
        """Take what has arrived, without waiting."""
        news: News = []
        for key, _ in self._selector.select(0):
            news += self._admit() if key.fileobj is self._server else self._hear(key.fileobj)  # type: ignore[arg-type]
        return news

    def tell(self, request: object) -> None:
        """Send a request to every worker, those that have yet to connect included."""
        self._requests = [request] if isinstance(request, Order) else [*self._requests, request]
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
        self._selector.close()

    def _hear(self, channel: Connection) -> News:
        """Take one message from a channel that is ready."""
        hello = self._channels[channel]
        try:
            event: Any = _pulse(channel) if hello.is_pulse else channel.recv()
        except (EOFError, OSError):
            self._selector.unregister(channel)
            del self._channels[channel]
            channel.close()
            gone = self._relayed.pop(channel, {hello})
            return [(each, Left()) for each in sorted(gone) if not each.is_pulse]
        if hello.rank != RELAY:
            return [(hello, event)]
        self._relayed[channel].update(sender for sender, _ in event)
        return event

    def _admit(self) -> News:
        """Accept a channel, and send it the requests so far."""
        stream, key = self._server.accept()[0], self._address.key.encode()
        if stream.family != socket.AF_UNIX:
            keep_alive(stream, self._address.patience)
        if key:
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 5, 0))
        channel = unshared(Connection(stream.detach()))
        try:
            if key:  # Nothing is unpickled from anyone who lacks it. Else the folder is private.
                deliver_challenge(channel, key)
                answer_challenge(channel, key)
            hello = channel.recv()
            for request in () if hello.is_pulse else self._requests:
                channel.send(request)
        except (EOFError, OSError, AuthenticationError, AssertionError):
            channel.close()
            return []
        self._channels[channel] = hello
        self._selector.register(channel, selectors.EVENT_READ)
        if hello.rank == RELAY:
            self._relayed[channel] = set()
        return [] if hello.rank == RELAY else [(hello, Joined())]


def _pulse(channel: Connection) -> Pulse:
    """Read a dump of a worker's stacks."""
    if not (text := os.read(channel.fileno(), 1 << 16).decode(errors="replace")):
        raise EOFError
    frame = _MAIN_FRAME.match(text)
    return Pulse(frame and f"{frame[1]}:{frame[2]}", "Timeout" in text)
