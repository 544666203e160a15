"""Finds the rows with the highest cosine: by an inverted index if they are sparse."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from harpist.learn.nearest.kernels import Arrays

_BATCH_CELLS = 1 << 21


class Index:
    """Rows among which to search.

    Args:
        rows: Float32 rows of unit length, dense or sparse. Sparse ones have no negative entry.
    """

    def __init__(self, rows: np.ndarray | csr_array) -> None:
        self._rows = rows
        if not isinstance(rows, np.ndarray):
            self._by_row, self._by_word = _arrays(rows), _arrays(rows.T.tocsr())

    def nearest(
        self,
        queries: np.ndarray | csr_array,
        count: int,
        before: np.ndarray | None = None,
        budget: int = 15_000,
    ) -> csr_array:
        """Find each query's nearest rows, of those with which it has a positive cosine.

        Args:
            queries: Rows like those of the index.
            count: The most rows to find for each, at least 1.
            before: For each query, a row. Only those before it are searched.
            budget: How many entries a sparse search reads, unless its rarest word has more. It
                picks the rows by the rarest words, and then takes their cosines over all words.

        Returns:
            The cosines, as a matrix of queries x rows.
        """
        from scipy.sparse import csr_array

        from harpist.learn.nearest.kernels import search

        size, shape = self._rows.shape[0], (queries.shape[0], count)
        found, cosines = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
        if isinstance(queries, np.ndarray):
            self._compare_with_all(queries, before, found, cosines)
        else:
            limits = np.full(shape[0], size) if before is None else before
            scratch = (
                np.zeros(size, "f4"),
                np.zeros(size + 1, "u4"),
                np.zeros(queries.shape[1], "f4"),
            )
            index = self._by_word, self._by_row
            search(_arrays(queries), *index, limits, budget, scratch, found, cosines)
        offsets = np.arange(shape[0] + 1, dtype=np.int32) * count
        links = csr_array((cosines.ravel(), found.ravel().astype("i4"), offsets), (shape[0], size))
        links.eliminate_zeros()
        return links

    def _compare_with_all(
        self, queries: np.ndarray, before: np.ndarray | None, found: np.ndarray, cosines: np.ndarray
    ) -> None:
        """Fill each dense query's heap from its products with the rows, a batch at a time."""
        from harpist.learn.nearest.kernels import merge_block

        step = max(1, _BATCH_CELLS // self._rows.shape[0])
        none_seen = np.zeros(len(queries) + 1, np.int64), np.empty(0, np.int32)
        for first in range(0, len(queries), step):
            batch = np.arange(first, min(first + step, len(queries)))
            end = None if before is None else before[batch].max()
            block = queries[batch] @ self._rows[:end].T
            if before is not None:
                block[np.arange(block.shape[1]) >= before[batch, None]] = 0
            merge_block(cosines, found, batch, block, 0, *none_seen)


def _arrays(rows: csr_array) -> Arrays:
    """Give a matrix's arrays the types that the kernel is compiled for."""
    columns = rows.indices.astype(np.int32, copy=False).view(np.uint32)
    return rows.indptr.astype(np.int64), columns, rows.data.astype(np.float32, copy=False)
