"""F+Nomad: batches of word rows pass from worker to worker with no barrier inside a sweep.

Only a batch's holder samples its words. It visits only workers whose documents hold some of them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from harpist import Job, Table
from harpist.algorithms.lda.sampling.layout import Slices
from harpist.kernels.dealing import cut_by_weight

_BATCHES_A_WORKER = 8
_TOTALS = -1  # In place of a batch's number.


def routed_slices(job: Job, mine: np.ndarray, frequencies: np.ndarray) -> tuple[Slices, np.ndarray]:
    """Batches of words that mostly the same workers hold, and for each batch which workers do.

    `mine` has this worker's count of each word.
    """
    shares = job.allgather(np.packbits(mine > 0))
    holds = np.stack([np.unpackbits(share, count=len(mine)).view(bool) for share in shares])
    holders = np.packbits(holds, axis=0).T  # A row a word, with a bit a worker.
    _, kinds, sizes = np.unique(holders, axis=0, return_inverse=True, return_counts=True)
    # A kind with enough rows to repay a message gets batches of its own; the others mix.
    wanted = _BATCHES_A_WORKER * job.size
    is_own = (sizes >= len(mine) / (4 * wanted))[kinds]
    order = np.lexsort((kinds, is_own))
    runs = cut_by_weight((frequencies + frequencies.mean())[order], wanted)
    is_new = np.diff(runs, prepend=-1) | np.diff(np.where(is_own, kinds, -1)[order], prepend=-2)
    batches = np.empty(len(mine), np.int64)
    batches[order] = np.cumsum(is_new != 0) - 1
    count = int(batches.max()) + 1
    routes = np.stack([np.bincount(batches, row, count) > 0 for row in holds], axis=1)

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
    visit: Callable[[int, Any], None],
) -> None:
    """Every batch goes round its route and comes home. `totals` are settled at the end.

    Meanwhile they travel as a token of their own, to which each worker adds its moves.
    """
    mailbox, before = job.mailbox(), totals.copy()
    seen, own_moves = totals.copy(), np.zeros_like(totals)  # As of the token's last call here.
    after = (job.rank + 1) % job.size
    held = [(batch, blocks) for batch, blocks in word_topic]

    def take_in(message: Any) -> None:
        batch, content = message
        if batch != _TOTALS:
            if batch in word_topic:
                word_topic[batch] = content
            else:
                held.append(message)
            return
        theirs, hops = content
        own_moves[:] += totals - seen
        seen[:] = totals[:] = theirs + totals - seen
        if hops:
            mailbox.send(after, (_TOTALS, (totals.copy(), hops - 1)))

    def work_off() -> None:
        while held:
            batch, blocks = held.pop(0)
            visit(batch, blocks)
            route = np.flatnonzero(routes[batch])
            if len(route) > 1:
                if batch in word_topic:
                    word_topic[batch] = []
                mailbox.send(
                    int(route[np.searchsorted(route, after) % len(route)]), (batch, blocks)
                )
            for _, message in mailbox.poll():
                take_in(message)

    if job.rank == 0 and job.size > 1:
        mailbox.send(after, (_TOTALS, (totals.copy(), len(routes))))
    work_off()
    for _, message in mailbox:
        take_in(message)
        work_off()
    totals[:] = before + job.allreduce(own_moves + totals - seen)
