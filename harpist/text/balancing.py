"""Deals documents to the workers in runs of about equally many tokens, whoever read them."""

from typing import Any

import numpy as np
from scipy.sparse import vstack

from harpist.errors import UserError
from harpist.io.data.frame import Frame
from harpist.kernels.dealing import cut_by_weight
from harpist.runtime.job.job import Job

MAX_DOCUMENT_TOKENS = 2**31 - 1
_STRETCHES = 1024  # Of the input, for each worker. Documents are dealt a stretch at a time.


def balanced(job: Job, counts: Any, about: Frame) -> tuple[Any, Frame]:
    """This worker's run, in order. `counts` is emptied, as memory may not hold a third copy."""
    owners = _owners(job, np.asarray(about.order), counts.sum(axis=1, dtype=np.int64))
    counts.data = counts.data.astype(np.int32, copy=False)
    if job.size > 1:
        shares = {rank: np.flatnonzero(owners == rank) for rank in range(job.size)}
        outgoing = {rank: (counts[rows], about[rows]) for rank, rows in shares.items()}
        counts.data = counts.indices = np.empty(0, np.int32)
        arrived = job.exchange(outgoing)
        del outgoing
        matrices, frames = zip(*arrived.values(), strict=True)
        counts, about = vstack(matrices, format="csr"), Frame.concatenate(frames)
        del arrived, matrices
    if (np.diff(row_ids := np.asarray(about.order)) < 0).any():
        order = np.argsort(row_ids)
        counts, about = counts[order], about[order]
    counts.sort_indices()
    return counts, about


def _owners(job: Job, row_ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    total = job.allreduce(len(row_ids))
    longest = job.allreduce(lengths.max(initial=0), "max")
    if longest > MAX_DOCUMENT_TOKENS:
        raise UserError(f"a document has {longest:,} tokens; the limit is {MAX_DOCUMENT_TOKENS:,}")
    stretches = min(total, _STRETCHES * job.size)
    stretch = row_ids * stretches // total
    weights = job.allreduce(np.bincount(stretch, lengths + 1, stretches).astype(np.int64))
    return cut_by_weight(weights, job.size)[stretch]
