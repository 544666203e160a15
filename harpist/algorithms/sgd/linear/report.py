"""What the report of `linear` adds to the common sections."""

from dataclasses import replace

import numpy as np

from harpist import Result
from harpist.learn.report import Verdict, class_sections, importance_sections
from harpist.learn.scorecard import METRICS as SCORES
from harpist.report import Section, bars, comparison, late_change, left_out

_BARS = 25
_SETTLED = 0.005  # The share by which the loss may still move in the last tenth of the steps.

METRICS = {**SCORES, "l2": "the penalty on large coefficients"}


def sections(result: Result) -> list[Section]:
    """Return the importance, the coefficients, how each class fares, and any comparison."""
    why = "has the least loss on rows that its trials did not see"
    return [
        _conclusion(result),
        *importance_sections(result, "Each column's share in how much the predictions vary."),
        _coefficients(result),
        *class_sections(result),
        *(
            [comparison(result["comparison"], "held_out_loss", why)]
            if "comparison" in result
            else []
        ),
    ]


def _conclusion(result: Result) -> Section:
    """Say how good the model is, whether its training converged, and what to try."""
    from harpist.algorithms.sgd.linear.batch.lbfgs import MOST_STEPS

    verdict = Verdict(result)
    losses = [row["train_loss"] for row in result.history if "train_loss" in row]
    advice = "To learn whether a model that is not linear does better, try `harpist boost`."
    if verdict.overfits:
        advice = "Try a higher `--l2`, of which you can give several to compare, or add rows."
    change, training = late_change(losses), f"The training converged by step {len(losses):,}"
    # L-BFGS, whose results name their penalty, ends once it has settled. SGD takes all its passes.
    has_stopped = "l2" in result.metrics and len(losses) < (result.options["epochs"] or MOST_STEPS)
    if not losses:
        training = "The coefficients are an exact solution"
    elif not (has_stopped or abs(change) < _SETTLED or losses[-1] < _SETTLED**2 * losses[0]):
        training = f"At step {len(losses):,} the loss had not settled"
        advice = advice if verdict.overfits else f"Try `--epochs {4 * len(losses)}`."
    return verdict.conclusion(training, advice)


def _coefficients(result: Result) -> Section:
    """Draw the coefficients that matter most, and say what their signs mean."""
    rows, schema = result["coefficients"], result["schema"]
    rows = rows[rows["feature"] != "(intercept)"]
    cut = left_out(_BARS, len(rows), "coefficients")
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
        f"coefficients.csv also has them in your own units. {cut}"
    ).rstrip()
    return replace(bars("The largest coefficients", names, rows["scaled"]), about=about)
