"""Shuffles examples among the workers, and cuts them into chunks for the kernels."""

import numpy as np
from scipy.sparse import csr_array

from harpist import Job
from harpist.algorithms.sgd.linear.columns import RawRows
from harpist.algorithms.sgd.linear.kernels import Chunk
from harpist.algorithms.sgd.linear.mismatches import Mismatches
from harpist.algorithms.sgd.linear.scaling import Examples, Scaling
from harpist.algorithms.sgd.linear.schema import Translator
from harpist.algorithms.sgd.schedule import split_evenly
from harpist.spill import SpillStore, Stored

_BATCH_BYTES, _CHUNK_BYTES = 1 << 23, 1 << 20
_FEWEST_CHUNKS, _FEWEST_ROWS = 32, 32  # For each thread; in a chunk.


def shuffle_into_chunks(
    job: Job,
    pieces: list[Stored[RawRows]],
    translator: Translator,
    mismatches: Mismatches,
    scaling: Scaling,
    store: SpillStore,
) -> tuple[list[Stored[Chunk]], int]:
    """Return this worker's chunks, and the number of rows on all workers. Empties `pieces`."""
    pieces[:] = [pieces[n] for n in job.random("pieces", job.rank).permutation(len(pieces))]
    batches = job.allreduce(sum(piece.size for piece in pieces), "max") // _BATCH_BYTES + 1
    no_rows = next(filter(None, job.allgather(pieces[0].get().take(slice(0)) if pieces else None)))
    chunks, total = [], 0
    for size in map(len, split_evenly(range(len(pieces)), batches)):
        raw = RawRows.joined([no_rows, *(pieces.pop().get() for _ in range(size))])
        mismatches.add(raw)
        batch = scaling.examples(raw, translator)
        del raw
        parts = job.shuffle(tuple(part for part in batch if part is not None))
        batch = Examples(parts[0], parts[1] if len(parts) > 2 else None, parts[-1])
        total += len(batch.targets)
        rows = len(batch.targets) * batches // (_FEWEST_CHUNKS * job.threads)
        rows = max(_FEWEST_ROWS, min(rows, int(_CHUNK_BYTES / 4 / scaling.mean_entries)))
        chunks += [
            store.keep(_chunk(batch, slice(n, n + rows)))
            for n in range(0, len(batch.targets), rows)
        ]
    mismatches.note(job, translator)
    return chunks, job.allreduce(total)


def _chunk(examples: Examples, rows: slice) -> Chunk:
    """Copy some rows of the examples into the arrays that the kernels take."""
    targets = examples.targets[rows]
    sparse = (
        csr_array((len(targets), 1), dtype=np.float32)
        if examples.sparse is None
        else examples.sparse[rows]
    )
    entries = sparse.indptr.astype(np.int32), sparse.indices.astype(np.int32), sparse.data
    return Chunk(examples.dense[rows], *entries, targets)
