"""Keeps the best scores so far in heaps, each with the least of them first.

A heap has a name beside each score. Names are offered in ascending order, and of equal scores the
one with the lowest name stays.
"""

import numpy as np
from numba import int64

from harpist.kernels import helper, kernel
from harpist.kernels.simd import bits, load
from harpist.kernels.words import at, put

_LANES = 32

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # A CSR matrix's offsets, columns and values.


@kernel
def merge_block(
    scores: np.ndarray,
    items: np.ndarray,
    rows: np.ndarray,
    block: np.ndarray,
    first: int,
    offsets: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Take a block's scores, of the users `rows` and the items from `first`, into their heaps.

    User u has seen the items seen[offsets[u] : offsets[u + 1]], which are left out.
    """
    width = block.shape[1]
    for line, row in enumerate(rows):
        heap, names, is_masked = scores[row], items[row], False
        for start in range(0, width, _LANES):
            is_whole = start + _LANES <= width
            if is_whole and not bits(load(block, line * width + start, _LANES) > heap[0]):
                continue
            if not is_masked:
                is_masked = True
                for entry in range(offsets[row], offsets[row + 1]):
                    if 0 <= at(seen, entry) - first < width:
                        block[line, at(seen, entry) - first] = -np.inf
            for column in range(start, min(width, start + _LANES)):
                if block[line, column] > heap[0]:
                    _replace_least(heap, names, block[line, column], first + column)


@kernel
def merge_entries(scores: np.ndarray, names: np.ndarray, rows: Arrays, ids: np.ndarray) -> None:
    """Take each entry of a sparse matrix into its column's heap, under its row's id."""
    offsets, columns, values = rows
    for row, id in enumerate(ids):
        for entry in range(offsets[row], offsets[row + 1]):
            if values[entry] > scores[columns[entry], 0]:
                _replace_least(scores[columns[entry]], names[columns[entry]], values[entry], id)


@kernel
def search(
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
        heap, names = cosines[query], found[query]
        least = np.float32(0)
        for place in range(count):  # Of equal scores, the row that was met first stays.
            row = met[place]
            if scores[row] > least and row < limits[query]:
                _replace_least(heap, names, scores[row], int64(place))
                least = heap[0]
            scores[row] = 0
        for n in range(len(heap)):
            if heap[n] > 0:
                names[n] = row = met[names[n]]
                cosine = np.float32(0)
                for entry in range(np.uint64(by_row[0][row]), np.uint64(by_row[0][row + 1])):
                    cosine += spread[by_row[1][entry]] * by_row[2][entry]
                heap[n] = cosine
        for word in words:
            spread[word] = 0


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


@helper
def _replace_least(heap: np.ndarray, names: np.ndarray, score: float, name: int) -> None:
    """Put a score in the place of the least, and let it sink to where it belongs."""
    place, child = 0, 1
    while child < len(heap):
        if child + 1 < len(heap):
            left, right = at(heap, child), at(heap, child + 1)
            child += (right < left) | ((right == left) & (at(names, child + 1) > at(names, child)))
        if at(heap, child) >= score:
            break
        put(heap, place, at(heap, child))
        put(names, place, at(names, child))
        place, child = child, 2 * child + 1
    heap[place], names[place] = score, name
