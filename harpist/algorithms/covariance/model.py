"""The model of `pca`."""

import numpy as np

from harpist import Given, Result


class PcaModel:
    """The model of a result of `pca`, which is also its `result.model`.

    Args:
        result: A result of `pca`, as `harpist.load` gives it.

    Attributes:
        columns: The names of the columns that it needs.
    """

    def __init__(self, result: Result) -> None:
        result.require("pca", package="harpist")
        columns = result["columns"]
        self.columns, self._means = columns["column"].tolist(), columns["mean"]
        self._directions = (result["components"] / columns["scale"]).T

    def transform(self, rows: object) -> np.ndarray:
        """Project rows onto the components. A missing cell counts as its column's mean.

        Args:
            rows: A data frame, whose columns are matched by name, or an array or a SciPy matrix.

        Returns:
            An array of rows x components.
        """
        values = Given(rows, self.columns).numbers(self.columns)
        if isinstance(values, np.ndarray):
            return np.nan_to_num(values - self._means) @ self._directions
        values.data = np.where(np.isnan(values.data), self._means[values.indices], values.data)
        return values @ self._directions - self._means @ self._directions

    def example_calls(self) -> dict[str, dict[str, object]]:
        """Declare what `harpist serve` offers.

        Returns:
            Arguments that work, for each method.
        """
        return {"transform": {"rows": [dict(zip(self.columns, self._means.tolist(), strict=True))]}}
