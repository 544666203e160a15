"""Splitting an epoch into rounds, and noticing divergence."""

from collections.abc import Sequence
from typing import TypeVar

from harpist import UserError

Item = TypeVar("Item")

_DIVERGED_LOSS = 1e6  # Targets are standardised, so a model of zeros has a loss of about 1.


def split_evenly(items: Sequence[Item], count: int) -> list[Sequence[Item]]:
    """Cut items into `count` consecutive runs of about equal length, some perhaps empty."""
    return [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]


def check_divergence(loss: float, epoch: int, rate: float) -> None:
    """Raise a `UserError` that suggests a lower rate if the loss is huge or NaN."""
    if not loss < _DIVERGED_LOSS:
        raise UserError(
            f"training diverged in epoch {epoch + 1}, so no model was written. "
            f"Try a --learning-rate well below {rate:.3g}."
        )
