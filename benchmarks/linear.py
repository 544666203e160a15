"""Logistic regression against scikit-learn's SGD."""

import time
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
from harness import CORES, begin, faster, generated, sized

import harpist
from harpist import Job, RawTable


def timed(job: Job, table: RawTable, *, epochs: int) -> dict[str, float]:
    """Time the shuffling and the training apart, and return both with the loss."""
    from harpist.algorithms.sgd.linear import (
        chunks,
        columns,
        scaling,
        schema,
        settings,
        survey,
        training,
    )
    from harpist.spill import SpillStore

    source = columns.Source(table, columns.Columns.of(table, "65", ()), True)
    pieces, summary = survey.stage(source, SpillStore())
    found = survey.survey(job, source, summary, "logistic")
    start, scales = time.perf_counter(), scaling.Scaling(found)
    dealt, _ = chunks.shuffle_into_chunks(
        job, pieces, schema.Translator(found.schema, source), scales, SpillStore()
    )
    dealing = time.perf_counter() - start
    trainer = training.Trainer(
        job, found, scales, settings.LinearSettings("logistic", epochs, None, 0.0, None, "average")
    )
    trainer.train(dealt[:1], None)  # Load the kernels.
    start = time.perf_counter()
    weights = trainer.train(dealt, None)
    times = {"seconds": time.perf_counter() - start, "dealing": dealing}
    return job.broadcast(times | trainer.scores("train", weights, dealt))


def ours(path: Path, epochs: int) -> dict[str, float]:
    """Run `timed` as a job, and return its figures."""
    return harpist.run(f"{__file__}:timed", path, epochs=epochs, workers=CORES, quiet=True).metrics


def labelled() -> Path:
    """Return a .npy file of 64 normal features and a label drawn from a logistic model."""

    def write(path: Path) -> None:
        random = np.random.default_rng(0)
        features = random.standard_normal((sized(2_000_000, 20_000), 64), np.float32)
        labels = random.logistic(features @ random.normal(0, 0.3, 64)) > 0
        np.save(path, np.column_stack([features, labels]))

    return generated("labelled.npy", write)


def logistic() -> None:
    """Race to near the least loss. The peer gets float32 in memory, and its fastest schedule."""
    from sklearn.linear_model import LogisticRegression, SGDClassifier
    from sklearn.metrics import log_loss

    table = np.load(path := labelled())
    features, labels = np.ascontiguousarray(table[:, :-1]), table[:, -1]
    goal = sized(1.001, 1.5) * log_loss(
        labels, LogisticRegression().fit(features, labels).predict_proba(features)
    )
    schedules = [
        {"learning_rate": "constant", "eta0": 1e-4},
        {"learning_rate": "invscaling", "eta0": 0.1},
        {"alpha": 1e-4},
    ]
    times: dict[bool, list[float]] = {True: [], False: []}
    for shuffle, schedule in product(times, schedules):
        for epochs in (1, 2, 4):
            chosen = {"alpha": 1 / len(labels), "shuffle": shuffle, **schedule}
            model = SGDClassifier("log_loss", max_iter=epochs, tol=None, **chosen)
            start = time.perf_counter()
            model.fit(features, labels)
            seconds = time.perf_counter() - start
            if log_loss(labels, model.predict_proba(features)) <= goal:
                times[shuffle].append(seconds)
                break
    epochs = next(n for n in range(1, 31) if ours(path, n)["train_loss"] <= goal)
    runs = [ours(path, epochs) for _ in range(sized(3, 1))]
    seconds, dealing = (median(found[key] for found in runs) for key in ("seconds", "dealing"))
    faster("Rows already shuffled", seconds, "SGDClassifier", min(times[False]))
    faster("With shuffling, and our scaling", seconds + dealing, "SGDClassifier", min(times[True]))


if __name__ == "__main__":
    begin("scikit-learn", "numba")
    logistic()
