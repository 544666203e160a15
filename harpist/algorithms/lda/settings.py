"""What a user decides about training."""

from typing import NamedTuple

MAX_TOPICS = 65_535  # A topic is 16 bits, and one value marks padding.


class LdaSettings(NamedTuple):
    """The options of `lda` that apply to each chain, under the same names."""

    iterations: int
    warm_up: int
    alpha: float | None
    beta: float
    fixed_priors: bool
    sampler: str
    sync: str
    stop_early: bool


def warm_up_of(asked: int | None, iterations: int) -> int:
    """Resolve --warm-up."""
    return min(60, iterations // 3) if asked is None else asked
