"""Nomad (Yun, Yu, Hsieh, Vishwanathan and Dhillon): a model's slices travel at their own pace.

A worker takes whichever slice is waiting, and passes it on when it is done. Nothing marks the end
of a lap, so one worker's pause holds up the others only once all slices have piled up behind it.
"""

import heapq
import itertools
from collections.abc import Iterator

import numpy as np

from harpist.collective import Mailbox, Partition, Table
from harpist.runtime.job.job import Job

__all__ = ["SLICES_A_NOMAD", "laps_between_meetings", "roam"]

SLICES_A_NOMAD = 3
"""How many slices to make for each worker: enough for a queue, and few enough to be cheap."""

_MOST_LAPS, _MOST_EXAMPLES = 10, 200_000_000  # For each thread, between two meetings.
_MOST_LEAD = 2  # Laps by which a slice on a short route may be ahead of a worker's last slice.
_TOTALS = -1  # In place of a slice's number, this marks the message with the totals.


def laps_between_meetings(job: Job, examples: int) -> int:
    """Choose how many laps to run at once. A job can save or stop only between those.

    Args:
        job: The running job.
        examples: The number of examples on all workers.

    Returns:
        Ten, or fewer where that would take more than some seconds.
    """
    return min(_MOST_LAPS, 1 + _MOST_EXAMPLES * job.size * job.threads // max(1, examples))


def roam(
    job: Job, table: Table, routes: np.ndarray, laps: int, totals: np.ndarray | None = None
) -> Iterator[tuple[int, Partition]]:
    """Take every partition round its route so many times, and home again.

    All workers must call, run the loop to its end, and call no collective in it.

    Args:
        job: The running job.
        table: The partitions that are at home here, each a list. Ids count from 0 over all workers.
        routes: A matrix of partitions x workers, which says who each visits. A route has its home.
        laps: How often.
        totals: Whole numbers that the loop changes in place. The others' changes are added as they
            arrive, and at the end all workers agree.

    Yields:
        A lap's number, and a partition. Change its `data` in place, or assign to it.
    """
    mailbox, arrivals = job.mailbox(), itertools.count()
    relay = _Relay(job, mailbox, np.zeros(0, np.int64) if totals is None else totals)
    stops, is_mine = routes.sum(axis=1).tolist(), routes[:, job.rank]
    next_ranks = (np.roll(routes, -1 - job.rank, axis=1).argmax(axis=1) + job.rank + 1) % job.size
    owed = np.full(laps, is_mine.sum())  # The visits that this worker has yet to make, by lap.
    waiting: list[tuple[int, int, int, Partition]] = []  # A heap: the earliest lap comes first.

    def receive(id: int, visits: int, data: object) -> None:
        if id == _TOTALS:
            relay.receive(np.asarray(data), visits)
        elif visits == laps * stops[id]:
            table[id] = data
        else:
            entry = visits // stops[id], next(arrivals), visits, Partition(id, data)
            heapq.heappush(waiting, entry)

    def visit_all() -> Iterator[tuple[int, Partition]]:
        while waiting and waiting[0][0] <= np.flatnonzero(owed)[0] + _MOST_LEAD:
            lap, _, visits, partition = heapq.heappop(waiting)
            yield lap, partition
            owed[lap] -= 1
            mailbox.send(int(next_ranks[partition.id]), (partition.id, visits + 1, partition.data))
            del partition
            relay.pass_on()
            for _, message in mailbox.poll():
                receive(*message)
        relay.pass_on()

    for id in [partition.id for partition in table]:
        data, table[id] = table[id], []
        receive(id, 0, data)
        del data
    yield from visit_all()
    for _, message in mailbox:
        receive(*message)
        yield from visit_all()
    relay.settle()


class _Relay:
    """Totals that go round all workers in one message, to which each adds its changes."""

    def __init__(self, job: Job, mailbox: Mailbox, totals: np.ndarray) -> None:
        self._job, self._mailbox, self._totals = job, mailbox, totals
        self._others = totals.copy()  # The totals, less this worker's changes.
        self._shared = np.zeros_like(totals)  # Those of its changes that the message has had.
        self._first = totals.copy()
        self._is_here = job.rank == 0 and job.size > 1 and len(totals) > 0
        self._unchanged = 0  # How many workers in a row have had nothing to add.

    def receive(self, totals: np.ndarray, unchanged: int) -> None:
        """Take in the others' changes."""
        others = totals - self._shared
        self._totals += others - self._others
        self._others, self._unchanged, self._is_here = others, unchanged, True

    def pass_on(self) -> None:
        """Send the message on if it is here, unless all workers know what it says."""
        if not self._is_here:
            return
        mine, job = self._totals - self._others, self._job
        unchanged = 0 if (mine != self._shared).any() else self._unchanged + 1
        if unchanged < job.size:
            self._mailbox.send((job.rank + 1) % job.size, (_TOTALS, unchanged, self._totals.copy()))
            self._shared, self._is_here = mine, False

    def settle(self) -> None:
        """Make the totals exact on every worker."""
        if len(self._totals):
            self._totals[:] = self._first + self._job.allreduce(self._totals - self._others)
