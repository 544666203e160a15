"""How SGD starts and how its steps shrink. Both follow from the data."""

from typing import NamedTuple

import numpy as np

from harpist.algorithms.recommenders.mf.settings import MfSettings
from harpist.algorithms.recommenders.reading import Scale


class Pace(NamedTuple):
    """The constants behind the steps. A checkpoint keeps them, so that a run ends as it began."""

    usual_rate: float = 0.05
    many_ratings: float = 2000  # A row with many more takes shorter steps, as under AdaGrad.
    last_share: float = 0  # The rate falls geometrically to this share, or else in a line to 0.
    epochs: int | None = None  # By default they follow from the data.


class Recipe(NamedTuple):
    """The numbers that steer one run."""

    epochs: int
    first_length: float  # Of a starting row of factors.
    first_rate: float
    pace: Pace

    @staticmethod
    def of(settings: MfSettings, scale: Scale, ratings: int, pace: Pace) -> "Recipe":
        """Choose for a set of so many ratings.

        Short factors take epochs to grow, and the strongest tastes grow first. That protects a
        small set from overfitting, but only wastes the time of a large one.
        """
        length = float(np.clip(ratings / 6e7, 0.02, 0.15))
        usual = 19 - 3 * min(1, ratings / 8e6) if ratings > 3e4 else 19 * (3e4 / ratings) ** 0.3
        rate = _safe(pace.usual_rate, scale)
        # Steps that had to be shortened need more epochs to go as far.
        epochs = pace.epochs or round(min(200, usual * (pace.usual_rate / rate)))
        return Recipe(settings.epochs or epochs, length, settings.learning_rate or rate, pace)

    def rate(self, epoch: int) -> float:
        """The step size of an epoch, counted from 0."""
        done, last_share = epoch / self.epochs, self.pace.last_share
        return self.first_rate * (last_share**done if last_share else 1 - done)


def _safe(rate: float, scale: Scale) -> float:
    """Lower a rate if some rating lies so far out that a step on it would overshoot."""
    return min(rate, 0.5 / max(1, *map(abs, scale.bounds)))
