"""Gives each document that is not empty a vector, and decides when two are similar."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from harpist import Job, RawTable, Result, Table, UserError
from harpist.algorithms.flocking.collection import Collection, read_vectors
from harpist.algorithms.flocking.embedding import embed, tf_icf, unit_rows
from harpist.kernels.dealing import uniform_draws

MAX_BIRDS = 2**31 - 1
SIMILAR_SHARE = 0.08  # By default, this share of all pairs counts as similar.
_SAMPLE, _HIGHEST_COSINE = 1000, 0.9


class Vectors(NamedTuple):
    """The unit vectors of this worker's documents. Empty documents have none."""

    has_vector: (
        np.ndarray
    )  # A mask of the collection's documents. The other fields cover only those.
    ids: np.ndarray
    values: np.ndarray
    weights: csr_array | None  # The TF-ICF weights of words, if there is a corpus.


def vectors_of(
    job: Job,
    collection: Collection,
    given: RawTable | None,
    reference: Result | None,
    dimensions: int | None,
) -> Vectors:
    """Embed the `given` vectors, or else the collection's own vectors or weighted words."""
    corpus, row_ids = collection.corpus, collection.row_ids
    weights = None if corpus is None else tf_icf(job, corpus, reference)
    own = collection.vectors if given is None else _matching_rows(job, collection, given)
    if own is None:
        assert corpus is not None
        has_vector = corpus.lengths > 0
    else:
        firsts = job.allgather(row_ids[np.isnan(own).any(axis=1)][:1])
        if len(gaps := np.concatenate(firsts)):
            raise UserError(f"row {gaps.min() + 1:,} of the vectors holds NaN or a missing value")
        has_vector = np.count_nonzero(own, axis=1) > 0
    count, total = job.allreduce((int(has_vector.sum()), len(has_vector)))
    if not count or total > MAX_BIRDS:
        raise UserError(
            f"the limit is {MAX_BIRDS:,} documents" if count else "all vectors are zero"
        )
    if count < total:
        job.note(f"Empty documents: {total - count:,}. They are in cluster -1.")

    if weights is not None and not has_vector.all():
        weights = weights[has_vector]
    rows = weights if own is None else _unit_float32(own if has_vector.all() else own[has_vector])
    if dimensions is None:  # More documents bear out more directions.
        dimensions = 16 * int(np.clip(round(np.log10(count) - 1.2), 2, 4))
    return Vectors(has_vector, row_ids[has_vector], embed(job, rows, dimensions), weights)


def sample(job: Job, ids: np.ndarray, size: int) -> np.ndarray:
    """Pick about `size` of all workers' ids, ascending, in a way that no worker count changes."""
    salt, count = int(job.random("sample").integers(2**63)), job.allreduce(len(ids))
    return np.sort(np.concatenate(job.allgather(ids[uniform_draws(salt, ids) < size / count])))


def similar_cosine(job: Job, vectors: Vectors) -> float:
    """Find the cosine that `SIMILAR_SHARE` of the pairs in a sample reach."""
    mine = np.isin(vectors.ids, sample(job, vectors.ids, _SAMPLE))
    rows = job.allgather(Table.from_rows(vectors.ids[mine], vectors.values[mine])).rows
    cosines = (rows @ rows.T)[np.triu_indices(len(rows), 1)]
    found = np.quantile(cosines, 1 - SIMILAR_SHARE) if len(cosines) else 0
    return job.broadcast(float(min(found, _HIGHEST_COSINE)))


def _unit_float32(rows: np.ndarray) -> np.ndarray:
    """Scale rows of any magnitude to float32 unit vectors. This overwrites the input."""
    rows /= np.maximum(rows.max(axis=1), -rows.min(axis=1))[:, None]
    return unit_rows(rows.astype(np.float32))


def _matching_rows(job: Job, collection: Collection, table: RawTable) -> np.ndarray:
    """Read the table, and bring its row n to the worker that has document n."""
    rows, values = read_vectors(table, [])
    count, documents = job.allreduce((len(values), len(collection.documents)))
    if count != documents:
        raise UserError(f"--vectors has {count:,} rows, but there are {documents:,} documents")
    return job.pull(collection.row_ids, Table.from_rows(np.asarray(rows.order), values)).rows
