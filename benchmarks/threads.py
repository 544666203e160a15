"""Whole commands on one worker with two threads against one, and what many threads cost."""

import resource
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import corpora
import numpy as np
import ratings
from harness import (
    CORES,
    HARPIST,
    PUBLIC,
    duration,
    generated,
    in_turns,
    row,
    run,
    run_parts,
    scales,
    sized,
    time_of,
)


def command(*words: object, workers: int = 1, threads: int = 1) -> float:
    """Run a job to saved files, and return its seconds."""
    with tempfile.TemporaryDirectory() as folder:
        flags = "-n", workers, "--threads", threads, "-o", f"{folder}/result"
        return time_of(partial(run, HARPIST, *words, *flags))


def two_against_one(
    work: str, plugin: str, path: Path, steps: str, *flags: object, runs: int
) -> None:
    """Print a row for a command. `steps` is the flag that shortens the run that compiles it."""
    job = partial(command, plugin, path, *flags)
    job(*(short := (steps, 2) if steps else ()), threads=CORES)
    scales(work, sized(job, partial(job, *short)), {"threads": {"threads": CORES}}, runs)


def topics() -> None:
    """From raw text to topics, with every option at its default."""
    path = sized(corpora.texts("20news.csv.gz"), corpora.raw_text(300))
    two_against_one("`lda` of 20 newsgroups' raw text", "lda", path, "--iterations", runs=3)


def factors() -> None:
    """From a CSV file to factors, with every option at its default."""
    two_against_one("`mf` of MovieLens 10M", "mf", ratings.movielens("train"), "--epochs", runs=3)


def others() -> None:
    """The other algorithms, once each."""
    clicks = ratings.movielens("train", as_clicks=True)
    two_against_one("`als` of its pairs, rank 32", "als", clicks, "--epochs", "--rank", 32, runs=1)
    path = corpora.raw_text(sized(100_000, 300))
    two_against_one("`corpus` of 100,000 documents", "corpus", path, "", runs=1)
    flags = "--clusters", 100, "--iterations", 20
    two_against_one("`kmeans` of 500,000 x 64", "kmeans", points(), "--iterations", *flags, runs=1)
    path = sized(corpora.texts("agnews.csv.gz"), path)
    two_against_one("`flock` of AG News", "flock", path, "--generations", runs=1)


def points() -> Path:
    """Return a file of rows without clusters, on which k-means can skip few distances."""
    shape = sized(500_000, 5000), 64
    return generated(
        "points.npy", lambda path: np.save(path, np.random.default_rng(0).random(shape, np.float32))
    )


def many_threads() -> None:
    """Count the CPU time of a small job with far more threads than it has work or cores for."""
    words = "lda", PUBLIC / "text/docword.kos.txt.gz", "--iterations", sized(200, 2)
    command(*words, "--iterations", 1, threads=64)
    many, one = in_turns(
        *(partial(cpu_time, partial(command, *words, threads=n)) for n in (64, 1)), runs=3
    )
    work = "CPU time of `lda` on KOS, 200 sweeps, `--threads 64`"
    row(work, duration(many), f"one thread {duration(one)}", f"{many / one:.2f}x the time")


def cpu_time(action: Callable[[], object]) -> float:
    """Call a function, and return the CPU time of the processes that it ran."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    action()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    run_parts([topics, factors, others, many_threads], [], "numba")
