"""How a factorisation is trained."""

from typing import NamedTuple

MAX_RANK = 1024


class MfSettings(NamedTuple):
    """The options of `mf` that steer training. None means a default chosen from the data."""

    rank: int
    epochs: int | None
    learning_rate: float | None
    l2: float
    shrinkage: float
    non_negative: bool
    sync: str
    stop_early: bool
