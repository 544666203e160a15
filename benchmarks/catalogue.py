"""K-means, covariance, PCA, quartiles and groups, each against its fastest peers."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars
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
    sized,
)
from moments import table

import harpist

QUARTILES = "--quantiles", "0.25,0.5,0.75"


def race(work: str, words: list, answer: Callable, peers: dict[str, str], runs: int = 3) -> None:
    """Time whole commands, and check that the peers find our `answer`."""
    found = {}

    def peer(name: str) -> None:
        found[name] = run(sys.executable, HERE / "peers/tables.py", peers[name], words[1])

    with tempfile.TemporaryDirectory() as folder:
        ours = partial(run, HARPIST, *words, "-o", folder, "--overwrite")
        ours()
        seconds, *theirs = medians(
            ours, *(partial(peer, name) for name in peers), runs=runs, warm_up=False
        )
        expected = answer(harpist.load(folder))
    for name, peer_seconds in zip(peers, theirs, strict=True):
        np.testing.assert_allclose(expected, json.loads(found[name]), rtol=1e-6, atol=1e-9)
        faster(work, seconds, name, peer_seconds)


def kmeans() -> None:
    """Our whole command against the peers' fit alone, on blobs of very unequal sizes."""

    def write(path: Path) -> None:
        random = np.random.default_rng(0)
        shares = 1 / np.arange(1, 301)
        members = random.choice(300, sized(1_000_000, 5000), p=shares / shares.sum())
        np.save(path, random.normal(random.normal(0, 2, (300, 64))[members]).astype(np.float32))

    path = generated("blobs.npy", write)
    with tempfile.TemporaryDirectory() as folder:
        flags = "--clusters", 256, "--iterations", 20, "-o", folder, "--overwrite"
        [seconds] = medians(partial(run, HARPIST, "kmeans", path, *flags), runs=3)
        inertia = harpist.load(folder).metrics["inertia"]
    for peer in (
        "scikit-learn-intelex",
        "scikit-learn",
        "faiss on all rows",
        "faiss on its sample",
    ):
        theirs, other = json.loads(
            run(sys.executable, HERE / "peers/kmeans.py", peer, path, 256, 20)
        )
        ratio = f"{theirs / seconds:.2f}x as fast, inertia {inertia / other - 1:+.1%}"
        row(
            "K-means, 1M x 64, 256 clusters", duration(seconds), f"{peer} {duration(theirs)}", ratio
        )


def covariance() -> None:
    """Covariance and PCA, and whether memory grows with the file."""
    path, peer = table("short.csv", 2e9, 4), "Polars and NumPy"
    first_column = lambda result: result["covariance"]["column_0"]  # noqa: E731
    race("Covariance, 2 GB CSV", ["covariance", path], first_column, {peer: "numpy_covariance"})
    race("PCA, 2 GB CSV", ["pca", path], lambda r: r["variances"]["variance"], {peer: "numpy_pca"})
    less, more = (
        peak_memory(HARPIST, "pca", p, "-q", "-n", CORES)
        for p in (table("short-tenth.csv", 2e8, 4), path)
    )
    row(
        "PCA, peak memory of a worker",
        f"{more:.0f} MB",
        f"on 0.2 GB {less:.0f} MB",
        f"{more / less:.2f}x",
    )


def quartiles() -> None:
    """Exact quartiles of every column: the time, and the memory."""
    path, peers = (
        table("short.csv", 2e9, 4),
        {"Polars": "polars_quartiles", "DuckDB": "duckdb_quartiles"},
    )
    race(
        "Quartiles, 2 GB CSV",
        ["moments", path, *QUARTILES],
        lambda r: r["moments"]["q0.25"],
        peers,
        1,
    )
    ours = CORES * peak_memory(HARPIST, "moments", path, *QUARTILES, "-q", "-n", CORES)
    for name, work in peers.items():
        process = subprocess.Popen(
            [sys.executable, HERE / "peers/tables.py", work, path], stdout=subprocess.DEVNULL
        )
        theirs = os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e6
        row(
            "Quartiles, peak memory of both workers",
            f"{ours:,.0f} MB",
            f"{name} {theirs:,.0f} MB",
            f"{ours / theirs:.2f}x",
        )


def groups() -> None:
    """Moments of each of 1,000 groups."""

    def write(path: Path) -> None:
        group = (polars.int_range(polars.len()).hash(0) % 1000).alias("group")
        polars.scan_csv(table("short.csv", 2e9, 4)).select(group, polars.all()).sink_csv(
            path, float_precision=4
        )

    def first_group(result: harpist.Result) -> np.ndarray:
        return result["moments"]["variance"][result["moments"]["group"].astype(str) == "0"]

    words = ["moments", generated("groups.csv", write), "--by", "group"]
    race(
        "1,000 groups, 2 GB CSV",
        words,
        first_group,
        {"Polars": "polars_groups", "DuckDB": "duckdb_groups"},
    )


if __name__ == "__main__":
    peers = "scikit-learn", "scikit-learn-intelex", "faiss-cpu", "polars", "duckdb"
    run_parts([kmeans, covariance, quartiles, groups], [], *peers)
