"""The model of a flight, which places new documents."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from harpist import Corpus, Frame, Given, Model, Result, UserError
from harpist.learn.doubts import doubt

__all__ = ["FlockModel"]


class FlockModel(Model):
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
        super().__init__(result)
        self._space, self._centres = Space.saved_in(result), result["centres"]
        self.columns = None if self.takes_texts else list(self.encoder.numbers.names)

    def apply(self, rows: object) -> Frame:
        """Find the clusters of new documents.

        Args:
            rows: Texts, a data frame with their column, or a SciPy matrix of counts. If vectors of
                your own were clustered, a matrix or a data frame of such vectors.

        Returns:
            `id` and `cluster`, which is -1 for a document that is empty, or like none that the
            model knows.
        """
        from harpist.algorithms.flocking.tree import nearest_centres

        ids, vectors = self._of_texts(rows) if self.takes_texts else self._of_table(rows)
        is_placed = vectors.any(axis=1)
        what = "Documents that are empty, or like none in training"
        doubt(what, np.count_nonzero(~is_placed), "They are in cluster -1.")
        clusters = np.where(is_placed, nearest_centres(vectors, self._centres)[0], -1)
        return Frame({"id": ids, "cluster": clusters})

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
            row = " ".join((self._corpus.spellings or self._corpus.vocabulary)[:5])
        else:
            ranges = self.encoder.numbers.ranges
            highs = (
                np.ones(len(self.columns))
                if ranges is None
                else np.fmax(ranges[1], self.encoder.means)
            )
            row = dict(zip(self.columns, highs.tolist(), strict=True))
        return {"apply": {"rows": [row]}, "predict": {"rows": [row]}}

    def _of_texts(self, rows: object) -> tuple[np.ndarray, np.ndarray]:
        """Give each text its id, and its vector or zeros."""
        options = self.result.options
        given = Given(rows, [column := options.get("text_column") or "text"])
        if options.get("embed"):
            vectors = self._placed(self._sentence_model(given.documents(column)))
        else:
            texts = given.matrix if given.is_sparse else given.documents(column)
            vectors = self._space.place(self._corpus.counts_of(texts))
        return given.ids(options.get("id_column")), vectors

    def _of_table(self, rows: object) -> tuple[np.ndarray, np.ndarray]:
        """Give each row its id, and its vector or zeros."""
        features = self.encoder.encode(rows)
        values = features.filled()
        values = values if isinstance(values, np.ndarray) else values.toarray()
        if len(gaps := np.flatnonzero(np.isnan(values).any(axis=0))):
            name = self.encoder.numbers.names[gaps[0]]
            raise UserError(f"column {name!r} has a missing cell, and the model has no mean for it")
        return features.per_row()["id"], self._placed(values)

    def _placed(self, values: np.ndarray) -> np.ndarray:
        """Place vectors among the anchors. One of zeros stays so."""
        from harpist.algorithms.flocking.space.placing import unit_float32

        vectors, is_given = (
            np.zeros((len(values), self._centres.shape[1]), "f4"),
            values.any(axis=1),
        )
        vectors[is_given] = self._space.place(
            unit_float32(values[is_given].astype(float, copy=False))
        )
        return vectors

    @cached_property
    def _corpus(self) -> Corpus:
        """The vocabulary and the cleaning rules."""
        return Corpus.pipeline_of(self.result)

    @cached_property
    def _sentence_model(self) -> Callable[[list[str]], np.ndarray]:
        """The sentence-embedding model."""
        from harpist.algorithms.flocking.space.sentences import Encoder

        return Encoder.stored(self.result)
