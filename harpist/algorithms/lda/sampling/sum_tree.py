"""A sum tree with wide nodes: leaves, sums of groups of them, and the total.

Setting a leaf takes constant time, and a search goes through two nodes of about the square root
of the leaves each. The weights are integers, so no number of changes lets the sums drift.
"""

from typing import NamedTuple

import numpy as np

from harpist.kernels import helper
from harpist.kernels.lanes import choose_lane, choose_row, lane, prefix_sum
from harpist.kernels.memory import aligned_zeros, padded
from harpist.kernels.simd import REGISTER_BYTES, load, splat, store
from harpist.kernels.words import add_at, at, put

_LANES = REGISTER_BYTES // 8
_GAP = 16  # Words between two trees, so that threads share no cache line.


class SumTree(NamedTuple):
    """Integer weights, with their sums by group, from which to draw a leaf; or rows of those."""

    leaves: np.ndarray
    groups: np.ndarray  # Each group's sum, and then one more vector, which starts with the total.
    running: np.ndarray  # Scratch space for a search.
    shift: int  # A group has 2 ** shift leaves.


def empty(trees: int, leaves: int) -> SumTree:
    """Make so many trees with at least this many leaves, all of weight zero."""
    shift = max(3, ((leaves - 1).bit_length() + 1) // 2)
    groups = padded(-((-leaves) >> shift), _LANES)
    sizes = groups << shift, groups + _LANES, max(groups, 1 << shift)
    weights, sums, running = (aligned_zeros((trees, size + _GAP), np.int64) for size in sizes)
    return SumTree(weights, sums, running, shift)


@helper
def one_of(trees: SumTree, row: int) -> SumTree:
    """Return one of the trees that `empty` made."""
    return SumTree(trees.leaves[row], trees.groups[row][:-_GAP], trees.running[row], trees.shift)


@helper
def total(tree: SumTree) -> int:
    """Return the sum of all weights."""
    return at(tree.groups, len(tree.groups) - _LANES)


@helper
def set_leaf(tree: SumTree, leaf: int, weight: int) -> None:
    """Set a leaf's weight, and update the sums above it."""
    change = weight - at(tree.leaves, leaf)
    put(tree.leaves, leaf, weight)
    add_at(tree.groups, leaf >> tree.shift, change)
    add_at(tree.groups, len(tree.groups) - _LANES, change)


@helper
def find(tree: SumTree, target: int) -> int:
    """Return the leaf for a target below the total. Each has as many targets as its weight."""
    group, rest = _search(tree.groups, 0, len(tree.groups) - _LANES, tree.running, target)
    first = group << tree.shift
    return first + _search(tree.leaves, first, 1 << tree.shift, tree.running, rest)[0]


@helper
def _search(
    weights: np.ndarray, first: int, count: int, running: np.ndarray, target: int
) -> tuple[int, int]:
    """Find which of `count` weights the target falls in, and how far into that weight."""
    sums = splat(np.int64(0), _LANES)
    for offset in range(0, count, _LANES):
        sums += load(weights, first + offset, _LANES)
        store(running, offset, sums)
    column, rests = choose_lane(sums, prefix_sum(sums), target)
    place = choose_row(running, 0, count // _LANES, column, rests)
    return place, lane(rests, column) - at(running, max(0, place - _LANES)) * (place >= _LANES)
