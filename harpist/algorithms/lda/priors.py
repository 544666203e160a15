"""The joint likelihood, and the priors that raise it (Minka's fixed point)."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from harpist import Corpus, Job

_ROUNDS = 5
_LOWEST, _HIGHEST = 1e-6, 1e6


class Priors(NamedTuple):
    """The Dirichlet priors: alpha on a document's topics, and beta on a topic's words."""

    alpha: np.ndarray  # One for each topic.
    beta: float


class WarmUp(NamedTuple):
    """The heavier priors of the first sweeps, which hold a while and then fall to the real ones.

    Topics then form together, and do not freeze around whatever words they happened to get first.
    """

    sweeps: int
    alpha: float
    beta: float

    @staticmethod
    def of(job: Job, corpus: Corpus, topics: int, sweeps: int) -> "WarmUp":
        """Choose the heavier priors from the corpus's mean counts for this many topics."""
        documents, tokens = job.allreduce((len(corpus), int(corpus.lengths.sum())))
        in_document = tokens / topics / documents
        in_word = tokens / topics / len(corpus.vocabulary)
        return WarmUp(sweeps, in_document / 4, min(in_word / 3, in_word**0.5 / 4))

    def priors(self, real: Priors, sweep: int) -> Priors:
        """Return the priors to sample with in this sweep."""
        if sweep >= self.sweeps:
            return real
        left = 1 - (sweep / self.sweeps) ** 4
        alpha = real.alpha * np.maximum(1, self.alpha / real.alpha) ** left
        return Priors(alpha, real.beta * max(1, self.beta / real.beta) ** left)


class Tally(NamedTuple):
    """A summary of this worker's counts, which is all that the likelihood depends on.

    `in_documents` has three rows: a topic, a count above zero, and how many documents have that
    count of that topic.
    """

    in_documents: np.ndarray
    in_words: tuple[
        np.ndarray, np.ndarray
    ]  # Counts of a word in a topic, and how often each occurs.
    lengths: tuple[np.ndarray, np.ndarray]  # Documents' lengths, and how often each occurs.
    totals: np.ndarray  # The tokens of each topic, in the whole corpus.
    words: int  # The size of the vocabulary.


def log_likelihood(job: Job, tally: Tally, priors: Priors) -> float:
    """Compute log p(words, topics | alpha, beta), divided by the number of tokens."""
    (alpha, beta), (topics, counts, times) = priors, tally.in_documents
    (word_counts, word_times), (lengths, documents) = tally.in_words, tally.lengths
    mine = (
        times @ (gammaln(counts + alpha[topics]) - gammaln(alpha)[topics])
        - documents @ _increase(gammaln, lengths, alpha.sum())
        + word_times @ _increase(gammaln, word_counts, beta)
    )
    shared = _increase(gammaln, tally.totals, tally.words * beta).sum()
    return float((job.allreduce(mine) - shared) / tally.totals.sum())


def improved(job: Job, tally: Tally, priors: Priors) -> Priors:
    """Return priors of a higher likelihood, by a few rounds of Minka's fixed-point iteration."""
    (alpha, beta), (topics, counts, times) = priors, tally.in_documents
    (word_counts, word_times), (lengths, documents) = tally.in_words, tally.lengths
    for _ in range(_ROUNDS):
        increases = times * (digamma(counts + alpha[topics]) - digamma(alpha)[topics])
        by_length = documents @ _increase(digamma, lengths, alpha.sum())
        by_word = word_times @ _increase(digamma, word_counts, beta)
        sums = job.allreduce(
            np.append(np.bincount(topics, increases, len(alpha)), [by_length, by_word])
        )
        by_topic, (by_length, by_word) = np.split(sums, [len(alpha)])
        by_total = tally.words * _increase(digamma, tally.totals, tally.words * beta).sum()
        alpha = np.clip(alpha * by_topic / by_length, _LOWEST, _HIGHEST)
        beta = float(np.clip(beta * by_word / by_total, _LOWEST, _HIGHEST))
    return Priors(alpha, beta)


def _increase(function: np.ufunc, counts: np.ndarray, prior: float) -> np.ndarray:
    """Compute how much the function rises from the prior to each count plus the prior."""
    return function(counts + prior) - function(prior)
