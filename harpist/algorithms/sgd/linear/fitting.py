"""The stages of training a linear model, from a table to the result."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from harpist import Job, Outputs, RawTable
from harpist.algorithms.sgd.linear import outputs
from harpist.algorithms.sgd.linear.batch.rows import Batch, into_batches
from harpist.algorithms.sgd.linear.batch.solving import chosen_solver, penalties_to_try, solved
from harpist.algorithms.sgd.linear.descent.chunks import shuffle_into_chunks
from harpist.algorithms.sgd.linear.descent.training import Trainer
from harpist.algorithms.sgd.linear.kernels import Chunk
from harpist.algorithms.sgd.linear.losses import classifies
from harpist.algorithms.sgd.linear.scaling import Scaling
from harpist.algorithms.sgd.linear.schema import Schema
from harpist.algorithms.sgd.linear.settings import LinearSettings
from harpist.kernels.threads import ThreadPool, one_blas_thread
from harpist.learn.examples import LabelledTable, Source, Split, Survey
from harpist.learn.scorecard import Part, Scorecard
from harpist.learn.supervision import Scoring
from harpist.spill import SpillStore, Stored, read_ahead


def fit(
    job: Job,
    table: LabelledTable,
    test: RawTable | None,
    store: SpillStore,
    settings: LinearSettings,
    scoring: Scoring,
) -> Outputs:
    """Read and scale the rows, train on them, and return the model's files and metrics."""
    by = scoring.split_by and table.column(scoring.split_by, "--split-by")
    survey = table.fit(
        store.staging(),
        classifies=classifies(settings.loss),
        also=[by] if by else [],
        in_small_pieces=settings.may_descend,
        check=partial(_require_memory, job, settings),
        rounds=settings.rounding,
    )
    decision = scoring.decision(job, survey)
    solver = chosen_solver(job, survey, Schema(decision), settings, table.roles.having("weight"))
    if solver == "exact":
        table.unround(store.staging())
    schema = Schema(decision, solver != "sgd" and len(decision.target.classes or ()) > 2)
    settings = settings._replace(solver=solver)
    run = _Run(job, survey, schema, settings, store)
    split = table.split(scoring.holdout, by)
    more = table.alike(test, store.staging(), solver == "sgd") if test else None
    weights, files = (run.descend if solver == "sgd" else run.solve)(table.source, split, more)
    scores = run.card.told()
    model = outputs.of_model(job, survey, schema, *run.scaling.coefficients(weights))
    return {**scores, **model, **table.files(), **files, "rows": table.source.rows}


class _Run:
    """Trains by one solver or the other, and scores the model on its card."""

    def __init__(
        self, job: Job, survey: Survey, schema: Schema, settings: LinearSettings, store: SpillStore
    ) -> None:
        self._job, self._survey, self._schema = job, survey, schema
        self._settings, self._store = settings, store
        self.scaling, self.card = Scaling(survey, schema), Scorecard(job, schema.decision)

    def solve(
        self, source: Source, split: Split, test: Source | None
    ) -> tuple[np.ndarray, dict[str, object]]:
        """Train by least squares or L-BFGS. Returns the weights, and the penalty's files."""
        job, scaling, settings = self._job, self.scaling, self._settings
        if choices := penalties_to_try(self._survey, settings):
            split.make_folds()
        kind = np.float64 if settings.solver == "exact" else np.float32
        batches = into_batches(job, source, scaling, self._store, kind, split, bool(choices))
        tests = into_batches(job, test, scaling, self._store, kind) if test else None
        found = solved(
            job,
            self._survey,
            self._schema,
            scaling,
            batches,
            source.rows,
            settings,
            bool(split.share),
        )
        guess = self._guess(read_ahead(batches))
        if found.without_held is not None:
            held = (batch.take(np.flatnonzero(batch.is_held)) for batch in read_ahead(batches))
            self.card.score("holdout", guess, self._outputs(found.without_held, held))
        self.card.score("train", guess, self._outputs(found.weights, read_ahead(batches)))
        if tests is not None:
            self.card.score("test", guess, self._outputs(found.weights, read_ahead(tests)))
        return found.weights, found.files

    def descend(
        self, source: Source, split: Split, test: Source | None
    ) -> tuple[np.ndarray, dict[str, object]]:
        """Train by SGD. Returns the weights, and no files."""
        job, scaling = self._job, self.scaling
        others, held = shuffle_into_chunks(job, source, scaling, self._store, split)
        tests = shuffle_into_chunks(job, test, scaling, self._store)[0] if test else None
        trainer = Trainer(job, self._schema, scaling, self._settings, source.rows)
        weights = trainer.train(others + held, tests)
        parts: list[tuple[Part, np.ndarray, list[Stored[Chunk]]]] = [
            ("train", weights, others + held)
        ]
        parts += [("holdout", trainer.train_briefly(others), held)] if split.share else []
        parts += [("test", weights, tests)] if tests is not None else []

        def batches(chunks: list[Stored[Chunk]]) -> Iterator[Batch]:
            return (Batch.of_chunk(chunk, scaling) for chunk in read_ahead(chunks))

        guess = self._guess(batches(others))
        for part, its_weights, chunks in parts:
            self.card.score(part, guess, self._outputs(its_weights, batches(chunks)))
            # Only SGD's kernels know every loss.
            self.card.add(part, {"loss": trainer.scores(its_weights, chunks)["loss"]})
        return weights, {}

    def _guess(self, batches: Iterator[Batch]) -> np.ndarray:
        """The classes' shares, or the targets' means, in the rows that are not held out."""
        classes = len(self._schema.classes or ())
        sums, rows = np.zeros(classes or self._schema.outputs), 0
        for batch in batches:
            targets = batch.targets[~batch.is_held & (batch.weights > 0)]
            rows += len(targets)
            sums += (
                np.bincount(targets[:, 0].astype(int), None, classes)
                if classes
                else targets.sum(axis=0)
            )
        sums, rows = self._job.allreduce((sums, rows))
        return self.scaling.unscaled(sums / max(1, rows))

    def _outputs(
        self, weights: np.ndarray, batches: Iterator[Batch]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each batch's targets and the model's outputs, in the user's units."""

        def outputs(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
            batch = batch if batch.weights.all() else batch.take(np.flatnonzero(batch.weights))
            found = self._schema.linked(batch.margins(weights))
            return self.scaling.unscaled(batch.targets), self.scaling.unscaled(found)

        with one_blas_thread():
            yield from ThreadPool(self._job.threads).stream(outputs, batches)


def _require_memory(
    job: Job, settings: LinearSettings, width: int, texts: int, text_bytes: int, outputs: int
) -> None:
    """Refuse a model of `width` numeric features and so many categories, unless it fits.

    The sizes are those of measured peaks.
    """
    features = width + texts
    coefficients = features * outputs

    # The peak is in one of three phases, each of which frees what it took.
    surveying = (176 if job.size == 1 else 240) * width
    merges = job.size > 1 or job.threads > 1
    copies = 1 + job.threads + 3 * merges if settings.sync == "average" else 9 + job.threads
    training = 64 * features + 8 * copies * coefficients
    listing = 96 * features + 64 * coefficients
    job.require_memory(
        max(surveying, training, listing) + 120 * texts + 2 * text_bytes,
        f"a model of {coefficients:,} coefficients",
        "Leave out columns that have many categories, or use fewer workers on each machine."
        if texts > width
        else "Number the features without gaps, or use fewer workers on each machine.",
    )
