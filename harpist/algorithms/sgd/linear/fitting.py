"""The stages of training a linear model, from a table to the result."""

import numpy as np

from harpist import Frame, Job, Outputs, RawTable, UserError
from harpist.algorithms.sgd.linear.chunks import shuffle_into_chunks
from harpist.algorithms.sgd.linear.columns import Columns, Source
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
    source = Source(table, columns, True)
    test_source = test and Source(test, columns, True)
    pieces, summary = stage(source, store.staging())
    found = survey(job, source, summary, settings.loss)
    schema, scaling = found.schema, Scaling(found)
    size = 8 * (6 + job.threads) * schema.outputs * len(scaling.penalties)
    job.require_memory(size, "the model", "Leave out columns that have many categories.")

    def chunks_of(source: Source, pieces: list[Stored], total: int) -> tuple[list[Stored], int]:
        """Shuffle and scale the rows that have a target, and count them."""
        chunks, rows = shuffle_into_chunks(job, pieces, Translator(schema, source), scaling, store)
        if not rows:
            raise UserError(
                f"{source.table.path}: the target {columns.target!r} is missing in every row"
            )
        if rows < total:
            job.note(f"Skipped {total - rows:,} rows of {source.table.path} that have no target.")
        return chunks, rows

    (chunks, rows), tests = chunks_of(source, pieces, found.rows), None
    if test_source:
        pieces, summary = stage(test_source, store.staging())
        tests, _ = chunks_of(test_source, pieces, job.allreduce(summary.numbers.rows))

    trainer = Trainer(job, found._replace(rows=rows), scaling, settings)
    weights = trainer.train(chunks, tests)
    coefficients = _table(schema, *scaling.coefficients(weights))
    job.show(coefficients[np.argsort(-np.abs(coefficients["scaled"]), kind="stable")[:_SHOWN]])
    if len(coefficients) > _SHOWN:
        job.show(f"... and {len(coefficients) - _SHOWN:,} smaller coefficients")
    if schema.classes and schema.outputs == 1:
        job.show(f"Positive coefficients speak for {columns.target!r} being {schema.classes[1]!r}.")
    return {
        "coefficients": coefficients,
        **schema.files(),
        **trainer.scores("train", weights, chunks),
        **({} if tests is None else trainer.scores("test", weights, tests)),
        "rows": rows,
    }


def _table(schema: Schema, coefficients: np.ndarray, scaled: np.ndarray) -> Frame:
    """Make the table of coefficients, with a row for each output and feature."""
    features = np.array(["(intercept)", *schema.features], object)
    classes = (
        {"class": np.repeat(np.array(schema.classes), len(features))} if schema.outputs > 1 else {}
    )
    columns = {
        "feature": np.tile(features, schema.outputs),
        "coefficient": coefficients.ravel(),
        "scaled": scaled.ravel(),
    }
    return Frame(classes | columns)
