"""How well classes are predicted, and what each threshold between two classes would bring."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from harpist.io.data.frame import Frame
from harpist.learn.metrics.ranks import Ranks
from harpist.runtime.job.job import Job

# The thresholds that are listed: round numbers, closer together where rare classes need them.
_PROBABILITIES = np.r_[1:10, 10:100:10, 100:9900:100, 9900:10_000:10] / 10_000
_MARGINS = np.arange(-100, 101) / 20


def decided(
    margins: np.ndarray,
    *,
    has_probabilities: bool = True,
    threshold: float | None = None,
    positive: int = 1,
) -> np.ndarray:
    """Choose each row's class, as `ClassTally` does.

    Args:
        margins: As for `ClassTally.add`.
        has_probabilities: As for `ClassTally`.
        threshold: As for `ClassTally`.
        positive: As for `ClassTally`.

    Returns:
        The number of each row's class.
    """
    margins = _in_columns(margins)
    if margins.shape[1] > 1:
        return margins.argmax(axis=1)
    is_flagged = _for_class(margins, positive) > (
        0 if threshold is None else _as_margins(np.array(threshold), has_probabilities)
    )
    return np.where(is_flagged, positive, 1 - positive)


@dataclass(frozen=True)
class ClassScores:
    """The scores of all workers' rows. Those that are not defined are NaN.

    Attributes:
        rows: How many rows were scored.
        model: `accuracy`, `log_loss` if there are probabilities, and `auc` if it was asked for.
            With many classes, that is the mean of each one's area against the rest.
        baseline: The same scores of always guessing the classes' shares.
        confusion: `actual, predicted, rows`, for the pairs of classes that occur.
        thresholds: For two classes, `threshold, precision, recall, flagged`, and otherwise None.
            `flagged` is the share of the rows that lie above the threshold.
    """

    rows: int
    model: dict[str, float]
    baseline: dict[str, float]
    confusion: Frame
    thresholds: Frame | None


class ClassTally:
    """Counts how classes are predicted. Each row counts once.

    Args:
        labels: The classes in the order of their numbers, as `confusion` is to show them.
        shares: Each class's share, count or weight in training, for the baseline.
        has_probabilities: False for margins that only rank, as those of the hinge loss do.
        threshold: Of two classes, the positive one is predicted if its probability, or without
            probabilities its margin, is above this. The default predicts the likelier class.
        positive: The number of the positive class, 0 or 1.
        with_auc: Whether to score the AUC, which costs a sort. It is exact for up to 65,536
            different margins, or fewer with over 16 classes, and otherwise within about 1e-5.
    """

    def __init__(
        self,
        labels: np.ndarray,
        shares: ArrayLike,
        *,
        has_probabilities: bool = True,
        threshold: float | None = None,
        positive: int = 1,
        with_auc: bool = True,
    ) -> None:
        self._labels, self._shares, count = labels, np.asarray(shares, np.float64), len(labels)
        self._has_probabilities, self._is_binary = has_probabilities, count == 2
        self._threshold, self._positive = threshold, positive
        self._ranks = Ranks(1 if self._is_binary else count) if with_auc else None
        self._rows, self._loss, self._cells = 0, 0.0, np.zeros((count, count), np.int64)
        self._listed = _PROBABILITIES if has_probabilities else _MARGINS
        # Rows by how many of the listed thresholds they pass: the others, and the positive ones.
        self._passing = np.zeros((len(self._listed) + 1, 2), np.int64)

    def add(self, classes: np.ndarray, margins: np.ndarray) -> None:
        """Count a batch of this worker's rows.

        Args:
            classes: The number of each row's true class. A label that training lacked is -1, and
                counts only as a wrong guess.
            margins: Rows x classes of finite log-probabilities, to which a row may add any
                constant. For two classes, one column is enough: the log-odds of class 1.
        """
        self._rows += len(classes)
        is_known = classes >= 0
        classes, margins = classes[is_known].astype(np.intp), _in_columns(margins)[is_known]
        guesses = decided(
            margins,
            has_probabilities=self._has_probabilities,
            threshold=self._threshold,
            positive=self._positive,
        )
        np.add.at(self._cells.ravel(), classes * len(self._labels) + guesses, 1)
        if self._is_binary:
            self._add_to_thresholds(classes, margins)
        if self._has_probabilities and self._is_binary:
            against = margins[:, 0] * (1 - 2 * classes)
            self._loss += (np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))).sum()
        elif self._has_probabilities:
            margins = margins - margins.max(axis=1, keepdims=True)
            margins -= np.log(np.exp(margins).sum(axis=1, keepdims=True))
            self._loss -= margins[np.arange(len(classes)), classes].sum()
        if self._ranks:
            self._ranks.add(classes - self._is_binary, margins)

    def scores(self, job: Job) -> ClassScores:
        """Sum all workers' tallies. Every worker calls this.

        Args:
            job: The job.

        Returns:
            The scores, the same on every worker.
        """
        rows, loss, cells, passing = job.allreduce(
            (self._rows, float(self._loss), self._cells, self._passing)
        )
        sizes, shares = cells.sum(axis=1), self._shares / self._shares.sum()
        right = np.array([cells.trace(), sizes[shares.argmax()]])
        found = {"accuracy": right / (rows or np.nan)}
        if self._has_probabilities:
            losses = np.array([loss, -sizes @ np.log(np.maximum(shares, 1e-15))])
            found["log_loss"] = losses / (sizes.sum() or np.nan)
        if self._ranks:
            area = self._ranks.mean_area(job)
            found["auc"] = np.array([area, area if np.isnan(area) else 0.5])
        model, baseline = ({name: float(both[n]) for name, both in found.items()} for n in (0, 1))
        actual, predicted = (self._labels[numbers] for numbers in cells.nonzero())
        confusion = Frame({"actual": actual, "predicted": predicted, "rows": cells[cells > 0]})
        thresholds = self._thresholds(passing) if self._is_binary else None
        return ClassScores(rows, model, baseline, confusion, thresholds)

    def _add_to_thresholds(self, classes: np.ndarray, margins: np.ndarray) -> None:
        """Count how many of the listed thresholds each row lies above."""
        edges = _as_margins(self._listed, self._has_probabilities)
        scores, is_positive = _for_class(margins, self._positive), classes == self._positive
        for counts, rows in zip(self._passing.T, (~is_positive, is_positive), strict=True):
            own = np.sort(scores.compress(rows))  # Far quicker than a search for each row.
            counts += np.diff(own.searchsorted(edges, "right"), prepend=0, append=len(own))

    def _thresholds(self, passing: np.ndarray) -> Frame:
        """List the thresholds that flag any row."""
        above = passing[::-1].cumsum(axis=0)[::-1]  # Its first row counts all rows.
        flagged, hits = above.sum(axis=1), above[:, 1]
        listed = slice(1, 1 + np.count_nonzero(flagged[1:]))
        return Frame(
            {
                "threshold": self._listed[: listed.stop - 1],
                "precision": hits[listed] / flagged[listed],
                "recall": hits[listed] / (hits[0] or np.nan),
                "flagged": flagged[listed] / flagged[0],
            }
        )


def _in_columns(margins: np.ndarray) -> np.ndarray:
    """Margins as doubles in a matrix, which for two classes has one column."""
    margins = np.asarray(margins, np.float64)
    if margins.ndim == 1:
        return margins[:, None]
    return margins[:, 1:] - margins[:, :1] if margins.shape[1] == 2 else margins


def _for_class(margins: np.ndarray, number: int) -> np.ndarray:
    """The margins that speak for one of two classes."""
    return margins[:, 0] if number else -margins[:, 0]


def _as_margins(thresholds: np.ndarray, has_probabilities: bool) -> np.ndarray:
    """Thresholds on the scale of the margins."""
    with np.errstate(divide="ignore"):
        return np.log(thresholds / (1 - thresholds)) if has_probabilities else thresholds
