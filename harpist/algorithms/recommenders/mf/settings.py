"""How a factorisation is trained."""

from typing import NamedTuple

from harpist.algorithms.recommenders.comparison import Candidate


class MfSettings(NamedTuple):
    """The options of `mf` that steer training. None means a default chosen from the data."""

    candidates: list[Candidate]  # Each is a rank and a penalty. SGD trains with the first.
    epochs: int | None
    learning_rate: float | None
    shrinkage: float
    non_negative: bool
    sync: str
    stop_early: bool

    @property
    def rank(self) -> int:
        """The number of factors."""
        return self.candidates[0].rank

    @property
    def l2(self) -> float:
        """The penalty on the factors."""
        return self.candidates[0].l2 or 0.0
