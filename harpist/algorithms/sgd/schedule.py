"""What the two kinds of training share: dealing chunks to rounds, and noticing divergence."""

from collections.abc import Sequence
from typing import TypeVar

from harpist import UserError

Item = TypeVar("Item")

_HOPELESS_LOSS = 1e6  # Targets are standardised, so a model of zeros has a loss of about 1.


def shares(items: Sequence[Item], count: int) -> list[Sequence[Item]]:
    """`count` consecutive runs of about equal length, some of them perhaps empty."""
    return [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]


def require_sane(loss: float, epoch: int, rate: float) -> None:
    if not loss < _HOPELESS_LOSS:
        raise UserError(
            f"training diverged in epoch {epoch + 1}, so no model was written. "
            f"Try a --learning-rate well below {rate:.3g}."
        )
