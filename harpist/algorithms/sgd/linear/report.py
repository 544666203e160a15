"""What the report of `linear` adds to the common sections."""

from dataclasses import replace

import numpy as np

from harpist import Result
from harpist.learn.report import class_sections, importance_sections
from harpist.learn.scorecard import METRICS as SCORES
from harpist.report import Section, bars, table

_BARS = 25

METRICS = {**SCORES, "l2": "the penalty on large coefficients"}


def sections(result: Result) -> list[Section]:
    """Return the importance, the coefficients, how each class fares, and any comparison."""
    return [
        *importance_sections(result, "Each column's share in how much the predictions vary."),
        _coefficients(result),
        *class_sections(result),
        *([table("Penalties", result["comparison"])] if "comparison" in result else []),
    ]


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
