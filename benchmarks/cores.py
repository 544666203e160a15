"""Whole commands on 1 to 16 cores of one machine, as workers, as threads, and with no flags."""

import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import corpora
import numpy as np
import pyarrow as pa
import ratings
from flight import documents
from harness import HARPIST, begin, generated, row, run, sized, time_of
from pyarrow import csv, parquet
from threads import points

import harpist

MOST = sized(16, 2)
WORKERS, THREADS = sized((2, 4, 8, 16), (2,)), sized((4, 16), (2,))


def labelled_rows(count: int) -> pa.Table:
    """28 normal columns with four decimals, and a class that follows from some of them."""
    random = np.random.default_rng(0)
    x = random.standard_normal((28, count)).round(4)
    odds = x[0] * x[1] + np.sin(2 * x[2]) + x[4:20].sum(axis=0) / 4
    label = (random.logistic(size=count) < odds) * 1
    return pa.table({f"x{n}": cells for n, cells in enumerate(x)} | {"label": label})


def as_csv(millions: int) -> Path:
    """Return a CSV file that repeats 200,000 such rows."""

    def write(path: Path) -> None:
        csv.write_csv(labelled_rows(sized(200_000, 100)), path)
        head, body = path.read_bytes().split(b"\n", 1)
        with path.open("wb") as file:
            file.writelines([head, b"\n", *[body] * (5 * millions)])

    return generated(f"cores-{millions}M.csv", write)


def as_parquet() -> Path:
    """Return a Parquet file of two million such rows."""
    rows = partial(labelled_rows, sized(2_000_000, 5000))
    return generated("cores.parquet", lambda path: parquet.write_table(rows(), path, 1 << 16))


def jobs() -> dict[str, tuple[list[object], list[object]]]:
    """Each job's words, and the flags that shorten the run that compiles its kernels."""
    makers = [
        partial(as_csv, 20),
        partial(as_csv, 4),
        as_parquet,
        partial(corpora.counts, "5M generated tokens"),
        ratings.as_array,
        points,
        partial(documents, 50_000),
    ]
    with ThreadPoolExecutor(MOST) as pool:
        long, short, typed, counts, rated, rows, texts = pool.map(lambda make: make(), makers)
    pairs = generated("cores-pairs.npy", lambda path: np.save(path, np.load(rated)[:, :2]))
    return {
        "`moments`, 4 GB CSV": (["moments", long], []),
        "`linear`, CSV of 4M x 28": (["linear", short, "--holdout", 0], []),
        "`boost`, 2M x 28, 100 trees": (
            ["boost", typed, "--holdout", 0, "--trees", 100],
            ["--trees", 2],
        ),
        "`lda`, 5M tokens, K = 100, 80 sweeps": (
            ["lda", counts, "--topics", 100, "--iterations", 80],
            ["--iterations", 2],
        ),
        "`mf`, 10M ratings, 40 epochs": (["mf", rated, "--epochs", 40], ["--epochs", 2]),
        "`als`, their pairs, rank 64": (["als", pairs, "--rank", 64, "--l2", 10], ["--epochs", 1]),
        "`kmeans`, 500,000 x 64, K = 100": (
            ["kmeans", rows, "--clusters", 100, "--iterations", 50],
            ["--iterations", 2],
        ),
        "`flock`, 50,000 documents": (["flock", texts], ["--generations", 2]),
    }


def seconds(*words: object) -> float:
    """Run a job to saved files, and return its seconds. Its phases go to standard error."""
    folder = tempfile.mkdtemp()
    total = time_of(partial(run, HARPIST, *words, "-o", folder))
    result = harpist.load(folder)
    phases = ", ".join(f"{name} {spent:.2f}" for name, spent in result.timings.items())
    mix = f"{result.manifest['workers']} x {result.manifest['threads']}"
    print(f"  {words[0]}, {mix}: {total:.2f} s ({phases})", file=sys.stderr)
    shutil.rmtree(folder)
    return total


def measure(work: str, words: list[object]) -> None:
    """Print a job's row. The limit is what as many separate one-core jobs gain at once."""
    on_one = partial(seconds, *words, "-n", 1)
    one = on_one()
    with ThreadPoolExecutor(MOST) as pool:
        apart = max(pool.map(lambda _: on_one(), range(MOST)))
    ways = [*(("-n", n) for n in WORKERS), *(("-n", 1, "--threads", n) for n in THREADS), ()]
    gains = [one / seconds(*words, *flags) for flags in ways]
    row(work, f"{one:.1f} s", *(f"{gain:.1f}x" for gain in [*gains, MOST * one / apart]))


if __name__ == "__main__":
    if len(os.sched_getaffinity(0)) < MOST:
        sys.exit(f"This needs {MOST} cores.")
    ways = [*(f"{n} workers" for n in WORKERS), *(f"{n} threads" for n in THREADS)]
    begin("numba", columns=["Work", "One core", *ways, "No flags", "Limit"], cores=MOST)
    chosen = {
        work: job for work, job in jobs().items() if job[0][0] in (sys.argv[1:] or job[0][:1])
    }
    with ThreadPoolExecutor(MOST) as pool:
        mixed = "-n", 2, "--threads", 2
        for done in [pool.submit(seconds, *words, *few, *mixed) for words, few in chosen.values()]:
            done.result()
    for work, (words, _) in chosen.items():
        measure(work, words)
