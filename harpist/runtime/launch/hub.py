"""The listening end of the workers' links. Run as a program, it is the relay of one host."""

import os
import re
import selectors
import socket
import struct
import sys
import time
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge, wait
from typing import Any

from harpist.process import unshared
from harpist.runtime import machine
from harpist.runtime.worker import link
from harpist.runtime.worker.link import JOINED, LEFT, RELAY, Address, Beat, Hello, Order, Pulse

_MAIN_FRAME = re.compile(r'(?s:.*)most recent call first\):\n  File "(.*)", line (\d+)')
_BATCH_SECONDS = 0.25
_MOST_WORKERS = 4096

News = list[tuple[Hello, object]]  # Workers' events, in the order of their arrival.


class Hub:
    """Accepts workers and relays, and hears them all. Wait on it as on a file."""

    def __init__(self, server: socket.socket, address: Address, workers: int) -> None:
        self._server, self._address = unshared(server), address
        self._selector = selectors.DefaultSelector()
        self.fileno = self._selector.fileno  # It is ready to read whenever there is news.
        self._selector.register(server, selectors.EVENT_READ)
        self._channels: dict[Connection, Hello] = {}
        self._relayed: dict[Connection, set[Hello]] = {}  # The workers behind each relay.
        self._requests: list[object] = []  # What a worker that comes late must be told.
        machine.allow_files_for(workers)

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
            gone = self._relayed.pop(channel, set()) if hello.rank == RELAY else {hello}
            return [(each, LEFT) for each in sorted(gone) if not each.is_pulse]
        if hello.rank != RELAY:
            return [(hello, event)]
        self._relayed.setdefault(channel, set()).update(sender for sender, _ in event)
        return event

    def _admit(self) -> News:
        """Accept a channel, and send it the requests so far."""
        stream, key = self._server.accept()[0], self._address.key
        if stream.family != socket.AF_UNIX:
            link.keep_alive(stream, self._address.patience)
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
        return [] if hello.rank == RELAY else [(hello, JOINED)]


def relay(hub: Hub, upstream: Connection) -> None:
    """Speak for all the workers of a host, so that the watcher needs only one socket for them.

    Requests go down and news goes up, heartbeats in batches, until the watcher goes.
    """
    held: News = []
    due = 0.0
    with suppress(EOFError, OSError):
        while True:
            if upstream in wait([hub.fileno(), upstream], _BATCH_SECONDS if held else None):
                hub.tell(upstream.recv())
            held += (news := hub.news())
            can_wait = all(isinstance(event, Beat | Pulse) or event == JOINED for _, event in news)
            if held and (not can_wait or time.monotonic() >= due):
                upstream.send(held)
                held, due = [], time.monotonic() + _BATCH_SECONDS
    hub.close()


def _pulse(channel: Connection) -> Pulse:
    """Read a dump of a worker's stacks."""
    if not (text := os.read(channel.fileno(), 1 << 16).decode(errors="replace")):
        raise EOFError
    frame = _MAIN_FRAME.match(text)
    return Pulse(frame and f"{frame[1]}:{frame[2]}", "Timeout" in text)


if __name__ == "__main__":
    link.outlast_interrupts()
    server, upstream = map(int, sys.argv[1:])
    hub = Hub(socket.socket(fileno=server), Address.inherited(), _MOST_WORKERS)
    relay(hub, Connection(upstream))
