"""How SGD starts and how its steps shrink. Both follow from the data."""

from typing import NamedTuple

import numpy as np

from harpist.algorithms.recommenders.mf.settings import MfSettings
from harpist.algorithms.recommenders.reading import Scale


class Recipe(NamedTuple):
    """The numbers that steer one run."""

    epochs: int
    first_length: float  # Of a starting row of factors.
    first_rate: float
    many_ratings: float  # A row with many more takes shorter steps, as under AdaGrad.
    falls_in_a_line: bool  # To zero. Otherwise the rate falls geometrically, to 5.5% of the first.

    @staticmethod
    def of(settings: MfSettings, scale: Scale, ratings: int) -> "Recipe":
        """Choose for a set of so many ratings.

        Short factors take epochs to grow, and the strongest tastes grow first. That protects a
        small set from overfitting, but only wastes the time of a large one.
        """
        length = float(np.clip(ratings / 6e7, 0.02, 0.15))
        usual = 19 - 3 * min(1, ratings / 8e6) if ratings > 3e4 else 19 * (3e4 / ratings) ** 0.3
        rate = settings.learning_rate or _safe(0.05, scale)
        # Steps that had to be shortened need more epochs to go as far.
        epochs = round(min(200, usual * max(1, 0.05 / _safe(0.05, scale))))
        return Recipe(settings.epochs or epochs, length, rate, 2000, True)

    @staticmethod
    def of_first_release(settings: MfSettings, scale: Scale, ratings: int) -> "Recipe":
        """That of release 0.1.0, with which its checkpoints go on."""
        epochs = settings.epochs or int(np.clip(40 * (1e5 / ratings) ** 0.25, 40, 200))
        return Recipe(epochs, 0.03, settings.learning_rate or _safe(0.04, scale), 200, False)

    def rate(self, epoch: int) -> float:
        """The step size of an epoch, counted from 0."""
        if self.falls_in_a_line:
            return self.first_rate * (1 - epoch / self.epochs)
        return self.first_rate * 0.055 ** (epoch / self.epochs)


def _safe(rate: float, scale: Scale) -> float:
    """Lower a rate if some rating lies so far out that a step on it would overshoot."""
    return min(rate, 0.5 / max(1, *map(abs, scale.bounds)))
