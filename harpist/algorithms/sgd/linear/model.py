"""The model of `linear`."""

import numpy as np

from harpist import Given, Result, UserError


class LinearModel:
    """The model of a result of `linear`, which is also its `result.model`.

    Args:
        result: A result of `linear`, as `harpist.load` gives it.

    Attributes:
        classes: The classes in ascending order, or None if the model predicts numbers.
    """

    def __init__(self, result: Result) -> None:
        from harpist.algorithms.sgd.linear.schema import Schema

        result.require("linear", package="harpist")
        self._schema = schema = Schema.load(result)
        self._coefficients = result["coefficients"]["coefficient"].reshape(schema.outputs, -1).T
        self._numbers = [{text: n for n, text in enumerate(texts)} for texts in schema.categories]
        self.classes = schema.classes

    def predict(self, rows: object) -> np.ndarray:
        """Predict as `linear-predict` does.

        Args:
            rows: A data frame, whose columns are matched by name, or the features in the training
                table's order: an array, a SciPy matrix or a list.

        Returns:
            Each row's class or number. With several targets, an array of rows x targets.
        """
        margins = self._margins(rows)
        if self.classes is None:
            return margins if margins.shape[1] > 1 else margins[:, 0]
        margins = margins if margins.shape[1] > 1 else np.hstack([-margins, margins])
        return np.array(self.classes)[margins.argmax(axis=1)]

    def predict_proba(self, rows: object) -> np.ndarray:
        """Give the probability of every class. It needs the logistic loss.

        Args:
            rows: As for `predict`.

        Returns:
            An array of rows x `classes`.
        """
        if self._schema.loss != "logistic":
            raise UserError(f"a model of the {self._schema.loss} loss gives no probabilities")
        return np.exp(self._schema.log_probabilities(self._margins(rows)))

    def example_calls(self) -> dict[str, dict[str, object]]:
        """Declare what `harpist serve` offers.

        Returns:
            Arguments that work, for each method.
        """
        columns, means = self._schema.columns, self._schema.means.tolist()
        row: dict[str, object] = dict(zip(columns.numbers, means, strict=False))
        row |= {
            name: next(iter(known), "")
            for name, known in zip(columns.texts, self._numbers, strict=True)
        }
        row |= {columns.prose: "some text"} if columns.prose else {}
        rows: dict[str, object] = {"rows": [row if columns.all else means]}
        calls = {"predict": rows} | ({"classes": dict[str, object]()} if self.classes else {})
        return calls | ({"predict_proba": rows} if self._schema.loss == "logistic" else {})

    def _margins(self, rows: object) -> np.ndarray:
        """Return rows x outputs. A missing number is the mean, and an unknown text adds nothing."""
        schema, columns, means = self._schema, self._schema.columns, self._schema.means
        numbers = columns.numbers if columns.all else list(map(str, range(len(means))))
        features = set(columns.features)
        given = Given(rows, [name for name in columns.all if name in features] or numbers)
        values = given.numbers(numbers)
        if isinstance(values, np.ndarray):
            values = np.where(np.isnan(values), means, values)
        else:
            values.data = np.where(np.isnan(values.data), means[values.indices], values.data)
        first = 1 + len(means)
        margins = values @ self._coefficients[1:first] + self._coefficients[0]
        for name, known in zip(columns.texts, self._numbers, strict=True):
            places = np.array([known.get(text, -1) for text in given.texts(name)], int)
            margins[places >= 0] += self._coefficients[first + places[places >= 0]]
            first += len(known)
        if columns.prose:
            margins += schema.word_features(given.texts(columns.prose)) @ self._coefficients[first:]
        return margins
