"""Exact Shapley values of trees, with the training rows' paths as the background (TreeSHAP).

A leaf gives player i its value times (o_i - z_i) times the integral from 0 to 1 of the product of
z_j + (o_j - z_j) t over the other players on its path. There z is the share of the training rows
that pass a player's tests, and o is 1 if this row does. The product is a polynomial, so a few
Gauss-Legendre points give its integral exactly, and one pass down and one up serve all leaves.
"""

from typing import NamedTuple

import numpy as np

from harpist.algorithms.trees.kernels.layout import Binned, Trees, bin_of, goes_right
from harpist.kernels import helper, kernel

POINTS = 4  # In one call.


class Paths(NamedTuple):
    """Room for the nodes of one tree. Each is about the step from its parent to it."""

    parents: np.ndarray
    players: np.ndarray  # Who makes that step's test.
    earlier: np.ndarray  # The player's step before it on the path, or 0.
    shares: np.ndarray  # z, after the step.
    passes: np.ndarray  # o, after the step.
    factors: np.ndarray  # Nodes x o x points: by what the step changes the product.
    credits: np.ndarray  # The same shape: by what it changes the player's part of the product.
    products: np.ndarray  # Nodes x points.

    @staticmethod
    def of(nodes: int) -> "Paths":
        """Make the room for a tree of so many nodes."""
        whole = [np.zeros(nodes, np.int64) for _ in range(4)]
        by_pass = [np.zeros((nodes, 2, POINTS)) for _ in range(2)]
        return Paths(*whole[:3], np.ones(nodes), whole[3], *by_pass, np.ones((nodes, POINTS)))  # type: ignore[call-arg]


@kernel
def add_reasons(
    trees: Trees,
    rows: Binned,
    players: np.ndarray,
    outputs: np.ndarray,
    turns: int,
    quadrature: np.ndarray,
    paths: Paths,
    effects: np.ndarray,
) -> None:
    """Add some points' part to rows x players, for each row's one of the `outputs`.

    `players` has that of each feature, `turns` is the number of trees that make up all outputs,
    and `quadrature` has the points and their weights.
    """
    width = trees.values.shape[1]
    for tree in range(len(trees.roots) - 1):
        nodes = trees.nodes[trees.roots[tree] : trees.roots[tree + 1]]
        values = trees.values[trees.roots[tree] : trees.roots[tree + 1]]
        _trace(nodes, players, quadrature, paths)
        for row in range(len(effects)):
            if outputs[row] // width == tree % turns:
                _go_down(nodes, rows, row, paths)
                _go_up(nodes, values[:, outputs[row] % width], paths, effects[row])


@helper
def _trace(nodes: np.ndarray, players: np.ndarray, quadrature: np.ndarray, paths: Paths) -> None:
    """Work out what is the same for every row."""
    for parent in range(len(nodes)):
        if not nodes[parent].left:
            continue
        player, earlier = players[nodes[parent].feature], parent
        while earlier and paths.players[earlier] != player:
            earlier = paths.parents[earlier]
        for node in range(nodes[parent].left, nodes[parent].left + 2):
            paths.parents[node], paths.players[node], paths.earlier[node] = parent, player, earlier
            before = paths.shares[earlier]
            paths.shares[node] = after = before * nodes[node].rows / nodes[parent].rows
            for passes in range(2):
                for point in range(POINTS):
                    place, weight = quadrature[0, point], quadrature[1, point]
                    old, new = before + (1 - before) * place, after + (passes - after) * place
                    paths.factors[node, passes, point] = new / old
                    credit = (passes - after) / new - (1 - before) / old
                    paths.credits[node, passes, point] = weight * credit


@helper
def _go_down(nodes: np.ndarray, rows: Binned, row: int, paths: Paths) -> None:
    """Find the product at every node, for one row."""
    products = paths.products
    paths.passes[0] = 1
    products[0, :] = 1.0
    for node in range(1, len(nodes)):
        above = paths.parents[node]
        test = nodes[above]
        is_right = goes_right(bin_of(rows, row, test.feature), test.bin, test.missing_right)
        has_passed = paths.passes[paths.earlier[node]]
        paths.passes[node] = passes = has_passed & (node - test.left == is_right)
        share = nodes[node].rows / test.rows
        for point in range(POINTS):
            factor = paths.factors[node, passes, point] if has_passed else share
            products[node, point] = products[above, point] * factor


@helper
def _go_up(nodes: np.ndarray, values: np.ndarray, paths: Paths, effects: np.ndarray) -> None:
    """Sum the leaves' products times their values, and credit each step with those below it."""
    sums = paths.products
    for node in range(len(nodes) - 1, 0, -1):
        left, credit = nodes[node].left, 0.0
        for point in range(POINTS):
            if left:
                sums[node, point] = sums[left, point] + sums[left + 1, point]
            else:
                sums[node, point] *= values[node]
            credit += sums[node, point] * paths.credits[node, paths.passes[node], point]
        effects[paths.players[node]] += credit * paths.passes[paths.earlier[node]]
