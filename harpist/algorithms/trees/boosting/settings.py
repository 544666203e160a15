"""The options of `boost`, and the defaults that follow from a table."""

from typing import NamedTuple

from harpist.algorithms.trees.tuning import knob

MOST_TREES, UNSTOPPED_TREES = 1500, 200  # By default, with held-out rows and without.


class Options(NamedTuple):
    """What the user said. None asks for the default."""

    trees: int | None
    leaves: int | None
    learning_rate: float | None
    min_rows: int | None
    l2: float | None
    subsample: float | None


class Settings(NamedTuple):
    """How the trees are grown. None of it depends on their number, so a run can be extended."""

    leaves: int
    rate: float
    min_rows: int
    l2: float
    row_share: float
    feature_share: float
    smoothing: float


def settings_for(options: Options, rows: int, has_classes: bool, is_stopped: bool) -> Settings:
    """Fill in the defaults. A run that `is_stopped` by held-out rows can afford smaller steps."""
    rate = knob("rate", 0.04) if is_stopped and options.trees is None else 0.1
    return Settings(
        options.leaves or knob("leaves", 0) or int(min(255, max(8, knob("lf", 0.5) * rows**0.5))),
        options.learning_rate or rate,
        options.min_rows or knob("min_rows", 5),
        knob("l2", 1.0) if options.l2 is None else options.l2,
        options.subsample or knob("subsample", 0.8),
        knob("share", 0.5),
        knob("smoothing", 10.0),
    )
