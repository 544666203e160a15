"""The model of a flight, which places new documents."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from harpist import Frame, Given, Result, UserError
from harpist.learn.doubts import doubt
from harpist.models import Description, DocumentModel

if TYPE_CHECKING:
    from harpist.algorithms.flocking.space.reduction import Matrix

__all__ = ["FlockModel"]


class FlockModel(DocumentModel):
    """The model of a result of `flock`, which is also its `result.model`.

    Args:
        result: A result of `flock`, as `harpist.load` gives it.

    Attributes:
        columns: The names of the columns that it needs, if a table of vectors was clustered.
        predicts: The name of the column that `harpist predict` writes.
    """

    predicts = "cluster"

    def __init__(self, result: Result) -> None:
        from harpist.algorithms.flocking.space.likeness import Likeness
        from harpist.algorithms.flocking.space.placing import Space
        from harpist.algorithms.flocking.tree import Tree

        Tree.saved_in(result)  # It refuses a result without a model.
        super().__init__(result)
        self._space, self._centres = Space.saved_in(result), result["centres"]
        self._likeness = Likeness.saved_in(result)
        self.columns = None if self.takes_texts else list(self.encoder.numbers.names)

    def apply(self, rows: object) -> Frame:
        """Find the clusters of new documents.

        Args:
            rows: Texts, a data frame with their column, or a SciPy matrix of counts. If vectors of
                your own were clustered, a matrix or a data frame of such vectors.

        Returns:
            `id`, `cluster` and `cosine`, which says from 0 to 1 how like the nearest cluster a
            document is. One that is empty or unlike every cluster is in cluster -1, with a
            `DataWarning`. A model of release 0.2.0 has no cosine.
        """
        from harpist.algorithms.flocking.tree import nearest_centres

        ids, given, unknown = self._read(rows)
        is_given = abs(given).sum(axis=1) > 0
        vectors = self._space.place(given)
        is_placed, columns = is_given & vectors.any(axis=1), {}
        if self._likeness:
            columns["cosine"] = self._likeness.cosines(given, unknown) * is_placed
            is_placed &= columns["cosine"] >= self._likeness.least
        what = "Documents that are empty, or unlike every cluster"
        doubt(what, np.count_nonzero(~is_placed), "They are in cluster -1.")
        clusters = np.where(is_placed, nearest_centres(vectors, self._centres)[0], -1)
        return Frame({"id": ids, "cluster": clusters} | columns)

    def predict(self, rows: object) -> np.ndarray:
        """Give only the clusters.

        Args:
            rows: As for `apply`.

        Returns:
            Each document's cluster.
        """
        return self.apply(rows)["cluster"]

    def example_calls(self) -> dict[str, dict[str, object]]:
        """Declare what `harpist serve` offers.

        Returns:
            Arguments that work, for each method.
        """
        row: object
        if self.columns is None:
            row = " ".join(self.result["clusters"]["terms"][0].split()[:5])
        else:
            ranges = self.encoder.numbers.ranges
            highs = (
                np.ones(len(self.columns))
                if ranges is None
                else np.fmax(ranges[1], self.encoder.means)
            )
            row = dict(zip(self.columns, highs.tolist(), strict=True))
        return {"apply": {"rows": [row]}, "predict": {"rows": [row]}, **self.example_search([row])}

    def describe(self) -> Description:
        """Tell the users of `harpist serve` what the model does.

        Returns:
            That, with each cluster's terms as the legend.
        """
        clusters = self.result["clusters"]
        return Description(
            f"Puts a document into one of {len(clusters):,} clusters, or into -1 if it is unlike "
            "them all.",
            scores=("nmi", "purity"),
            legend=Frame({n: clusters[n] for n in ("cluster", "terms") if n in clusters.columns}),
        )

    def queries(self, texts: object) -> Matrix:
        """Turn new documents into what `similar` compares.

        Args:
            texts: As the `rows` of `apply`.

        Returns:
            Their counts of words, or their directions from the mean vector.
        """
        from harpist.algorithms.flocking.space.placing import comparable

        if self.takes_texts and not self.result.options.get("embed"):
            return super().queries(texts)
        _, given, _ = self._read(texts)
        return comparable(given, self._space.scaling) * given.any(axis=1, keepdims=True)

    def _read(self, rows: object) -> tuple[np.ndarray, Matrix, np.ndarray | None]:
        """Give the rows' ids, and their unit vectors or else their counts and unknown tokens."""
        if not self.takes_texts:
            features = self.encoder.encode(rows)
            values = features.filled()
            values = values if isinstance(values, np.ndarray) else values.toarray()
            if len(gaps := np.flatnonzero(np.isnan(values).any(axis=0))):
                name = self.encoder.numbers.names[gaps[0]]
                raise UserError(
                    f"column {name!r} has a missing cell, and the model has no mean for it"
                )
            return features.per_row()["id"], _directions(values), None
        given = Given(rows, [self.text_column])
        ids = given.ids(self.result.options.get("id_column"))
        if self.result.options.get("embed"):
            return ids, _directions(self._sentence_model(given.documents(self.text_column))), None
        texts = given.matrix if given.is_sparse else given.documents(self.text_column)
        return ids, *self.corpus.counts_and_unknown(texts)

    @cached_property
    def _sentence_model(self) -> Callable[[list[str]], np.ndarray]:
        """The sentence-embedding model."""
        from harpist.algorithms.flocking.space.sentences import Encoder

        return Encoder.stored(self.result)


def _directions(values: np.ndarray) -> np.ndarray:
    """Scale vectors to unit length. One of zeros stays so."""
    from harpist.algorithms.flocking.space.placing import unit_float32

    directions, is_given = np.zeros(values.shape, np.float32), values.any(axis=1)
    directions[is_given] = unit_float32(values[is_given].astype(float, copy=False))
    return directions
