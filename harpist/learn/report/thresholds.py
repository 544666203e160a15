"""What each threshold between two classes would bring, and how true the probabilities are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from harpist.io.data.frame import Frame
from harpist.report import Chart, Section, charts, joined, percent
from harpist.runtime.result import Result

ROWS = {"holdout": "held-out", "test": "test", "train": "training"}  # The most believable first.
_WORTHWHILE_F1, _GROUPS = 0.05, 10


@dataclass(frozen=True)
class Thresholds:
    """What each threshold between two classes would bring, on the rows that `part` names."""

    rows: Frame
    part: str
    label: str  # Of the positive class.
    current: float
    has_probabilities: bool

    @staticmethod
    def of(result: Result) -> Thresholds | None:
        """Read a result's thresholds, if it has any that find a row of the positive class."""
        if "thresholds" not in result or not (result["thresholds"]["recall"] > 0).any():
            return None
        schema, part = result["schema"], next(p for p in ROWS if f"{p}_accuracy" in result)
        has_probabilities = f"{part}_log_loss" in result
        current = 0.5 * has_probabilities if schema["threshold"] is None else schema["threshold"]
        label = joined([schema["classes"][schema["positive"]]], 1)
        return Thresholds(result["thresholds"], ROWS[part], label, current, has_probabilities)

    def calibration(self) -> np.ndarray:
        """For groups of rows, the mean probability beside the share that has the class.

        Thresholds are close, so the rows between two count as lying in their middle. A group spans
        a tenth of the probabilities, or more where that has under a hundredth of the rows.
        """
        flagged, hits = self.rows["flagged"], self.rows["flagged"] * self.rows["precision"]
        all_hits = hits[0] / self.rows["recall"][0]
        starts = np.r_[0, self.rows["threshold"]]
        middles = (starts + np.r_[starts[1:], min(1, 2 * starts[-1] - starts[-2])]) / 2
        sizes, hits = -np.diff(np.r_[1, flagged, 0]), -np.diff(np.r_[all_hits, hits, 0])
        tenths = (middles * _GROUPS).astype(int)
        sums = np.transpose([np.bincount(tenths, each) for each in (sizes * middles, hits, sizes)])
        groups = [np.zeros(3)]
        for each, rest in zip(sums, sums[::-1, 2].cumsum()[::-1], strict=True):
            if min(groups[-1][2], rest) >= 1 / _GROUPS**2:
                groups.append(np.zeros(3))
            groups[-1] += each
        return np.array([group[:2] / group[2] for group in groups])

    def advice(self) -> str:
        """Name a threshold with a clearly better F1 than the one in use, or nothing."""
        threshold, precision, recall = (self.rows[n] for n in ("threshold", "precision", "recall"))
        f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
        best, now = f1.argmax(), abs(threshold - self.current).argmin()
        found, f1_now = (recall[now], f1[now]) if self.current <= threshold[-1] else (0, 0)
        if f1[best] < f1_now + _WORTHWHILE_F1 or recall[best] <= found:
            return ""
        return (
            f"It finds only {percent(found)} of the class {self.label}; with "
            f"`--threshold={threshold[best]:g}` it would find {percent(recall[best])}, and "
            f"{percent(precision[best])} of the rows that it flags would be right."
        )

    def section(self) -> Section:
        """Draw what each threshold would bring, and whether the probabilities can be believed."""
        rows = self.rows
        lines = {n: np.c_[rows["threshold"], rows[n]] for n in ("precision", "recall", "flagged")}
        about = (
            f"A row above the threshold is flagged as {self.label}. Precision is the share of "
            "those that are right, and recall the share of the class that is found. Set it with "
            "`--threshold`."
        )
        figures = [Chart("Shares, by threshold", lines, [(self.current, "in use")], about)]
        if self.has_probabilities:
            lines = {"ideal": np.array([[0, 0], [1, 1]]), "the model": self.calibration()}
            about = (
                f"Each dot is a group of rows: their mean probability of {self.label} across, and "
                "the share that has that class up. Below the diagonal, probabilities are too high."
            )
            figures.append(Chart("Calibration", lines, about=about))
        title = f"Thresholds{' and calibration' * self.has_probabilities}, on the {self.part} rows"
        return charts(title, figures)
