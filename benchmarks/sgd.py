"""Factorisation against LIBMF and Surprise, and logistic regression against scikit-learn."""

import argparse
import json
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars
from harness import (
    CORES,
    HARPIST,
    HERE,
    begin,
    duration,
    faster,
    generated,
    medians,
    peak_memory,
    row,
    run,
)

import harpist
from harpist import Chunks, Job, Ratings, RawTable

LIBMF_GRID = list(product((0.05, 0.1), (0.01, 0.04), (0, 1)))  # Its eta, its L2, and centring.
OUR_GRID = list(product((0.04, 0.06, 0.08, 0.1), (0.01, 0.03)))  # The learning rate and L2.
EPOCHS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30)
TASTES = 10


def draw(count: int, users: int, items: int, biased: bool, seed: int) -> np.ndarray:
    """Ten hidden tastes and noise of 0.5. Activity and popularity fall as 1 / (rank + offset)."""
    model, random = np.random.default_rng(0), np.random.default_rng(seed)
    picked = []
    for size, offset in ((users, users / 20), (items, items / 200)):
        weights = model.permutation(1 / (np.arange(size) + offset))
        rows = random.permutation(
            np.repeat(np.arange(size), random.multinomial(count, weights / weights.sum()))
        )
        picked.append((rows, model.normal(0, 0.45, (size, TASTES + 1)).astype(np.float32)[rows]))
    (user, p), (item, q) = picked
    scores = 3.5 + np.einsum("ij,ij->i", p[:, 1:], q[:, 1:]) + biased * (p[:, 0] + q[:, 0])
    return np.column_stack([user, item, random.normal(scores, 0.5).round(2)]).astype(np.float32)


def ratings(biased: bool, test: bool = False) -> Path:
    name, count = f"ratings-{biased:d}-{test:d}.npy", 500_000 if test else 10_000_000
    return generated(
        name, lambda path: np.save(path, draw(count, 70_000, 10_000, biased, 1 + test))
    )


