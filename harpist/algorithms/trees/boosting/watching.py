"""The loss of some rows after each tree, and the rule that stops the growth."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from harpist import Job
from harpist.algorithms.trees.boosting.booster import Booster

_PATIENCE, _PATIENT_SHARE = 50, 0.15  # Trees past the best: so many, or this share of them.
_OF_FIRST, _OF_LAST = 1e-4, 1e-3  # A gain below either share of a loss is not worth those trees.


class Watched:
    """The rows of a booster that `chosen` marks in each span, on all workers."""

    def __init__(self, job: Job, booster: Booster, chosen: Callable[[slice], np.ndarray]) -> None:
        self._job, self._booster, rows, weights = job, booster, [], []
        for _, edges in booster.blocks:
            rows.append(edges[0] + np.flatnonzero(chosen(slice(edges[0], edges[-1]))))
            weights.append(booster.rows.weights[rows[-1]])
        self._rows, self._weights = np.concatenate(rows), np.concatenate(weights)
        self._weight = job.allreduce(int(np.ceil(self._weights * 2.0**20).sum(dtype=np.int64)))

    @staticmethod
    def held(job: Job, booster: Booster) -> Watched:
        """Watch the rows that are held out."""
        return Watched(job, booster, booster.rows.is_held.__getitem__)

    @staticmethod
    def drawn(job: Job, booster: Booster, share: float) -> Watched:
        """Watch a share of the rows."""
        return Watched(job, booster, lambda span: booster.rows.keys[span] < share * 2.0**32)

    def loss(self) -> float:
        """Give their mean loss, which is the same at any number of workers."""
        losses = self._booster.losses(self._rows, self._weights)
        losses = self._job.allreduce(losses) if self._job.size > 1 else losses
        return self._booster.mean_loss(losses, max(1, self._weight) * 2.0**-20)


def best_count(losses: list[float]) -> int:
    """The number of trees with the lowest of these losses."""
    return losses.index(min(losses)) + 1


def has_stalled(losses: list[float]) -> bool:
    """Say whether the latest trees have brought next to nothing."""
    patience = max(_PATIENCE, round(_PATIENT_SHARE * len(losses)))
    if len(losses) <= patience or len(losses) % 10:
        return False
    negligible = max(_OF_FIRST * losses[0], _OF_LAST * losses[-1])
    return min(losses[:-patience]) - min(losses[-patience:]) <= negligible
