"""How well a model predicts some rows, each of which counts once."""

from collections.abc import Iterable

import numpy as np

from harpist import Frame, Job
from harpist.algorithms.sgd.linear.batch.rows import Batch
from harpist.algorithms.sgd.linear.schema import Schema


def scores(
    job: Job, name: str, schema: Schema, unit: float, weights: np.ndarray, batches: Iterable[Batch]
) -> dict[str, object]:
    """Return metrics that start with `name` and, for classes, the confusion matrix."""
    found = (
        _of_classes(job, schema, weights, batches, with_auc=name == "test")
        if schema.classes
        else _of_numbers(job, unit, weights, batches)
    )
    return {key if key == "confusion" else f"{name}_{key}": value for key, value in found.items()}


def _of_numbers(
    job: Job, unit: float, weights: np.ndarray, batches: Iterable[Batch]
) -> dict[str, object]:
    """Compute the loss and the RMSE over all targets together, and the mean of their R²."""
    sums, centre = np.zeros((4, len(weights))), weights[:, -1]  # The intercepts are near the means.
    for batch in batches:
        errors, offsets = batch.margins(weights) - batch.targets, batch.targets - centre
        sums += np.sum([np.ones_like(errors), errors**2, offsets, offsets**2], axis=1)
    rows, squares, offsets, spreads = job.allreduce(sums)
    variation, mean_square = spreads - offsets**2 / rows, (squares / rows).mean() * unit**2
    r2 = (1 - squares / variation).mean() if (variation > 1e-12 * spreads).all() else np.nan
    return {"loss": mean_square / 2, "rmse": mean_square**0.5, "r2": r2}


def _of_classes(
    job: Job, schema: Schema, weights: np.ndarray, batches: Iterable[Batch], with_auc: bool
) -> dict[str, object]:
    """Compute the accuracy and the log-loss. An unknown label counts only as a wrong guess."""
    labels = np.array(schema.classes, object if schema.columns.target_is_text else None)
    count, rows, loss = len(labels), 0, 0.0
    cells, kept = np.zeros(count**2, np.int64), [(np.empty(0, int), np.empty((0, len(weights))))]
    for batch in batches:
        rows, is_known = rows + len(batch.targets), batch.targets[:, 0] >= 0
        truth, margins = batch.targets[is_known, 0].astype(int), batch.margins(weights)[is_known]
        if count > 2:
            guesses, logs = margins.argmax(axis=1), schema.log_probabilities(margins)
            loss -= logs[np.arange(len(truth)), truth].sum()
            margins = logs if schema.loss == "logistic" else margins
        else:
            guesses = margins[:, 0] > 0
            loss += np.logaddexp(0, margins[:, 0] * (1 - 2 * truth)).sum()
        np.add.at(cells, truth * count + guesses, 1)
        kept += [(truth, margins)] * with_auc
    cells, rows, loss = job.allreduce((cells, rows, loss))
    (actual, predicted), known = np.divmod(np.flatnonzero(cells), count), cells.sum()
    confusion = {"actual": labels[actual], "predicted": labels[predicted], "rows": cells[cells > 0]}
    found: dict[str, object] = {}
    if schema.loss == "logistic":
        found = dict.fromkeys(["loss", "log_loss"], loss / known if known else np.nan)
    found |= {"accuracy": cells[:: count + 1].sum() / rows, "confusion": Frame(confusion)}
    if with_auc:
        truth, margins = map(np.concatenate, zip(*kept, strict=True))
        classes = range(count) if count > 2 else [1]
        areas = np.array([_auc(job, truth == c, margins[:, n]) for n, c in enumerate(classes)])
        found["auc"] = np.nanmean(areas) if np.isfinite(areas).any() else np.nan
    return found


def _auc(job: Job, is_positive: np.ndarray, margins: np.ndarray) -> float:
    """The chance that a positive row ranks above a negative one. A tie counts as half."""
    area = np.nan
    if parts := job.gather((margins[is_positive], margins[~is_positive])):
        positive, negative = (np.sort(np.concatenate(each)) for each in zip(*parts, strict=True))
        if len(positive) and len(negative):
            below = negative.searchsorted(positive) + negative.searchsorted(positive, "right")
            area = below.mean() / 2 / len(negative)
    return job.broadcast(area)
