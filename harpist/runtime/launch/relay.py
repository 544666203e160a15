"""Speaks for all the workers of one host, so that the watcher needs one socket a host."""

import os
import signal
import socket
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from harpist.runtime.launch.hub import Hub, Joined, News, Pulse
from harpist.runtime.worker.link import ADDRESS_VARIABLE, Address, Beat

_BATCH_SECONDS = 0.25
_MOST_WORKERS = 4096


def relay(hub: Hub, upstream: Connection) -> None:
    """Pass requests down and news up, heartbeats in batches, until the watcher goes."""
    held: News = []
    due = 0.0
    with suppress(EOFError, OSError):
        while True:
            if upstream in wait([hub.fileno(), upstream], _BATCH_SECONDS if held else None):
                hub.tell(upstream.recv())
            held += (news := hub.news())
            is_urgent = any(not isinstance(event, Beat | Pulse | Joined) for _, event in news)
            if held and (is_urgent or time.monotonic() >= due):
                upstream.send(held)
                held, due = [], time.monotonic() + _BATCH_SECONDS
    hub.close()


if __name__ == "__main__":
    for stop in (signal.SIGTERM, signal.SIGINT):  # The workers need it while they save.
        signal.signal(stop, signal.SIG_IGN)
    server, upstream = map(int, sys.argv[1:])
    address = Address.parse(os.environ[ADDRESS_VARIABLE])
    relay(Hub(socket.socket(fileno=server), address, _MOST_WORKERS), Connection(upstream))
