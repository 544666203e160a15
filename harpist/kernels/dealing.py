"""Dividing work into parts: evenly by weight, or at random in the same way on any worker."""

import heapq

import numpy as np

__all__ = ["cut_by_weight", "deal_by_weight", "uniform_draws"]

_GREEDY_ROUNDS = 256


def deal_by_weight(weights: np.ndarray, parts: int) -> np.ndarray:
    """Assign items to parts, so that the parts have about equal sizes and weights.

    Args:
        weights: Each item's weight, such as a word's frequency.
        parts: The number of parts.

    Returns:
        For each item, the number of its part.
    """
    order = np.argsort(-weights, kind="stable")
    rounds, places = np.divmod(np.arange(len(weights)), parts)
    dealt = np.where(rounds % 2, parts - 1 - places, places)  # Back and forth.
    # The heaviest items go one by one to the lightest part; the rest then even out the counts.
    heavy = min(len(weights) // (8 * parts), _GREEDY_ROUNDS) * parts
    loads, sizes = [(0.0, part) for part in range(parts)], np.zeros(parts, np.int64)
    for item, weight in enumerate(weights[order[:heavy]].tolist()):
        load, dealt[item] = _, part = loads[0]
        heapq.heapreplace(loads, (load + weight, part))
        sizes[part] += 1
    shortfalls = np.repeat(np.arange(parts), sizes.max() - sizes)[: len(weights) - heavy]
    dealt[len(weights) - len(shortfalls) :] = shortfalls
    return dealt[np.argsort(order, kind="stable")]


def cut_by_weight(weights: np.ndarray, runs: int) -> np.ndarray:
    """Cut a sequence of items into consecutive runs of about equal weight.

    Args:
        weights: Each item's weight.
        runs: The number of runs. Some may be empty.

    Returns:
        For each item, the number of its run.
    """
    middles = np.cumsum(weights, dtype=np.float64) - weights / 2
    return np.minimum(middles * runs / max(1, weights.sum()), runs - 1).astype(np.int64)


def uniform_draws(salt: int, *keys: np.ndarray) -> np.ndarray:
    """Draw uniform numbers that depend only on a salt and keys, and so not on the worker count.

    Args:
        salt: A seed below 2**64. Another salt gives other draws for the same keys.
        *keys: One or more integer arrays of one shape, such as row ids.

    Returns:
        An array of that shape, with numbers in [0, 1).
    """
    mixed = np.full(np.shape(keys[0]), salt, np.uint64)
    for key in keys:
        mixed += key.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64.
            mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
        mixed ^= mixed >> np.uint64(31)
    return (mixed >> np.uint64(11)) * 2.0**-53
