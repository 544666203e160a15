"""A worker that our launcher started: `python -m harpist.runtime.worker.main`."""

import atexit
import ctypes
import faulthandler
import gc
import os
import pickle
import sys
import threading
import time

from harpist.runtime import limits, machine
from harpist.runtime.events import Failure, is_from_mpi
from harpist.runtime.worker.link import ADDRESS_VARIABLE, Address, Link

_AMPLE_BYTES = 8 * 10**9


def main() -> None:
    """Take a request from the launcher, run it, and end the process."""
    if limits.process_room() > _AMPLE_BYTES:  # Else a crash most likely means a lack of memory.
        faulthandler.enable()
    gc.set_threshold(100_000)  # Importing Numba makes many objects and next to no garbage.
    machine.keep_freed_memory()
    rank, _ = machine.advertised_world()
    link = Link(Address.parse(os.environ.pop(ADDRESS_VARIABLE)), rank)
    sys.path[:] = link.channel.recv()
    orders = link.channel.recv_bytes()
    link.start()
    try:
        machine.fit_shared_memory()
        from harpist.collective.transport import Transport
        from harpist.runtime.worker.execution import execute

        request, width = pickle.loads(orders)
        transport = Transport()
        machine.require_world(transport.size)
        execute(request, transport, link.send, width, link)
        transport.allgather_integers([0])
    except BaseException as error:  # Even sys.exit() on one worker would leave the rest waiting.
        if is_from_mpi(error):
            time.sleep(2)  # If a peer died, the launcher should hear of that first.
        link.send(Failure.of(error, rank))
        threading.Event().wait()  # For the launcher to end this process.
    link.close()
    transport.finalize()
    atexit._run_exitfuncs()  # noqa: SLF001
    sys.stdout.flush()
    # Taking the interpreter apart would take longer than a small job. C's own exit must still run,
    # as that is where MPICH tells its launcher that all is well.
    ctypes.CDLL(None).exit(0)


if __name__ == "__main__":
    main()
