"""How much each word counts."""

import numpy as np
from scipy.sparse import csr_array

from harpist import Corpus, Job, Result, UserError
from harpist.algorithms.flocking.space.reduction import unit_rows
from harpist.text import saved_corpus

_LEAST_RARITY = 1e-3  # So that a document of words that all others have is not empty.
_LEAST_COHERENCE, _FEW_DOCUMENTS = 0.01, 2


def rarities(job: Job, corpus: Corpus, reference: Result | None) -> np.ndarray:
    """Give each word log((N + 1) / (n + 1)), where n of N documents hold it.

    Those are the reference's documents if there is one, or else the corpus's own.
    """
    documents, holding = (
        _document_frequencies(job, corpus.values)
        if reference is None
        else _reference_frequencies(job, corpus, reference)
    )
    return np.log((documents + 1) / (holding + 1)).clip(_LEAST_RARITY).astype(np.float32)


def weighted(counts: csr_array, weights: np.ndarray) -> csr_array:
    """Multiply each log(1 + count) by its word's weight, and scale the rows to unit length."""
    values = np.log1p(counts.data, dtype=np.float32)
    values *= weights[counts.indices]
    return unit_rows(csr_array((values, counts.indices, counts.indptr), counts.shape))


def by_coherence(rarity: np.ndarray, counts: csr_array, vectors: np.ndarray) -> np.ndarray:
    """Weigh the words anew, by how alike the `vectors` of the documents that hold them are.

    "Problem" may be as rare as "Oracle", but only one of them tells what a text is about.
    """
    holds = csr_array(
        (np.ones(counts.nnz, np.float32), counts.indices, counts.indptr), counts.shape
    )
    holding, sums = holds.sum(axis=0), holds.T @ vectors
    pairs = np.maximum(holding * (holding - 1), 1)
    coherence = ((np.einsum("ij,ij->i", sums, sums) - holding) / pairs).clip(_LEAST_COHERENCE, 1)
    trust = np.maximum(holding, 1) / (holding + _FEW_DOCUMENTS)
    return (np.sqrt(rarity * coherence) * trust).astype(np.float32)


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
