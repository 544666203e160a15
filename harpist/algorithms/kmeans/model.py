"""The model of `kmeans`."""

import numpy as np

from harpist import Corpus, Frame, Given, Model, Result
from harpist.learn.doubts import doubt
from harpist.models import Description
from harpist.text import tf_idf


class KMeansModel(Model):
    """The model of a result of `kmeans`, which is also its `result.model`.

    Args:
        result: A result of `kmeans`, as `harpist.load` gives it.

    Attributes:
        columns: The names of the columns, or the words, that it knows.
        predicts: The name of the column that `harpist predict` writes.
    """

    predicts = "cluster"

    def __init__(self, result: Result) -> None:
        result.require("kmeans", package="harpist")
        super().__init__(result)
        self.columns, self._scales = result["columns"]["column"].tolist(), result.get("scales")
        self._centres = (
            result["centres"] if self._scales is None else result["centres"] / self._scales
        )
        self._corpus = Corpus.pipeline_of(result) if self.takes_texts else None

    def apply(self, rows: object) -> Frame:
        """Find each row's nearest centre. A missing cell counts as its column's mean.

        Args:
            rows: A data frame, whose columns are matched by name, an array or a SciPy matrix. If
                texts were clustered, a list of texts or a data frame with their column.

        Returns:
            `id` and `cluster`, which is -1 for a text without a known word.
        """
        from harpist.algorithms.kmeans.nearest import finder

        if self._corpus is None:
            features = self.encoder.encode(rows)
            values = features.filled()
            if self._scales is not None:
                values = (
                    values / self._scales
                    if isinstance(values, np.ndarray)
                    else values.multiply(1 / self._scales).tocsr()
                )
            return features.per_row(cluster=finder(self._centres, values)(values)[0])
        column = self.result.options.get("text_column") or "text"
        given = Given(rows, [column])
        counts = self._corpus.counts_of(
            given.matrix if given.is_sparse else given.documents(column)
        )
        values, is_empty = tf_idf(counts, self.result["rarity"]), np.diff(counts.indptr) == 0
        doubt("Texts with no known word", is_empty.sum(), "They are in cluster -1.")
        clusters = np.where(is_empty, -1, finder(self._centres, values)(values)[0])
        return Frame({"id": given.ids(self.result.options.get("id_column")), "cluster": clusters})

    def predict(self, rows: object) -> np.ndarray:
        """Give only the clusters.

        Args:
            rows: As for `apply`.

        Returns:
            Each row's cluster.
        """
        return self.apply(rows)["cluster"]

    def describe(self) -> Description:
        """Tell the users of `harpist serve` what the model does.

        Returns:
            Its task, its inertia, and what each cluster holds.
        """
        clusters, what = self.result["clusters"], "text" if self.takes_texts else "row"
        names = [name for name in ("cluster", "terms", "description") if name in clusters.columns]
        return Description(
            f"Puts a {what} into the nearest of {len(clusters):,} clusters.",
            scores=("inertia",),
            legend=Frame({name: clusters[name] for name in names}),
        )

    def example_calls(self) -> dict[str, dict[str, object]]:
        """Declare what `harpist serve` offers.

        Returns:
            Arguments that work, for each method.
        """
        row = " ".join(self.columns[:5]) if self.takes_texts else self.encoder.example()
        return {"apply": {"rows": [row]}, "predict": {"rows": [row]}}
