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
    duration,
    faster,
    generated,
    medians,
    row,
    run,
    run_parts,
    sized,
    time_of,
)
from scipy.sparse import issparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import harpist

TABLES = [
    "adult",
    "amazon",
    "bank",
    "credit",
    "electricity",
    "flights",
    "higgs",
    "letter",
    "mammography",
    "shuttle",
    "sms",
    "ames",
    "california",
    "diamonds",
    "protein",
]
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
        (
            ours := partial(
                run, HARPIST, "linear", path, "--holdout", 0, "-o", folder, "--overwrite"
            )
        )()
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


def holdout() -> None:
    """What scoring on held-out rows adds to a whole command, with each solver."""
    flights, diamonds = (PUBLIC / f"labelled/{n}-train.csv.gz" for n in ("flights", "diamonds"))
    for work, words in {
        "2M x 64, L-BFGS": [labelled()],
        "2M x 64, SGD": [labelled(), "--epochs", 5],
        "flights, L-BFGS": [flights],
        "diamonds, exact": [diamonds],
    }.items():
        command = partial(run, HARPIST, "linear", *words)
        scored, plain = medians(command, partial(command, "--holdout", 0), runs=3, warm_up=False)
        compared = f"`--holdout 0` {duration(plain)}"
        row(f"Whole command, {work}", duration(scored), compared, f"{scored / plain:.2f}x the time")


def quality() -> None:
    """Our defaults on the raw files, against the peer with its penalty chosen on training rows."""
    for name in sized(TABLES, ["sms"]):
        paths = [PUBLIC / f"labelled/{name}-{part}.csv.gz" for part in ("train", "test")]
        options = {"target": "15"} if name == "adult" else {}
        ours = harpist.run("linear", paths[0], test=paths[1], quiet=True, **options).metrics
        score = "log_loss" if "test_log_loss" in ours else "rmse"
        found, theirs = ours[f"test_{score}"], peers_score(name, paths, score)
        row(
            f"Test {score.replace('_', '-').replace('rmse', 'RMSE')}, {name}",
            f"{found:.5g} (held out: {ours[f'holdout_{score}']:.5g})",
            f"scikit-learn {theirs:.5g}",
            f"{found / theirs:.3f}x the loss",
        )


def peers_score(name: str, paths: list[Path], score: str) -> float:
    """Fit imputed and scaled numbers, one-hot categories and TF-IDF, and score the test rows."""
    if name == "adult":  # It has no header, and its test labels end in a full stop.
        names = [*"abcdefghijklmn", "label"]
        train, test = (
            pandas.read_csv(p, names=names, comment="|", skipinitialspace=True) for p in paths
        )
        test["label"] = test["label"].str.rstrip(".")
    else:
        train, test = (pandas.read_csv(p, keep_default_na=False, na_values=[""]) for p in paths)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    steps = [
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    ]
    encoder = make_column_transformer(
        *([(TfidfVectorizer(sublinear_tf=True), "text")] if name == "sms" else steps)
    )
    rows, labels = encoder.fit_transform(train.drop(columns="label")), train["label"]
    if score == "rmse":
        peer = RidgeCV(np.logspace(-3, 3, 13)).fit(
            rows.toarray() if issparse(rows) else rows, labels
        )
        return root_mean_squared_error(test["label"], peer.predict(encoder.transform(test)))
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    grid = {"C": np.logspace(-2, 3, 6)}
    peer = GridSearchCV(
        LogisticRegression(max_iter=300), grid, scoring="neg_log_loss", cv=folds, n_jobs=2
    )
    shares = peer.fit(rows, labels).predict_proba(encoder.transform(test))
    return log_loss(test["label"], shares, labels=peer.classes_)


if __name__ == "__main__":
    run_parts([speed, holdout, quality], [], "scikit-learn", "polars", "numba")
