"""What a linear model predicts, and how its margins become that. It is saved with the model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harpist import Result
from harpist.learn.decisions import Decision
from harpist.learn.encoder import Target
from harpist.models import Graph, Value

LARGEST_EXPONENT = 80  # Its power still fits in float32.


class Schema(NamedTuple):
    """A model's target, loss and threshold."""

    decision: Decision
    is_softmax: bool = False  # Otherwise each of many classes is told from the others.

    @staticmethod
    def load(result: Result, target: Target) -> Schema:
        """Read the schema of a stored model."""
        saved = dict(result["schema"])
        is_softmax = saved.pop("is_softmax")
        del saved["classes"]  # The encoder has them too.
        return Schema(Decision(target, **saved), is_softmax)

    def stored(self) -> dict[str, object]:
        """Return what `load` reads back."""
        return {"classes": self.classes, "is_softmax": self.is_softmax, **self.decision.stored()}

    @property
    def loss(self) -> str:
        """The name of the loss."""
        return self.decision.loss

    @property
    def classes(self) -> list[str | float] | None:
        """The classes in ascending order, or None for numbers."""
        return self.decision.target.classes

    @property
    def outputs(self) -> int:
        """The number of sets of coefficients: one for each target, or for each of many classes."""
        classes = len(self.classes or ())
        return classes if classes > 2 else len(self.decision.target.columns)

    def linked(self, margins: np.ndarray) -> np.ndarray:
        """Turn rows x outputs of margins into the outputs that the decision takes."""
        if self.loss == "poisson":
            return np.exp(np.minimum(margins, LARGEST_EXPONENT))
        return -np.logaddexp(0, -margins) if self._is_each_alone else margins

    def linked_in_graph(self, graph: Graph, margins: Value) -> Value:
        """Do the same in an ONNX graph."""
        if self.loss == "poisson":
            return graph.op("Exp", graph.op("Min", margins, float(LARGEST_EXPONENT)))
        if not self._is_each_alone:
            return margins
        odds = graph.op("Exp", graph.op("Abs", margins) * -1.0)
        return graph.op("Min", margins, 0.0) - graph.op("Log", odds + 1.0)

    @property
    def _is_each_alone(self) -> bool:
        """Whether each of many classes has its own log-odds against the others."""
        return self.loss == "logistic" and self.outputs > 1 and not self.is_softmax
