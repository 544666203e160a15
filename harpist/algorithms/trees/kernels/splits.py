"""Finds the best split of each new leaf, from its histogram."""

from typing import NamedTuple

import numpy as np
from numba import int32, int64, uint64

from harpist.algorithms.trees.kernels.frontier import (
    LOWER_HALF,
    Frontier,
    Rules,
    may_split,
)
from harpist.algorithms.trees.kernels.layout import LAST_BIN, MISSING_BIN, mixed
from harpist.kernels import helper
from harpist.kernels.simd import bits, load, splat, store
from harpist.kernels.words import at, put, trailing_zeros

LANES = 8  # Each feature's bins are padded to whole vectors.


class Search(NamedTuple):
    """The features that this worker searches, in a run for each thread."""

    firsts: np.ndarray  # Each run's first feature, and last the end of them all.
    starts: np.ndarray  # Where each feature begins in this worker's histograms, and where it ends.
    sources: np.ndarray  # Where it begins in those that are handed to the search.
    absent_bins: np.ndarray  # For each sparse feature. A dense one has 0.
    directions: np.ndarray  # 1 or -1 for a monotone feature, and otherwise 0.
    room: np.ndarray  # Runs x 2 x 256.


class _Run(NamedTuple):
    """One run of a `Search`."""

    first: int
    end: int
    starts: np.ndarray
    absent_bins: np.ndarray
    directions: np.ndarray
    running: np.ndarray  # The running sums of a feature's bins that have rows,
    filled: np.ndarray  # and the numbers of those bins.


@helper
def search(
    task: int, tree: Frontier, rules: Rules, plan: Search, built: np.ndarray, offers: np.ndarray
) -> None:
    """Make a run's `offers`, and empty its part of `built`, which is builders x pairs x bins."""
    first, end, room = plan.firsts[task], plan.firsts[task + 1], plan.room[task]
    run = _Run(first, end, plan.starts, plan.absent_bins, plan.directions, room[0], room[1])
    for number in range(tree.counts[0].pairs):
        pair = tree.pairs[number]
        if may_split(tree, rules, max(pair.larger, 0)):
            for feature in range(first, end):
                begin = plan.starts[feature]
                size = plan.starts[feature + 1] - begin
                _take_histogram(tree, number, built, plan.sources[feature], begin, size)
        for side, place in enumerate((pair.larger, pair.smaller)):
            offer = offers[task, number, side]
            offer.gain, offer.is_drawn = 0, 0
            if place >= 0 and may_split(tree, rules, place):
                _search_leaf(tree, rules, run, tree.leaves[place], offer)


@helper
def _take_histogram(
    tree: Frontier, number: int, built: np.ndarray, source: int, begin: int, size: int
) -> None:
    """Give the smaller child the builders' sum, and take that from its parent's for the larger."""
    pair, histograms, zeros = tree.pairs[number], tree.histograms, splat(int64(0), LANES)
    smaller = tree.leaves[pair.smaller].histogram * histograms.shape[1] + begin
    larger = tree.leaves[max(pair.larger, 0)].histogram * histograms.shape[1] + begin
    builders, pairs, width = built.shape
    for bin in range(0, size, LANES):
        sums = zeros
        for builder in range(builders):
            place = (builder * pairs + number) * width + source + bin
            sums += load(built, place, LANES)
            store(built, place, zeros)
        # The root has no parent, and stands in for it until its own sums are stored.
        store(histograms, larger + bin, load(histograms, larger + bin, LANES) - sums)
        store(histograms, smaller + bin, sums)


@helper
def _search_leaf(
    tree: Frontier, rules: Rules, run: _Run, leaf: np.record, offer: np.record
) -> None:
    """Try the features that were drawn for a leaf and, if none can split it, the others."""
    histogram, curvature = tree.histograms[leaf.histogram], leaf.sums & LOWER_HALF
    # A child's rows are counted by their curvature, as the histograms have no other count.
    least = np.floor((rules.min_rows - 1) * float(curvature) / leaf.rows) + 1
    apart = 1 / (curvature + 2 * rules.l2)
    # What the split costs by paying the penalty twice.
    cost = float(leaf.sums >> 32) ** 2 * (1 / (curvature + rules.l2) - apart)
    salt = mixed(rules.salt + leaf.node)
    for is_drawn in (1, 0):
        for feature in range(run.first, run.end):
            if ((mixed(salt + feature) & LOWER_HALF) < rules.feature_share * 2.0**32) != is_drawn:
                continue
            count, missing = _accumulate(run, histogram, feature, leaf.sums)
            for missing_right in range(1, -1 if missing else 0, -1):
                moved = 0 if missing_right else missing
                found = _best_cut(run, count, moved, leaf.sums, rules.l2, least, feature)
                gain = np.int64(found & ~255).view(np.float64) * apart - cost
                if gain > offer.gain:
                    offer.gain, offer.is_drawn, offer.feature = gain, is_drawn, feature
                    _place_cut(run, count, found & 255, moved, offer)
                    is_right_larger = 2 * (offer.left_sums & LOWER_HALF) < curvature
                    offer.missing_right = missing_right if missing else is_right_larger
        if offer.gain > 0:
            return


@helper
def _accumulate(run: _Run, histogram: np.ndarray, feature: int, sums: int) -> tuple[int, int]:
    """Sum up a feature's bins that have rows. Returns their number, and the missing cells' sums."""
    begin, end = run.starts[feature], run.starts[feature + 1]
    if run.absent_bins[feature]:
        for bin in range(begin, end):
            sums -= at(histogram, bin)
        histogram[begin + run.absent_bins[feature]] += sums
    count = total = 0
    for first in range(begin, end, 64):
        mask = uint64(0)
        for lane in range(0, min(64, end - first), LANES):
            mask |= bits(load(histogram, first + lane, LANES) != 0) << uint64(lane)
        mask &= ~uint64(first == begin)  # Missing cells are tried on each side.
        while mask:
            bin = first + trailing_zeros(mask)
            mask &= mask - uint64(1)
            total += at(histogram, bin)
            put(run.running, count, total)
            put(run.filled, count, bin - begin)
            count += 1
    return count, at(histogram, begin + MISSING_BIN)


@helper
def _best_cut(
    run: _Run, count: int, moved: int, sums: int, l2: float, least: float, feature: int
) -> int:
    """Score every cut. Returns the bits of the best score, with its cut in the lowest byte.

    Positive floats compare as their bits do, and the maximum of whole numbers is vectorised.
    """
    best, direction = int64(0), float(run.directions[feature])
    for cut in range(count):
        left = at(run.running, cut) + moved
        right = sums - left
        on_left, on_right = float(int32(left)), float(int32(right))
        gap = int32(left >> 32) * (on_right + l2) - int32(right >> 32) * (on_left + l2)
        score = np.float64(gap * gap / ((on_left + l2) * (on_right + l2))).view(np.int64)
        is_allowed = (on_left >= least) & (on_right >= least) & (gap * direction >= 0)
        best = max(best, (score & ~255 | cut) if is_allowed else 0)
    return best


@helper
def _place_cut(run: _Run, count: int, cut: int, moved: int, offer: np.record) -> None:
    """Put a split midway between two bins that have rows, or else before the missing cells."""
    offer.left_sums, offer.bin = run.running[cut] + moved, LAST_BIN
    if cut + 1 < count:
        offer.bin = (run.filled[cut] + run.filled[cut + 1] - 1) // 2
