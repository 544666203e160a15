"""The model of `boost` and of `forest`."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from harpist import Result
from harpist.learn.decisions import Decision
from harpist.learn.encoder import Features
from harpist.models import Graph, GraphFeatures, SupervisedModel, Value

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from harpist.algorithms.trees.reasons import Reasons

__all__ = ["TreeModel"]

_BLOCK = 8192  # Rows, whose bins stay in a thread's cache.
_EXPLAINED_NODES = 100_000_000  # Nodes times rows that TreeSHAP gets through in a few seconds.


class TreeModel(SupervisedModel):
    """The model of a result of `boost` or `forest`, which is also its `result.model`.

    A row's margins are what its trees add up to. For `boost`, they are the prediction, its
    logarithm for Poisson, or the classes' log-odds. For `forest`, they are the prediction or the
    classes' probabilities. Two classes have one margin, that of the later class.

    Args:
        result: Such a result, as `harpist.load` gives it.
    """

    def __init__(self, result: Result) -> None:
        from harpist.algorithms.trees.binning.binner import Binner
        from harpist.algorithms.trees.ensemble import Link, load_trees, sums_of
        from harpist.kernels.threads import ThreadPool

        super().__init__(result)
        assert self.encoder.target is not None
        schema = {name: value for name, value in result["schema"].items() if name != "classes"}
        self.decision = Decision(self.encoder.target, **schema)
        self._binner, self._trees = Binner.load(result), load_trees(result)
        self._link, self._pool = Link(**result["link"]), ThreadPool(self.threads)
        fitting = max(1, _EXPLAINED_NODES // len(self._trees.nodes))
        self.explained_at_once = min(self.explained_at_once, fitting)
        self._add_up = partial(
            sums_of, self._trees, outputs=len(self._link.centre), pool=ThreadPool(1)
        )

    def outputs(self, features: Features) -> np.ndarray:
        """Send the rows down the trees.

        Args:
            features: Encoded rows.

        Returns:
            Rows x outputs, as a `Decision` takes them.
        """
        return self._link.outputs(self._sums(features))

    def graph_outputs(self, graph: Graph, features: GraphFeatures) -> Value:
        """Do in an ONNX graph what `outputs` does.

        Args:
            graph: The graph.
            features: Its encoded inputs.

        Returns:
            Rows x outputs.
        """
        from harpist.algorithms.trees.export import outputs_in_graph

        columns = len(self.encoder.means)
        return outputs_in_graph(graph, features, columns, self._binner, self._trees, self._link)

    def margins(self, features: Features) -> np.ndarray:
        """Add up the trees.

        Args:
            features: Encoded rows.

        Returns:
            Rows x outputs.
        """
        return self._link.margins(self._sums(features))

    @cached_property
    def typical_margins(self) -> np.ndarray:
        """Those of an average training row. With a row's `effects`, they add up to its own."""
        return self._link.margins(self._reasons_of.typical()[:, None])[0]

    def effects(self, features: Features, outputs: np.ndarray) -> csr_array:
        """Share out a margin among the columns, exactly, by TreeSHAP.

        Args:
            features: Encoded rows.
            outputs: For each row, the number of the margin to explain.

        Returns:
            Rows x the user's columns.
        """
        rows = self._binner.binned(features)
        return self._reasons_of.of(rows, outputs, self._pool) * self._link.scale

    def _sums(self, features: Features) -> np.ndarray:
        """Add up the trees' values, as outputs x rows."""
        if len(features) <= _BLOCK:
            return self._add_up(self._binner.binned(features))
        blocks = [slice(first, first + _BLOCK) for first in range(0, len(features), _BLOCK)]
        return np.hstack(self._pool.each(lambda _, block: self._sums(features[block]), blocks))

    @cached_property
    def _reasons_of(self) -> Reasons:
        """What finds the effects."""
        from harpist.algorithms.trees.reasons import Reasons

        sources, columns = self._binner.sources(self.encoder), len(self.encoder.sources()[0])
        return Reasons(self._trees, sources, columns, len(self._link.centre))
