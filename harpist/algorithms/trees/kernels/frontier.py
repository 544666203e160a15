"""The leaves of a growing tree that may yet be split, and the choice among them.

A row's gradient and curvature are whole numbers in one word, the gradient in its upper half. So
one addition sums both, and the sums are the same in any order.
"""

from typing import NamedTuple

import numpy as np

from harpist.kernels import helper

LOWER_HALF = (1 << 32) - 1

SPLIT = np.dtype(
    [
        ("gain", np.float64),  # 0 if there is no split.
        ("is_drawn", np.int64),  # A feature that was not drawn serves only if no other does.
        ("feature", np.int64),
        ("bin", np.int64),
        ("missing_right", np.int64),
        ("left_sums", np.int64),
    ]
)
LEAF = np.dtype(
    [
        ("node", np.int64),
        ("rows", np.int64),
        ("sums", np.int64),
        ("histogram", np.int64),  # Its row of `Frontier.histograms`.
        ("value", np.float64),
        ("low", np.float64),  # Monotone features keep its values, and those below, within these.
        ("high", np.float64),
    ]
)
# The children of one split, as places in `Frontier.leaves`. The left one takes its parent's.
PAIR = np.dtype([(name, np.int64) for name in ("left", "right", "smaller", "larger")])
COUNTS = np.dtype([(name, np.int64) for name in ("nodes", "open", "free", "pairs")])


class Rules(NamedTuple):
    """How one tree grows."""

    leaves: int
    min_rows: int
    is_depth_first: bool  # Otherwise the leaves with the best splits go first, several a round.
    feature_share: float  # Each feature's chance of being drawn for a leaf.
    salt: int
    l2: float = 0.0  # In the units of the summed curvatures.
    unit: float = 1.0  # Turns a ratio of those sums into a value.
    largest: float = np.inf  # Of a value, before the rate.
    rate: float = 1.0
    smoothing: float = 0.0  # In a leaf of this much curvature, the parent's value counts half.
    doubt: float = 0.0  # A split that gains this much moves its children half as far.


class Frontier(NamedTuple):
    """A tree so far."""

    nodes: np.ndarray
    values: np.ndarray
    gains: np.ndarray
    leaves: np.ndarray
    splits: np.ndarray  # The best one of each of the `leaves`.
    histograms: np.ndarray  # Leaves x the bins of the features that this worker searches.
    open: np.ndarray  # The places of the leaves that have a split.
    free: np.ndarray  # The places that are not in use.
    pairs: np.ndarray  # The children of this round.
    counts: np.ndarray  # One record, of how much of the arrays is in use.


@helper
def plant(tree: Frontier, rules: Rules, rows: int, sums: int) -> None:
    """Begin a tree with its root, which is the first round's only child."""
    counts, root, pair = tree.counts[0], tree.leaves[0], tree.pairs[0]
    counts.nodes, counts.open, counts.free, counts.pairs = 0, 0, len(tree.free) - 1, 1
    for place in range(counts.free):
        tree.free[place] = counts.free - place
    root.rows, root.sums, root.low, root.high = rows, sums, -rules.largest, rules.largest
    root.value = _step(rules, root, 0.0, 0.0)
    _add_node(tree, rules, root)
    pair.smaller, pair.larger = 0, -1


