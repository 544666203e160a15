"""Scaled rows in batches, as the solvers and the scores take them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harpist import Job
from harpist.algorithms.sgd.linear.kernels import Chunk
from harpist.algorithms.sgd.linear.scaling import Scaling
from harpist.kernels.threads import ThreadPool
from harpist.learn.examples import Labelled, Source, Split
from harpist.spill import SpillStore, Stored

if TYPE_CHECKING:
    from scipy.sparse import csr_array

HELD = -1  # In place of a fold's number.
_BATCH_BYTES = 1_500_000  # A block of a CSV file is usually enough, and is then not copied.


class Batch(NamedTuple):
    """Rows that all have their targets."""

    dense: np.ndarray
    sparse: csr_array | None
    targets: np.ndarray  # rows x standardised numbers, or one column of the numbers of classes.
    weights: np.ndarray
    folds: np.ndarray

    @staticmethod
    def of_chunk(chunk: Chunk, scaling: Scaling) -> Batch:
        """View one of SGD's chunks as a batch."""
        from scipy.sparse import csr_array

        shape = len(chunk.targets), len(scaling.penalties) - scaling.dense_width - 1
        sparse = (
            csr_array((chunk.values, chunk.indices, chunk.offsets), shape) if shape[1] else None
        )
        targets = chunk.targets.astype(float)[:, None]
        return Batch(chunk.dense, sparse, targets, np.ones(shape[0]), np.zeros(shape[0]))

    @property
    def is_held(self) -> np.ndarray:
        """Mark the rows that are held out."""
        return self.folds == HELD

    def take(self, rows: np.ndarray) -> Batch:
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
    scaling: Scaling,
    store: SpillStore,
    kind: type,
    split: Split | None = None,
    with_folds: bool = False,
) -> list[Stored[Batch]]:
    """Scale this worker's rows to floats of this `kind`, and mark those that are held out."""

    def scaled(rows: Labelled) -> tuple[Batch, np.ndarray]:
        features, folds = (
            scaling.features(rows.features, kind, True),
            np.zeros(len(rows.targets), "i1"),
        )
        return Batch(*features, scaling.scaled(rows.targets), rows.weights, folds), rows.row_ids

    batches = []
    lots = (rows for rows in source.lots(source.lot_sizes(_BATCH_BYTES)) if len(rows.targets))
    for batch, row_ids in ThreadPool(job.threads).stream(scaled, lots):
        if split:
            batch.folds[:] = split.folds(row_ids) if with_folds else 0
            batch.folds[split.held(row_ids)] = HELD
        batches.append(store.keep(batch))
    return batches
