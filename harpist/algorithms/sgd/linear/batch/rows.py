"""Scaled rows in batches, as the solvers and the scores take them."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from harpist import Job, UserError
from harpist.algorithms.sgd.linear.columns import RawRows, Source
from harpist.algorithms.sgd.linear.kernels import Chunk
from harpist.algorithms.sgd.linear.mismatches import Mismatches
from harpist.algorithms.sgd.linear.scaling import Scaling
from harpist.algorithms.sgd.linear.schema import Schema, Translator
from harpist.spill import SpillStore, Stored

FOLDS = 5
_BATCH_BYTES = 1 << 20


class Batch(NamedTuple):
    """Rows that all have their targets."""

    dense: np.ndarray
    sparse: csr_array | None
    targets: np.ndarray  # rows x standardised numbers, or one column of the numbers of classes.
    weights: np.ndarray
    folds: np.ndarray

    @staticmethod
    def of_chunk(chunk: Chunk, scaling: Scaling) -> "Batch":
        """View one of SGD's chunks as a batch."""
        shape = len(chunk.targets), len(scaling.penalties) - scaling.dense_width - 1
        sparse = (
            csr_array((chunk.values, chunk.indices, chunk.offsets), shape) if shape[1] else None
        )
        targets = chunk.targets.astype(float)[:, None]
        return Batch(chunk.dense, sparse, targets, np.ones(shape[0]), np.zeros(shape[0]))

    def take(self, rows: np.ndarray) -> "Batch":
        """Return the rows at some positions."""
        sparse = None if self.sparse is None else self.sparse[rows]
        return Batch(self.dense[rows], sparse, *(part[rows] for part in self[2:]))

    def margins(self, weights: np.ndarray) -> np.ndarray:
        """Apply weights of outputs x (dense, sparse, intercept), and return rows x outputs."""
        width = self.dense.shape[1]
        found = self.dense @ weights[:, :width].T.astype(self.dense.dtype) + weights[:, -1]
        return found if self.sparse is None else found + self.sparse @ weights[:, width:-1].T


def into_batches(
    job: Job,
    source: Source,
    pieces: list[Stored[RawRows]],
    schema: Schema,
    scaling: Scaling,
    store: SpillStore,
    kind: type,
) -> tuple[list[Stored[Batch]], int]:
    """Return this worker's batches, and the number of rows on all workers. Empties `pieces`."""
    translator, mismatches = Translator(schema, source), Mismatches(schema, source)
    random, batches, counts = job.random("folds", job.rank), [], np.zeros(3, np.int64)
    more = len(schema.columns.more_targets)
    while pieces:
        lot = [pieces.pop()]
        while pieces and sum(piece.size for piece in lot) < _BATCH_BYTES:
            lot.append(pieces.pop())
        mismatches.add(raw := RawRows.joined([piece.get() for piece in lot]))
        targets = np.column_stack([translator.targets(raw), raw.extras[:, :more]])
        is_kept, lacks_first = ~np.isnan(targets).any(axis=1), np.isnan(targets[:, 0])
        if not is_kept.all():
            raw, targets = raw.take(is_kept), targets[is_kept]
        weights = raw.extras[:, -1].copy() if source.weights else np.ones(len(targets))
        counts += len(targets), (~(weights >= 0)).sum(), (~is_kept & ~lacks_first).sum()
        targets = (targets - scaling.target[0]) / scaling.target[1]
        folds = random.permutation(np.arange(len(targets)) % FOLDS).astype(np.int8)
        if len(targets):
            features = scaling.features(raw, translator, kind)
            batches.append(store.keep(Batch(*features, targets, weights, folds)))
    mismatches.note(job, translator)
    rows, wrong, partial = job.allreduce(counts).tolist()
    if wrong:
        raise UserError(
            f"{source.table.path}: the weight {source.weights[0]!r} is negative or missing in "
            f"{wrong:,} of the rows"
        )
    if partial:
        job.note(f"Skipped {partial:,} rows of {source.table.path} that lack a further target.")
    return batches, rows
