"""Matrix factorisation against LIBMF and Surprise."""

import json
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import ratings
from harness import (
    CORES,
    HARPIST,
    HERE,
    duration,
    faster,
    from_memory,
    generated,
    medians,
    peak_memory,
    row,
    run,
    run_parts,
    scales,
)

import harpist
from harpist import Chunks, Job, Ratings

LIBMF_GRID = list(product((0.05, 0.1), (0.01, 0.04), (0, 1)))  # Its eta, its L2, and centring.
OUR_GRID = list(product((0.04, 0.06, 0.08, 0.1), (0.01, 0.03)))  # The learning rate and L2.
TARGET = "2.5x, toward 4x"
EPOCHS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30)


def timed(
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
    from harpist.spill import SpillStore

    chosen = settings.MfSettings(rank, epochs, rate, l2, 1.0, False, "rotate", False)
    store = SpillStore.within(memory)
    parsed = reading.parse(job, data, store.staging())
    job.barrier()
    start, compiling = time.perf_counter(), job.parts.clock.seconds()["compile"]
    layout = fitting.lay_out(job, parsed, chosen)
    sets = blocks.into_blocks(job, parsed, layout, parsed.scale, store)
    model = training.Model(job, layout, sets[0], parsed.scale, chosen)
    middle = time.perf_counter()
    training.train(job, model, *sets, None, layout.ratings, chosen)
    end, compiling = time.perf_counter(), job.parts.clock.seconds()["compile"] - compiling
    found = {"seconds": end - start - compiling, "epoch": (end - middle) / epochs}
    if test is not None:
        tests, _ = blocks.into_blocks(
            job, reading.parse(job, test, store), layout, parsed.scale, store
        )
        found["rmse"] = model.rmse(tests)
    return job.broadcast(found)


def ours(path: Path, **options: Any) -> dict[str, float]:
    return harpist.run(
        f"{__file__}:timed", path, quiet=True, **({"workers": CORES} | options)
    ).metrics


def epoch_bytes(count: float, rank: int) -> float:
    """The least that an epoch reads: each rating, and each row of factors."""
    return 12 * count + 4 * rank * (0.007 * count + 10_000)


def peer(*words: object) -> Any:
    return json.loads(run(sys.executable, HERE / "peers/factorise.py", *words).splitlines()[-1])


def libmf() -> None:
    """Each side tunes at rank 32 and 10 epochs, and then stops as early as it can."""
    for biased in (True, False):
        train, test = ratings.as_array(biased), ratings.as_array(biased, test=True)
        theirs = partial(peer, "libmf", train, test)
        mine = partial(ours, train, test=test)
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
                TARGET,
                from_memory(found["seconds"], epochs * epoch_bytes(1e7, rank)),
            )


def surprise() -> None:
    """On a tenth of the users, as all would take it minutes."""
    train, test = (
        generated(f"tenth-{path.name}", partial(np.save, arr=rows[rows[:, 0] < 7000]))
        for path in (ratings.as_array(True), ratings.as_array(True, test=True))
        for rows in [np.load(path)]
    )
    seconds, goal = peer("surprise", train, test, 32, 20, 0.005, 0.02, 0)
    runs = ((epochs, ours(train, test=test, rank=32, epochs=epochs)) for epochs in EPOCHS)
    epochs, found = next(each for each in runs if each[1]["rmse"] <= goal)
    work = "1M ratings with biases, rank 32, both on defaults, to the peer's RMSE"
    limit = from_memory(found["seconds"], epochs * epoch_bytes(1e6, 32))
    faster(work, found["seconds"], "Surprise", seconds, "report", limit)


def whole_command() -> None:
    path = ratings.as_text(10)
    with tempfile.TemporaryDirectory() as folder:
        flags = "--rank", 32, "--epochs", 20, "-o", f"{folder}/ours", "--overwrite"
        seconds, theirs = medians(
            partial(run, HARPIST, "mf", path, *flags),
            partial(peer, "script", path, f"{folder}/theirs", 32, 20, 0.1, 0.04, 0),
            runs=3,
        )
        start = time.perf_counter()
        run(HARPIST, "mf-predict", f"{folder}/ours", path, "-o", f"{folder}/predicted")
        predicting = time.perf_counter() - start
    work = "Whole command, 10M ratings in CSV, rank 32, 20 epochs"
    size = path.stat().st_size
    limit = from_memory(seconds, size + 20 * epoch_bytes(1e7, 32))
    faster(work, seconds, "pandas and libmf", theirs, "2x", limit)
    limit = from_memory(predicting, size + epoch_bytes(1e7, 32))
    row("`mf-predict` of those pairs, to CSV", duration(predicting), target="report", limit=limit)


def scaling() -> None:
    def seconds(rank: int, **flags: int) -> float:
        return ours(ratings.as_array(True), rank=rank, epochs=20, **flags)["seconds"]

    for rank in (32, 128):
        work = f"10M ratings, rank {rank}, 20 epochs"
        scales(work, partial(seconds, rank), {"workers": {}}, runs=5)


def streaming() -> None:
    path = ratings.as_text(100)
    train = partial(ours, path, rank=40, epochs=15)
    held, streamed = (train(memory=memory)["epoch"] for memory in (None, "256MB"))
    pace = f"{duration(streamed)}, {100 / streamed:.0f}M cells a second"
    row(
        "An epoch of 100M ratings, `--memory 256MB`",
        pace,
        f"in memory {duration(held)}",
        f"{streamed / held:.2f}x the time",
        "within 1.5x",
        from_memory(streamed, epoch_bytes(1e8, 40)),
    )
    with tempfile.TemporaryDirectory() as folder:
        peak = peak_memory(
            HARPIST, "mf", path, "--epochs", 2, "--memory", "256MB", "-q", "-o", folder
        )
    row("A worker's peak memory in that whole command", f"{peak:.0f} MB", "", "", "under 600 MB")


if __name__ == "__main__":
    parts = [libmf, surprise, whole_command, scaling, streaming]
    run_parts(parts, "libmf", "scikit-surprise", "pandas", "numba")
