"""A trained model, sharded by word."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from harpist import Job, Result
from harpist.algorithms.lda.priors import Priors


@dataclass(frozen=True)
class Model:
    """This worker's rows of the word-topic counts, with what all workers share of the model."""

    word_topic: csr_array  # Counts, with a row for each of `words`.
    words: np.ndarray  # The ids of this worker's words, ascending.
    owners: np.ndarray  # For every word of the vocabulary, the worker that holds it.
    totals: np.ndarray  # Each topic's tokens in the whole corpus.
    priors: Priors

    @staticmethod
    def load(job: Job, result: Result) -> "Model":
        """Read this worker's words from a result of `lda`."""
        owners = np.arange(len(result["vocabulary"])) % job.size
        words = np.flatnonzero(owners == job.rank)
        counts = result.take("topic_word", words)
        totals = job.allreduce(counts.sum(axis=0, dtype=np.int64))
        return Model(counts, words, owners, totals, Priors(result["alpha"], result.metrics["beta"]))

    @property
    def scale(self) -> np.ndarray:
        """Each topic's 1 / (n_k + V beta), which turns a count plus beta into a probability."""
        return 1 / (self.totals + len(self.owners) * self.priors.beta)

    def rows(self, job: Job, words: np.ndarray) -> csr_array:
        """Fetch these words' counts from the workers that hold them. All must call it."""
        order = np.argsort(self.owners[words], kind="stable")
        ranks, starts = np.unique(self.owners[words[order]], return_index=True)
        wishes = dict(zip(ranks.tolist(), np.split(words[order], starts)[1:], strict=True))
        answers = {
            rank: self.word_topic[np.searchsorted(self.words, ids)]
            for rank, ids in job.exchange(wishes).items()
        }
        rows = vstack([self.word_topic[:0], *job.exchange(answers).values()], format="csr")
        return rows[np.argsort(order)] if len(ranks) > 1 else rows
