"""The passes over a block of rows: sorting them into leaves, and summing them by bin.

Where a processor may not guess, as on many virtual machines, a load waits until the addresses of
all earlier stores are known. So these loops load first, and then work out many addresses at once.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from harpist.algorithms.trees.kernels.frontier import Frontier, Rules, may_split
from harpist.algorithms.trees.kernels.layout import QUAD, Binned, bin_of, goes_right
from harpist.kernels import helper
from harpist.kernels.simd import prefetch
from harpist.kernels.words import add_at, at, put

_AHEAD = 32  # Rows.
STRIDE = 264  # Between dense features' histograms. At 256, their first bins would share cache sets.


class Sample(NamedTuple):
    """The rows that a tree grows on."""

    rows: Binned
    words: np.ndarray  # Each row's gradient and curvature.
    order: np.ndarray  # The rows that were drawn. In each block, a leaf's lie together, ascending.
    spare: np.ndarray  # As long as that.


@helper
def partition(
    block: int, tree: Frontier, sample: Sample, all_spans: np.ndarray, left_rows: np.ndarray
) -> None:
    """Split the chosen leaves' spans of a block's order, and add the counts of the left ones."""
    rows, order, spare, spans = sample.rows, sample.order, sample.spare, all_spans[block]
    for number in range(tree.counts[0].pairs):
        pair = tree.pairs[number]
        split, begin, end = tree.splits[pair.left], spans[pair.left, 0], spans[pair.left, 1]
        feature, highest, missing_right = split.feature, split.bin, split.missing_right
        is_dense, column = feature < len(rows.by_column), feature * rows.by_column.shape[1]
        left = right = begin
        for first in range(begin, end, 64):
            count, rights = min(64, end - first), uint64(0)
            for place in range(first + count - 1, first - 1, -1):
                row = at(order, place)
                bin = at(rows.by_column, column + row) if is_dense else bin_of(rows, row, feature)
                rights += rights + uint64(goes_right(bin, highest, missing_right))
            for place in range(first, first + count):
                row, is_right = at(order, place), int64(rights & uint64(1))
                put(order, left, row)
                put(spare, right, row)
                left, right, rights = left + 1 - is_right, right + is_right, rights >> uint64(1)
        for place in range(right - begin):
            put(order, left + place, at(spare, begin + place))
        spans[pair.left, 1], spans[pair.right, 0], spans[pair.right, 1] = left, left, end
        left_rows[block, number] += left - begin


@helper
def sum_smaller(
    block: int,
    tree: Frontier,
    rules: Rules,
    sample: Sample,
    spans: np.ndarray,
    offsets: np.ndarray,
    built: np.ndarray,
) -> None:
    """Add a block's rows of each smaller child to `built`, which is blocks x pairs x bins."""
    for number in range(tree.counts[0].pairs):
        pair = tree.pairs[number]
        if may_split(tree, rules, max(pair.larger, 0)):
            begin, end = spans[block, pair.smaller, 0], spans[block, pair.smaller, 1]
            _sum_dense(sample, begin, end, built[block, number])
            if len(sample.rows.starts):
                _sum_sparse(sample, begin, end, offsets, built[block, number])


@helper
def _sum_dense(sample: Sample, begin: int, end: int, histogram: np.ndarray) -> None:
    """Add each row's word to its bin of every dense feature."""
    width, order = sample.rows.by_row.shape[1] // QUAD, sample.order
    if begin == end or not width:
        return
    quads, row = sample.rows.by_row.view(np.uint32), int64(at(order, begin))
    coming = at(quads, row * width)
    for place in range(begin, end):
        later, following = (
            at(order, min(place + _AHEAD, end - 1)),
            at(order, min(place + 1, end - 1)),
        )
        prefetch(quads, later * width)
        prefetch(quads, later * width + width - 1)
        prefetch(sample.words, later)
        word, next_first = at(sample.words, row), at(quads, following * width)
        for quad in range(width - 1):
            bins, coming = coming, at(quads, row * width + quad + 1)
            _add_quad(histogram, quad, bins, word)
        _add_quad(histogram, width - 1, coming, word)
        row, coming = int64(following), next_first


@helper
def _add_quad(histogram: np.ndarray, quad: int, bins: int, word: int) -> None:
    """Add a word to the bins of four features, of which the first is in the lowest byte."""
    for feature in range(QUAD):
        bin = (int64(bins) >> 8 * feature) & 255
        add_at(histogram, (quad * QUAD + feature) * STRIDE + bin, word)


@helper
def _sum_sparse(
    sample: Sample, begin: int, end: int, offsets: np.ndarray, histogram: np.ndarray
) -> None:
    """Add each row's word to the bins of its entries. The search works out the absent ones."""
    rows = sample.rows
    for place in range(begin, end):
        row = at(sample.order, place)
        word = at(sample.words, row)
        for entry in range(at(rows.starts, row), at(rows.starts, row + 1)):
            add_at(histogram, at(offsets, at(rows.features, entry)) + at(rows.bins, entry), word)
