"""How far each of the user's columns moves a row's margin, by Shapley's rule."""

import numpy as np
from scipy.sparse import csr_array, vstack

from harpist.algorithms.trees.kernels.layout import Binned, Trees
from harpist.algorithms.trees.kernels.reasons import POINTS, Paths, add_reasons
from harpist.kernels.threads import ThreadPool

_CELLS, _FEWEST_ROWS = 1 << 20, 16  # Of a batch of rows.


class Reasons:
    """The players are the user's columns, and the pairs of them, whose two get half each."""

    def __init__(self, trees: Trees, sources: np.ndarray, columns: int, outputs: int) -> None:
        self._trees, self._turns = trees, outputs // trees.values.shape[1]
        used = np.unique(trees.nodes["feature"][trees.nodes["left"] > 0])
        pairs, places = np.unique(sources[used], axis=0, return_inverse=True)
        self._players = np.zeros(len(sources), np.int64)
        self._players[used] = places.ravel()
        shares = np.full(pairs.size, 0.5), (np.arange(pairs.size) // 2, pairs.ravel())
        self._to_columns = csr_array(shares, (len(pairs), columns))
        depth, self._leaves = 0, []
        nodes = roots = trees.roots[:-1]
        while len(nodes):
            is_split = trees.nodes["left"][nodes] > 0
            self._leaves.append((nodes[~is_split], roots[~is_split]))
            lefts, roots = (roots + trees.nodes["left"][nodes])[is_split], roots[is_split]
            nodes, roots, depth = np.append(lefts, lefts + 1), np.append(roots, roots), depth + 1
        calls = -(-max(1, min(depth - 1, len(pairs))) // (2 * POINTS))
        points, weights = np.polynomial.legendre.leggauss(calls * POINTS)
        by_call = np.array([(points + 1) / 2, weights / 2]).reshape(2, calls, POINTS)
        self._quadratures = np.ascontiguousarray(by_call.transpose(1, 0, 2))

    def typical(self) -> np.ndarray:
        """Give each output's sum of trees for an average training row."""
        trees, (leaves, roots) = self._trees, map(np.concatenate, zip(*self._leaves, strict=True))
        rows = trees.nodes["rows"]
        shares = np.where(leaves == roots, 1, rows[leaves] / np.maximum(1, rows[roots]))
        found = np.zeros((self._turns, trees.values.shape[1]))
        turns = trees.roots.searchsorted(roots) % self._turns
        np.add.at(found, turns, shares[:, None] * trees.values[leaves])
        return found.ravel()

    def of(self, rows: Binned, outputs: np.ndarray, pool: ThreadPool) -> csr_array:
        """Give rows x columns of parts that add up to each row's sum, less the typical one."""
        players, nodes = self._to_columns.shape[0], int(np.diff(self._trees.roots).max())
        step = max(_FEWEST_ROWS, min(_CELLS // max(1, players), -(-len(outputs) // pool.threads)))

        def batch(_: int, first: int) -> csr_array:
            span, paths = slice(first, first + step), Paths.of(nodes)
            some = rows._replace(by_row=rows.by_row[span], starts=rows.starts[first:])
            chosen = outputs[span].astype(np.int64)
            effects = np.zeros((len(chosen), players))
            for quadrature in self._quadratures:
                add_reasons(
                    self._trees,
                    some,
                    self._players,
                    chosen,
                    self._turns,
                    quadrature,
                    paths,
                    effects,
                )
            return csr_array(effects) @ self._to_columns

        return vstack(pool.each(batch, range(0, max(1, len(outputs)), step)), "csr")
