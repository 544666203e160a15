"""The model of a flight, which places new documents."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from harpist import Corpus, Given, Result, UserError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = ["FlockModel"]


class FlockModel:
    """The model of a result of `flock`, which is also its `result.model`.

    Args:
        result: A result of `flock`, as `harpist.load` gives it.

    Attributes:
        columns: The names of the columns that it needs, if a table of vectors was clustered.
        predicts: The name of the column that `harpist predict` writes.
    """

    predicts = "cluster"

    def __init__(self, result: Result) -> None:
        from harpist.algorithms.flocking.space.placing import Space
        from harpist.algorithms.flocking.tree import Tree

        Tree.saved_in(result)  # It refuses a result without a model.
        self._result = result
        self._space, self._centres = Space.saved_in(result), result["centres"]
        self.columns: list[str] | None = result.get("columns")

    def predict(self, rows: Iterable[str] | ArrayLike) -> np.ndarray:
        """Find the clusters of new documents.

        Args:
            rows: Texts, a data frame with their column, or a SciPy matrix of counts. If vectors of
                your own were clustered, a matrix or a data frame of such vectors.

        Returns:
            Each one's cluster, or -1 if it is empty or like no document that the model knows.
        """
        from harpist.algorithms.flocking.tree import nearest_centres

        vectors = self._place(rows)
        return np.where(vectors.any(axis=1), nearest_centres(vectors, self._centres)[0], -1)

    def example_calls(self) -> dict[str, dict[str, object]]:
        """Declare what `harpist serve` offers.

        Returns:
            Arguments that work, for each method.
        """
        if isinstance(self._space.anchors, np.ndarray) and not self._result.options.get("embed"):
            return {"predict": {"rows": [[1.0] * len(self._space.scaling)]}}
        words = self._corpus.spellings or self._corpus.vocabulary
        return {"predict": {"rows": [" ".join(words[:5])]}}

    def _place(self, rows: Iterable[str] | ArrayLike) -> np.ndarray:
        """Give each text or row its vector, or zeros."""
        from harpist.algorithms.flocking.space.placing import unit_float32

        space, column = self._space, self._result.options.get("text_column") or "text"
        if not isinstance(space.anchors, np.ndarray):
            return space.place(self._corpus.counts_of(rows, column))
        if self._result.options.get("embed"):
            rows = self._encoder(Given(rows, [column]).documents(column))
        names = self.columns or [f"column_{n + 1}" for n in range(len(space.scaling))]
        given = Given(rows, names).numbers(names)
        if not isinstance(given, np.ndarray) or np.isnan(given).any():
            raise UserError(f"the model takes rows of {len(names):,} numbers, none of them missing")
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

        return Encoder.stored(self._result)
