"""The routes of F+Nomad: a batch of words visits only the workers whose documents hold some."""

import numpy as np

from harpist import Job
from harpist.algorithms.lda.sampling.layout import Slices
from harpist.kernels.dealing import cut_by_weight
from harpist.learn.sharing.nomad import SLICES_A_NOMAD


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
    wanted = SLICES_A_NOMAD * job.size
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
