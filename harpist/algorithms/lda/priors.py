"""The joint likelihood, and the priors that raise it (Minka's fixed point)."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from harpist import Corpus, Job

_ROUNDS = 5
_LOWEST, _HIGHEST = 1e-6, 1e6


class Priors(NamedTuple):
    alpha: np.ndarray  # A topic each.
    beta: float


class WarmUp(NamedTuple):
    """The first sweeps use heavier priors, which hold for a while and then fall to the real ones.

    Topics then form together, and do not freeze around whatever words they happened to get first.
    """

    sweeps: int
    alpha: float
    beta: float

    @staticmethod
    def of(job: Job, corpus: Corpus, topics: int, sweeps: int) -> "WarmUp":
        documents, tokens = job.allreduce((len(corpus), int(corpus.lengths.sum())))
        in_document = tokens / topics / documents
        in_word = tokens / topics / len(corpus.vocabulary)
        return WarmUp(sweeps, in_document / 4, min(in_word / 3, in_word**0.5 / 4))

    def priors(self, real: Priors, sweep: int) -> Priors:
        if sweep >= self.sweeps:
            return real
        left = 1 - (sweep / self.sweeps) ** 4
        alpha = real.alpha * np.maximum(1, self.alpha / real.alpha) ** left
        return Priors(alpha, real.beta * max(1, self.beta / real.beta) ** left)


class Tally(NamedTuple):
    """This worker's counts above zero, as three rows: topic, count, and how often they occur."""

    in_documents: np.ndarray
    in_words: np.ndarray
    lengths: np.ndarray  # Of this worker's documents.
    totals: np.ndarray  # Of each topic, in the whole corpus.
    words: int


def log_likelihood(job: Job, tally: Tally, priors: Priors) -> float:
    """log p(words, topics | alpha, beta), divided by the number of tokens."""
    (alpha, beta), (topics, counts, times) = priors, tally.in_documents
    _, word_counts, word_times = tally.in_words
    lengths, documents = np.unique(tally.lengths, return_counts=True)
    mine = (
        times @ (gammaln(counts + alpha[topics]) - gammaln(alpha)[topics])
        - documents @ _gain(gammaln, lengths, alpha.sum())
        + word_times @ _gain(gammaln, word_counts, beta)
    )
    shared = _gain(gammaln, tally.totals, tally.words * beta).sum()
    return float((job.allreduce(mine) - shared) / tally.totals.sum())


def improved(job: Job, tally: Tally, priors: Priors) -> Priors:
    (alpha, beta), (topics, counts, times) = priors, tally.in_documents
    _, word_counts, word_times = tally.in_words
    lengths, documents = np.unique(tally.lengths, return_counts=True)
    for _ in range(_ROUNDS):
        gains = times * (digamma(counts + alpha[topics]) - digamma(alpha)[topics])
        by_length = documents @ _gain(digamma, lengths, alpha.sum())
        by_word = word_times @ _gain(digamma, word_counts, beta)
        sums = job.allreduce(
            np.append(np.bincount(topics, gains, len(alpha)), [by_length, by_word])
        )
        by_total = tally.words * _gain(digamma, tally.totals, tally.words * beta).sum()
        alpha = np.clip(alpha * sums[:-2] / sums[-2], _LOWEST, _HIGHEST)
        beta = float(np.clip(beta * sums[-1] / by_total, _LOWEST, _HIGHEST))
    return Priors(alpha, beta)


def _gain(function: np.ufunc, counts: np.ndarray, prior: float) -> np.ndarray:
    return function(counts + prior) - function(prior)
