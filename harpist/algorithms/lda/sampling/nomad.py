"""F+Nomad: batches of word rows pass from worker to worker with no barrier inside a sweep.

Only a batch's holder samples its words. It visits only workers whose documents hold some of them.
"""

from collections.abc import Callable

import numpy as np

from harpist import Job, Table
from harpist.algorithms.lda.sampling.layout import Slices
from harpist.algorithms.lda.sampling.sampler import Block
from harpist.kernels.dealing import cut_by_weight

_BATCHES_A_WORKER = 8
_TOTALS = -1  # In place of a batch's number, this marks the message with the topic totals.


def routed_slices(job: Job, mine: np.ndarray, frequencies: np.ndarray) -> tuple[Slices, np.ndarray]:
    """Cut the words into batches that mostly the same workers hold.

    `mine` has this worker's count of each word. Returns the batches, and a batches x workers matrix
    that says which workers each batch must visit.
    """
    holders = np.zeros((len(mine), -(-job.size // 8)), np.uint8)  # A row of bits for each word.
    holders[mine > 0] = np.packbits(np.arange(job.size) == job.rank)
    holders = job.allreduce(holders)  # Each worker set a bit of its own, so nothing carries.
    _, kinds, sizes = np.unique(holders, axis=0, return_inverse=True, return_counts=True)
    # Words of one kind have the same holders. A kind with enough words to be worth a message gets
    # batches of its own, and the other kinds are mixed.
    wanted = _BATCHES_A_WORKER * job.size
    is_own = (sizes >= len(mine) / (4 * wanted))[kinds]
    order = np.lexsort((kinds, is_own))
    runs = cut_by_weight((frequencies + frequencies.mean())[order], wanted)
    is_new = np.diff(runs, prepend=-1) | np.diff(np.where(is_own, kinds, -1)[order], prepend=-2)
    batches = np.empty(len(mine), np.int64)
    batches[order] = np.cumsum(is_new != 0) - 1
    count = int(batches.max()) + 1
    batch_holders = np.bitwise_or.reduceat(holders[order], np.flatnonzero(is_new))
    routes = np.unpackbits(batch_holders, axis=1, count=job.size).view(bool)

    homes, loads = np.empty(count, np.int64), np.zeros(job.size)
    for batch, rows in sorted(
        enumerate(np.bincount(batches).tolist()), key=lambda pair: routes[pair[0]].sum()
    ):
        homes[batch] = np.argmin(np.where(routes[batch] | ~routes[batch].any(), loads, np.inf))
        loads[homes[batch]] += rows
    return Slices(batches, homes), routes


def sweep(
    job: Job,
    word_topic: Table,
    routes: np.ndarray,
    totals: np.ndarray,
    visit: Callable[[int, list[Block]], None],
) -> None:
    """Take every batch round its route and home again, calling `visit` at each worker.

    Meanwhile the topic totals pass round in a message of their own, to which each worker adds its
    moves, until a whole round brings none. At the end `totals` is exact on every worker.
    """
    mailbox, before = job.mailbox(), totals.copy()
    seen, own_moves = totals.copy(), np.zeros_like(totals)  # As of their last arrival here.
    next_rank = (job.rank + 1) % job.size
    held = [(batch, blocks) for batch, blocks in word_topic]

    def receive(message: tuple) -> None:
        """Queue a batch or take it home, or else update the totals and pass them on."""
        batch, content = message
        if batch != _TOTALS:
            if batch in word_topic:
                word_topic[batch] = content
            else:
                held.append(message)
            return
        theirs, hops, idle = content
        idle = 0 if (totals != seen).any() else idle + 1
        own_moves[:] += totals - seen
        seen[:] = totals[:] = theirs + totals - seen
        if hops and idle < job.size:
            mailbox.send(next_rank, (_TOTALS, (totals.copy(), hops - 1, idle)))

    def sample_held() -> None:
        """Sample each batch that is waiting here, and send it to the next worker on its route."""
        while held:
            batch, blocks = held.pop(0)
            visit(batch, blocks)
            route = np.flatnonzero(routes[batch])
            if len(route) > 1:
                if batch in word_topic:
                    word_topic[batch] = []
                mailbox.send(
                    int(route[np.searchsorted(route, next_rank) % len(route)]), (batch, blocks)
                )
            for _, message in mailbox.poll():
                receive(message)

    if job.rank == 0 and job.size > 1:
        mailbox.send(next_rank, (_TOTALS, (totals.copy(), len(routes), 0)))
    sample_held()
    for _, message in mailbox:
        receive(message)
        sample_held()
    totals[:] = before + job.allreduce(own_moves + totals - seen)
