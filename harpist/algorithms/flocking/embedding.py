"""From counts of words, or the user's own vectors, to short vectors of unit length."""

from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from harpist import Corpus, Job, Result, UserError
from harpist.text import saved_corpus

Matrix: TypeAlias = np.ndarray | csr_array

_OVERSAMPLING, _POWER_ITERATIONS = 16, 4
_BATCH = 1 << 14  # Rows that are summed at once, which takes a copy in doubles.


def tf_icf(job: Job, corpus: Corpus, reference: Result | None) -> csr_array:
    """Weigh the counts by TF-ICF, and scale each row to unit length.

    A word weighs log(1 + tf) log((N + 1) / (n + 1)), where n of N documents hold it. Those are the
    reference's documents if there is one, or else the corpus's own.
    """
    counts = corpus.values
    documents, holding = (
        _document_frequencies(job, counts)
        if reference is None
        else _reference_frequencies(job, corpus, reference)
    )
    rarity = np.log((documents + 1) / (holding + 1)).astype(np.float32)
    weights = np.log1p(counts.data, dtype=np.float32)
    weights *= rarity[counts.indices]
    return unit_rows(csr_array((weights, counts.indices, counts.indptr), counts.shape))


def embed(job: Job, rows: Matrix, dimensions: int) -> np.ndarray:
    """Centre the rows, reduce them by randomised SVD, and scale them to unit length.

    Each product with the rows is a local one and an allreduce. With 0 dimensions, they are only
    scaled.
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
            9 * rows.shape[0] * width, "keeping every dimension", "Set --dimensions."
        )
        vectors = (rows if isinstance(rows, np.ndarray) else rows.toarray()) - mean * (
            dimensions > 0
        )
    else:
        shape = width, min(width, dimensions + _OVERSAMPLING)
        basis_bytes = (
            (28 if job.rank == 0 else 12) * width * shape[1]
        )  # The master's is in doubles.
        job.require_memory(
            max(basis_bytes, 4 * width * shape[1] + 10 * rows.shape[0] * shape[1]),
            f"reducing {width:,} dimensions to {dimensions:,}",
            "Lower --dimensions, or prune the words with --max-words.",
        )
        basis = job.random("embedding").standard_normal(shape, np.float32)
        # Centred rows sum to zero, so the product with their transpose needs no mean.
        for _ in range(_POWER_ITERATIONS):
            basis = job.broadcast(_orthonormal(job.reduce(rows.T @ projected(basis))))
        vectors = projected(basis)
        gram = job.allreduce((vectors.T @ vectors).astype(np.float64))
        eigenvectors = job.broadcast(
            np.linalg.eigh(gram)[1][:, ::-1][:, :dimensions].astype(np.float32)
        )
        vectors = vectors @ eigenvectors
    # A row that equals the mean, as when all documents are the same, gets a fixed direction.
    vectors[np.einsum("ij,ij->i", vectors, vectors) < 1e-10] = np.arange(vectors.shape[1]) == 0
    return np.ascontiguousarray(unit_rows(vectors), np.float32)


def unit_rows(rows: Matrix) -> Matrix:
    """Scale the rows to unit length in place, and return them. A row of zeros is unchanged."""
    if not isinstance(rows, np.ndarray):
        lengths = np.sqrt(
            csr_array((rows.data**2, rows.indices, rows.indptr), rows.shape).sum(axis=1)
        )
        rows.data /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(rows.indptr))
    else:
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        rows /= np.where(lengths > 0, lengths, 1)[:, None]
    return rows


def _orthonormal(basis: np.ndarray | None) -> np.ndarray | None:
    """Make the columns orthonormal through their Gram matrix, which is far quicker than QR.

    Dependent columns become zero. Workers other than the master pass None, and get None.
    """
    if basis is None:
        return None
    precise = basis.astype(np.float64)
    eigenvalues, eigenvectors = np.linalg.eigh(precise.T @ precise)
    is_kept = eigenvalues > 1e-12 * max(eigenvalues[-1], 1e-6)
    return (precise @ (eigenvectors * is_kept / np.sqrt(np.where(is_kept, eigenvalues, 1)))).astype(
        np.float32
    )


def _document_frequencies(job: Job, counts: csr_array) -> tuple[int, np.ndarray]:
    """Count all workers' documents, and how many of them hold each word."""
    holding = np.zeros(counts.shape[1], np.int64)
    np.add.at(holding, counts.indices, 1)
    return job.allreduce((counts.shape[0], holding))


def _reference_frequencies(job: Job, corpus: Corpus, reference: Result) -> tuple[int, np.ndarray]:
    """Count the reference's documents, and how many hold each word of the corpus."""
    theirs = saved_corpus(job, reference)
    our_stem, their_stem = _stemmer_name(corpus), _stemmer_name(theirs)
    if our_stem and their_stem and our_stem != their_stem:
        raise UserError(
            f"--reference was made with --stem {their_stem}, but this run has "
            f"--stem {our_stem}, so their words would not match"
        )
    documents, holding = _document_frequencies(job, theirs.values)
    known = dict(zip(theirs.vocabulary, holding.tolist(), strict=True))
    return documents, np.array([known.get(word, 0) for word in corpus.vocabulary])


def _stemmer_name(corpus: Corpus) -> str | None:
    """Return the --stem that the corpus was made with, or None if it came as ready counts."""
    cleaning = corpus.pipeline()["pipeline"]
    return (cleaning["stem"] or "none") if isinstance(cleaning, dict) else None
