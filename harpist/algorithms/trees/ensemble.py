"""Grown trees together, and how their sum becomes a model's outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import numpy as np

from harpist import Result
from harpist.algorithms.trees.grower import Tree
from harpist.algorithms.trees.kernels.layout import NODE, Binned, Trees
from harpist.algorithms.trees.kernels.predicting import add_for_one_row, add_trees, scratch
from harpist.kernels.threads import ThreadPool

_ROWS_A_THREAD = 2048


@dataclass(frozen=True)
class Link:
    """A row's margins are `centre` plus `scale` times its trees' sum. `kind` says what they are."""

    centre: Sequence[float]
    scale: float = 1.0
    # The margins are the outputs, or their logarithms, or the classes' probabilities.
    kind: Literal["plain", "logarithm", "probability"] = "plain"

    def margins(self, sums: np.ndarray) -> np.ndarray:
        """Turn outputs x rows of the trees' sums into rows x outputs."""
        return sums.T * self.scale + self.centre

    def outputs(self, sums: np.ndarray) -> np.ndarray:
        """Turn those sums into what a `Decision` takes."""
        margins = self.margins(sums)
        if self.kind == "probability":
            return np.log(margins / (1 - margins) if margins.shape[1] == 1 else margins)
        return np.exp(margins) if self.kind == "logarithm" else margins


def joined(trees: Sequence[Tree]) -> Trees:
    """Lay one or more trees end to end."""
    nodes = np.concatenate([tree.nodes for tree in trees]).view(NODE)
    values = np.concatenate([tree.values for tree in trees])
    return Trees(nodes, values, np.array([0, *accumulate(len(tree.gains) for tree in trees)]))


def sums_of(trees: Trees, rows: Binned, outputs: int, pool: ThreadPool) -> np.ndarray:
    """Add up the trees' values, as outputs x rows."""
    sums = np.zeros((outputs, count := len(rows.by_row)))
    if count == 1 and not len(rows.starts):
        add_for_one_row(*trees, rows.by_row, sums)
        return sums
    blocks = max(1, min(pool.threads, count // _ROWS_A_THREAD))
    add_trees(
        pool.team, trees, rows, np.arange(blocks + 1) * count // blocks, sums, scratch(blocks)
    )
    return sums


def tree_files(trees: Trees) -> dict[str, object]:
    """Give the files of the result. The nodes' columns are the fields of `NODE`."""
    nodes = trees.nodes.view(np.int32).reshape(len(trees.nodes), -1)
    return {"nodes": nodes, "node_values": trees.values, "roots": trees.roots}


def load_trees(result: Result) -> Trees:
    """Read those files."""
    return Trees(result["nodes"].view(NODE)[:, 0], result["node_values"], result["roots"])
