"""The model of `linear`."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from harpist import Result
from harpist.algorithms.sgd.linear.schema import Schema
from harpist.learn.encoder import Features
from harpist.models import Graph, GraphFeatures, SupervisedModel, Value

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class LinearModel(SupervisedModel):
    """The model of a result of `linear`, which is also its `result.model`.

    Args:
        result: A result of `linear`, as `harpist.load` gives it.
    """

    def __init__(self, result: Result) -> None:
        result.require("linear", package="harpist")
        super().__init__(result)
        assert self.encoder.target is not None
        self._schema = Schema.load(result, self.encoder.target)
        self.decision = self._schema.decision
        coefficients = result["coefficients"]["coefficient"].reshape(self._schema.outputs, -1)
        self._intercepts, self._slopes = coefficients[:, 0], coefficients[:, 1:].T.copy()

    def outputs(self, features: Features) -> np.ndarray:
        """Multiply the features by the coefficients.

        Args:
            features: Encoded rows.

        Returns:
            Rows x outputs, as a `Decision` takes them.
        """
        return self._schema.linked(self.margins(features))

    def graph_outputs(self, graph: Graph, features: GraphFeatures) -> Value:
        """Do in an ONNX graph what `outputs` does.

        Args:
            graph: The graph.
            features: Its encoded inputs.

        Returns:
            Rows x outputs.
        """
        numbers, means, sizes = features.numbers, self.encoder.means, self.encoder.texts.sizes
        of_numbers, *of_categories, _ = np.split(self._slopes, np.cumsum([len(means), *sizes]))
        filled = graph.op("Where", graph.op("IsNaN", numbers), means, numbers)
        margins = filled @ of_numbers + self._intercepts
        for codes, slopes in zip(features.categories, of_categories, strict=True):
            # The negative codes, of missing and unknown cells, find the zeros at the end.
            margins += graph.op("Gather", np.pad(slopes, [(0, 2), (0, 0)]), codes)
        return self._schema.linked_in_graph(graph, margins)

    def margins(self, features: Features) -> np.ndarray:
        """Add up the intercept, and each feature times its coefficient.

        Args:
            features: Encoded rows. A missing number is the mean, and an unknown text adds nothing.

        Returns:
            Rows x outputs.
        """
        count = len(features.means)
        margins = features.filled() @ self._slopes[:count] + self._intercepts
        if count < len(self._slopes):
            margins += features.indicators() @ self._slopes[count:]
        return margins

    def effects(self, features: Features, outputs: np.ndarray) -> np.ndarray | csr_array:
        """Sum each column's part of a margin, less its mean part in training.

        In a sparse table an effect is measured from zero, so that absent entries have none.

        Args:
            features: Encoded rows.
            outputs: For each row, the number of the margin to explain.

        Returns:
            Rows x the user's columns.
        """
        from scipy.sparse import coo_array

        entries, (names, sources) = features.matrix().tocoo(), self._sources
        parts = entries.data * self._slopes[entries.col, outputs[entries.row]]
        effects = coo_array(
            (parts, (entries.row, sources[entries.col])), (len(outputs), len(names))
        )
        if not self.encoder.layouts:
            return effects.tocsr()
        means = np.concatenate([self.encoder.means, self.result.get("shares", ())])
        typical = np.zeros((len(names), self._schema.outputs))
        np.add.at(typical, sources[: len(means)], means[:, None] * self._slopes[: len(means)])
        return effects.toarray() - typical.T[outputs]

    @cached_property
    def _sources(self) -> tuple[list[str], np.ndarray]:
        """The user's columns, and that of each feature."""
        return self.encoder.sources()
