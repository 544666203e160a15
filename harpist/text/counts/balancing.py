"""Gives each worker consecutive documents with about equally many tokens, whoever read them."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import vstack

from harpist.collective.routing import by_rank
from harpist.errors import UserError
from harpist.io.data.frame import Frame
from harpist.kernels.dealing import cut_by_weight
from harpist.runtime.job.job import Job
from harpist.text.counted import Counted
from harpist.text.counts.passes import sort_rows

MAX_DOCUMENT_TOKENS = 2**31 - 1
_BLOCKS_A_WORKER = 1024  # Documents go to the workers in blocks of consecutive rows.


def balanced(job: Job, count: Callable[[], Counted]) -> Counted:
    """Call `count`, share out its documents evenly, and return this worker's in input order.

    It takes a function so that no caller holds the first matrix, which can then be freed before
    the exchange. Memory may not hold a third copy.
    """
    counts, documents, vocabulary, cleaning, spellings, word_forms, unknown = count()
    counts.resize(counts.shape[0], len(vocabulary))
    owners = _owners(job, np.asarray(documents.order), counts.sum(axis=1, dtype=np.int64))
    counts.data = counts.data.astype(np.int32, copy=False)
    if job.size > 1:
        shares = dict(by_rank(owners)) | {job.rank: np.flatnonzero(owners == job.rank)}
        outgoing = {
            rank: (counts[rows], documents[rows], None if unknown is None else unknown[rows])
            for rank, rows in shares.items()
        }
        del counts
        arrived = job.exchange(outgoing)
        del outgoing
        matrices, frames, numbers = zip(*arrived.values(), strict=True)
        counts, documents = vstack(matrices, format="csr"), Frame.concatenate(frames)
        unknown = None if unknown is None else np.concatenate(numbers)
        del arrived, matrices
    if (np.diff(row_ids := np.asarray(documents.order)) < 0).any():
        order = np.argsort(row_ids)
        counts, documents = counts[order], documents[order]
        unknown = None if unknown is None else unknown[order]
    sort_rows(counts, job.threads)
    return Counted(counts, documents, vocabulary, cleaning, spellings, word_forms, unknown)


def _owners(job: Job, row_ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Choose the worker that gets each of these documents."""
    total = job.allreduce(len(row_ids))
    longest = job.allreduce(lengths.max(initial=0), "max")
    if longest > MAX_DOCUMENT_TOKENS:
        raise UserError(f"a document has {longest:,} tokens; the limit is {MAX_DOCUMENT_TOKENS:,}")
    blocks = min(total, _BLOCKS_A_WORKER * job.size)
    block = row_ids * blocks // total
    weights = job.allreduce(np.bincount(block, lengths + 1, blocks).astype(np.int64))
    return cut_by_weight(weights, job.size)[block]
