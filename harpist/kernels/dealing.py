"""Dealing out work: evenly by weight, or at random in a way that no worker count changes."""

import heapq

import numpy as np

_CAREFUL_ROUNDS = 256


def deal_by_weight(weights: np.ndarray, hands: int) -> np.ndarray:
    """A hand for each item, so that hands have equally many items and about equal weights."""
    order = np.argsort(-weights, kind="stable")
    rounds, seats = np.divmod(np.arange(len(weights)), hands)
    dealt = np.where(rounds % 2, hands - 1 - seats, seats)  # To and fro.
    # The heaviest items go one by one to the lightest hand; the rest then even out the counts.
    heavy = min(len(weights) // (8 * hands), _CAREFUL_ROUNDS) * hands
    loads, sizes = [(0.0, hand) for hand in range(hands)], np.zeros(hands, np.int64)
    for item, weight in enumerate(weights[order[:heavy]].tolist()):
        load, dealt[item] = _, hand = loads[0]
        heapq.heapreplace(loads, (load + weight, hand))
        sizes[hand] += 1
    owed = np.repeat(np.arange(hands), sizes.max() - sizes)[: len(weights) - heavy]
    dealt[len(weights) - len(owed) :] = owed
    return dealt[np.argsort(order, kind="stable")]


def cut_by_weight(weights: np.ndarray, runs: int) -> np.ndarray:
    """For each item its run, in a cut of the items into consecutive runs of about equal weight."""
    middles = np.cumsum(weights, dtype=np.float64) - weights / 2
    return np.minimum(middles * runs / max(1, weights.sum()), runs - 1).astype(np.int64)


def uniform_draws(salt: int, *keys: np.ndarray) -> np.ndarray:
    """Numbers in [0, 1) that look random, but follow from the salt and the keys alone."""
    mixed = np.full(np.shape(keys[0]), salt, np.uint64)
    for key in keys:
        mixed += key.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64.
            mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
        mixed ^= mixed >> np.uint64(31)
    return (mixed >> np.uint64(11)) * 2.0**-53
