"""TF-IDF: counts of words as features."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from harpist.runtime.job.job import Job


def rarity_of(job: Job, counts: csr_array) -> np.ndarray:
    """Measure how rare each word is. All workers must call this together.

    Args:
        job: This worker's job.
        counts: This worker's documents x words.

    Returns:
        1 + log((N + 1) / (n + 1)) for each word, where n of all N documents hold it.
    """
    mine = counts.shape[0], np.bincount(counts.indices, minlength=counts.shape[1])
    return rarity_among(*job.allreduce(mine))


def rarity_among(documents: int, holding: np.ndarray) -> np.ndarray:
    """Give the rarity of words that so many of the documents hold."""
    return 1 + np.log((documents + 1) / (holding + 1))


def tf_idf(counts: csr_array, rarity: np.ndarray) -> csr_array:
    """Weigh each count by (1 + log count) times its word's rarity.

    Args:
        counts: Documents x words.
        rarity: What `rarity_of` gave.

    Returns:
        A new CSR array, whose rows have length 1 unless they are empty.
    """
    weights = counts.astype(np.float64)
    weights.data = (1 + np.log(weights.data)) * rarity[weights.indices]
    weights.data /= np.repeat(np.sqrt(weights.power(2).sum(axis=1)), np.diff(weights.indptr))
    return weights
