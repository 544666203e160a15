"""What the models share that predict a column, and the command that applies them to files."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from harpist.errors import UserError, counted, listing
from harpist.io.data.frame import Frame
from harpist.io.data.given import Given
from harpist.learn.decisions import Decision
from harpist.learn.doubts import doubt
from harpist.learn.encoder import Features, Target
from harpist.learn.encoder.translator import UNKNOWN_CATEGORIES
from harpist.models.applying import Answers
from harpist.models.export.decisions import add_answers
from harpist.models.export.features import GraphFeatures, encoded
from harpist.models.export.graph import Graph, Value
from harpist.models.model import Description, Model
from harpist.models.new_rows import NewRows
from harpist.runtime.declaration import Outputs
from harpist.runtime.job.job import Job
from harpist.text.spelling import quoted

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from harpist.runtime.plugins.options import OptionValue

_NO_EFFECT = 1e-13  # So small a share of an output is rounding, and no reason.
_NAMED_CLASSES = 100  # Up to so many, the service gives every probability unasked.


class SupervisedModel(Model):
    """A model that predicts a column. A subclass sets `decision`, and computes `outputs`.

    Attributes:
        decision: How its outputs become predictions.
        explained_at_once: The most rows that `harpist serve` explains in one request.
    """

    decision: Decision
    explained_at_once = 1000

    @abstractmethod
    def outputs(self, features: Features) -> np.ndarray:
        """Compute the outputs that a `Decision` takes.

        Args:
            features: Encoded rows.

        Returns:
            Rows x outputs.
        """

    @abstractmethod
    def effects(self, features: Features, outputs: np.ndarray) -> np.ndarray | csr_array:
        """Tell how far each of the user's columns moves an output away from a typical row's.

        Args:
            features: Encoded rows.
            outputs: For each row, the number of the output to explain.

        Returns:
            Rows x the columns of `Encoder.sources`.
        """

    def margins(self, features: Features) -> np.ndarray:
        """Compute what `decision_function` gives. By default, that is the `outputs`.

        Args:
            features: Encoded rows.

        Returns:
            Rows x outputs, before any link such as the exponential of a count.
        """
        return self.outputs(features)

    def graph_outputs(self, graph: Graph, features: GraphFeatures) -> Value:
        """Do in an ONNX graph what `outputs` does. Without this, `harpist export` is refused.

        Args:
            graph: The graph, which has its inputs.
            features: Their features.

        Returns:
            Rows x outputs, as doubles.
        """
        raise UserError(f"the model of {self.result.plugin} cannot be exported to ONNX")

    def add_to_graph(self, graph: Graph) -> None:
        """Express the encoder, then `graph_outputs`, and then the decision.

        Args:
            graph: An empty graph.
        """
        add_answers(graph, self.decision, self.graph_outputs(graph, encoded(graph, self.encoder)))

    @property
    def classes(self) -> list[str | float] | None:
        """The classes in ascending order, or None if the model predicts numbers."""
        return self.decision.target.classes

    def apply(
        self,
        rows: object,
        *,
        all_probabilities: bool = False,
        threshold: float | None = None,
        positive: str | int | None = None,
        explain: int = 0,
    ) -> Frame:
        """Predict each row's class or number, as `harpist predict` does.

        Args:
            rows: A data frame, a dict of columns or a list of dicts, whose columns are found by
                name. Or the features in the training table's order: an array, a SciPy matrix or a
                list.
            all_probabilities: Whether each of more than two classes gets a column.
            threshold: Of two classes, predict the positive one above this, and not above the
                stored threshold.
            positive: The class that the threshold and the effects are about.
            explain: How many reasons to give for each row.

        Returns:
            `id` and `prediction`. For classes also `probability`, and `probability_CLASS`. With
            `explain`, `reason_1`, `effect_1` and so on: a column, and how far it moved the row.
        """
        decision, features = self.decision.chosen(threshold, positive), self.encoder.encode(rows)
        outputs = self.outputs(features)
        reasons = self._reasons(features, outputs, decision, explain) if explain else {}
        return features.per_row(**decision.columns(outputs, all_probabilities), **reasons)

    def predict(self, rows: object) -> np.ndarray:
        """Give only the predictions.

        Args:
            rows: As for `apply`.

        Returns:
            Each row's class or number. With several targets, an array of rows x targets.
        """
        return self.decision.predictions(self.outputs(self.encoder.encode(rows)))

    def predict_proba(self, rows: object) -> np.ndarray:
        """Give the probability of every class. It needs the logistic loss.

        Args:
            rows: As for `apply`.

        Returns:
            An array of rows x `classes`.
        """
        return self.decision.probabilities(self.outputs(self.encoder.encode(rows)))

    def decision_function(self, rows: object) -> np.ndarray:
        """Give the `margins`.

        Args:
            rows: As for `apply`.

        Returns:
            Each row's margin or, for many classes or targets, an array of rows x those.
        """
        margins = self.margins(self.encoder.encode(rows))
        return margins if margins.shape[1] > 1 else margins[:, 0]

    def describe(self) -> Description:
        """Tell the users of `harpist serve` what is predicted.

        Returns:
            That, and the names of the classes or targets.
        """
        decision, names = self.decision, self.decision.target.columns
        what = listing([*map(quoted, names)])
        if decision.quantile is not None:
            what = f"the {decision.quantile:g} quantile of {what}"
        purpose = f"Predicts {what} from {counted(len(self.encoder.needed), 'column')}."
        if self.classes:
            purpose += f" The classes are {listing(self.classes)}."
        if self.classes and len(self.classes) == 2:
            positive = listing([self.classes[decision.positive]])
            purpose += f" A reason's effect is toward {positive}."
            if decision.threshold is not None:
                score = "probability" if decision.has_probabilities else "margin"
                purpose += f" That is predicted above a {score} of {decision.threshold:.3g}."
        is_scored = any(name.startswith(("test_", "holdout_")) for name in self.result.metrics)
        names_all = decision.has_probabilities and len(self.classes or ()) <= _NAMED_CLASSES
        return Description(
            purpose,
            scores=() if is_scored else ("train_accuracy", "train_rmse"),
            legend=Frame({"prediction": decision.target.labels if self.classes else names}),
            defaults={"all_probabilities": True} if names_all else {},
            costly={"explain": self.explained_at_once},
        )

    def example_calls(self) -> dict[str, dict[str, object]]:
        """Declare what `harpist serve` offers.

        Returns:
            Arguments that work, for each method.
        """
        rows: dict[str, object] = {"rows": [self.encoder.example()]}
        calls = {"apply": rows | {"explain": 3}, "predict": rows}
        calls |= {"classes": {}} if self.classes else {}
        return calls | ({"predict_proba": rows} if self.decision.has_probabilities else {})

    def predict_table(self, job: Job, table: NewRows, **options: OptionValue) -> Outputs:
        """Call `apply` on each chunk of a table, and score it if the table has the target.

        Args:
            job: The running job. All workers must call.
            table: The rows.
            **options: For `apply`.

        Returns:
            `predictions`, `rows` and `unknown`, and perhaps `accuracy` or `rmse`.
        """
        answers, target = Answers(job, self, **options), self.decision.target
        sums = sum(
            answers.add_all(table.chunks(self.encoder), partial(_errors, target)), np.zeros(2)
        )
        predictions = answers.frame()
        count, unknown, (scored, errors) = job.allreduce(
            (len(predictions), answers.doubts.count(UNKNOWN_CATEGORIES), sums)
        )
        found = {"predictions": predictions, "rows": count, "unknown": unknown}
        if not scored:
            return found
        if target.classes:
            return found | {"accuracy": (scored - errors) / scored}
        return found | {"rmse": (errors / scored) ** 0.5}

    def _reasons(
        self, features: Features, outputs: np.ndarray, decision: Decision, count: int
    ) -> dict[str, ArrayLike]:
        """Name the columns that moved each row most: toward its class, or the positive one."""
        from scipy.sparse import csr_array

        if count < 0:
            raise UserError(f"explain must be at least 0, not {count}")
        is_many = outputs.shape[1] > 1 and self.classes is not None
        chosen = outputs.argmax(axis=1) if is_many else np.zeros(len(outputs), np.intp)
        effects = csr_array(self.effects(features, chosen))
        effects.data[abs(effects.data) < _NO_EFFECT * (1 + abs(outputs).max(initial=0))] = 0
        effects.eliminate_zeros()
        effects = effects.tocoo()
        order = np.lexsort((-abs(effects.data), effects.row))
        rows, columns, sizes = effects.row[order], effects.col[order], effects.data[order]
        ranks = np.arange(len(rows)) - rows.searchsorted(rows)
        names, found = self._column_names, dict[str, ArrayLike]()
        for rank in range(min(count, len(names) - 1)):
            at, codes, moved = ranks == rank, np.full(len(outputs), -1), np.zeros(len(outputs))
            codes[rows[at]], moved[rows[at]] = columns[at], sizes[at] * (2 * decision.positive - 1)
            found |= {f"reason_{rank + 1}": names[codes], f"effect_{rank + 1}": moved}
        return found

    @cached_property
    def _column_names(self) -> np.ndarray:
        """The user's columns, and last a blank for a row that has no further reason."""
        return np.array([*self.encoder.sources()[0], ""], object)


def _errors(target: Target, rows: Given, answer: Frame) -> tuple[int, float]:
    """Count a chunk's targets, and sum its wrong classes or its squared errors."""
    assert rows.parsed is not None
    if rows.parsed.labels is not None:
        truth = target.of_numbers(rows.parsed.labels[:, None])
    elif not all(map(rows.has, target.columns)):
        return 0, 0
    elif target.is_text:
        cells = rows.coded(target.columns[0])
        truth = target.of_texts(cells.texts.tolist(), cells.codes, rows.parsed.missing)
    else:
        truth = target.of_numbers(rows.numbers(target.columns))
    is_given = ~np.isnan(truth)
    doubt(
        "Rows that were predicted but not scored, as they have no target",
        (~is_given).any(axis=1).sum(),
    )
    guesses = np.column_stack([answer[name] for name in answer if name.startswith("prediction")])
    if target.classes is None:
        return is_given.sum(), ((guesses - truth)[is_given] ** 2).sum()
    classes = truth[is_given].astype(np.intp)
    return len(classes), (
        (classes < 0) | (target.labels[classes.clip(0)] != guesses[is_given])
    ).sum()
