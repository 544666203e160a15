"""Watches a world that someone else started. The master runs this beside itself."""

import pickle
import signal
import sys
import time
from multiprocessing.connection import wait

from harpist.errors import JobError, UserError
from harpist.runtime.console import Console, complain
from harpist.runtime.launch.watch import Watch, WorkerDied
from harpist.runtime.worker.link import ABORT


def main() -> None:
    """Watch the workers until they are done, and end them all if one dies or freezes."""
    for stop in (signal.SIGTERM, signal.SIGINT):  # The workers need it while they save.
        signal.signal(stop, signal.SIG_IGN)
    count, settings, is_remote = pickle.load(sys.stdin.buffer)
    watch = Watch(count, settings, is_remote)
    watch.begin(settings, Console(settings.quiet, shows_summary=False))
    print(watch.address, flush=True)
    try:
        while not watch.is_done:
            wait([watch.hub.fileno()], 0.2)
            watch.hear()
            watch.check()
    except (JobError, UserError, WorkerDied) as error:
        problem = (
            f"{error.worker} died without a word" if isinstance(error, WorkerDied) else str(error)
        )
        if problem:  # Else a worker has told of its own failure, and ends the others itself.
            complain(problem)
            watch.hub.tell(ABORT)
            time.sleep(0.5)
        watch.close(0 if problem else 10)
    else:
        watch.close()


if __name__ == "__main__":
    main()
