"""LDA against tomotopy and MALLET. `lda.py --help` lists the parts; all of them take hours."""

import argparse
import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import corpora
import numpy as np
from harness import (
    CORES,
    HARPIST,
    HERE,
    begin,
    duration,
    faster,
    from_memory,
    medians,
    peak_memory,
    row,
    run,
    scales,
)
from peers import mallet

import harpist
from harpist import Corpus, Job

SWEEPS, MOST_SWEEPS, WARM_UP = 200, 600, 60
SEEDS = [0, 1, 2]
FIXED = "--fixed-priors", "--alpha", 0.1, "--beta", 0.01


def timed(job: Job, corpus: Corpus, *, topics: int, goal: float, least: int) -> dict[str, Any]:
    """Each fifth sweep's seconds and likelihood, up to the goal and for `least` sweeps or more.

    Looking at the likelihood is free.
    """
    from harpist.algorithms.lda.priors import Priors, WarmUp, log_likelihood
    from harpist.algorithms.lda.sampling.chain import Chain

    priors = Priors(np.full(topics, 0.1), 0.01)
    Chain(job, corpus[:20], topics, "dense").sweep(priors)  # Load the kernels.
    Chain(job, corpus[:20], topics, "ftree").sweep(priors)
    job.barrier()
    start, marks = time.perf_counter(), []
    chain = Chain(job, corpus, topics, "auto")
    warm_up = WarmUp.of(job, corpus, topics, WARM_UP)
    for sweep in job.steps(MOST_SWEEPS):
        chain.sweep(warm_up.priors(priors, sweep))
        if (sweep + 1) % 5:
            continue
        seconds = job.allreduce(time.perf_counter() - start, "max")
        is_there = bool(marks) and marks[-1][2] >= goal
        likelihood = marks[-1][2] if is_there else log_likelihood(job, chain.tally(), priors)
        marks.append((sweep + 1, seconds, likelihood))
        if sweep + 1 >= least and likelihood >= goal:
            break
        job.barrier()
        start = time.perf_counter() - seconds
    return {"marks": np.array(marks)}


def sweep_bytes(path: Path, topics: int) -> int:
    """The least that a sweep reads: each token's word, document and topic, and each count."""
    sizes = harpist.run("corpus", path, quiet=True).metrics
    cells = (sizes["document_count"] + sizes["words"]) * topics
    return 10 * sizes["tokens"] + min(2 * cells, 8 * sizes["tokens"])


def ours(path: Path, topics: int, goal: float, least: int, **options: int) -> np.ndarray:
    options = {"workers": CORES, "topics": topics, "least": least} | options
    return harpist.run(f"{__file__}:timed", path, goal=goal, quiet=True, **options)["marks"]


def tomotopy(path: Path, topics: int, sweeps: int, seed: int, *output: object) -> Any:
    """By PARTITION: it is as fast as COPY_MERGE, and gets further in as many sweeps."""
    script = HERE / "peers/lda.py"
    return json.loads(run(sys.executable, script, path, topics, sweeps, seed, "PARTITION", *output))


PEERS = {"tomotopy": tomotopy, "MALLET": mallet.train}  # Each gives seconds and a likelihood.


def race(corpus: str, topics: int, options: argparse.Namespace) -> None:
    path = corpora.counts(corpus)
    runs: dict[str, list[Any]] = {n: [] for n in options.peers if n != "MALLET" or topics >= 100}
    for seed in options.seeds if runs else ():
        finishes = {name: PEERS[name](path, topics, SWEEPS, seed) for name in runs}
        marks = ours(path, topics, max(goal for _, goal in finishes.values()), SWEEPS, seed=seed)
        [(_, least, _)] = marks[marks[:, 0] == SWEEPS]
        for name, (theirs, goal) in finishes.items():
            sweeps, seconds, _ = next(iter(marks[marks[:, 2] >= goal]), np.full(3, np.inf))
            runs[name].append((theirs, seconds, sweeps, least))
            progress = f"{name} {goal:.4f} in {theirs:.1f} s, ours in {seconds:.1f} s"
            print(f"Seed {seed}: {progress}", file=sys.stderr)
    seeds = "" if options.seeds == SEEDS else f", seed {' and '.join(map(str, options.seeds))}"
    for name, results in runs.items():
        theirs, seconds, sweeps, least = np.median(results, axis=0)
        row(
            f"{corpus}, K = {topics}{seeds}",
            f"{duration(seconds)}, {sweeps:.0f} sweeps",
            f"{name} {duration(theirs)}",
            f"{theirs / seconds:.2f}x as fast; {theirs / least:.2f}x sweep for sweep",
            "ahead" if name == "MALLET" else _target(topics),
            from_memory(least, SWEEPS * sweep_bytes(path, topics)),
        )