def ratings_as_text(millions: int) -> Path:
    def write(path: Path) -> None:
        with path.open("wb") as file:
            for part in range(millions // 10):
                user, item, rating = draw(10_000_000, 7_000 * millions, 10_000, True, part + 1).T
                columns = {"user": user.astype(int), "item": item.astype(int), "rating": rating}
                polars.DataFrame(columns).write_csv(file, include_header=not part)

    return generated(f"ratings-{millions}M.csv", write)


def timed_mf(
    job: Job,
    data: Chunks[Ratings],
    *,
    rank: int,
    epochs: int,
    rate: float = 0.04,
    l2: float = 0.03,
    test: Chunks[Ratings] | None = None,
    memory: str | None = None,
) -> dict[str, float]:
    """From parsed ratings to a model: numbering, regrouping and sorting count as training."""
    from harpist.algorithms.sgd.mf import blocks, fitting, reading, settings, training
    from harpist.algorithms.sgd.shelf import Shelf

    chosen, shelf = (
        settings.Settings(rank, epochs, rate, l2, 1.0, False, "rotate", False),
        Shelf.within(memory),
    )
    parsed = reading.parse(job, data, shelf.staging())
    job.barrier()
    start, compiling = time.perf_counter(), job._clock.seconds()["compile"]
    layout = fitting.lay_out(job, parsed, chosen)
    sets = blocks.into_blocks(job, parsed, layout, parsed.scale, shelf)
    model = training.Model(job, layout, sets[0], parsed.scale, chosen)
    middle = time.perf_counter()
    training.train(job, model, *sets, None, layout.ratings, chosen)
    end, compiling = time.perf_counter(), job._clock.seconds()["compile"] - compiling
    found = {"seconds": end - start - compiling, "epoch": (end - middle) / epochs}
    if test is not None:
        tests, _ = blocks.into_blocks(
            job, reading.parse(job, test, shelf), layout, parsed.scale, shelf
        )
        found["rmse"] = model.rmse(tests)
    return job.broadcast(found)


def timed_linear(job: Job, table: RawTable, *, epochs: int) -> dict[str, float]:
    from harpist.algorithms.sgd.linear import (
        chunks,
        columns,
        scaling,
        schema,
        settings,
        survey,
        training,
    )
    from harpist.algorithms.sgd.shelf import Shelf

    source = columns.Source(table, columns.Columns.of(table, "65", ()), True)
    pieces, summary = survey.stage(source, Shelf())
    found = survey.survey(job, source, summary, "logistic")
    start, scales = time.perf_counter(), scaling.Scaling(found)
    dealt, _ = chunks.deal(job, pieces, schema.Translator(found.schema, source), scales, Shelf())
    dealing = time.perf_counter() - start
    trainer = training.Trainer(
        job, found, scales, settings.Settings("logistic", epochs, None, 0.0, None, "average")
    )
    trainer.train(dealt[:1], None)  # Load the kernels.
    start = time.perf_counter()
    weights = trainer.train(dealt, None)
    times = {"seconds": time.perf_counter() - start, "dealing": dealing}
    return job.broadcast(times | trainer.scores("train", weights, dealt))


def ours(function: str, path: Path, **options: Any) -> dict[str, float]:
    return harpist.run(
        f"{__file__}:{function}", path, quiet=True, **({"workers": CORES} | options)
    ).metrics


def peer(*words: object) -> Any:
    return json.loads(run(sys.executable, HERE / "peers/factorise.py", *words).splitlines()[-1])


def libmf() -> None:
    """Each side tunes at rank 32 and 10 epochs, and then stops as early as it can."""
    for biased in (True, False):
        train, test = ratings(biased), ratings(biased, test=True)
        theirs, mine = (
            partial(peer, "libmf", train, test),
            partial(ours, "timed_mf", train, test=test),
        )
        setting = min(LIBMF_GRID, key=lambda each: theirs(32, 10, *each)[1])
        rate, l2 = min(
            OUR_GRID, key=lambda each: mine(rank=32, epochs=10, rate=each[0], l2=each[1])["rmse"]
        )
        for rank in (32, 128):
            runs: dict[int, Any] = {}
            for epochs in (5, 10, 15, 20):
                runs[epochs] = theirs(rank, epochs, *setting)
                if runs[epochs][1] > min(rmse for _, rmse in runs.values()):
                    break  # It has begun to overfit.
            best = min(rmse for _, rmse in runs.values())
            their_epochs, (seconds, goal) = next(r for r in runs.items() if r[1][1] <= 1.002 * best)
            found = {"rmse": np.inf}
            for count in EPOCHS:
                tried = mine(rank=rank, epochs=count, rate=rate, l2=l2)
                found, epochs = (tried, count) if tried["rmse"] < found["rmse"] else (found, epochs)
                if tried["rmse"] <= goal:
                    break
            row(
                f"10M ratings {'with' if biased else 'without'} biases, rank {rank}",
                f"{duration(found['seconds'])}, {epochs} epochs, "
                f"RMSE {found['rmse']:.4f} ({rate}, {l2})",
                f"libmf {duration(seconds)}, {their_epochs} epochs, RMSE {goal:.4f} {setting}",
                f"{seconds / found['seconds']:.2f}x as fast"
                if found["rmse"] <= goal
                else "not reached",
                "2.5x",
            )


def surprise() -> None:
    """On a tenth of the users, as all would take it minutes."""
    train, test = (
        generated(f"tenth-{path.name}", partial(np.save, arr=rows[rows[:, 0] < 7000]))
        for path in (ratings(True), ratings(True, test=True))
        for rows in [np.load(path)]
    )
    seconds, goal = peer("surprise", train, test, 32, 20, 0.005, 0.02, 0)
    runs = (ours("timed_mf", train, test=test, rank=32, epochs=epochs) for epochs in EPOCHS)
    found = next(found for found in runs if found["rmse"] <= goal)
    work = f"1M ratings with biases, rank 32, both on defaults, to RMSE {goal:.4f}"
    faster(work, found["seconds"], "Surprise", seconds, "report")


def whole_command() -> None:
    path = ratings_as_text(10)
    with tempfile.TemporaryDirectory() as folder:
        seconds, theirs = medians(
            partial(
                run,
                HARPIST,
                "mf",
                path,
                "--rank",
                32,
                "--epochs",
                20,
                "-o",
                f"{folder}/ours",
                "--overwrite",
            ),
            partial(peer, "script", path, f"{folder}/theirs", 32, 20, 0.1, 0.04, 0),
            runs=3,
        )
    faster(
        "Whole command, 10M ratings in CSV, rank 32, 20 epochs",
        seconds,
        "pandas and libmf",
        theirs,
        "2x",
    )


def scaling() -> None:
    for rank in (32, 128):
        train = partial(ours, "timed_mf", ratings(True), rank=rank, epochs=20)
        runs = [[train(workers=workers)["seconds"] for workers in (2, 1)] for _ in range(3)]
        two, one = map(median, zip(*runs, strict=True))
        faster(f"Two workers, 10M ratings, rank {rank}, 20 epochs", two, "one", one, "1.7x")


def logistic() -> None:
    """The peer gets float32 in memory, and the fastest of its schedules that nears the optimum."""
    from sklearn.linear_model import LogisticRegression, SGDClassifier
    from sklearn.metrics import log_loss

    def write(path: Path) -> None:
        random = np.random.default_rng(0)
        features = random.standard_normal((2_000_000, 64), np.float32)
        labels = random.logistic(features @ random.normal(0, 0.3, 64)) > 0
        np.save(path, np.column_stack([features, labels]))

    table = np.load(path := generated("labelled.npy", write))
    features, labels = np.ascontiguousarray(table[:, :-1]), table[:, -1]
    goal = 1.001 * log_loss(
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
            model, start = (
                SGDClassifier("log_loss", max_iter=epochs, tol=None, **chosen),
                time.perf_counter(),
            )
            seconds = model.fit(features, labels) and time.perf_counter() - start
            if log_loss(labels, model.predict_proba(features)) <= goal:
                times[shuffle].append(seconds)
                break
    epochs = next(
        n for n in (1, *EPOCHS) if ours("timed_linear", path, epochs=n)["train_loss"] <= goal
    )
    runs = [ours("timed_linear", path, epochs=epochs) for _ in range(3)]
    seconds, dealing = (median(found[key] for found in runs) for key in ("seconds", "dealing"))
    work = "Logistic regression, 2M x 64, to within 0.1% of the least loss"
    faster(f"{work}: rows already shuffled", seconds, "SGDClassifier", min(times[False]), "5x")
    faster(
        f"{work}: with shuffling (and our scaling)",
        seconds + dealing,
        "SGDClassifier",
        min(times[True]),
        "report",
    )


def streaming() -> None:
    path = ratings_as_text(100)
    train = partial(ours, "timed_mf", path, rank=40, epochs=15)
    held, streamed = (train(memory=memory)["epoch"] for memory in (None, "256MB"))
    pace = f"{duration(streamed)}, {100 / streamed:.0f}M cells a second"
    row(
        "An epoch of 100M ratings, `--memory 256MB`",
        pace,
        f"in memory {duration(held)}",
        f"{streamed / held:.2f}x the time",
        "within 1.5x",
    )
    with tempfile.TemporaryDirectory() as folder:
        peak = peak_memory(
            HARPIST, "mf", path, "--epochs", 2, "--memory", "256MB", "-q", "-o", folder
        )
    row("A worker's peak memory in that whole command", f"{peak:.0f} MB", "", "", "under 600 MB")


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (libmf, surprise, whole_command, scaling, logistic, streaming)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    chosen = parser.parse_args()
    begin("libmf", "scikit-surprise", "scikit-learn", "pandas", "numba")
    for name in chosen.parts:
        parts[name]()
