"""How binned rows and trees lie in arrays, and the test that a node makes of a row."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint8, uint64

from harpist.kernels import helper
from harpist.kernels.words import at

MISSING_BIN, LAST_BIN = 0, 255
QUAD = 4  # Bins that are read as one number.

NODE = np.dtype(
    [
        ("left", np.int32),  # Counted from the root, and 0 in a leaf. The right child is next.
        ("feature", np.int32),
        ("bin", np.int32),  # The highest that goes left.
        ("missing_right", np.int32),  # 1 if a missing cell goes right, and otherwise 0.
        ("rows", np.int32),  # How many of the tree's training rows came here.
    ],
    align=True,
)


class Binned(NamedTuple):
    """Rows as bins. The dense features come first, and are held in both orders."""

    by_row: np.ndarray  # Rows x dense features. For growing, zeros pad a row to whole `QUAD`s.
    by_column: np.ndarray  # Dense features x rows.
    starts: np.ndarray  # Of each row's sparse entries. It is empty without sparse features.
    features: np.ndarray  # Each entry's feature, ascending within a row.
    bins: np.ndarray  # Each entry's bin.
    absent_bins: np.ndarray  # For each feature, the bin of a row that has no entry for it.


class Trees(NamedTuple):
    """Trees one after the other. Those with fewer values than there are outputs take turns."""

    nodes: np.ndarray  # A parent comes before its children.
    values: np.ndarray  # Nodes x the outputs that one tree adds to.
    roots: np.ndarray  # Each tree's first node, and last the number of nodes.


@helper
def bin_of(rows: Binned, row: int, feature: int) -> int:
    """Read one row's bin of any feature."""
    if feature < len(rows.by_column):
        return at(rows.by_row, row * rows.by_row.shape[1] + feature)
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        if at(rows.features, entry) == feature:
            return at(rows.bins, entry)
    return rows.absent_bins[feature]


@helper
def goes_right(bin: int, highest_left: int, missing_right: int) -> bool:
    """Make a node's test. Taking 1 from a byte turns the missing bin into the highest."""
    return uint8(bin - missing_right) > uint8(highest_left - missing_right)


@helper
def mixed(bits: int) -> int:
    """Scramble 64 bits, so that near inputs give unrelated draws."""
    word = uint64(bits) * uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> uint64(32))) * uint64(0xD6E8FEB86659FD93)
    return int64(word ^ (word >> uint64(32)))
