"""The stages of training a linear model, from a table to the result."""

from itertools import chain

import numpy as np

from harpist import Frame, Job, Outputs, RawTable, UserError
from harpist.algorithms.sgd.linear.chunks import shuffle_into_chunks
from harpist.algorithms.sgd.linear.columns import Columns, Source
from harpist.algorithms.sgd.linear.mismatches import Mismatches
from harpist.algorithms.sgd.linear.scaling import Scaling
from harpist.algorithms.sgd.linear.schema import Schema, Translator
from harpist.algorithms.sgd.linear.settings import LinearSettings
from harpist.algorithms.sgd.linear.survey import stage, survey
from harpist.algorithms.sgd.linear.training import Trainer
from harpist.spill import SpillStore, Stored

_SHOWN = 20


def fit(
    job: Job,
    table: RawTable,
    test: RawTable | None,
    columns: Columns,
    store: SpillStore,
    settings: LinearSettings,
) -> Outputs:
    """Read and scale the rows, train on them, and return the model's files and metrics."""
    schema, weights, metrics = _trained(job, table, test, columns, store, settings)
    coefficients = _table(schema, *weights)
    job.show(coefficients[np.argsort(-np.abs(coefficients["scaled"]), kind="stable")[:_SHOWN]])
    if len(coefficients) > _SHOWN:
        job.show(f"... and {len(coefficients) - _SHOWN:,} smaller coefficients")
    if schema.classes and schema.outputs == 1:
        job.show(f"Positive coefficients speak for {columns.target!r} being {schema.classes[1]!r}.")
    return {"coefficients": coefficients, **schema.files(), **metrics}


def _trained(
    job: Job,
    table: RawTable,
    test: RawTable | None,
    columns: Columns,
    store: SpillStore,
    settings: LinearSettings,
) -> tuple[Schema, tuple[np.ndarray, np.ndarray], dict[str, float]]:
    """Train a model, and return its schema, its plain and scaled coefficients, and its metrics."""
    source = Source(table, columns, True)
    test_source = test and Source(test, columns, True)
    pieces, summary = stage(source, store.staging())
    found = survey(job, source, pieces, summary, settings)
    schema, scaling = found.schema, Scaling(found)

    def chunks_of(source: Source, pieces: list[Stored]) -> tuple[list[Stored], int]:
        """Shuffle and scale the rows that have a target, and count them."""
        translator, mismatches = Translator(schema, source), Mismatches(schema, source)
        chunks, rows = shuffle_into_chunks(job, pieces, translator, mismatches, scaling, store)
        if not rows:
            raise UserError(
                f"{source.table.path}: the target {columns.target!r} is missing in every row"
            )
        return chunks, rows

    (chunks, rows), tests = chunks_of(source, pieces), None
    if test_source:
        tests, _ = chunks_of(test_source, stage(test_source, store.staging())[0])

    trainer = Trainer(job, found._replace(rows=rows), scaling, settings)
    weights = trainer.train(chunks, tests)
    metrics = {
        **trainer.scores("train", weights, chunks),
        **({} if tests is None else trainer.scores("test", weights, tests)),
        "rows": rows,
    }
    return schema, scaling.coefficients(weights), metrics


def _table(schema: Schema, coefficients: np.ndarray, scaled: np.ndarray) -> Frame:
    """Make the table of coefficients, with a row for each output and feature."""
    names = chain(["(intercept)"], schema.feature_names())
    features = np.fromiter(names, object, coefficients.shape[1])
    labels = np.array(schema.classes, object if schema.columns.target_is_text else None)
    classes = {"class": np.repeat(labels, len(features))} if schema.outputs > 1 else {}
    columns = {
        "feature": np.tile(features, schema.outputs) if schema.outputs > 1 else features,
        "coefficient": coefficients.ravel(),
        "scaled": scaled.ravel(),
    }
    return Frame(classes | columns)
