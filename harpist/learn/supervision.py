"""The options that the learners of a column share, and the checks of their loss."""

from __future__ import annotations

from typing import Annotated, Literal, NamedTuple

from harpist.errors import UserError, counted
from harpist.learn.decisions import Decision
from harpist.learn.examples import Survey
from harpist.runtime.inputs.raw_table import RawTable
from harpist.runtime.job.job import Job
from harpist.runtime.plugins.options import Range

__all__ = [
    "ClassWeight",
    "Holdout",
    "Memory",
    "Positive",
    "Quantile",
    "Scoring",
    "SplitBy",
    "Test",
    "Threshold",
]

Quantile = Annotated[
    float | None,
    "the quantile that --loss quantile predicts (default: 0.5)",
    Range(above=0, below=1),
]
"""The annotation of `--quantile`."""
Holdout = Annotated[
    float | None,
    "the share of the rows to score the model on, or 0 (default: 0.2, up to 100,000 rows)",
    Range(0, below=1),
]
"""The annotation of `--holdout`."""
SplitBy = Annotated[
    str | None, "hold out the latest rows by this date, or whole groups by any other column"
]
"""The annotation of `--split-by`."""
Threshold = Annotated[
    float | None, "of two classes, predict the positive one above this probability"
]
"""The annotation of `--threshold`."""
Positive = Annotated[
    str | None, "the class that --threshold is about (default: the one that sorts later)"
]
"""The annotation of `--positive`."""
ClassWeight = Annotated[Literal["balanced"] | None, "let every class count as much as any other"]
"""The annotation of `--class-weight`."""
Test = Annotated[RawTable | None, "rows that are only scored, never trained on"]
"""The annotation of `--test`."""
Memory = Annotated[
    str | None, "each worker's memory for rows, like 2GB; the rest are read from disk"
]
"""The annotation of `--memory`."""


class Scoring(NamedTuple):
    """The options that say what a learner predicts, how it decides, and what is scored.

    Attributes:
        loss: The name of the loss, or "auto".
        holdout: The share of the rows to hold out.
        split_by: The column that chooses them.
        quantile: That of the quantile loss.
        threshold: As for a `Decision`.
        positive: The name of its positive class.
    """

    loss: str
    holdout: float | None
    split_by: str | None
    quantile: float | None
    threshold: float | None
    positive: str | None

    def check(self) -> None:
        """Refuse options that contradict each other, which is best done before reading."""
        if self.quantile is not None and self.loss != "quantile":
            raise UserError("--quantile needs --loss quantile")
        if self.split_by and self.holdout == 0:
            raise UserError(
                "--split-by says which rows are held out, so it needs a --holdout above 0"
            )

    def decision(self, job: Job, survey: Survey) -> Decision:
        """Choose the loss by the target if need be, and check that the target suits it.

        Args:
            job: The running job.
            survey: That of the training table.

        Returns:
            How the model's outputs are to become predictions.
        """
        target, (lowest, highest), loss = survey.encoder.target, survey.target_range, self.loss
        assert target is not None
        if loss == "auto" and survey.stray_target:
            value, count = survey.stray_target
            raise UserError(
                f"the target {target.columns[0]!r} is {value:.15g} in {counted(count, 'row')}, so "
                "far from the others that it alone would decide the model. If it stands for a "
                f"missing value, pass --missing={value:.15g}. If it is true, pass --loss squared."
            )
        if loss == "auto":
            loss = "logistic" if target.classes else "squared"
            job.note(f"Took the {loss} loss, by the target's values. --loss sets another.")
        if loss in ("poisson", "quantile") and len(target.columns) > 1:
            raise UserError(f"several targets need the squared loss, not the {loss} loss")
        if loss == "poisson" and not 0 <= lowest <= highest > 0:
            raise UserError(
                f"the poisson loss needs a target that is never negative and not always 0, but "
                f"{target.columns[0]!r} runs from {lowest:g} to {highest:g}"
            )
        quantile = (self.quantile or 0.5) if loss == "quantile" else None
        return Decision(target, loss, quantile).chosen(self.threshold, self.positive)
