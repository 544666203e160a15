"""The speed and memory of `boost` against LightGBM and XGBoost, in training and in predicting."""

import json
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas
from harness import (
    CORES,
    HARPIST,
    HERE,
    PUBLIC,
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
from sklearn.metrics import log_loss

import harpist

TREES = sized(100, 3)
SHARE = 0.5  # Of the rows for each tree. It is our default for these sizes.
PEERS = "LightGBM", "XGBoost"


def made_up(rows: int, seed: int) -> pandas.DataFrame:
    """28 normal columns, and a class that follows from products, curves and sums of 22."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((28, rows), np.float32)
    odds = x[0] * x[1] + np.sin(2 * x[2]) + (x[3] ** 2 - 1) / 2 + x[4:20].sum(axis=0) / 4
    is_one = random.logistic(size=rows) < odds + (x[20] > 0) * x[21]
    return pandas.DataFrame({f"x{n}": cells for n, cells in enumerate(x)} | {"label": is_one * 1})


def flights(part: str, times: int) -> pandas.DataFrame:
    """The labelled flights, so many times over."""
    table = pandas.read_csv(PUBLIC / f"labelled/flights-{part}.csv.gz", nrows=sized(None, 3000))
    return pandas.concat([table] * times, ignore_index=True)


@cache
def files(name: str) -> tuple[Path, Path]:
    """A table's training and test rows as Parquet."""
    makers = {
        "2M x 28": (partial(made_up, sized(2_000_000, 5000), 0), partial(made_up, 200_000, 1)),
        "flights x 10": (partial(flights, "train", 10), partial(flights, "test", 1)),
    }

    def write(make: partial, path: Path) -> None:
        make().to_parquet(path, row_group_size=1 << 17)

    train, test = (
        generated(f"trees-{name.replace(' ', '')}-{part}.parquet", partial(write, make))
        for part, make in zip(("train", "test"), makers[name], strict=True)
    )
    return train, test


def boost(path: Path, output: str, trees: int, leaves: int, *flags: object) -> list[object]:
    """Our whole command."""
    growth = "--trees", trees, "--leaves", leaves, "--learning-rate", 0.1, "--subsample", SHARE
    return [HARPIST, "boost", path, *growth, "--holdout", 0, "-o", output, "--overwrite", *flags]


def training() -> None:
    """Our whole command against each peer's binning and training alone."""
    for name in ("2M x 28", "flights x 10"):
        train, test = files(name)
        new, seconds = pandas.read_parquet(test), {}
        for leaves in (31, 255):
            with tempfile.TemporaryDirectory() as folder:
                output = f"{folder}/model"
                run(*boost(test, output, 1, leaves))  # Compiles.
                ours = time_of(partial(run, *boost(train, output, TREES, leaves)))
                loss = log_loss(new["label"], harpist.load(output).model.predict_proba(new))
                memory = peak_memory(*boost(train, output, TREES // 10 + 1, leaves), together=True)
            for peer in [min(seconds, key=seconds.get)] if seconds else PEERS:
                script = sys.executable, HERE / "peers/boosting.py", peer, train, test
                theirs = json.loads(run(*script, TREES, leaves, SHARE))
                seconds[peer] = theirs["seconds"]
                row(
                    f"{name}, {leaves} leaves",
                    f"{duration(ours)}, loss {loss:.4f}, {memory:,.0f} MB",
                    f"{peer} {duration(theirs['seconds'])}, loss {theirs['loss']:.4f}, "
                    f"{theirs['memory']:,.0f} MB",
                    f"{theirs['seconds'] / ours:.2f}x as fast",
                )


def predicting() -> None:
    """Probabilities for rows in memory, by models of as many trees and leaves."""
    table, rows = made_up(sized(100_000, 2000), 0), made_up(sized(1_000_000, 2000), 1)
    labels, rows = table.pop("label").to_numpy(), np.ascontiguousarray(rows[table.columns])
    model = harpist.run(
        "boost", table.to_numpy(), labels, trees=TREES, leaves=31, holdout=0, quiet=True
    ).model
    options = {"objective": "binary", "num_leaves": 31, "num_threads": CORES, "verbose": -1}
    peer = lightgbm.train(options, lightgbm.Dataset(table.to_numpy(), labels), TREES)
    calls = model.predict_proba, partial(peer.predict, num_threads=CORES)
    ours, theirs = medians(*(partial(call, rows) for call in calls), runs=3)
    faster("Predicting a million rows, 31 leaves", ours, "LightGBM", theirs)

    def one_by_one(call: partial) -> None:
        for first in range(1000):
            call(rows[first : first + 1])

    calls = model.predict_proba, partial(peer.predict, num_threads=1)
    ours, theirs = medians(*(partial(one_by_one, call) for call in calls))
    times = f"{ours * 1000:.0f} µs", f"LightGBM {theirs * 1000:.0f} µs"
    row("Predicting one row", *times, f"{theirs / ours:.2f}x as fast")


def workers() -> None:
    """The whole command on two workers, and on two threads, against one of each."""

    def train(trees: int, workers: int = 1, threads: int = 1) -> float:
        with tempfile.TemporaryDirectory() as folder:
            flags = "-n", workers, "--threads", threads
            return time_of(
                partial(run, *boost(files("2M x 28")[0], f"{folder}/m", trees, 31, *flags))
            )

    train(1, workers=CORES)
    ways = {"workers": {"workers": CORES}, "threads": {"threads": CORES}}
    scales("2M x 28, 31 leaves", partial(train, TREES), ways, runs=1)


if __name__ == "__main__":
    run_parts([training, predicting, workers], [], "lightgbm", "xgboost-cpu", "numba")
