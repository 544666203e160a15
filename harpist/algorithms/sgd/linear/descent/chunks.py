"""Shuffles examples among the workers, and cuts them into chunks for the kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from harpist import Job
from harpist.algorithms.sgd.linear.kernels import Chunk
from harpist.algorithms.sgd.linear.scaling import Scaling
from harpist.algorithms.sgd.schedule import split_evenly
from harpist.learn.examples import Source, Split
from harpist.spill import SpillStore, Stored

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BATCH_BYTES, _CHUNK_BYTES = 1 << 23, 1 << 20
_FEWEST_CHUNKS, _FEWEST_ROWS = 32, 32  # For each thread; in a chunk.


def shuffle_into_chunks(
    job: Job, source: Source, scaling: Scaling, store: SpillStore, split: Split | None = None
) -> tuple[list[Stored[Chunk]], list[Stored[Chunk]]]:
    """Return this worker's chunks of the rows that are not held out, and of those that are."""
    from scipy.sparse import csr_array

    pieces = source.pieces
    pieces[:] = [pieces[n] for n in job.random("pieces", job.rank).permutation(len(pieces))]
    batches = job.allreduce(sum(piece.size for piece in pieces), "max") // _BATCH_BYTES + 1
    chunks: tuple[list[Stored[Chunk]], list[Stored[Chunk]]] = [], []
    for rows in source.lots([*map(len, split_evenly(range(len(pieces)), batches))]):
        dense, sparse = scaling.features(rows.features, np.float32)
        targets = scaling.scaled(rows.targets[:, 0]).astype(np.float32)
        is_held = split.held(rows.row_ids) if split else np.zeros(len(targets), bool)
        del rows
        parts: tuple[Any, ...] = dense, targets, is_held, *[sparse] * (sparse is not None)
        dense, targets, is_held, *entries = job.shuffle(parts)
        del parts
        sparse = entries[0] if entries else csr_array((len(targets), 1), dtype=np.float32)
        step = len(targets) * batches // (_FEWEST_CHUNKS * job.threads)
        step = max(_FEWEST_ROWS, min(step, int(_CHUNK_BYTES / 4 / scaling.mean_entries)))
        for own, places in zip(chunks, map(np.flatnonzero, (~is_held, is_held)), strict=True):
            for some in (places[n : n + step] for n in range(0, len(places), step)):
                own.append(store.keep(_chunk(dense[some], sparse[some], targets[some])))
    return chunks


def _chunk(dense: np.ndarray, sparse: csr_array, targets: np.ndarray) -> Chunk:
    """Put some rows into the arrays that the kernels take."""
    entries = sparse.indptr.astype(np.int32), sparse.indices.astype(np.int32), sparse.data
    return Chunk(dense, *entries, targets)
