"""The files of a linear model: its coefficients, and the importance of the user's columns."""

from itertools import chain

import numpy as np

from harpist import Frame, Job, Outputs
from harpist.algorithms.sgd.linear.schema import Schema
from harpist.learn.examples import Survey

_SHOWN = 20
_LISTED_INDICES = 1000  # Of a sparse table, in importance.csv.


def of_model(
    job: Job, survey: Survey, schema: Schema, coefficients: np.ndarray, scaled: np.ndarray
) -> Outputs:
    """Show the largest coefficients, and return the files. The arrays are outputs x features."""
    importance = _importance(survey, coefficients[:, 1:])
    table, target = _table(survey, schema, coefficients, scaled), schema.decision.target
    job.show(table[np.argsort(-np.abs(table["scaled"]), kind="stable")[:_SHOWN]])
    if len(table) > _SHOWN:
        job.show(f"... and {len(table) - _SHOWN:,} smaller coefficients")
    if schema.classes and schema.outputs == 1:
        job.show(
            f"Positive coefficients speak for {target.columns[0]!r} being {schema.classes[1]!r}."
        )
    shares = survey.means[len(survey.encoder.means) :]  # They centre the effects of categories.
    files = {"coefficients": table, "importance": importance, "schema": schema.stored()}
    return files | ({"shares": shares} if len(shares) else {})


def _table(survey: Survey, schema: Schema, coefficients: np.ndarray, scaled: np.ndarray) -> Frame:
    """Make the table of coefficients, with a row for each output and feature."""
    names, target = chain(["(intercept)"], survey.encoder.feature_names()), schema.decision.target
    features = np.fromiter(names, object, coefficients.shape[1])
    labels = target.labels if target.classes else np.array(target.columns, object)
    kind = "class" if target.classes else "target"
    classes = {kind: np.repeat(labels, len(features))} if schema.outputs > 1 else {}
    columns = {
        "feature": np.tile(features, schema.outputs) if schema.outputs > 1 else features,
        "coefficient": coefficients.ravel(),
        "scaled": scaled.ravel(),
    }
    return Frame(classes | columns)


def _importance(survey: Survey, slopes: np.ndarray) -> Frame:
    """Rank the columns by the standard deviation of their part of the margins, as shares of 1."""
    encoder = survey.encoder
    variances = np.einsum("of,of->f", slopes, slopes) * survey.deviations**2
    first = len(encoder.means)
    for size in encoder.texts.sizes.tolist():  # A row has only one of a column's categories.
        run, first = slice(first, first + size), first + size
        centred = slopes[:, run] - (slopes[:, run] @ survey.means[run])[:, None]
        variances[run] = (centred**2).sum(axis=0) * survey.means[run]
    if encoder.layouts:
        names, sources = encoder.sources()
        sizes = np.sqrt(np.bincount(sources, variances, len(names)))
        order = np.argsort(-sizes, kind="stable")
        columns = [names[place] for place in order]
    else:
        sizes = np.sqrt(variances, out=variances)
        order = np.argsort(-sizes, kind="stable")[:_LISTED_INDICES]
        columns = [*map(str, order + (encoder.numbers.first_index or 0))]
    return Frame({"column": columns, "importance": sizes[order] / (sizes.sum() or 1)})
