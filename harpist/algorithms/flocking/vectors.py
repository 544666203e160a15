"""Gives each document that is not empty a vector, and decides when two are similar."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harpist import Job, RawTable, Result, Table, UserError
from harpist.algorithms.flocking.collection import Collection
from harpist.algorithms.flocking.space.anchors import Anchors, anchors_of, sample
from harpist.algorithms.flocking.space.placing import unit_float32
from harpist.algorithms.flocking.space.reduction import Matrix
from harpist.algorithms.flocking.space.weights import rarities
from harpist.algorithms.flocking.tables import read_vectors
from harpist.kernels.threads import one_blas_thread
from harpist.learn.roles import ColumnOptions

MAX_BIRDS = 2**31 - 1
SIMILAR_SHARE = 0.08  # By default, this share of all pairs counts as similar.
_SAMPLE, _HIGHEST_COSINE = 1000, 0.9
_DIMENSIONS, _BATCH = 48, 1024


class Vectors(NamedTuple):
    """The unit vectors of this worker's documents. Empty documents have none."""

    has_vector: np.ndarray  # A mask of the collection's documents, which `ids` and `values` cover.
    ids: np.ndarray
    values: np.ndarray
    anchors: Anchors
    rarity: np.ndarray | None  # Of each word, if there is a corpus.
    given: Matrix  # What `values` came from: counts of words, or unit vectors.


def vectors_of(
    job: Job, collection: Collection, reference: Result | None, dimensions: int | None
) -> Vectors:
    """Place the collection's own vectors, or else its words."""
    corpus, row_ids = collection.corpus, collection.row_ids
    rarity = None if corpus is None else rarities(job, corpus, reference)
    own = collection.vectors
    if own is None:
        assert corpus is not None
        has_vector, rows = corpus.lengths > 0, corpus.values
    else:
        has_vector, rows = np.count_nonzero(own, axis=1) > 0, own
    count, total = job.allreduce((int(has_vector.sum()), len(has_vector)))
    if not count or total > MAX_BIRDS:
        raise UserError(
            f"the limit is {MAX_BIRDS:,} documents" if count else "all vectors are zero"
        )
    if count < total:
        job.note(f"Empty documents: {total - count:,}. They are in cluster -1.")

    ids, rows = row_ids[has_vector], rows if has_vector.all() else rows[has_vector]
    rows = rows if own is None else unit_float32(rows)
    dimensions = _DIMENSIONS if dimensions is None else dimensions
    anchors = anchors_of(job, ids, rows, rarity if own is None else None, dimensions)
    _note_repeats(job, anchors, count)
    values = np.empty((len(ids), anchors.space.anchor_vectors.shape[1]), np.float32)

    def place(first: int) -> None:
        values[first : first + _BATCH] = anchors.space.place(rows[first : first + _BATCH])

    with one_blas_thread():
        job.map(place, range(0, len(ids), _BATCH))
    is_placed = values.any(axis=1)
    if strays := job.allreduce(int((~is_placed).sum())):
        job.note(f"Documents unlike all {len(anchors.ids):,} anchors: {strays:,}, in cluster -1.")
        has_vector[has_vector] = is_placed
        ids, values, rows = ids[is_placed], values[is_placed], rows[is_placed]
    return Vectors(has_vector, ids, values, anchors, rarity, rows)


def _note_repeats(job: Job, anchors: Anchors, documents: int) -> None:
    """Say how many documents count as one with an earlier one."""
    repeats, sampled = len(anchors.repeats), len(anchors.repeats) + len(anchors.ids)
    among = f" in a sample of {sampled:,}" if sampled < documents else ""
    if repeats and len(anchors.ids) == 1:
        job.note(f"All documents{among} are the same or nearly so, and form one cluster.")
    elif repeats:
        job.note(f"Repeats and near-repeats{among}: {repeats:,}. Each set of them counts as one.")


def similar_cosine(job: Job, vectors: Vectors) -> float:
    """Find the cosine that `SIMILAR_SHARE` of the pairs in a sample of anchors reach."""
    anchors = vectors.anchors
    # A smaller sample of all ids lies within that of the anchors, less its repeats.
    size = _SAMPLE * (1 + len(anchors.repeats) / len(anchors.ids))
    mine = np.isin(vectors.ids, np.intersect1d(anchors.ids, sample(job, vectors.ids, size)))
    rows = job.allgather(Table.from_rows(vectors.ids[mine], vectors.values[mine])).rows
    cosines = (rows @ rows.T)[np.triu_indices(len(rows), 1)]
    found = np.quantile(cosines, 1 - SIMILAR_SHARE) if len(cosines) else 0
    return job.broadcast(float(min(found, _HIGHEST_COSINE)))


def with_vectors(job: Job, collection: Collection, table: RawTable) -> Collection:
    """Read the table, and bring its row n to the worker that has document n."""
    rows, values, files = read_vectors(
        job, table, ColumnOptions(detect_roles=collection.detects_roles)
    )
    count, documents = job.allreduce((len(values), len(collection.documents)))
    if count != documents:
        raise UserError(f"--vectors has {count:,} rows, but there are {documents:,} documents")
    values = job.pull(collection.row_ids, Table.from_rows(np.asarray(rows.order), values)).rows
    return replace(collection, vectors=values, files=files)
