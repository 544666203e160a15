"""What the report of `linear` adds to the common sections."""

from dataclasses import replace

import numpy as np

from harpist import Frame, Result
from harpist.learn.scorecard import METRICS as SCORES
from harpist.report import Section, bars, heatmap, table

_BARS, _MAPPED_CLASSES = 25, 40

METRICS = {**SCORES, "l2": "the penalty on large coefficients"}


def sections(result: Result) -> list[Section]:
    """Return the largest coefficients, how each class fares, and any comparison."""
    found = [_coefficients(result)]
    if "importance" in result:
        columns = result["importance"][:_BARS]
        chart = bars("The columns that matter most", columns["column"], columns["importance"])
        about = "Each column's share in how much the predictions vary."
        found.insert(0, replace(chart, kind="importance", about=about))
    if "confusion" in result:
        found += _classes(result["confusion"], _scored_rows(result))
    return found + ([table("Penalties", result["comparison"])] if "comparison" in result else [])


def _scored_rows(result: Result) -> str:
    """Say which rows the confusion matrix counts."""
    if "test_accuracy" in result:
        return "test"
    return "held-out" if "holdout_accuracy" in result else "training"


def _coefficients(result: Result) -> Section:
    """Draw the coefficients that matter most, and say what their signs mean."""
    rows, schema = result["coefficients"], result["schema"]
    rows = rows[rows["feature"] != "(intercept)"]
    rows = rows[np.argsort(-np.abs(rows["scaled"]), kind="stable")[:_BARS]]
    names, effect = rows["feature"], "raises the prediction"
    for kind in {"class", "target"}.intersection(rows.columns):
        names = [f"{name} ({label})" for name, label in zip(names, rows[kind], strict=True)]
    if classes := schema["classes"]:
        effect = "speaks for " + (
            f"the class {classes[1]}" if len(classes) == 2 else "the class in brackets"
        )
    about = (
        f"A positive weight {effect}. The weights are scaled so that features can be compared; "
        "coefficients.csv also has them in your own units."
    )
    return replace(bars("The largest coefficients", names, rows["scaled"]), about=about)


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
