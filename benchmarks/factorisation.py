"""Matrix factorisation against LIBMF and Surprise.

The part `search` finds both sides' settings again, and `streaming` trains on 100M ratings.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import ratings
from harness import (
    CORES,
    HARPIST,
    HERE,
    duration,
    faster,
    generated,
    medians,
    peak_memory,
    row,
    run,
    run_parts,
    scales,
    sized,
    time_of,
)

import harpist
from harpist import Chunks, Job, Ratings

LIBMF_GRID = list(product((0.05, 0.1), (0.01, 0.04), (0, 1)))  # Its eta, its L2, and centring.
OUR_GRID = list(product((0.04, 0.06, 0.08, 0.1), (0.01, 0.03)))  # The learning rate and L2.
EPOCHS = sized((4, 5, 6, 8, 10, 12, 15, 20, 30), (5,))


class Tuned(NamedTuple):
    """Both sides' best settings for one set of ratings."""

    libmf: tuple[float, float, int]  # From LIBMF_GRID.
    ours: tuple[float, float]  # From OUR_GRID.
    libmf_epochs: dict[int, int]  # By rank.


# What `search` found, for ratings with and without biases.
TUNED = {
    True: Tuned((0.05, 0.01, 0), (0.08, 0.01), {32: 15, 128: 10}),
    False: Tuned((0.05, 0.01, 1), (0.06, 0.01), {32: 10, 128: 5}),
}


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
    """Time the way from parsed ratings to a model, numbering, regrouping and sorting included."""
    from harpist.algorithms.recommenders.mf import blocks, fitting, reading, settings, training
    from harpist.spill import SpillStore

    chosen = settings.MfSettings(rank, epochs, rate, l2, 1.0, False, "rotate", False)
    store = SpillStore.within(memory)
    parsed = reading.parse(job, data, store.staging())
    job.barrier()

    def now() -> float:
        return time.perf_counter() - job.parts.clock.seconds()["compile"]

    start = now()
    layout = fitting.lay_out(job, parsed, chosen)
    sets = blocks.into_blocks(job, parsed, layout, parsed.scale, store)
    model = training.Model(job, layout, sets[0], parsed.scale, chosen)
    middle = now()
    training.train(job, model, *sets, None, layout.ratings, chosen)
    end = now()
    found = {"seconds": end - start, "epoch": (end - middle) / epochs}
    if test is not None:
        tests, _ = blocks.into_blocks(
            job, reading.parse(job, test, store), layout, parsed.scale, store
        )
        found["rmse"] = model.rmse(tests)
    return job.broadcast(found)


def ours(path: Path, **options: Any) -> dict[str, float]:
    """Run `timed` as a job, and return its figures."""
    return harpist.run(
        f"{__file__}:timed", path, quiet=True, **({"workers": CORES} | options)
    ).metrics


def peer(*words: object) -> Any:
    """Run a peer in a process of its own, and return its seconds and test RMSE."""
    return json.loads(run(sys.executable, HERE / "peers/factorise.py", *words).splitlines()[-1])


def race(work: str, train: Callable[..., dict], name: str, theirs: float, goal: float) -> None:
    """Train for ever more epochs until we reach the peer's RMSE, and print the row."""
    runs = {}
    for epochs in EPOCHS:
        runs[epochs] = train(epochs=epochs)
        if runs[epochs]["rmse"] <= goal:
            break
    epochs, found = min(runs.items(), key=lambda each: each[1]["rmse"])
    row(
        work,
        f"{duration(found['seconds'])}, RMSE {found['rmse']:.4f}",
        f"{name} {duration(theirs)}, RMSE {goal:.4f}",
        f"{theirs / found['seconds']:.2f}x as fast" if found["rmse"] <= goal else "not reached",
    )


def libmf() -> None:
    """Race libmf to its test RMSE, with the best settings on both sides."""
    for biased, tuned in TUNED.items():
        train, test = ratings.as_array(biased), ratings.as_array(biased, test=True)
        rate, l2 = tuned.ours
        for rank, epochs in tuned.libmf_epochs.items():
            race(
                f"10M ratings {'with' if biased else 'without'} biases, rank {rank}",
                partial(ours, train, test=test, rank=rank, rate=rate, l2=l2),
                "libmf",
                *peer("libmf", train, test, rank, epochs, *tuned.libmf),
            )


