"""How like the clusters a document is, and below what it belongs to none.

Its short vector cannot tell: that is a mean of anchors' vectors, so one shared word puts any text
in the midst of a cluster. So the document's own words, or its own vector, are compared.
A vector is not centred for this, as what all documents share is just what a strange one lacks.
"""

import operator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from harpist import Job, Result
from harpist.algorithms.flocking.space.reduction import Matrix, summed, unit_rows
from harpist.algorithms.flocking.space.weights import weighted

# The least cosine is one that at most this share of new documents like the old ones fall short of,
# and at most this part of the median, so that a collection without strays loses no document.
_DOUBTED_SHARE, _PART_FOR_WORDS, _PART_FOR_VECTORS = 0.02, 0.25, 0.5
_BATCH = 2048


@dataclass(frozen=True)
class Likeness:
    """The clusters of the best cut, whichever cut was asked for, so that all doubt alike."""

    means: Matrix  # Each cluster's direction, among weighted words or given vectors.
    rarity: np.ndarray | None  # Of each word, unless vectors were clustered.
    unknown_rarity: float  # Of a word outside the vocabulary; 0 if training could not count those.
    least: float

    @staticmethod
    def of(
        job: Job,
        anchors: Matrix,
        unknown: np.ndarray | None,
        rarity: np.ndarray | None,
        members: np.ndarray,
        count: int,
    ) -> "Likeness":
        """Learn from this worker's anchors, as counts or unit vectors, and their clusters."""
        rows = anchors if rarity is None else weighted(anchors, rarity)
        sums = job.allreduce(summed(rows, members, count), operator.add)
        lengths = np.sqrt((sums * sums).sum(axis=1, dtype=np.float64))
        rarest = 0.0 if unknown is None or rarity is None else float(rarity.max())
        draft = Likeness(unit_rows(sums), rarity, rarest, 0.0)

        # An anchor stands for a new document once it is taken out of its own cluster's sum.
        cosines, own = draft._with_each(rows), (np.arange(len(members)), members)
        products = cosines[own] * lengths[members]
        rest = lengths[members] ** 2 - 2 * products + 1
        cosines[own] = (products - 1) / np.sqrt(np.maximum(rest, 0.01))
        found = cosines.max(axis=1).clip(0, 1) * draft._known_shares(anchors, unknown)
        found = job.allreduce(found, "concat")
        low, median = np.quantile(found, [_DOUBTED_SHARE, 0.5])
        trust = min(1, len(found) * _DOUBTED_SHARE)  # A few cannot show how low that share lies.
        part = _PART_FOR_VECTORS if rarity is None else _PART_FOR_WORDS
        return replace(draft, least=round(float(trust * min(low, part * median)), 4))

    @staticmethod
    def saved_in(result: Result) -> "Likeness | None":
        """Load what `files` gave, if the result has it."""
        if "cluster_means" not in result:
            return None
        means, least = result["cluster_means"], result.metrics["least_cosine"]
        if isinstance(means, np.ndarray):
            return Likeness(means, None, 0.0, least)
        rarity = result["word_rarity"]
        return Likeness(csr_array(means), rarity[:-1], float(rarity[-1]), least)

    def files(self) -> dict[str, object]:
        """Give what a result must hold beside its `Space`."""
        files: dict[str, object] = {"cluster_means": self.means, "least_cosine": self.least}
        if self.rarity is not None:
            files["word_rarity"] = np.append(self.rarity, np.float32(self.unknown_rarity))
        return files

    def cosines(self, given: Matrix, unknown: np.ndarray | None) -> np.ndarray:
        """Find each row's cosine with the nearest cluster, times the share of it that is known."""
        found = np.empty(given.shape[0])
        for batch in (slice(first, first + _BATCH) for first in range(0, len(found), _BATCH)):
            rows = given[batch]
            shares = self._known_shares(rows, None if unknown is None else unknown[batch])
            rows = rows if self.rarity is None else weighted(rows, self.rarity)
            found[batch] = self._with_each(rows).max(axis=1) * shares
        return found.clip(0, 1).round(6)

    def _with_each(self, rows: Matrix) -> np.ndarray:
        """The cosines of unit rows with every cluster."""
        products = rows @ self._columns
        return products if isinstance(products, np.ndarray) else products.toarray()

    @cached_property
    def _columns(self) -> Matrix:
        """A column for each cluster, in doubles, so that a row's batch changes no digit shown."""
        columns = self.means.T.astype(np.float64)
        return columns if isinstance(columns, np.ndarray) else columns.tocsr()

    def _known_shares(self, counts: csr_array, unknown: np.ndarray | None) -> np.ndarray | float:
        """The share of each text's squared weights that its known words have."""
        if unknown is None or self.rarity is None:
            return 1.0
        squares = np.square(np.log1p(counts.data) * self.rarity[counts.indices])
        known = csr_array((squares, counts.indices, counts.indptr), counts.shape).sum(axis=1)
        return known / np.maximum(known + unknown * (np.log(2) * self.unknown_rarity) ** 2, 1e-30)
