"""Logistic regression against scikit-learn: a whole command's time, and scores on real tables."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas
import polars
from harness import (
    HARPIST,
    HERE,
    PUBLIC,
    faster,
    generated,
    medians,
    row,
    run,
    run_parts,
    sized,
    time_of,
)
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import harpist

SETTINGS = [
    ("sgd", 1),
    ("sgd", 2),
    *(("lbfgs", t) for t in (1e-2, 1e-3, 1e-4)),
    ("newton-cholesky", 1e-3),
]


def labelled() -> Path:
    """Return a CSV file of 64 normal features and a label drawn from a logistic model."""

    def write(path: Path) -> None:
        random = np.random.default_rng(0)
        features = random.standard_normal((sized(2_000_000, 20_000), 64), np.float32)
        labels = random.logistic(features @ random.normal(0, 0.3, 64)) > 0
        polars.DataFrame(features).with_columns(label=labels.astype(int)).write_csv(
            path, float_precision=4
        )

    return generated("labelled.csv", write)


def speed() -> None:
    """Race the peer's fastest setting among those that come within 0.1% of our loss."""
    table = polars.read_csv(path := labelled()).to_numpy()

    def loss(weights: np.ndarray) -> float:
        return np.logaddexp(
            0, (table[:, :-1] @ weights[1:] + weights[0]) * (1 - 2 * table[:, -1])
        ).mean()

    with tempfile.TemporaryDirectory() as folder:
        (ours := partial(run, HARPIST, "linear", path, "-o", folder, "--overwrite"))()
        goal, tried = (
            sized(1.001, 2) * loss(harpist.load(folder)["coefficients"]["coefficient"]),
            {},
        )
        for setting in SETTINGS:
            peer = partial(
                run, sys.executable, HERE / "peers/tables.py", "logistic", path, *setting
            )
            if loss(np.array(json.loads(peer()))) <= goal:
                tried[time_of(peer)] = setting[0], peer
        solver, peer = tried[min(tried)]
        seconds, theirs = medians(ours, peer, runs=3, warm_up=False)
    faster("Whole command, CSV of 2M x 64", seconds, f"Polars and scikit-learn ({solver})", theirs)


def quality() -> None:
    """Both sides' defaults. The peer gets scaled numbers, one-hot categories and TF-IDF."""
    for name in sized(["letter", "sms", "mammography", "adult"], ["sms"]):
        paths = (PUBLIC / f"labelled/{name}-{part}.csv.gz" for part in ("train", "test"))
        if name == "adult":  # It has no header, and its test labels end in a full stop.
            names = [*"abcdefghijklmn", "label"]
            frames = [
                pandas.read_csv(path, names=names, comment="|", skipinitialspace=True)
                for path in paths
            ]
            frames[1]["label"] = frames[1]["label"].str.rstrip(".")
        else:
            frames = [pandas.read_csv(path, keep_default_na=False) for path in paths]
        train, test = frames
        options = {"text_column": "text"} if name == "sms" else {}
        ours = harpist.run(
            "linear", train, test=test, loss="logistic", quiet=True, **options
        ).metrics
        steps = (
            [(TfidfVectorizer(sublinear_tf=True), "text")]
            if options
            else [
                (StandardScaler(), make_column_selector(dtype_include="number")),
                (
                    OneHotEncoder(handle_unknown="ignore"),
                    make_column_selector(dtype_exclude="number"),
                ),
            ]
        )
        model = LogisticRegression(max_iter=2000)
        if options:  # On prose our default chooses the penalty, so the peer may too.
            model = GridSearchCV(model, {"C": [1, 10, 100, 1000]}, scoring="neg_log_loss")
        peer = make_pipeline(make_column_transformer(*steps), model)
        peer.fit(train.drop(columns="label"), train["label"])
        accuracy = accuracy_score(test["label"], peer.predict(test))
        loss = log_loss(test["label"], peer.predict_proba(test))
        row(
            f"Test accuracy and log-loss, {name}",
            f"{ours['test_accuracy']:.4f}, {ours['test_log_loss']:.4f}",
            f"`LogisticRegression` {accuracy:.4f}, {loss:.4f}",
            f"{ours['test_accuracy'] - accuracy:+.4f}, {ours['test_log_loss'] - loss:+.4f}",
        )


if __name__ == "__main__":
    run_parts([speed, quality], [], "scikit-learn", "polars", "numba")
