"""Finds the rows with the highest cosine: by an inverted index if they are sparse."""

import numpy as np
from numba import int64
from scipy.sparse import csr_array

from harpist.algorithms.flocking.space.reduction import Matrix
from harpist.kernels import kernel

BUDGET = 15_000  # Entries of the index that one search reads, unless its rarest word has more.
_BATCH_CELLS = 1 << 21

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # A CSR matrix's offsets, columns and values.


class Index:
    """Unit rows among which to search."""

    def __init__(self, rows: Matrix) -> None:
        self._rows = rows
        if not isinstance(rows, np.ndarray):
            self._by_row, self._by_word = _arrays(rows), _arrays(rows.T.tocsr())

    def nearest(
        self, queries: Matrix, count: int, before: np.ndarray | None = None, budget: int = BUDGET
    ) -> csr_array:
        """Give each query's positive cosines with its `count` nearest rows, in their columns.

        With `before`, each query searches only the rows before that one.
        """
        size, shape = self._rows.shape[0], (queries.shape[0], count)
        found, cosines = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        limits = np.full(shape[0], size) if before is None else before
        if isinstance(queries, np.ndarray):
            step = max(1, _BATCH_CELLS // size)
            for part in (slice(first, first + step) for first in range(0, shape[0], step)):
                _select(queries[part] @ self._rows.T, limits[part], found[part], cosines[part])
        else:
            scratch = (
                np.zeros(size, "f4"),
                np.zeros(size + 1, "u4"),
                np.zeros(queries.shape[1], "f4"),
            )
            index = self._by_word, self._by_row
            _search(_arrays(queries), *index, limits, budget, scratch, found, cosines)
        offsets = np.arange(shape[0] + 1, dtype=np.int32) * count
        links = csr_array((cosines.ravel(), found.ravel(), offsets), (shape[0], size))
        links.eliminate_zeros()
        return links


def _arrays(rows: csr_array) -> Arrays:
    """Give a matrix's arrays the types that the kernel is compiled for."""
    columns = rows.indices.astype(np.int32, copy=False).view(np.uint32)
    return rows.indptr.astype(np.int64), columns, rows.data.astype(np.float32, copy=False)


@kernel
def _insert(row: int, cosine: float, found: np.ndarray, cosines: np.ndarray) -> None:
    """Put a row into a list of the nearest, whose last and furthest drops out."""
    place = len(found) - 1
    while place > 0 and cosines[place - 1] < cosine:
        found[place], cosines[place] = found[place - 1], cosines[place - 1]
        place -= 1
    found[place], cosines[place] = row, cosine


@kernel
def _select(scores: np.ndarray, limits: np.ndarray, found: np.ndarray, cosines: np.ndarray) -> None:
    """List the columns of each row's highest scores."""
    for query in range(len(scores)):
        least = np.float32(0)
        for row in range(limits[query]):
            if scores[query, row] > least:
                _insert(row, scores[query, row], found[query], cosines[query])
                least = cosines[query, -1]


@kernel
def _longest_list(words: np.ndarray, starts: np.ndarray, budget: int) -> int:
    """Find how many rows may hold a word, if the lists of all such words are to fit the budget."""
    shortest, longest = 1 << 40, 0
    for word in words:
        length = starts[word + 1] - starts[word]
        if length > 0:
            shortest, longest = min(shortest, length), max(longest, length)
    while longest > shortest:
        total = 0
        for word in words:
            length = starts[word + 1] - starts[word]
            total += length if length <= longest else 0
        if total <= budget:
            break
        longest = max(shortest, longest * 3 // 4)
    return longest


@kernel
def _search(
    queries: Arrays,
    by_word: Arrays,
    by_row: Arrays,
    limits: np.ndarray,
    budget: int,
    scratch: Arrays,
    found: np.ndarray,
    cosines: np.ndarray,
) -> None:
    """Rank the rows by the query's rarer words, and give the best their cosines over all words."""
    starts, holders, weights = by_word
    scores, met, spread = scratch  # For each row; the rows with a score; the query, made dense.
    for query in range(len(found)):
        part = slice(queries[0][query], queries[0][query + 1])
        words, values, count = queries[1][part], queries[2][part], np.uint64(0)
        longest = _longest_list(words, starts, budget)
        for n, word in enumerate(words):
            spread[word] = value = values[n]
            if value > 0 and starts[word + 1] - starts[word] <= longest:
                for entry in range(np.uint64(starts[word]), np.uint64(starts[word + 1])):
                    met[count] = row = holders[entry]
                    count += np.uint64(scores[row] == 0)
                    scores[row] += value * weights[entry] + np.float32(1e-30)  # Never 0 again.
        least = np.float32(0)
        for row in met[:count]:
            if scores[row] > least and row < limits[query]:
                _insert(int64(row), scores[row], found[query], cosines[query])
                least = cosines[query, -1]
            scores[row] = 0
        for n, row in enumerate(found[query]):
            if cosines[query, n] > 0:
                cosine = np.float32(0)
                for entry in range(np.uint64(by_row[0][row]), np.uint64(by_row[0][row + 1])):
                    cosine += spread[by_row[1][entry]] * by_row[2][entry]
                cosines[query, n] = cosine
        for word in words:
            spread[word] = 0
