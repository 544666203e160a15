"""Chooses the pairs of columns that tell more about the target together than apart."""

from itertools import combinations

import numpy as np

from harpist.algorithms.trees.kernels.binning import CODE_BITS, KeyTable
from harpist.algorithms.trees.tuning import knob
from harpist.kernels.threads import ThreadPool

_MOST_MEMBERS, _MOST_PAIRS = 12, 12
_PRIOR_ROWS = 3.0  # A level's mean is drawn toward 0, as if it had so many more rows of that.
_SIGNIFICANT = 5.0  # Standard errors.


def telling_pairs(
    pool: ThreadPool, codes: np.ndarray, members: list[int], signals: np.ndarray
) -> list[tuple[int, int]]:
    """Find pairs of the `members` by which other rows predict what single ones leave of a signal.

    `codes` is members x rows, and `signals` is signals x rows.
    """
    left = signals - signals.mean(axis=1, keepdims=True)
    members = sorted(members, key=lambda member: -_evidence(codes[member], left))[:_MOST_MEMBERS]
    for member in members * knob("sweeps", 1):
        left = left - _fitted(codes[member], left)
    pairs = list(combinations(sorted(members), 2))

    def levels_of(pair: tuple[int, int]) -> np.ndarray:
        return KeyTable.of(codes[pair[0]] << CODE_BITS | codes[pair[1]])[1]

    evidence = dict(
        zip(pairs, pool.each(lambda _, p: _evidence(levels_of(p), left), pairs), strict=True)
    )
    chosen = []
    for pair in sorted(pairs, key=evidence.__getitem__, reverse=True):
        if len(chosen) < knob("pairs", _MOST_PAIRS) and evidence[pair] > knob("z", _SIGNIFICANT):
            if knob("greedy", 0):
                if _evidence(levels := levels_of(pair), left) < knob("z", _SIGNIFICANT):
                    continue
                left = left - knob("greedy", 0) * _fitted(levels, left)
            chosen.append(pair)
    if knob("say", 0):
        print([(p, round(evidence[p], 1)) for p in chosen])
    return chosen


def _fitted(levels: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """Give each row its level's mean of each signal."""
    rows = np.bincount(levels) + knob("fitprior", _PRIOR_ROWS)
    return np.array([(np.bincount(levels, signal) / rows)[levels] for signal in signals])


def _evidence(levels: np.ndarray, signals: np.ndarray) -> float:
    """Say by how many standard errors the rows of one level are more alike than any others."""
    weights, products, variance = 1 / (np.bincount(levels) + _PRIOR_ROWS), 0.0, 0.0
    for signal in signals:
        sums, squares = np.bincount(levels, signal), np.bincount(levels, signal**2)
        products += ((sums**2 - squares) * weights).sum()
        variance += 2 * ((squares**2 - np.bincount(levels, (signal**2) ** 2)) * weights**2).sum()
    return products / np.sqrt(variance) if variance > 0 else 0.0
