"""Chooses the pairs of columns whose levels tell more about the target than a tree would find."""

from itertools import combinations

import numpy as np

from harpist.algorithms.trees.kernels.binning import CODE_BITS, KeyTable
from harpist.kernels.threads import ThreadPool

FEW_LEVELS = 32  # A column with no more has an order that trees can split by.
_MOST_MEMBERS, _MOST_FEATURES = 12, 16
_FITTING_PRIOR, _JUDGING_PRIOR = 20.0, 3.0  # A level counts as having so many more rows of 0.
_SIGNIFICANT = 3.0  # Standard errors.
_ROUGH_GROUPS = 4
_FOR_FEW_LEVELS = 2.5  # So much more evidence is asked of two columns that trees can split well.


def telling_pairs(
    pool: ThreadPool, codes: np.ndarray, categories: int, members: list[int], signals: np.ndarray
) -> list[tuple[int, int]]:
    """Find pairs of `members` whose rows are alike in what the single ones leave of the signals.

    `codes` is members x rows, of which the first are `categories`. `signals` is signals x rows.
    """
    left = signals = signals - signals.mean(axis=1, keepdims=True)
    members = sorted(members, key=lambda member: -_evidence(codes[member], left))[:_MOST_MEMBERS]
    for member in members:
        left = left - _means(codes[member], left)[:, codes[member]]
    levels = {m: np.count_nonzero(np.bincount(codes[m])) for m in members}
    rough = {m: codes[m] for m in members}
    for member in (m for m in members if levels[m] <= FEW_LEVELS + 1):
        rough[member] = _roughly(codes[member], signals if member < categories else None)

    def merit(_: int, pair: tuple[int, int]) -> float:
        one, other = pair
        evidence = _evidence(_paired(codes[one], codes[other]), left)
        are_few = max(levels[one], levels[other]) <= FEW_LEVELS + 1
        if evidence < _SIGNIFICANT * (strictness := _FOR_FEW_LEVELS if are_few else 1):
            return 0
        # What a few cuts of each column show as well, the trees find by themselves.
        plain = _evidence(_paired(rough[one], rough[other]), left)
        return evidence if evidence >= strictness * plain else 0

    pairs = list(combinations(sorted(members), 2))
    merits = np.array(pool.each(merit, pairs))
    best = np.argsort(-merits, kind="stable")[: _MOST_FEATURES // len(signals)]
    return [pairs[place] for place in best if merits[place]]


def _paired(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Number the levels of a pair."""
    return KeyTable.of(one << CODE_BITS | other)[1]


def _roughly(codes: np.ndarray, signals: np.ndarray | None) -> np.ndarray:
    """Merge a column's levels into runs of like size: by their mean signal, or else in order."""
    sizes = np.bincount(codes)
    order = (
        np.arange(len(sizes))
        if signals is None
        else _means(codes, signals)[0].argsort(kind="stable")
    )
    groups = np.empty_like(sizes)
    groups[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) * _ROUGH_GROUPS // len(codes)
    return groups[codes]


def _means(levels: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """Give signals x levels of means, drawn toward 0."""
    sums = np.array([np.bincount(levels, signal) for signal in signals])
    return sums / (np.bincount(levels) + _FITTING_PRIOR)


def _evidence(levels: np.ndarray, signals: np.ndarray) -> float:
    """Say by how many standard errors the rows of one level are more alike than any others."""
    weights, products, variance = 1 / (np.bincount(levels) + _JUDGING_PRIOR), 0.0, 0.0
    for signal in signals:
        sums, squares = np.bincount(levels, signal), np.bincount(levels, signal**2)
        products += ((sums**2 - squares) * weights).sum()
        variance += 2 * ((squares**2 - np.bincount(levels, (signal**2) ** 2)) * weights**2).sum()
    return products / np.sqrt(variance) if variance > 0 else 0.0
