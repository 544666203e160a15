"""Gives any document its vector, from those of the anchors that are nearest to it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from harpist import Result
from harpist.algorithms.flocking.space.reduction import Matrix, unit_rows
from harpist.algorithms.flocking.space.weights import weighted
from harpist.learn.nearest import Index

_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS, _ANCHORS_EACH = 3, 30, 25


def neighbour_count(anchors: int) -> int:
    """How many of the others a document is linked to, among so many anchors."""
    return min(max(anchors // _ANCHORS_EACH, _FEWEST_NEIGHBOURS), _MOST_NEIGHBOURS, anchors // 3)


def comparable(given: Matrix, scaling: np.ndarray) -> Matrix:
    """Make unit rows: of counts by their words' weights, or of unit vectors less their mean."""
    if not isinstance(given, np.ndarray):
        return weighted(given, scaling)
    rows = given - scaling
    # A row that equals the mean, as when all are the same, gets a fixed direction.
    rows[np.einsum("ij,ij->i", rows, rows) < 1e-10] = np.arange(rows.shape[1]) == 0
    return unit_rows(rows)


def unit_float32(rows: np.ndarray) -> np.ndarray:
    """Scale rows of any magnitude but zero to float32 unit vectors. This overwrites the input."""
    rows /= np.maximum(rows.max(axis=1), -rows.min(axis=1))[:, None]
    return unit_rows(rows.astype(np.float32))


@dataclass(frozen=True)
class Space:
    """The anchors, which are a sample of the distinct documents, and their short vectors."""

    scaling: np.ndarray  # What `comparable` takes.
    anchors: Matrix  # What `comparable` gave.
    anchor_vectors: np.ndarray

    @staticmethod
    def saved_in(result: Result) -> "Space":
        """Load what `files` gave."""
        anchors = result["anchors"]
        anchors = anchors if isinstance(anchors, np.ndarray) else csr_array(anchors)
        return Space(result["scaling"], anchors, result["anchor_vectors"])

    def files(self) -> dict[str, object]:
        """Give what a result must hold to place new documents."""
        return {name: getattr(self, name) for name in ("scaling", "anchors", "anchor_vectors")}

    def place(self, given: Matrix) -> np.ndarray:
        """Average the vectors of each row's nearest anchors. A row that is like none gets zeros."""
        count = neighbour_count(len(self.anchor_vectors)) + 1
        links = self._index.nearest(comparable(given, self.scaling), count)
        return unit_rows(links @ self.anchor_vectors)

    @cached_property
    def _index(self) -> Index:
        """The anchors, ready to be searched."""
        return Index(self.anchors)
