"""A supervised model's scores on its held-out, test and training rows, beside a baseline."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np

from harpist.io.data.frame import Frame
from harpist.learn.decisions import Decision
from harpist.runtime.job.job import Job

__all__ = ["METRICS", "Part", "Scorecard"]

METRICS = {
    "loss": "the mean loss, without penalties",
    "accuracy": "the share of rows given their right class",
    "log_loss": "the mean of -ln of the right class's probability",
    "auc": "the chance that a row of a class outranks a row of another",
    "rmse": "the typical error, in the target's units",
    "mae": "the mean size of an error",
    "r2": "the share of the target's variance that is explained",
    "poisson_deviance": "the mean Poisson deviance",
    "pinball_loss": "the mean loss of the predicted quantile",
    "unknown": "cells with a category that training lacked",
}
"""A phrase that explains each of a scorecard's metrics, for `harpist.plugin`."""

Part = Literal["test", "holdout", "train"]
"""The rows that a score is of."""
_ORDER = ("test", "holdout", "baseline", "train")


class Scorecard:
    """Collects the scores of one model. All workers call each method together.

    Args:
        job: The running job.
        decision: How the model's outputs become predictions.
    """

    def __init__(self, job: Job, decision: Decision) -> None:
        self._job, self._decision = job, decision
        self._scores: dict[str, dict[str, float]] = {}
        self._baselines: dict[str, dict[str, float]] = {}
        self._frames: dict[str, dict[str, Frame]] = {"confusion": {}, "thresholds": {}}
        self._rows: dict[str, int] = {}

    def score(
        self, part: Part, guess: np.ndarray, batches: Iterable[tuple[np.ndarray, np.ndarray]]
    ) -> None:
        """Score the model on some rows, where they are.

        Args:
            part: Which rows they are.
            guess: As for `Decision.tally`.
            batches: This worker's targets, as rows x targets, each with the model's outputs.
        """
        from harpist.learn.metrics import ClassScores

        tally = self._decision.tally(guess, with_auc=part != "train")
        for targets, outputs in batches:
            tally.add(targets[:, 0] if self._decision.target.classes else targets, outputs)
        found = tally.scores(self._job)
        self._scores[part], self._baselines[part] = (
            self._with_loss(found.model),
            self._with_loss(found.baseline),
        )
        self._rows[part] = found.rows
        if isinstance(found, ClassScores):
            self._frames["confusion"][part] = found.confusion
            if found.thresholds is not None:
                self._frames["thresholds"][part] = found.thresholds

    def add(self, part: Part, scores: Mapping[str, float]) -> None:
        """Add scores that the learner has computed itself, such as a loss of the user's own.

        Args:
            part: The rows that they are of, which `score` has had.
            scores: The scores by name.
        """
        self._scores[part] |= scores

    def told(self) -> dict[str, object]:
        """Show the scores as a table, the most believable first.

        Returns:
            The metrics, such as `holdout_accuracy`. The baseline's are of the held-out rows, or
            else of the test rows. For classes also `confusion` and perhaps `thresholds`.
        """
        scores = dict(self._scores)
        if part := next((part for part in ("holdout", "test") if part in scores), None):
            scores["baseline"] = self._baselines[part]
        if np.isnan(scores.get("holdout", {}).get("auc", 0)):
            self._job.note("The held-out rows are all of one class, so they have no AUC.")
        if self._frames["thresholds"]:
            label = self._decision.target.labels[self._decision.positive]
            self._job.note(f"Thresholds and effects are about the class {label!s}. See --positive.")
        parts = [part for part in _ORDER if part in scores]
        names = list(dict.fromkeys(name for part in parts for name in scores[part]))
        shown = [name for name in names if name != "loss" or len(names) < 4]
        columns = {part: [scores[part].get(name, np.nan) for name in shown] for part in parts}
        self._job.show(Frame({"score": shown, **columns}))
        found: dict[str, object] = {
            f"{part}_{name}": value for part in parts for name, value in scores[part].items()
        }
        found |= {"holdout_rows": self._rows["holdout"]} if "holdout" in scores else {}
        # A threshold is better chosen on other rows than those that test it.
        for name, order in ("confusion", _ORDER), ("thresholds", ("holdout", "test", "train")):
            if frames := self._frames[name]:
                found[name] = next(frames[part] for part in order if part in frames)
        return found

    def _with_loss(self, scores: dict[str, float]) -> dict[str, float]:
        """Add the loss that was minimised, if it follows from the scores."""
        match self._decision.loss:
            case "logistic":
                return {"loss": scores["log_loss"], **scores}
            case "squared":
                return {"loss": scores["rmse"] ** 2 / 2, **scores}
            case "poisson":
                return {"loss": scores["poisson_deviance"] / 2, **scores}
            case "quantile":
                return {"loss": scores["pinball_loss"], **scores}
        return scores
