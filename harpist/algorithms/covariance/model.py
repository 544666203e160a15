"""The model of `pca`."""

import numpy as np

from harpist import Frame, Model, Outputs, Result
from harpist.learn.encoder import Features
from harpist.models import Description, score_files


class PcaModel(Model):
    """The model of a result of `pca`, which is also its `result.model`.

    Args:
        result: A result of `pca`, as `harpist.load` gives it.

    Attributes:
        columns: The names of the columns that it needs.
    """

    def __init__(self, result: Result) -> None:
        result.require("pca", package="harpist")
        super().__init__(result)
        columns = result["columns"]
        self.columns, self._means = columns["column"].tolist(), columns["mean"]
        self._directions = (result["components"] / columns["scale"]).T
        self._names = [f"component_{n + 1}" for n in range(self._directions.shape[1])]

    def apply(self, rows: object) -> Frame:
        """Project rows onto the components. A missing cell counts as its column's mean.

        Args:
            rows: A data frame, whose columns are matched by name, or an array or a SciPy matrix.

        Returns:
            `id`, `component_1`, `component_2` and so on.
        """
        features = self.encoder.encode(rows)
        return features.per_row(**dict(zip(self._names, self._scores(features).T, strict=True)))

    def transform(self, rows: object) -> np.ndarray:
        """Give only the scores.

        Args:
            rows: As for `apply`.

        Returns:
            An array of rows x components.
        """
        return self._scores(self.encoder.encode(rows))

    def files(self, answers: Frame) -> Outputs:
        """Say what `harpist predict` writes.

        Args:
            answers: What `apply` gave for this worker's rows.

        Returns:
            That table as `predictions`, and its two parts as `scores` and `ids`.
        """
        return {"predictions": answers, **score_files(answers, self._names)}

    def describe(self) -> Description:
        """Tell the users of `harpist serve` what the model does.

        Returns:
            Its task, the variance that it holds, and its components.
        """
        columns, count = len(self.columns), len(self._names)
        return Description(
            f"Projects rows of {columns:,} columns onto {count:,} principal components.",
            scores=("explained",),
            legend=Frame({"component": self._names}),
        )

    def example_calls(self) -> dict[str, dict[str, object]]:
        """Declare what `harpist serve` offers.

        Returns:
            Arguments that work, for each method.
        """
        return {name: {"rows": [self.encoder.example()]} for name in ("apply", "transform")}

    def _scores(self, features: Features) -> np.ndarray:
        """Centre the rows and project them. Sparse ones are centred only in effect."""
        if isinstance(values := features.filled(), np.ndarray):
            return (values - self._means) @ self._directions
        return values @ self._directions - self._means @ self._directions
