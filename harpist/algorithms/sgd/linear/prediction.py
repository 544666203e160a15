"""Applies a linear model's coefficients, as the user sees them, to new rows."""

import numpy as np

from harpist import Frame, Job, Outputs, RawTable, Result
from harpist.algorithms.sgd.linear.columns import Source
from harpist.algorithms.sgd.linear.mismatches import Mismatches
from harpist.algorithms.sgd.linear.schema import Schema, Translator


def predict(job: Job, model: Result, table: RawTable, all_probabilities: bool) -> Outputs:
    """Predict each row under its id, and score the predictions if the rows have the target."""
    schema = Schema.load(model)
    coefficients = model["coefficients"]["coefficient"].reshape(schema.outputs, -1).T
    intercepts, of_numbers, of_categories = np.split(coefficients, [1, 1 + len(schema.means)])
    table = table.read_like(model, schema.columns.all, optional=schema.columns.targets)
    source = Source(table, schema.columns, needs_target=False)

    # Numbers are used up as they come; text can be translated only once all of it has been seen.
    filler, read, missing = Translator(schema, source), [], 0
    mismatches = Mismatches(schema, source, predicts=True)
    for chunk, raw in source.rows(numbered=True):
        mismatches.add(raw)
        stored = raw.numbers if isinstance(raw.numbers, np.ndarray) else raw.numbers.data
        missing += int(np.isnan(stored).sum())
        margins = filler.numbers(raw) @ of_numbers + intercepts
        read.append((chunk.per_row(), margins, raw._replace(numbers=None)))
    translator, frames, unknown, scores = Translator(schema, source), [], 0, [np.empty(0)]
    for ids, margins, raw in read:
        ones, unknown_cells = translator.categories(raw)
        guesses, columns = _decide(schema, margins + ones @ of_categories, all_probabilities)
        frames.append(Frame({"id": ids["id"], **columns}, order=ids.order))
        targets, unknown = translator.targets(raw), unknown + unknown_cells
        if schema.classes:
            scores.append((guesses == targets)[~np.isnan(targets)])
        elif source.has_target:
            errors = (guesses - np.column_stack([targets, raw.extras])).ravel()
            scores.append(errors[~np.isnan(errors)] ** 2)

    no_rows = next(
        frame for frame in job.allgather(frames[0][:0] if frames else None) if frame is not None
    )
    predictions, known = Frame.concatenate([no_rows, *frames]), np.concatenate(scores)
    rows, missing, unknown, count, total = job.allreduce(
        (len(predictions), missing, unknown, len(known), known.sum())
    )
    if missing:
        job.note(
            f"Missing numeric cells: {missing:,}. Each counts as its column's mean in training."
        )
    mismatches.note(job, translator)
    found = {"predictions": predictions, "rows": rows, "unknown": unknown}
    if count:
        found |= {"accuracy": total / count} if schema.classes else {"rmse": (total / count) ** 0.5}
    return found


def _decide(
    schema: Schema, margins: np.ndarray, all_probabilities: bool
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return each row's predicted number or the index of its class, and the columns to write."""
    if schema.classes is None:
        names = [f"prediction_{name}" for name in schema.columns.targets]
        return margins, dict(
            zip(names if len(names) > 1 else ["prediction"], margins.T, strict=True)
        )
    guesses = (margins if schema.outputs > 1 else np.hstack([-margins, margins])).argmax(axis=1)
    classes = np.array(schema.classes, object if schema.columns.target_is_text else None)
    columns = {"prediction": classes[guesses]}
    if schema.loss == "logistic":
        probabilities = np.exp(schema.log_probabilities(margins))
        columns["probability"] = probabilities.max(axis=1)
        if all_probabilities:
            columns |= {
                f"probability_{name}": probabilities[:, n] for n, name in enumerate(schema.classes)
            }
    return guesses, columns
