"""A trained model, sharded by word."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import vstack

from harpist import Job, Result
from harpist.algorithms.lda.priors import Priors


@dataclass(frozen=True)
class Model:
    word_topic: Any  # A CSR array of counts, with a row for each of `words`.
    words: np.ndarray  # This worker's, ascending.
    owners: np.ndarray  # The worker of every word.
    totals: np.ndarray
    priors: Priors

    @staticmethod
    def load(job: Job, result: Result) -> "Model":
        owners = np.arange(len(result["vocabulary"])) % job.size
        words = np.flatnonzero(owners == job.rank)
        counts = result.take("topic_word", words)
        totals = job.allreduce(counts.sum(axis=0, dtype=np.int64))
        return Model(counts, words, owners, totals, Priors(result["alpha"], result.metrics["beta"]))

    @property
    def scale(self) -> np.ndarray:
        """A word's probability in a topic is its count plus beta, times this."""
        return 1 / (self.totals + len(self.owners) * self.priors.beta)

    def rows(self, job: Job, words: np.ndarray) -> Any:
        """The counts of these words, from whoever holds them."""
        wishes = {rank: np.flatnonzero(self.owners[words] == rank) for rank in range(job.size)}
        asked = job.exchange({rank: words[places] for rank, places in wishes.items()})
        answers = {
            rank: self.word_topic[np.searchsorted(self.words, ids)] for rank, ids in asked.items()
        }
        rows = vstack(list(job.exchange(answers).values()), format="csr")
        return rows[np.argsort(np.concatenate(list(wishes.values())))]
