"""The model of `kmeans`."""

import numpy as np

from harpist import Corpus, Given, Result
from harpist.text import tf_idf


class KMeansModel:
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
        self._result, self._centres = result, result["centres"]
        self.columns, self._means = result["columns"]["column"].tolist(), result["columns"]["mean"]
        self._corpus = Corpus.pipeline_of(result) if "rarity" in result else None

    def predict(self, rows: object) -> np.ndarray:
        """Find each row's nearest centre. A missing cell counts as its column's mean.

        Args:
            rows: A data frame, whose columns are matched by name, an array or a SciPy matrix. If
                texts were clustered, a list of texts or a data frame with their column.

        Returns:
            Each row's cluster, or -1 for a text without a known word.
        """
        from harpist.algorithms.kmeans.nearest import finder

        if self._corpus is not None:
            counts = self._corpus.counts_of(rows, self._result.options.get("text_column"))
            values = tf_idf(counts, self._result["rarity"])
            return np.where(np.diff(counts.indptr), finder(self._centres, values)(values)[0], -1)
        values = Given(rows, self.columns).numbers(self.columns)
        if isinstance(values, np.ndarray):
            values = np.where(np.isnan(values), self._means, values)
        else:
            values.data = np.where(np.isnan(values.data), self._means[values.indices], values.data)
        return finder(self._centres, values)(values)[0]

    def example_calls(self) -> dict[str, dict[str, object]]:
        """Declare what `harpist serve` offers.

        Returns:
            Arguments that work, for each method.
        """
        if self._corpus is not None:
            return {"predict": {"rows": [" ".join(self.columns[:5])]}}
        return {"predict": {"rows": [dict(zip(self.columns, self._means.tolist(), strict=True))]}}
