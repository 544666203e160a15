"""A worker that our launcher started: `python -m harpist.runtime.worker SOCKET`."""

import atexit
import faulthandler
import gc
import os
import pickle
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Client, Connection

from harpist.errors import WORTH_RETRYING
from harpist.runtime import machine
from harpist.runtime.events import Failure


def main(address: str) -> None:
    faulthandler.enable()
    gc.set_threshold(100_000)  # Importing Numba makes many objects and next to no garbage.
    machine.keep_freed_memory()
    rank, _ = machine.advertised_world()
    launcher = Client(address, "AF_UNIX")
    launcher.send((rank, os.getpid()))
    sys.path[:] = launcher.recv()
    orders = launcher.recv_bytes()
    guard = threading.Thread(target=_follow, args=(launcher,), daemon=True)
    guard.start()
    try:
        from harpist.collective.transport import Transport
        from harpist.runtime.execution import execute

        request, width = pickle.loads(orders)
        transport = Transport()
        machine.require_world(transport.size)
        execute(request, transport, launcher.send, width)
        transport.allgather_integers([0])
    except BaseException as error:  # Even sys.exit() on one worker would leave the rest waiting.
        launcher.send(Failure.of(error, rank))
        guard.join()
    launcher.send(None)
    transport.finalize()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(0)  # Taking the interpreter apart would take longer than a small job.


def _follow(launcher: Connection) -> None:
    """End this process as soon as the launcher is gone."""
    with suppress(EOFError, OSError):
        launcher.recv_bytes()
    os._exit(WORTH_RETRYING)


if __name__ == "__main__":
    main(sys.argv[1])
