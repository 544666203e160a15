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

    @property
    def may_descend(self) -> bool:
        """Whether these options name SGD, or let `auto` choose it for a small model."""
        is_smooth = self.loss in ("auto", "logistic", "squared") and not self.l1
        is_steered = self.epochs or self.learning_rate or self.sync != "average"
        return self.solver == "sgd" or (self.solver == "auto" and bool(is_steered or not is_smooth))
