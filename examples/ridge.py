"""A small supervised learner: ridge regression on a table with numbers, categories and dates.

harpist run examples/ridge.py:ridge sample:labelled --target bill -o ridge
harpist predict ridge sample:labelled --plugin examples/ridge.py:ridge --digits 2
harpist serve ridge --plugin examples/ridge.py:ridge
"""

from typing import Annotated

import numpy as np

from harpist import Examples, Frame, Job, Model, Outputs, Range, UserError, plugin


def design(features):
    """Every feature, and a column of ones for the intercept."""
    return np.column_stack([features.matrix().toarray(), np.ones(len(features))])


class Ridge(Model):
    """`predict` and `serve` both call `apply`. Its keyword-only parameters become their options."""

    def apply(self, rows: object, *, digits: int | None = None) -> Frame:
        """Predict a number for each row."""
        features = self.encoder.encode(rows)
        guesses = design(features) @ self.result["weights"]
        return features.per_row(prediction=guesses if digits is None else guesses.round(digits))


@plugin(model=Ridge)
def ridge(
    job: Job,
    examples: Examples,
    *,
    penalty: Annotated[float, "on the squared weights", Range(above=0)] = 1.0,
) -> Outputs:
    """Learn to predict a number from a table's other columns."""
    if examples.classes is not None:
        raise UserError("the target must be a number, and not a class")
    rows = design(examples.features)
    weighted = rows.T * examples.weights
    products, sums = job.allreduce((weighted @ rows, weighted @ examples.targets))
    penalties = np.append(np.full(len(sums) - 1, penalty), 0)  # None on the intercept.
    weights = np.linalg.solve(products + np.diag(penalties), sums)
    errors = rows @ weights - examples.targets
    squares, count = job.allreduce((errors @ errors, len(examples)))
    return {
        "weights": weights,
        "errors": examples.per_row(error=errors),
        "rmse": (squares / count) ** 0.5,
        **examples.files(),
    }
