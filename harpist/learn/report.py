"""The sections that the reports of all supervised models have."""

from dataclasses import replace

import numpy as np

from harpist.io.data.frame import Frame
from harpist.report import Section, bars, heatmap, table
from harpist.runtime.result import Result

__all__ = ["class_sections", "importance_sections"]

_BARS, _MAPPED_CLASSES = 25, 40


def importance_sections(result: Result, about: str) -> list[Section]:
    """Draw the columns that matter most.

    Args:
        result: A result, which may have `importance` as `column, importance` in falling order.
        about: A sentence that says what is measured.

    Returns:
        The section, or none.
    """
    if "importance" not in result:
        return []
    columns = result["importance"][:_BARS]
    chart = bars("The columns that matter most", columns["column"], columns["importance"])
    return [replace(chart, kind="importance", about=about)]


def class_sections(result: Result) -> list[Section]:
    """Show how each class fares.

    Args:
        result: A result that has what `Scorecard.told` gave.

    Returns:
        The confusion matrix and each class's scores, or nothing if the target is a number.
    """
    return _classes(result["confusion"], _scored_rows(result)) if "confusion" in result else []


def _scored_rows(result: Result) -> str:
    """Say which rows the confusion matrix counts."""
    if "test_accuracy" in result:
        return "test"
    return "held-out" if "holdout_accuracy" in result else "training"


def _classes(confusion: Frame, part: str) -> list[Section]:
    """Make the confusion matrix, and each class's scores."""
    both = np.concatenate([confusion["actual"], confusion["predicted"]])
    classes, places = np.unique(both, return_inverse=True)
    cells = np.zeros((len(classes), len(classes)), np.int64)
    cells[*places.reshape(2, -1)] = confusion["rows"]
    right, actual, predicted = cells.diagonal(), cells.sum(axis=1), cells.sum(axis=0)
    with np.errstate(invalid="ignore"):
        scores = {
            "precision": right / predicted,
            "recall": right / actual,
            "F1": 2 * right / (actual + predicted),
        }
    by_class = table(
        f"Each class, on the {part} rows", Frame({"class": classes, "rows": actual, **scores})
    )
    meanings = (
        "Precision is the share of its predictions that are right, recall the share of its rows "
        "that are found, and F1 their harmonic mean."
    )
    title = f"Confusion matrix, on the {part} rows"
    matrix = table(title, confusion)
    if len(classes) <= _MAPPED_CLASSES:
        about = "A row is the actual class, and a column the predicted one."
        matrix = replace(heatmap(title, classes.tolist(), classes.tolist(), cells), about=about)
    return [matrix, replace(by_class, about=meanings)]
