"""How a model follows what is current.

A pair's age is the share of all pairs that had an event after its latest one. So the same constants
suit a log of a week and one of ten years, and a date far in the future does no harm.
"""

from typing import NamedTuple

import numpy as np

from harpist import Job
from harpist.algorithms.recommenders.als.clicks import Clicks
from harpist.algorithms.recommenders.fitted import Rows
from harpist.learn.splits import at_random

_LATELY = 0.1  # The age below which a pair counts for the most popular items of lately.
_TREND_HALF_LIFE = 0.03
_PRIOR_USERS = 10  # An item's trend is as if it had so many more users, of the usual ages.
_FADING_HALF_LIFE, _FADED = 0.1, 0.1  # The oldest click keeps this share of its weight.
_CLOCK_PAIRS = 100_000  # Ages are read off a sample of so many pairs' times.


class Following(NamedTuple):
    """A score is the product of the factors times trend ** power, plus pull times heat."""

    power: float = 0.0
    pull: float = 0.0


class Trends:
    """How current the pairs and the items of some clicks with times are. All workers make it.

    Attributes:
        fading: For each of this worker's pairs, the share of its weight that it keeps if old
            clicks fade.
        recent: Each item's users of lately.
    """

    def __init__(self, job: Job, clicks: Clicks) -> None:
        assert clicks.times is not None
        (users, items, _), width = clicks.triples(), clicks.weights.shape[1]
        count = max(1, job.allreduce(len(items)))
        sample = clicks.times[at_random(job.seed, _CLOCK_PAIRS / count, users, items)]
        clock = np.sort(np.concatenate(job.allgather(sample)))
        ages = 1 - np.searchsorted(clock, clicks.times, "right") / max(1, len(clock))
        self.fading = _FADED + (1 - _FADED) * np.exp2(-ages / _FADING_HALF_LIFE)
        each = None, ages < _LATELY, np.exp2(-ages / _TREND_HALF_LIFE)
        counts, recent, heat = job.allreduce(np.array([np.bincount(items, w, width) for w in each]))
        self.recent, usual = recent.astype(np.int64), max(heat.sum(), 1e-30) / count
        self._trends = (heat / usual + _PRIOR_USERS) / (counts + _PRIOR_USERS)
        self._heat = heat / max(heat.max(), 1e-30)

    def multipliers(self, following: Following) -> np.ndarray:
        """Return what each item's factors are multiplied by."""
        return (self._trends**following.power).astype(np.float32)

    def applied(self, items: Rows, following: Following) -> Rows:
        """Make some items' factors and biases follow the trends."""
        factors = items.factors * self.multipliers(following)[items.numbers, None]
        return items._replace(factors=factors, biases=following.pull * self._heat[items.numbers])
