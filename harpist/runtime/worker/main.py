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
from harpist.runtime.events import Failure, is_from_mpi
from harpist.runtime.worker.link import ADDRESS_VARIABLE, Address, Link, Order

_AMPLE_BYTES = 8 * 10**9


def main() -> NoReturn:
    """Run the launcher's jobs, of which only a session has several, and end the process."""
    if limits.process_room() > _AMPLE_BYTES:  # Else a crash most likely means a lack of memory.
        faulthandler.enable()
    gc.set_threshold(500_000)  # Importing Numba makes many objects and next to no garbage.
    machine.keep_freed_memory()
    os.environ[machine.WORKER_VARIABLE] = "1"
    rank, _ = machine.advertised_world()
    link = Link(Address.parse(os.environ.pop(ADDRESS_VARIABLE)), rank)
    link.start()
    for job in itertools.count():
        order = link.next_order()
        try:
            _run(order, link)
        except (
            BaseException
        ) as error:  # Even sys.exit() on one worker would leave the rest waiting.
            if is_from_mpi(error):
                time.sleep(2)  # If a peer died, the launcher should hear of that first.
            link.send(Failure.of(error, rank))
            if order.is_last:
                threading.Event().wait()  # For the launcher to end this process.
        else:
            if order.is_last:
                break
            link.send(None)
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
    machine.fit_shared_memory()
    from harpist.collective.transport import Alone, Transport
    from harpist.runtime.inputs.keeping import keep_only
    from harpist.runtime.worker.execution import execute
    from harpist.runtime.worker.threads import threaded

    keep_only(order.datasets)
    request, width = pickle.loads(order.request)
    transport = Transport() if machine.advertised_world()[1] > 1 else Alone()
    machine.require_world(transport.size)
    with threaded(request, transport, is_joined=False) as request:
        execute(request, transport, link.send, width, link)
    transport.count(False)  # No worker is done before the master has finished the result.
    transport.close()


if __name__ == "__main__":
    main()
