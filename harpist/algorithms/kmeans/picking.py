"""Picks the first centres among weighted candidates, by greedy k-means++.

Each step tries a few draws, and keeps the one that lowers the inertia most. A centre helps only
the candidates near it, so many candidates are split into regions that each try their own draws.
A step then takes about as long whatever the number of clusters.
"""

import numpy as np

from harpist.algorithms.kmeans.nearest import finder, squared_lengths
from harpist.algorithms.kmeans.points import Matrix

_LARGEST_REGION, _POWER_ITERATIONS = 2560, 3


def picked(rows: Matrix, weights: np.ndarray, count: int, random: np.random.Generator) -> list[int]:
    """Return the positions of `count` different rows."""
    tries = 4 + 2 * int(np.log(count))
    chosen = random.choice(len(weights), 1, p=weights / weights.sum()).tolist()
    regions = [
        _Region(places, rows[places], weights[places], chosen[0], tries, random)
        for places in _split(rows, np.arange(len(weights)), random)
    ]
    while len(chosen) < count:
        region = max(regions, key=lambda region: region.gain)
        if region.still_offers(rows[chosen[region.known :]]):
            chosen.append(region.take())
        region.offer()
    return list(chosen)


class _Region:
    """Some candidates that lie together, of which one is on offer as the next centre."""

    def __init__(
        self,
        places: np.ndarray,
        rows: Matrix,
        weights: np.ndarray,
        first: int,
        tries: int,
        random: np.random.Generator,
    ) -> None:
        self._places, self._rows, self._weights = places, rows, weights
        self._tries, self._random, self._doubles = tries, random, rows.astype(np.float64)
        self._lengths = squared_lengths(self._doubles)
        self._free_weights = weights * (places != first)  # A centre is not drawn again.
        self.known = 0  # How many of the centres `_squares` accounts for.
        self._squares = np.full(len(places), np.inf)  # Each one's distance from those, squared.
        self._offered, self._after = 0, self._squares  # The squares if the offer is taken.
        self.gain = np.inf  # By how much that lowers the inertia.

    def still_offers(self, centres: Matrix) -> bool:
        """Take note of the centres picked elsewhere. One near the offer makes it out of date."""
        before = self._squares[self._offered]
        if centres.shape[0]:
            self._squares = np.minimum(self._squares, finder(centres, self._rows)(self._rows)[1])
            self.known += centres.shape[0]
        return bool(self._squares[self._offered] == before)

    def take(self) -> int:
        """Make the offered candidate a centre, and return its position among all."""
        self._squares, self.known = np.minimum(self._squares, self._after), self.known + 1
        self._free_weights[self._offered] = 0
        return int(self._places[self._offered])

    def offer(self) -> None:
        """Draw candidates by their squared distances, and offer the one that helps most."""
        odds = self._free_weights * (self._squares + 1e-300)
        if not odds.any():
            self.gain = -np.inf
            return
        tried = self._random.choice(len(odds), self._tries, p=odds / odds.sum())
        dots = -2 * self._doubles[tried] @ self._doubles.T
        after = dots if isinstance(dots, np.ndarray) else dots.toarray()
        after += self._lengths[tried, None] + self._lengths
        np.minimum(np.maximum(after, 0, out=after), self._squares, out=after)
        best = (after @ self._weights).argmin()
        self._offered, self._after = tried[best], after[best].copy()
        self.gain = (self._squares - self._after) @ self._weights


def _split(rows: Matrix, places: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """Halve some rows across the direction in which they spread most, until the parts are small."""
    if len(places) <= _LARGEST_REGION:
        return [places]
    part, scores = rows[places], random.standard_normal(len(places))
    for _ in range(_POWER_ITERATIONS):
        scores = part @ (part.T @ (scores - scores.mean()))
        scores /= abs(scores).max() or 1
    halves = np.array_split(places[np.argsort(scores, kind="stable")], 2)
    return [region for half in halves for region in _split(rows, half, random)]