@helper
def choose(tree: Frontier, rules: Rules, offers: np.ndarray) -> int:
    """Give each child its best offer, and choose the next round's leaves. Returns their number.

    The `offers` are searchers x pairs x 2, of the larger child and the smaller. The searchers are
    in the order of their features, so that of equal splits the first feature's is taken.
    """
    counts = tree.counts[0]
    for number in range(counts.pairs):
        for side, place in enumerate((tree.pairs[number].larger, tree.pairs[number].smaller)):
            if place >= 0:
                _take_best_offer(tree, place, offers, number, side)
    leaves = (counts.nodes + 1) // 2
    counts.pairs = min(counts.open, rules.leaves - leaves, (leaves + 1) // 2, len(tree.pairs))
    for number in range(counts.pairs):
        best = counts.open - 1
        for other in range(0 if rules.is_depth_first else best):
            if tree.splits[tree.open[other]].gain > tree.splits[tree.open[best]].gain:
                best = other
        counts.open, counts.free = counts.open - 1, counts.free - 1
        tree.pairs[number].left, tree.pairs[number].right = tree.open[best], tree.free[counts.free]
        tree.open[best] = tree.open[counts.open]
    return counts.pairs


@helper
def branch(tree: Frontier, rules: Rules, directions: np.ndarray, left_rows: np.ndarray) -> None:
    """Make the children of the chosen leaves, and clear the blocks' counts of their rows."""
    for number in range(tree.counts[0].pairs):
        pair = tree.pairs[number]
        left, right, split = tree.leaves[pair.left], tree.leaves[pair.right], tree.splits[pair.left]
        node, parent, counted = tree.nodes[left.node], left.value, 0
        node.left, node.feature, node.bin = tree.counts[0].nodes, split.feature, split.bin
        node.missing_right, tree.gains[left.node] = split.missing_right, split.gain
        for block in range(len(left_rows)):
            counted, left_rows[block, number] = counted + left_rows[block, number], 0
        right.rows, right.sums = left.rows - counted, left.sums - split.left_sums
        left.rows, left.sums, right.low, right.high = counted, split.left_sums, left.low, left.high
        trust = split.gain / (split.gain + rules.doubt)
        for child in (left, right):
            child.value = parent + trust * (_step(rules, child, parent, rules.smoothing) - parent)
        middle, direction = (left.value + right.value) / 2, directions[split.feature]
        if direction * (right.value - left.value) < 0:  # The smoothing has turned them round.
            left.value = right.value = middle
        if direction > 0:
            left.high = right.low = middle
        elif direction < 0:
            left.low = right.high = middle
        for child in (left, right):
            _add_node(tree, rules, child)
        pair.smaller, pair.larger = pair.right, pair.left
        if left.rows < right.rows:  # The larger one gets the parent's histogram, to subtract from.
            pair.smaller, pair.larger = pair.left, pair.right
            left.histogram, right.histogram = right.histogram, left.histogram


@helper
def may_split(tree: Frontier, rules: Rules, place: int) -> bool:
    """Say whether a leaf has the rows for two, and the tree has the room."""
    has_room = (tree.counts[0].nodes + 1) // 2 < rules.leaves
    return has_room and tree.leaves[place].rows >= 2 * rules.min_rows


@helper
def is_better(split: np.record, other: np.record) -> bool:
    """Compare two splits of one leaf."""
    if split.is_drawn != other.is_drawn:
        return split.is_drawn > other.is_drawn
    return split.gain > other.gain


@helper
def _take_best_offer(tree: Frontier, place: int, offers: np.ndarray, pair: int, side: int) -> None:
    """Open a leaf with the best split that was found for it, or else close it."""
    best, counts = 0, tree.counts[0]
    for searcher in range(1, len(offers)):
        if is_better(offers[searcher, pair, side], offers[best, pair, side]):
            best = searcher
    tree.splits[place] = offers[best, pair, side]
    if tree.splits[place].gain > 0:
        tree.open[counts.open] = place
        counts.open += 1
    else:
        tree.free[counts.free] = place
        counts.free += 1


@helper
def _step(rules: Rules, leaf: np.record, parent: float, smoothing: float) -> float:
    """Find a leaf's Newton step, drawn toward its parent's value and kept within its bounds."""
    curvature = (leaf.sums & LOWER_HALF) + rules.l2 + smoothing
    value = (smoothing * parent - rules.unit * (leaf.sums >> 32)) / max(curvature, 1.0)
    return min(max(value, leaf.low), leaf.high)


@helper
def _add_node(tree: Frontier, rules: Rules, leaf: np.record) -> None:
    """Make a leaf the tree's next node."""
    leaf.node = tree.counts[0].nodes
    tree.counts[0].nodes += 1
    node = tree.nodes[leaf.node]
    node.left, node.feature, node.bin, node.missing_right, node.rows = 0, 0, 0, 0, leaf.rows
    tree.values[leaf.node], tree.gains[leaf.node] = rules.rate * leaf.value, 0
