"""The columns that matter to a supervised model, and how each class fares."""

from dataclasses import replace

import numpy as np

from harpist.io.data.frame import Frame
from harpist.learn.report.thresholds import Thresholds
from harpist.report import (
    Section,
    bars,
    heatmap,
    left_out,
    percent,
    table,
)
from harpist.runtime.result import Result

_BARS, _MAPPED_CLASSES, _CONFUSIONS = 25, 40, 12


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
    shares = columns["importance"]
    chart = bars("The columns that matter most", columns["column"], shares, map(percent, shares))
    cut = left_out(_BARS, len(result["importance"]), "columns")
    return [replace(chart, kind="importance", about=f"{about} {cut}".rstrip())]


def class_sections(result: Result) -> list[Section]:
    """Show how each class fares.

    Args:
        result: A result that has what `Scorecard.told` gave.

    Returns:
        The commonest confusions, their matrix, each class's scores and, for two classes, the curves
        of thresholds and calibration. There are none if the target is a number.
    """
    if "confusion" not in result:
        return []
    parts = {"test": "test", "holdout": "held-out", "train": "training"}
    rows = next((name for part, name in parts.items() if f"{part}_accuracy" in result), "training")
    thresholds = Thresholds.of(result)
    return [*_classes(result["confusion"], rows), *([thresholds.section()] if thresholds else [])]


def _classes(confusion: Frame, part: str) -> list[Section]:
    """Make the commonest confusions, the matrix of all, and each class's scores."""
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
    by_class = Frame({"class": classes, "rows": actual, **scores})
    by_class = by_class[np.argsort(scores["F1"], kind="stable")]
    meanings = (
        "The weakest come first. Precision is the share of its predictions that are right, recall "
        "the share of its rows that are found, and F1 their harmonic mean."
    )
    mapped = np.sort(np.argsort(2 * right - actual - predicted, kind="stable")[:_MAPPED_CLASSES])
    names, title = classes[mapped].tolist(), f"Confusion matrix, on the {part} rows"
    matrix = heatmap(title, names, names, cells[np.ix_(mapped, mapped)], tints_diagonal=False)
    about = "A row is the actual class, and a column the predicted one. Only mistakes are coloured."
    if cut := left_out(_MAPPED_CLASSES, len(classes), "classes"):
        about += f" These classes have the most. {cut}"
    return [
        *_confusions(classes, cells, part),
        replace(matrix, about=about),
        replace(table(f"Each class, on the {part} rows", by_class), about=meanings),
    ]


def _confusions(classes: np.ndarray, cells: np.ndarray, part: str) -> list[Section]:
    """Draw the pairs of classes that are most often mistaken, if any are."""
    actual, predicted = np.nonzero(cells - np.diag(cells.diagonal()))
    counts, sizes = cells[actual, predicted], cells.sum(axis=1)[actual]
    best = np.argsort(-counts, kind="stable")[:_CONFUSIONS]
    names = [f"{classes[actual[n]]} taken for {classes[predicted[n]]}" for n in best]
    labels = [f"{counts[n]:,} of {sizes[n]:,}" for n in best]
    chart = bars(f"The commonest confusions, on the {part} rows", names, counts[best], labels)
    about = left_out(_CONFUSIONS, len(counts), "pairs that are confused")
    return [replace(chart, kind="confusions", about=about)] if len(best) else []
