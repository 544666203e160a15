"""The options of `boost`, and the defaults that follow from a table's size."""

from typing import NamedTuple

import numpy as np

MOST_TREES, UNSTOPPED_TREES = 1500, 200  # By default, with held-out rows and without.
USUAL_RATE = 0.1
# Left to itself the rate rises, so that a noisy table takes small steps until it stops early, and
# one with much to learn does not need thousands of trees.
_FIRST_RATE, _LAST_RATE, _DOUBLING_STEPS = 0.04, 0.15, 150
# Between these numbers of rows, trees need less and less to keep them from learning noise.
_SMALL, _LARGE = 100_000, 1_000_000


class Options(NamedTuple):
    """What the user said. None asks for the default."""

    trees: int | None
    leaves: int | None
    learning_rate: float | None
    min_rows: int | None
    l2: float
    subsample: float | None


class Settings(NamedTuple):
    """How the trees are grown. None of it depends on their number, so a run can be extended."""

    leaves: int
    min_rows: int
    l2: float
    row_share: float
    feature_share: float
    doubt: float  # A split that gains so many times what a cut at random would is taken by half.


def settings_for(options: Options, rows: int) -> Settings:
    """Fill in the defaults for a table of so many rows."""
    return Settings(
        min(options.leaves or int(np.clip(rows**0.5 / 2, 8, 255)), rows),
        options.min_rows or min(5, 1 + rows // 20),
        float(options.l2),
        float(options.subsample or np.interp(rows, (_SMALL, _LARGE), (0.8, 0.5))),
        float(np.interp(rows, (_SMALL, _LARGE), (0.5, 1))),
        float(np.interp(rows, (_SMALL, _LARGE), (20, 0))),
    )


def rising_rate(step: int) -> float:
    """The learning rate of a step, in a run that held-out rows will stop."""
    return min(_LAST_RATE, _FIRST_RATE * (1 + step / _DOUBLING_STEPS))
