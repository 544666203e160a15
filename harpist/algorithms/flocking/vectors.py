"""Gives each document that is not empty a vector, and decides when two are similar."""

from typing import Any, NamedTuple

import numpy as np

from harpist import Job, RawTable, Result, Table, UserError
from harpist.algorithms.flocking.collection import Collection, read_vectors
from harpist.algorithms.flocking.embedding import embed, tf_icf, unit_rows
from harpist.kernels.dealing import uniform_draws

MAX_BIRDS = 2**31 - 1
SIMILAR_SHARE = 0.08  # Of all pairs.
_SAMPLE, _HIGHEST_COSINE = 1000, 0.9


class Vectors(NamedTuple):
    flies: np.ndarray  # For each of the collection's documents. The rest is of those that do.
    ids: np.ndarray
    values: np.ndarray
    weights: Any  # Of words, if there is a corpus.


def vectors_of(
    job: Job,
    collection: Collection,
    given: RawTable | None,
    reference: Result | None,
    dimensions: int | None,
) -> Vectors:
    corpus, row_ids = collection.corpus, collection.row_ids
    weights = None if corpus is None else tf_icf(job, corpus, reference)
    own = collection.vectors if given is None else _beside(job, collection, given)
    if own is None:
        assert corpus is not None
        flies = corpus.lengths > 0
    else:
        firsts = job.allgather(row_ids[np.isnan(own).any(axis=1)][:1])
        if len(gaps := np.concatenate(firsts)):
            raise UserError(f"row {gaps.min() + 1:,} of the vectors holds NaN or a missing value")
        flies = np.count_nonzero(own, axis=1) > 0
    count, total = job.allreduce((int(flies.sum()), len(flies)))
    if not count or total > MAX_BIRDS:
        raise UserError(
            f"the limit is {MAX_BIRDS:,} documents" if count else "all vectors are zero"
        )
    if count < total:
        job.note(f"Empty documents: {total - count:,}. They are in cluster -1.")

    if weights is not None and not flies.all():
        weights = weights[flies]
    rows = weights if own is None else _unit(own if flies.all() else own[flies])
    if dimensions is None:  # More documents bear out more directions.
        dimensions = 16 * int(np.clip(round(np.log10(count) - 1.2), 2, 4))
    return Vectors(flies, row_ids[flies], embed(job, rows, dimensions), weights)


def sample(job: Job, ids: np.ndarray, size: int) -> np.ndarray:
    """About so many of everyone's ids, ascending, whatever the worker count."""
    salt, count = int(job.random("sample").integers(2**63)), job.allreduce(len(ids))
    return np.sort(np.concatenate(job.allgather(ids[uniform_draws(salt, ids) < size / count])))


def calibrated(job: Job, vectors: Vectors) -> float:
    """The cosine that a set share of the pairs in a sample reach."""
    mine = np.isin(vectors.ids, sample(job, vectors.ids, _SAMPLE))
    rows = job.allgather(Table.from_rows(vectors.ids[mine], vectors.values[mine])).rows
    cosines = (rows @ rows.T)[np.triu_indices(len(rows), 1)]
    found = np.quantile(cosines, 1 - SIMILAR_SHARE) if len(cosines) else 0
    return job.broadcast(float(min(found, _HIGHEST_COSINE)))


def _unit(rows: np.ndarray) -> np.ndarray:
    """In place, and safely however large or small the numbers are."""
    rows /= np.maximum(rows.max(axis=1), -rows.min(axis=1))[:, None]
    return unit_rows(rows.astype(np.float32))


def _beside(job: Job, collection: Collection, table: RawTable) -> np.ndarray:
    """Row n of the table, at the worker that has document n."""
    rows, values = read_vectors(table, [])
    count, documents = job.allreduce((len(values), len(collection.documents)))
    if count != documents:
        raise UserError(f"--vectors has {count:,} rows, but there are {documents:,} documents")
    return job.pull(collection.row_ids, Table.from_rows(np.asarray(rows.order), values)).rows
