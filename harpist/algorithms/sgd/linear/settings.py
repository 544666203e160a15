"""How a linear model is trained."""

from typing import NamedTuple


class Settings(NamedTuple):
    loss: str
    epochs: int | None
    learning_rate: float | None
    l1: float
    l2: float | None
    sync: str
