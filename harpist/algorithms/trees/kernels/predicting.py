"""Sends binned rows down trees."""

import numpy as np
from numba import uint8, uint64

from harpist.algorithms.trees.kernels.layout import Binned, Trees, bin_of, goes_right
from harpist.kernels import helper, kernel
from harpist.kernels.simd import load, store, where
from harpist.kernels.threads import spread
from harpist.kernels.words import at, put, trailing_zeros

_TILE = 4096  # Rows, which stay in the cache from one tree to the next.
_LANES, _MOST_LEAVES = 64, 256


def scratch(blocks: int) -> np.ndarray:
    """Make the room that these kernels need for so many blocks at a time."""
    return np.empty((blocks, 2, _TILE), np.int32)


@kernel
def add_trees(
    team: np.ndarray,
    trees: Trees,
    rows: Binned,
    edges: np.ndarray,
    sums: np.ndarray,
    room: np.ndarray,
) -> None:
    """Add the trees' values to `sums`, which is outputs x rows, for the blocks between `edges`."""
    spread(team, len(edges) - 1, _add_to_block, (trees, rows, edges, sums, room))


@helper
def _add_to_block(
    block: int, trees: Trees, rows: Binned, edges: np.ndarray, sums: np.ndarray, rooms: np.ndarray
) -> None:
    """Do that for one block."""
    width, begin, end, room = trees.values.shape[1], edges[block], edges[block + 1], rooms[block]
    for first in range(begin, end, _TILE):
        count = min(_TILE, end - first)
        for tree in range(len(trees.roots) - 1):
            root, size = trees.roots[tree], trees.roots[tree + 1] - trees.roots[tree]
            output, is_small = tree * width % len(sums), size < 2 * _MOST_LEAVES
            swept = (
                count - count % _LANES if is_small and width == 1 and not len(rows.starts) else 0
            )
            if swept:
                _sweep(trees, root, size, rows, first, sums[output, first : first + swept], room)
            _descend(trees.nodes, root, rows, first + swept, count - swept, room)
            for column in range(width):
                place = (output + column) * sums.shape[1] + first + swept
                for row in range(count - swept):
                    value = at(trees.values, at(room, row) * width + column)
                    put(sums, place + row, at(sums, place + row) + value)


@kernel
def add_for_one_row(
    nodes: np.ndarray, values: np.ndarray, roots: np.ndarray, bins: np.ndarray, sums: np.ndarray
) -> None:
    """Do what `add_trees` does for one row's dense bins, without the cost of setting that up."""
    width = values.shape[1]
    for tree in range(len(roots) - 1):
        root = place = roots[tree]
        while nodes[place].left:
            node = nodes[place]
            bin = at(bins, node.feature)
            place = root + node.left + goes_right(bin, node.bin, node.missing_right)
        for column in range(width):
            sums[tree * width % len(sums) + column, 0] += values[place, column]


@kernel
def find_leaves(nodes: np.ndarray, rows: Binned, leaves: np.ndarray, room: np.ndarray) -> None:
    """Find every row's leaf in one tree."""
    for first in range(0, len(leaves), _TILE):
        count = min(_TILE, len(leaves) - first)
        _descend(nodes, 0, rows, first, count, room)
        for row in range(count):
            leaves[first + row] = at(room, row)


@helper
def _descend(
    nodes: np.ndarray, root: int, rows: Binned, first: int, count: int, room: np.ndarray
) -> None:
    """Leave the rows' leaves in `room`. They go down together, so that their waits overlap."""
    for group in range(0, count, 64):
        size = min(64, count - group)
        moving = ~uint64(0) >> uint64(64 - size) if nodes[root].left else uint64(0)
        for row in range(group, group + size):
            put(room, row, root)
        while moving:
            waiting, moving = moving, uint64(0)
            while waiting:
                lane = trailing_zeros(waiting)
                waiting &= waiting - uint64(1)
                node = nodes[uint64(at(room, group + lane))]
                bin = bin_of(rows, first + group + lane, node.feature)
                child = root + node.left + goes_right(bin, node.bin, node.missing_right)
                put(room, group + lane, child)
                moving |= uint64(nodes[uint64(child)].left != 0) << uint64(lane)


@helper
def _sweep(
    trees: Trees, root: int, size: int, rows: Binned, first: int, sums: np.ndarray, room: np.ndarray
) -> None:
    """Make every test of a small tree on whole vectors of rows, which beats following each row.

    A row's byte names the leaf that it is in so far. A left child keeps its parent's name.
    """
    in_leaf, names = room[0].view(np.uint8)[: len(sums)], room[1].view(np.uint8)
    values = room[1, _MOST_LEAVES:].view(np.float32)
    in_leaf[:] = names[0] = 0
    for number in range(size):
        node, name = trees.nodes[root + number], names[number]
        if not node.left:
            values[name] = at(trees.values, root + number)
            continue
        other, shift = uint8((node.left + 1) // 2), uint8(node.missing_right)
        names[node.left], names[node.left + 1] = name, other
        column, highest = node.feature * rows.by_column.shape[1] + first, uint8(node.bin - shift)
        for row in range(0, len(sums), _LANES):
            now, bins = load(in_leaf, row, _LANES), load(rows.by_column, column + row, _LANES)
            store(in_leaf, row, where((now == name) & (bins - shift > highest), other, now))
    for row in range(len(sums)):
        put(sums, row, at(sums, row) + at(values, at(in_leaf, row)))
