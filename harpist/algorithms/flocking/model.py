"""The model of a flight, which places new documents."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from harpist import Corpus, Result, UserError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = ["FlockModel"]


class FlockModel:
    """The model of a result of `flock`, which is also its `result.model`.

    Args:
        result: A result of `flock`, as `harpist.load` gives it.
    """

    def __init__(self, result: Result) -> None:
        from harpist.algorithms.flocking.space.placing import Space
        from harpist.algorithms.flocking.tree import Tree

        Tree.saved_in(result)  # It refuses a result without a model.
        self._result = result
        self._space, self._centres = Space.saved_in(result), result["centres"]

    def predict(self, rows: Iterable[str] | ArrayLike) -> np.ndarray:
        """Find the clusters of new documents.

        Args:
            rows: Texts or, if vectors of your own were clustered, a matrix of such vectors.

        Returns:
            Each one's cluster, or -1 if it is empty or like no document that the model knows.
        """
        from harpist.algorithms.flocking.tree import nearest_centres

        vectors = self._place([rows] if isinstance(rows, str) else rows)
        return np.where(vectors.any(axis=1), nearest_centres(vectors, self._centres)[0], -1)

    def _place(self, rows: Iterable[str] | ArrayLike) -> np.ndarray:
        """Give each text or row its vector, or zeros."""
        from harpist.algorithms.flocking.space.placing import unit_float32

        space = self._space
        if not isinstance(space.anchors, np.ndarray):
            return space.place(self._corpus.counts_of(_texts(rows)))
        if self._result.options.get("embed"):
            rows = self._encoder(_texts(rows))
        given = _matrix(rows, len(space.scaling))
        vectors = np.zeros((len(given), self._centres.shape[1]), np.float32)
        vectors[given.any(axis=1)] = space.place(unit_float32(given[given.any(axis=1)]))
        return vectors

    @cached_property
    def _corpus(self) -> Corpus:
        """The vocabulary and the cleaning rules."""
        return Corpus.pipeline_of(self._result)

    @cached_property
    def _encoder(self) -> Callable[[list[str]], np.ndarray]:
        """The sentence-embedding model."""
        from harpist.algorithms.flocking.space.sentences import Encoder

        return Encoder(self._result.options["embed"])


def _texts(rows: Iterable[str] | ArrayLike) -> list[str]:
    """Check that the rows are texts."""
    texts = list(rows)  # type: ignore[arg-type]
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise UserError(f"the model takes texts, but row {number} is {type(text).__name__}")
    return texts  # type: ignore[return-value]


def _matrix(rows: Iterable[str] | ArrayLike, width: int) -> np.ndarray:
    """Check that the rows are vectors of this width."""
    problem = UserError(f"the model takes rows of {width:,} numbers, none of them missing")
    try:
        given = np.array(rows, np.float64, ndmin=2)
    except (TypeError, ValueError):
        raise problem from None
    if given.shape[1:] != (width,) or not np.isfinite(given).all():
        raise problem
    return given
