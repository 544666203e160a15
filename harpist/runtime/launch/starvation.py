"""Notices a worker that asks for memory without end, as SciPy's OpenBLAS does at a `ulimit`."""

import time
from contextlib import suppress
from typing import NamedTuple

from harpist.runtime import limits
from harpist.runtime.launch.watch import Worker

_SECONDS = 5.0
_BUFFER_BYTES = 34 << 20  # A little more than OpenBLAS asks for.


class _Sample(NamedTuple):
    """What a worker's main thread had done at some time."""

    time: float
    progress: tuple[str, int]  # Its place in the code, and its page faults.
    user_ticks: int
    system_ticks: int


class Starvation:
    """Follows the workers of this host that are close to their limit."""

    def __init__(self) -> None:
        self._first: dict[int, _Sample] = {}  # By rank, since the last sign of progress.

    def is_stuck(self, worker: Worker) -> bool:
        """Say whether a worker has for seconds made system calls, and got nowhere by them.

        A long computation is spent outside the system, and a wait for others is known as such.
        """
        rank, now = worker.hello.rank, _sample(worker)
        if now is None:
            self._first.pop(rank, None)
            return False
        if now.progress != (first := self._first.setdefault(rank, now)).progress:
            self._first[rank] = first = now
        user, system = now.user_ticks - first.user_ticks, now.system_ticks - first.system_ticks
        return now.time - first.time > _SECONDS and system > max(20, user / 2)


def _sample(worker: Worker) -> _Sample | None:
    """Look at a worker, unless it is waiting for others or has room."""
    pid = worker.hello.pid
    if worker.beat.waiting or limits.process_room(pid) > _BUFFER_BYTES:
        return None
    with suppress(OSError):
        fields = (limits.PROC / f"{pid}/task/{pid}/stat").read_text().rpartition(")")[2].split()
        faults, user, system = (int(fields[index]) for index in (7, 11, 12))
        return _Sample(time.monotonic(), (worker.beat.place, faults), user, system)
    return None
