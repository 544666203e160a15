"""A worker that our launcher started: `python -m harpist.runtime.worker.main`."""

import faulthandler
import gc
import itertools
import os
import pickle
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from harpist.process import end_process
from harpist.runtime import limits, machine
from harpist.runtime.events import failure_of, is_from_mpi
from harpist.runtime.worker.link import DONE, Address, Link, Order

_AMPLE_BYTES = 8 * 10**9


def main() -> NoReturn:
    """Run the launcher's jobs, of which only a session has several, and end the process."""
    if limits.process_room() > _AMPLE_BYTES:  # Else a crash most likely means a lack of memory.
        faulthandler.enable()
    gc.set_threshold(500_000)  # Importing Numba makes many objects and next to no garbage.
    machine.keep_freed_memory()
    os.environ[machine.WORKER_VARIABLE] = "1"
    rank, _ = machine.advertised_world()
    link = Link(Address.inherited(), rank)
    link.start()
    for job in itertools.count():
        order = link.next_order()
        try:
            _run(order, link)
        except BaseException as error:  # Even sys.exit() on one would leave the rest waiting.
            if is_from_mpi(error):
                time.sleep(2)  # If a peer died, the launcher should hear of that first.
            link.send(failure_of(error, rank))
            if order.is_last:
                threading.Event().wait()  # For the launcher to end this process.
        else:
            if order.is_last:
                break
            link.send(DONE)
        link.parts = None
        gc.collect()
        if job == 0:
            gc.freeze()  # Later collections pass over the libraries' objects.
        machine.return_freed_memory()
    link.close()
    end_process(0)


def _run(order: Order, link: Link) -> None:
    """Run one job. A failed one's communicator stays, so that no later one gets its messages."""
    sys.path[:] = order.python_path
    with suppress(OSError):  # Another host may not have it.
        os.chdir(order.folder)
    from harpist.runtime.inputs.keeping import keep_only  # These load while the heart beats.
    from harpist.runtime.worker.execution import execute
    from harpist.runtime.worker.hosts import threaded, world_transport

    keep_only(order.datasets)
    transport = world_transport()
    with threaded(pickle.loads(order.request), transport, is_joined=False) as request:
        execute(request, transport, link.send, link)
    transport.count(False)  # No worker is done before the master has finished the result.
    transport.close()


if __name__ == "__main__":
    main()
