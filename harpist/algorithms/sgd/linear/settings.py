"""How a linear model is trained."""

from typing import NamedTuple


class LinearSettings(NamedTuple):
    """The options of `linear` that steer training. None means a default chosen from the data."""

    loss: str
    epochs: int | None
    learning_rate: float | None
    l1: float
    l2: float | None
    sync: str
    solver: str = "sgd"
    l2_choices: tuple[float, ...] = ()  # Several, for cross-validation.
    is_balanced: bool = False
