"""How a linear model is trained."""

from typing import Literal, NamedTuple

from harpist.algorithms.sgd.linear.losses import BATCH_LOSSES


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
    def needs_sgd(self) -> str:
        """The first of these options that only SGD can follow, or nothing."""
        options = {
            f"--loss {self.loss}": self.loss not in ("auto", "logistic", "squared", *BATCH_LOSSES),
            "--l1": self.l1,
            "--learning-rate": self.learning_rate,
            "--sync gradient": self.sync != "average",
        }
        return next((name for name, is_given in options.items() if is_given), "")

    @property
    def rounding(self) -> Literal["never", "for classes", "always"]:
        """When the rows may wait as float32. Only least squares computes in doubles."""
        if self.may_descend or self.solver == "lbfgs" or self.loss not in ("auto", "squared"):
            return "always"
        return "for classes" if self.loss == self.solver == "auto" else "never"

    @property
    def may_descend(self) -> bool:
        """Whether these options name SGD, or let `auto` choose it for a small model."""
        return self.solver == "sgd" or (
            self.solver == "auto" and bool(self.needs_sgd or self.epochs)
        )
