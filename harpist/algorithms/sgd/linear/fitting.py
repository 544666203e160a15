"""The stages of training a linear model, from a table to the result."""

from itertools import chain

import numpy as np

from harpist import Frame, Job, Outputs, RawTable, UserError
from harpist.algorithms.sgd.linear.batch.rows import Batch, into_batches
from harpist.algorithms.sgd.linear.batch.scores import scores
from harpist.algorithms.sgd.linear.batch.solving import chosen_solver, solved
from harpist.algorithms.sgd.linear.columns import Columns, Source
from harpist.algorithms.sgd.linear.descent.chunks import shuffle_into_chunks
from harpist.algorithms.sgd.linear.descent.training import Trainer
from harpist.algorithms.sgd.linear.mismatches import Mismatches
from harpist.algorithms.sgd.linear.scaling import Scaling
from harpist.algorithms.sgd.linear.schema import Schema, Translator
from harpist.algorithms.sgd.linear.settings import LinearSettings
from harpist.algorithms.sgd.linear.survey import stage, survey
from harpist.spill import SpillStore, Stored, read_ahead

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
) -> tuple[Schema, tuple[np.ndarray, np.ndarray], dict[str, object]]:
    """Train a model, and return its schema, its plain and scaled coefficients, and its metrics."""
    source = Source(table, columns, needs_target=True, weighs=True)
    test_source = test and Source(test, columns, needs_target=True)
    pieces, summary = stage(source, store.staging(), settings)
    found = survey(job, source, pieces, summary, settings)
    settings = settings._replace(solver=chosen_solver(job, found, settings))
    is_sgd, scaling = settings.solver == "sgd", Scaling(found)
    schema = found.schema._replace(is_softmax=not is_sgd and len(found.schema.classes or ()) > 2)

    def scaled(source: Source, pieces: list[Stored]) -> tuple[list[Stored], int]:
        """Scale the rows that have a target as the solver wants them, and count them."""
        stored: list[Stored]
        if is_sgd:
            translator, mismatches = Translator(schema, source), Mismatches(schema, source)
            stored, rows = shuffle_into_chunks(job, pieces, translator, mismatches, scaling, store)
        else:
            kind = np.float64 if settings.solver == "exact" else np.float32
            stored, rows = into_batches(job, source, pieces, schema, scaling, store, kind)
        if not rows:
            raise UserError(
                f"{source.table.path}: the target {columns.target!r} is missing in every row"
            )
        return stored, rows

    stored, rows = scaled(source, pieces)
    sets, found = {"train": stored}, found._replace(schema=schema, rows=rows)
    if test_source:
        sets["test"], _ = scaled(test_source, stage(test_source, store.staging(), settings)[0])
    if is_sgd:
        trainer = Trainer(job, found, scaling, settings)
        weights, metrics = trainer.train(stored, sets.get("test")), dict[str, object]()
    else:
        weights, metrics = solved(job, found, scaling, stored, settings)
    for name, stored in sets.items():
        batches = (Batch.of_chunk(it, scaling) if is_sgd else it for it in read_ahead(stored))
        metrics |= scores(job, name, schema, scaling.target[1], weights, batches)
        if is_sgd:  # Only its kernels know every loss.
            metrics |= trainer.scores(name, weights, stored)
    return schema, scaling.coefficients(weights), metrics | {"rows": rows}


def _table(schema: Schema, coefficients: np.ndarray, scaled: np.ndarray) -> Frame:
    """Make the table of coefficients, with a row for each output and feature."""
    names = chain(["(intercept)"], schema.feature_names())
    features = np.fromiter(names, object, coefficients.shape[1])
    labels = np.array(
        schema.classes or schema.columns.targets,
        object if schema.columns.target_is_text or not schema.classes else None,
    )
    kind = "class" if schema.classes else "target"
    classes = {kind: np.repeat(labels, len(features))} if schema.outputs > 1 else {}
    columns = {
        "feature": np.tile(features, schema.outputs) if schema.outputs > 1 else features,
        "coefficient": coefficients.ravel(),
        "scaled": scaled.ravel(),
    }
    return Frame(classes | columns)