def races(options: argparse.Namespace) -> None:
    for corpus in options.corpora:
        for topics in options.topics:
            race(corpus, topics, options)


def whole_command(options: argparse.Namespace) -> None:
    """As many sweeps on each side, from the file of counts to a saved model."""
    for corpus, topics in (("generated third", 16), ("generated third", 100), ("AP", 1000)):
        path, sweeps = corpora.counts(corpus), {16: 300, 100: 120, 1000: 200}[topics]
        with tempfile.TemporaryDirectory() as folder:
            flags = "--topics", topics, *FIXED, "-o", f"{folder}/ours", "--overwrite", "-n", CORES
            run(HARPIST, "lda", path, *flags, "--iterations", 1)  # Compile.
            start = time.perf_counter()
            run(HARPIST, "lda", path, *flags, "--iterations", sweeps)
            middle = time.perf_counter()
            _, theirs = tomotopy(path, topics, sweeps, 0, f"{folder}/theirs")
            seconds = middle - start, time.perf_counter() - middle
            gain = harpist.load(f"{folder}/ours").metrics["log_likelihood"] - theirs
        row(
            f"Whole command, {corpus}, K = {topics}, {sweeps} sweeps",
            f"{duration(seconds[0])}, likelihood {gain:+.3f}",
            f"tomotopy {duration(seconds[1])}",
            f"{seconds[1] / seconds[0]:.2f}x as fast",
            _target(topics),
            from_memory(seconds[0], sweeps * sweep_bytes(path, topics)),
        )


def scaling(options: argparse.Namespace) -> None:
    path = corpora.counts("generated third")

    def seconds(topics: int, sweeps: int, **flags: int) -> float:
        return ours(path, topics, -np.inf, sweeps, **flags)[-1, 1]

    for topics in options.topics:
        sweeps = SWEEPS if topics < 100 else 60 if topics < 1000 else 15  # Some ten seconds.
        ways = {"workers": {}, "threads": {"workers": 1, "threads": CORES}}
        work = f"generated third, K = {topics}, {sweeps} sweeps"
        scales(work, partial(seconds, topics, sweeps), ways, runs=5)


def text(options: argparse.Namespace) -> None:
    path = corpora.raw_text(100_000)
    with tempfile.TemporaryDirectory() as folder:
        seconds, theirs = medians(
            partial(run, HARPIST, "corpus", path, "-o", f"{folder}/ours", "--overwrite"),
            partial(run, sys.executable, HERE / "peers/count_vectorizer.py", path, f"{folder}/x"),
            runs=3,
        )
    work = "Raw text to saved counts, 100,000 documents"
    limit = from_memory(seconds, path.stat().st_size)
    faster(work, seconds, "CountVectorizer", theirs, "2x", limit)


def memory(options: argparse.Namespace) -> None:
    def peak(path: object, workers: int, topics: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            flags = "--topics", topics, "--iterations", 3, "-n", workers, "-q", "-o", folder
            return peak_memory(HARPIST, "lda", path, *flags)

    tiny = corpora.counts("tiny")
    for topics in (100, 1000):
        one, four = (
            peak(corpora.counts("generated"), n, topics) - min(peak(tiny, n, topics) for _ in "ab")
            for n in (1, 4)
        )
        work = f"A worker's memory above idle, 4 workers, generated, K = {topics}"
        row(work, f"{four:.0f} MB", f"one worker {one:.0f} MB", f"{four / one:.0%}", "under 40%")


def _target(topics: int) -> str:
    return "4x, toward 8x" if topics >= 1000 else "2.5x, toward 4x"


if __name__ == "__main__":
    parts = races, whole_command, scaling, text, memory
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=by_name, default=by_name)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--corpora", nargs="+", default=["AP", "20 newsgroups", "generated"])
    parser.add_argument("--topics", nargs="+", type=int, default=[16, 100, 1000])
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS, help="to split a long race")
    chosen = parser.parse_args()
    begin("tomotopy", "scikit-learn", "numba")
    for name in chosen.parts:
        by_name[name](chosen)
