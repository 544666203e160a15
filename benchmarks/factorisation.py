"""`mf` against libmf and `als` against implicit, on MovieLens 10M.

The part `search` finds the peers' settings again, and `streaming` trains on 100M generated ratings.
"""

import json
import sys
import tempfile
from functools import partial
from itertools import product

import numpy as np
import pandas
import ratings
from harness import (
    CORES,
    HARPIST,
    HERE,
    duration,
    faster,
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

LIBMF_GRID = list(product((0.05, 0.1), (0.025, 0.05), (0, 1)))  # Its eta, its L2, and centring.
IMPLICIT_GRID = list(product((1, 4, 16), (30, 150)))  # Its alpha and its L2.
LIBMF, IMPLICIT = (0.05, 0.025, 0), (4, 150)  # What `search` found.
EPOCHS = sized((3, 4, 5, 6, 8, 10, 12, 16, 24), (3,))


def libmf(output: str, settings: tuple[float, ...]) -> None:
    """Run the peer's script for 20 epochs at rank 40."""
    script = HERE / "peers/factorise.py"
    run(sys.executable, script, ratings.movielens("train"), output, 40, 20, *settings)


def libmf_error(output: str) -> float:
    """Score the saved factors, clipped to the scale as ours are. Unknown ids get the mean."""
    p, q, users, items, shift = np.load(output).values()
    test = pandas.read_csv(ratings.movielens("test"))
    rows = pandas.Index(users).get_indexer(test["user"])
    columns = pandas.Index(items).get_indexer(test["item"])
    guesses = ((p[rows] * q[columns]).sum(axis=1) + shift).clip(0.5, 5)
    guesses[(rows < 0) | (columns < 0)] = test["rating"].mean()
    return float(np.sqrt(np.mean((guesses - test["rating"]) ** 2)))


def implicit(settings: tuple[float, ...]) -> list[float]:
    """Return its seconds of training and of listing, and its recall."""
    files = (ratings.movielens(part, as_clicks=True) for part in ("train", "test"))
    return json.loads(run(sys.executable, HERE / "peers/clicks.py", *files, 128, 12, *settings))


def scored(**options: object) -> harpist.Result:
    """Train `mf`, and score it on the test set."""
    train, test = ratings.movielens("train"), ratings.movielens("test")
    return harpist.run("mf", train, test=test, workers=CORES, quiet=True, **options)


def accuracy() -> None:
    """Score the default and the most accurate setting."""
    for work, options in {"defaults": {}, "`--solver gibbs`": {"solver": "gibbs"}}.items():
        scored(epochs=1, **options)  # Compile.
        result = scored(**options)
        found = f"{duration(result.timings['total'])}, RMSE {result['test_rmse']:.4f}"
        row(f"`mf`, {work}, with its test", found)


def whole_command() -> None:
    """Time the way from a CSV file to saved factors as good as the peer's, and then predictions."""
    path = ratings.movielens("train")
    with tempfile.TemporaryDirectory() as folder:
        script = partial(libmf, f"{folder}/theirs.npz", LIBMF)
        script()
        goal = libmf_error(f"{folder}/theirs.npz")
        for epochs in EPOCHS:
            if (error := scored(epochs=epochs)["test_rmse"]) <= goal:
                break
        flags = "--epochs", epochs, "-o", f"{folder}/ours", "--overwrite"
        seconds, theirs = medians(
            partial(run, HARPIST, "mf", path, *flags), script, runs=3, warm_up=False
        )
        row(
            "`mf`, whole command, to the peer's error",
            f"{duration(seconds)}, {epochs} epochs, RMSE {error:.4f}",
            f"pandas and libmf {duration(theirs)}, RMSE {goal:.4f}",
            f"{theirs / seconds:.2f}x as fast" if error <= goal else "not reached",
        )
        words = "mf-predict", f"{folder}/ours", path, "-o", f"{folder}/predicted", "--overwrite"
        [seconds] = medians(partial(run, HARPIST, *words), runs=3)
    row("`mf-predict` of the training pairs, to CSV", duration(seconds))


def clicks() -> None:
    """Time our whole commands against the peer's training and listing alone."""
    train, test = (ratings.movielens(part, as_clicks=True) for part in ("train", "test"))
    training, listing, goal = implicit(IMPLICIT)
    recall = harpist.run("als", train, test=test, workers=CORES, quiet=True)["test_recall"]
    with tempfile.TemporaryDirectory() as folder:
        seconds = time_of(partial(run, HARPIST, "als", train, "-o", f"{folder}/ours"))
        row(
            "`als`, defaults, whole command",
            f"{duration(seconds)}, recall {recall:.4f}",
            f"implicit's training {duration(training)}, recall {goal:.4f}",
            f"{training / seconds:.2f}x as fast",
        )
        words = "mf-recommend", f"{folder}/ours", "--top", 20, "-o", f"{folder}/top", "--overwrite"
        [seconds] = medians(partial(run, HARPIST, *words), runs=3)
    faster("Every user's top 20, whole command", seconds, "implicit's `recommend`", listing)


def scaling() -> None:
    """Compare two workers with one, by the time of 20 more epochs."""

    def seconds(workers: int = CORES) -> float:
        def total(epochs: int) -> float:
            path = ratings.movielens("train")
            timings = harpist.run("mf", path, epochs=epochs, workers=workers, quiet=True).timings
            return timings["compute"] + timings["communicate"]

        return total(21) - total(1)

    scales("20 epochs of `mf`", seconds, {"workers": {}}, runs=3)


def search() -> None:
    """Find the peers' best settings, by their scores on the test set."""
    with tempfile.TemporaryDirectory() as folder:
        for settings in LIBMF_GRID[: sized(None, 1)]:
            libmf(f"{folder}/x.npz", settings)
            row(f"libmf with {settings}", "", f"RMSE {libmf_error(f'{folder}/x.npz'):.4f}")
    for settings in IMPLICIT_GRID[: sized(None, 1)]:
        row(f"implicit with {settings}", "", f"recall {implicit(settings)[2]:.4f}")


def streaming() -> None:
    """Compare training from the spill file with that in memory, and measure the peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        flags = "--epochs", sized(15, 1), "-n", CORES, "-q", "-o", folder, "--overwrite"
        command, found = (HARPIST, "mf", ratings.as_text(100), *flags), []
        for limit in (("--memory", "256MB"), ()):
            peak = peak_memory(*command, *limit)
            found.append(f"{duration(harpist.load(folder).timings['total'])}, {peak:.0f} MB")
    row("100M ratings, `--memory 256MB`, and a worker's peak", found[0], f"in memory {found[1]}")


if __name__ == "__main__":
    usual = [accuracy, whole_command, clicks, scaling]
    run_parts(usual, [search, streaming], "libmf", "implicit", "pandas", "numba")
