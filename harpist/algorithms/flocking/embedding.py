"""From counts of words, or the user's own vectors, to short vectors of unit length."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from harpist import Corpus, Job, Result, UserError
from harpist.text.pipeline import saved_share

_SPARE_DIMENSIONS, _POWER_ITERATIONS = 16, 4
_BATCH = 1 << 14  # Rows that are summed at once, which takes a copy in doubles.


def tf_icf(job: Job, corpus: Corpus, reference: Result | None) -> Any:
    """log(1 + tf) log((N + 1) / (n + 1)), where n of a reference's N documents hold the word."""
    counts = corpus.values
    documents, holding = (
        _frequencies(job, counts) if reference is None else _of_reference(job, corpus, reference)
    )
    rarity = np.log((documents + 1) / (holding + 1)).astype(np.float32)
    weights = np.log1p(counts.data, dtype=np.float32)
    weights *= rarity[counts.indices]
    return unit_rows(csr_array((weights, counts.indices, counts.indptr), counts.shape))


def embed(job: Job, rows: Any, dimensions: int) -> np.ndarray:
    """Centred, cut to their main directions by randomised SVD, and scaled to unit length.

    Each product with the rows is a local one and an allreduce. 0 dimensions changes nothing.
    """
    count, width = job.allreduce(rows.shape[0]), rows.shape[1]
    sums = np.zeros(width)
    for first in range(0, rows.shape[0], _BATCH):
        sums += rows[first : first + _BATCH].sum(axis=0, dtype=np.float64)
    mean = (job.allreduce(sums) / count).astype(np.float32)

    def projected(basis: np.ndarray) -> np.ndarray:
        return rows @ basis - mean @ basis

    if not 0 < dimensions < width:
        job.require_memory(
            12 * rows.shape[0] * width, "keeping every dimension", "Set --dimensions."
        )
        vectors = (rows.toarray() if issparse(rows) else rows) - mean * (dimensions > 0)
    else:
        shape = width, min(width, dimensions + _SPARE_DIMENSIONS)
        basis = job.random("embedding").standard_normal(shape, np.float32)
        # Centred rows sum to zero, so the way back needs no mean.
        for _ in range(_POWER_ITERATIONS):
            basis = job.broadcast(_orthonormal(job.reduce(rows.T @ projected(basis))))
        vectors = projected(basis)
        gram = job.allreduce((vectors.T @ vectors).astype(np.float64))
        turn = job.broadcast(np.linalg.eigh(gram)[1][:, ::-1][:, :dimensions].astype(np.float32))
        vectors = vectors @ turn
    # What is no different from the mean, as when all documents are the same, gets one direction.
    vectors[np.einsum("ij,ij->i", vectors, vectors) < 1e-10] = np.arange(vectors.shape[1]) == 0
    return np.ascontiguousarray(unit_rows(vectors), np.float32)


def unit_rows(rows: Any) -> Any:
    """In place. A row of zeros stays so."""
    if issparse(rows):
        lengths = np.sqrt(
            csr_array((rows.data**2, rows.indices, rows.indptr), rows.shape).sum(axis=1)
        )
        rows.data /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(rows.indptr))
    else:
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        rows /= np.where(lengths > 0, lengths, 1)[:, None]
    return rows


def _orthonormal(basis: np.ndarray | None) -> np.ndarray | None:
    """By the small Gram matrix, which is far quicker than QR.

    Directions that hold nothing become 0.
    """
    if basis is None:
        return None
    precise = basis.astype(np.float64)
    squares, turn = np.linalg.eigh(precise.T @ precise)
    is_real = squares > 1e-12 * max(squares[-1], 1e-6)
    return (precise @ (turn * is_real / np.sqrt(np.where(is_real, squares, 1)))).astype(np.float32)


def _frequencies(job: Job, counts: Any) -> tuple[int, np.ndarray]:
    holding = np.zeros(counts.shape[1], np.int64)
    np.add.at(holding, counts.indices, 1)
    return job.allreduce((counts.shape[0], holding))


def _of_reference(job: Job, corpus: Corpus, reference: Result) -> tuple[int, np.ndarray]:
    reference.require("corpus")
    theirs = Corpus.pipeline_of(reference)
    if corpus.cleaning and theirs.cleaning and corpus.cleaning.stem != theirs.cleaning.stem:
        raise UserError(
            f"--reference was made with --stem {theirs.cleaning.stem or 'none'}, but this run has "
            f"--stem {corpus.cleaning.stem or 'none'}, so their words would not match"
        )
    documents, holding = _frequencies(job, saved_share(job, reference)[0])
    known = dict(zip(theirs.vocabulary, holding.tolist(), strict=True))
    return documents, np.array([known.get(word, 0) for word in corpus.vocabulary])
