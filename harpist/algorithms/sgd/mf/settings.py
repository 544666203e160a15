"""How a factorisation is trained."""

from typing import NamedTuple

MAX_RANK = 1024


class Settings(NamedTuple):
    rank: int
    epochs: int | None
    learning_rate: float | None
    l2: float
    shrinkage: float
    non_negative: bool
    sync: str
    stop_early: bool