def search() -> None:
    """Tune each side at rank 32 and 10 epochs, and find how early libmf can stop."""
    for biased in sized((True, False), (True,)):
        train, test = ratings.as_array(biased), ratings.as_array(biased, test=True)
        theirs = partial(peer, "libmf", train, test)
        mine = partial(ours, train, test=test, rank=32, epochs=10)
        their_best = min(LIBMF_GRID[: sized(None, 1)], key=lambda each: theirs(32, 10, *each)[1])
        our_best = min(
            OUR_GRID[: sized(None, 1)], key=lambda each: mine(rate=each[0], l2=each[1])["rmse"]
        )
        enough = {}
        for rank in (32, 128):
            errors = {}
            for epochs in sized((5, 10, 15, 20), (5,)):
                errors[epochs] = theirs(rank, epochs, *their_best)[1]
                if errors[epochs] > min(errors.values()):
                    break  # It has begun to overfit.
            enough[rank] = next(n for n in errors if errors[n] <= 1.002 * min(errors.values()))
        work = f"Best settings {'with' if biased else 'without'} biases"
        row(work, str(our_best), f"libmf {their_best}, epochs by rank {enough}")


def surprise() -> None:
    """Race Surprise on a tenth of the users, as all of them would take it minutes."""
    train, test = (
        generated(f"tenth-{path.name}", partial(np.save, arr=rows[rows[:, 0] < sized(7000, 70)]))
        for path in (ratings.as_array(True), ratings.as_array(True, test=True))
        for rows in [np.load(path)]
    )
    race(
        "1M ratings with biases, rank 32, defaults",
        partial(ours, train, test=test, rank=32),
        "Surprise",
        *peer("surprise", train, test, 32, 20, 0.005, 0.02, 0),
    )


def whole_command() -> None:
    """Time the way from a CSV file to saved factors, and then our predictions."""
    with tempfile.TemporaryDirectory() as folder:
        flags = "--rank", 32, "--epochs", 20, "-o", f"{folder}/ours", "--overwrite"
        for work, path, runs in (
            ("10M ratings", ratings.as_text(10), 3),
            ("MovieLens 10M", ratings.movielens(), 1),
        ):
            train = partial(run, HARPIST, "mf", path, *flags)
            train()  # This compiles the kernels, and brings the file into the page cache.
            script = partial(peer, "script", path, f"{folder}/theirs", 32, 20, 0.1, 0.04, 0)
            seconds, theirs = medians(train, script, runs=runs, warm_up=False)
            faster(f"Whole command, {work}", seconds, "pandas and libmf", theirs)
        few = generated("few-pairs.csv", lambda to: to.write_text("user,item,rating\n1,1,3\n"))
        predict = partial(run, HARPIST, "mf-predict", f"{folder}/ours")
        predict(few, "-o", f"{folder}/warm-up")
        seconds = time_of(partial(predict, path, "-o", f"{folder}/predicted"))
    row("`mf-predict` of those pairs, to CSV", duration(seconds))


def scaling() -> None:
    """Compare two workers with one."""

    def seconds(**flags: int) -> float:
        return ours(ratings.as_array(True), rank=32, epochs=20, **flags)["seconds"]

    scales("10M ratings", seconds, {"workers": {}}, runs=3)


def streaming() -> None:
    """Compare an epoch from the spill file with one in memory, and measure the peak memory."""
    path = ratings.as_text(100)
    train = partial(ours, path, rank=40, epochs=sized(15, 1))
    held, streamed = (train(memory=memory)["epoch"] for memory in (None, "256MB"))
    row(
        "An epoch of 100M ratings, `--memory 256MB`",
        duration(streamed),
        f"in memory {duration(held)}",
        f"{streamed / held:.2f}x the time",
    )
    with tempfile.TemporaryDirectory() as folder:
        flags = "--epochs", 2, "--memory", "256MB", "-n", CORES, "-q", "-o", folder
        peak = peak_memory(HARPIST, "mf", path, *flags)
    row("A worker's peak memory in that whole command", f"{peak:.0f} MB")


if __name__ == "__main__":
    usual = [libmf, surprise, whole_command, scaling]
    run_parts(usual, [search, streaming], "libmf", "scikit-surprise", "pandas", "numba")
