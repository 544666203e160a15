"""How well each topic's top words go together, by the documents that they share."""

from typing import NamedTuple

import numpy as np

from harpist import Corpus, Job
from harpist.algorithms.lda.model import Model
from harpist.kernels.threads import ThreadPool
from harpist.learn.nearest import largest_in_columns

TOP_WORDS = 10
_EPSILON = 1e-12  # Added to a pair's probability, as in Röder, Both and Hinneburg (2015).
_PATIENCE, _LEAST_GAIN = 5, 0.002  # Coherence has levelled off if so many checks gain less.
_DOCUMENTS_AT_ONCE = 4096


class Coherence(NamedTuple):
    """Each topic's UMass and NPMI coherence, or NaN if it has fewer than two words."""

    umass: np.ndarray
    npmi: np.ndarray


@np.errstate(all="ignore")
def measure(job: Job, corpus: Corpus, model: Model) -> Coherence:
    """Score each topic by how often its top words share a document of the corpus."""
    words = largest_in_columns(job, model.word_topic, model.words, TOP_WORDS).ids
    together, documents = job.allreduce((_co_occurrences(job, corpus, words), len(corpus)))
    later, earlier = np.tril_indices(TOP_WORDS, -1)
    alone = together.diagonal(axis1=1, axis2=2) / documents
    joint = together[:, later, earlier] / documents + _EPSILON
    umass = np.log(joint / alone[:, earlier])
    npmi = np.log(joint / (alone[:, earlier] * alone[:, later])) / -np.log(joint)
    npmi[joint > 1] = 1  # Both words are in every document.
    is_pair = words[:, later] >= 0
    return Coherence(
        *(np.where(is_pair, s, 0).sum(axis=1) / is_pair.sum(axis=1) for s in (umass, npmi))
    )


def mean(scores: np.ndarray) -> float:
    """Average the scores that are not NaN, or return NaN if there are none."""
    return float(np.nanmean(scores)) if np.isfinite(scores).any() else np.nan


def has_levelled_off(scores: list[float]) -> bool:
    """Tell whether the last few scores have barely improved on the best before them."""
    recent, before = scores[-_PATIENCE:], scores[:-_PATIENCE]
    return bool(before) and max(recent) < max(before) + _LEAST_GAIN


def _co_occurrences(job: Job, corpus: Corpus, words: np.ndarray) -> np.ndarray:
    """Count at [k, i, j], for j <= i, the documents with both words[k, i] and words[k, j]."""
    distinct, places = np.unique(words, return_inverse=True)
    row_of = np.full(len(corpus.vocabulary) + 1, -1)
    row_of[distinct] = np.arange(len(distinct))

    def count(first: int) -> np.ndarray:
        together = np.zeros((*words.shape, TOP_WORDS), np.int64)
        counts = corpus.values[first : first + _DOCUMENTS_AT_ONCE]
        rows = row_of[counts.indices]
        documents = np.repeat(np.arange(counts.shape[0], dtype=np.uint64), np.diff(counts.indptr))
        rows, documents = rows[rows >= 0], documents[rows >= 0]
        # A bit for each document.
        holders = np.zeros((len(distinct), -(-counts.shape[0] // 64)), np.uint64)
        np.bitwise_or.at(holders, (rows, documents >> 6), np.uint64(1) << (documents & 63))
        for i in range(TOP_WORDS):
            shared = holders[places[:, i : i + 1]] & holders[places[:, : i + 1]]
            together[:, i, : i + 1] += np.bitwise_count(shared).sum(axis=2, dtype=np.int64)
        return together

    parts = ThreadPool(job.threads).stream(count, range(0, len(corpus) or 1, _DOCUMENTS_AT_ONCE))
    return sum(parts, np.zeros((), np.int64))
