"""LDA against tomotopy and MALLET.

Each of the parts that do not run by default takes some minutes: `more_topics`, `more_tokens`,
`against_mallet`, `more_mallet` and `memory`.
"""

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
    duration,
    faster,
    medians,
    peak_memory,
    row,
    run,
    run_parts,
    scales,
    sized,
)
from peers import mallet

import harpist
from harpist import Corpus, Job

SWEEPS, MOST_SWEEPS, WARM_UP = sized((200, 600, 60), (10, 30, 3))
FIXED = "--fixed-priors", "--alpha", 0.1, "--beta", 0.01


def timed(job: Job, corpus: Corpus, *, topics: int, goal: float, least: int) -> dict[str, Any]:
    """Sample until the goal, and for `least` sweeps or more, noting each fifth sweep's likelihood.

    The clock stops while the likelihood is computed.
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


def ours(path: Path, topics: int, goal: float, least: int, **options: int) -> np.ndarray:
    """Run `timed` as a job, and return its rows of sweeps, seconds and likelihood."""
    options = {"workers": CORES, "topics": topics, "least": least} | options
    return harpist.run(f"{__file__}:timed", path, goal=goal, quiet=True, **options)["marks"]


def tomotopy(path: Path, topics: int, sweeps: int, seed: int, *output: object) -> Any:
    """Train tomotopy by PARTITION, which is as fast as COPY_MERGE and gets further in a sweep."""
    script = HERE / "peers/lda.py"
    return json.loads(run(sys.executable, script, path, topics, sweeps, seed, "PARTITION", *output))


PEERS = {"tomotopy": tomotopy, "MALLET": mallet.train}  # Each gives seconds and a likelihood.


def race(corpus: str, topics: int, seeds: int = 1, peer: str = "tomotopy") -> None:
    """Print the median time that we need for the likelihood that the peer has after SWEEPS."""
    path, runs = corpora.counts(corpus), []
    for seed in range(sized(seeds, 1)):
        theirs, goal = PEERS[peer](path, topics, SWEEPS, seed)
        marks = ours(path, topics, goal, SWEEPS, seed=seed)
        [(_, least, _)] = marks[marks[:, 0] == SWEEPS]
        sweeps, seconds, _ = next(iter(marks[marks[:, 2] >= goal]), np.full(3, np.inf))
        runs.append((theirs, seconds, sweeps, least))
    theirs, seconds, sweeps, least = np.median(runs, axis=0)
    is_reached = np.isfinite(seconds)
    ratio = f"{theirs / seconds:.2f}x as fast" if is_reached else "not reached"
    row(
        f"{corpus}, K = {topics}" + f", {seeds} seeds" * (seeds > 1),
        f"{duration(seconds)}, {sweeps:.0f} sweeps" if is_reached else "",
        f"{peer} {duration(theirs)}",
        f"{ratio}; {theirs / least:.2f}x a sweep",
    )


def races() -> None:
    """Race tomotopy on real text. The short races, which are the noisiest, get three seeds."""
    race("AP", 16, seeds=3)
    race("AP", 100, seeds=3)
    race("20 newsgroups", 16, seeds=3)
    race("20 newsgroups", 100)


def against_mallet() -> None:
    """Race MALLET, which needs Java and Maven."""
    race("AP", 100, peer="MALLET")


def more_topics() -> None:
    """Race tomotopy with many topics."""
    race("AP", 1000)
    race("20 newsgroups", 1000)


def more_tokens() -> None:
    """Race tomotopy on a large generated corpus."""
    race("15M generated tokens", 16)


def more_mallet() -> None:
    """Race MALLET with many topics, which is where its sampler does best."""
    race("AP", 1000, peer="MALLET")
    race("20 newsgroups", 1000, peer="MALLET")


def whole_command() -> None:
    """Time our whole command against the peer's training alone, for the default 500 sweeps."""
    path, sweeps = corpora.counts("AP"), sized(500, 10)
    for topics in (16, 100, 1000):
        with tempfile.TemporaryDirectory() as folder:
            flags = "--topics", topics, *FIXED, "-o", folder, "--overwrite", "-n", CORES
            train = partial(run, HARPIST, "lda", path, *flags, "--iterations")
            train(1)  # Compile.
            [seconds] = medians(
                partial(train, sweeps), runs=3 if topics < 1000 else 1, warm_up=False
            )
            theirs, goal = tomotopy(path, topics, sweeps, 0)
            gain = harpist.load(folder).metrics["log_likelihood"] - goal
        row(
            f"Whole command, AP, K = {topics}",
            f"{duration(seconds)}, likelihood {gain:+.3f}",
            f"tomotopy's training {duration(theirs)}",
            f"{theirs / seconds:.2f}x as fast",
        )


def quality() -> None:
    """Compare an update with training on all documents, and score topics of Chinese text."""
    import pandas
    from sklearn.metrics import normalized_mutual_info_score as nmi

    train = partial(harpist.run, "lda", workers=CORES, quiet=True, iterations=sized(500, 5))
    posts = pandas.read_csv(corpora.texts("20news.csv.gz")).sample(frac=1, random_state=0)
    test, first, second = posts[::10], *(posts.drop(posts.index[::10])[n::2] for n in (0, 1))
    both = pandas.concat([first, second])
    words = harpist.run("corpus", both, quiet=True)  # Perplexities compare only on one vocabulary.
    old = train(first, vocabulary=f"{words.path}/vocabulary.txt")
    ours, theirs = train(second, update=old, test=test), train(both, test=test)
    row(
        "Perplexity on 20 newsgroups, K = 20, with one half as an update",
        f"{ours['perplexity']:,.0f}",
        f"trained on all {theirs['perplexity']:,.0f}",
        f"{ours['perplexity'] / theirs['perplexity'] - 1:+.1%}",
    )
    result = train(corpora.texts("chinese.csv.gz"), topics=10, keep_columns=["label"])
    largest = result["doc_topics"].to_pandas().drop_duplicates("id")["topic"]
    row(
        "NMI of the largest topic, chinese, K = 10",
        f"{nmi(result['documents']['label'], largest):.3f}",
    )


def scaling() -> None:
    """Compare two workers, and two threads, with one."""
    path, sweeps = corpora.counts("20 newsgroups"), sized(60, 5)

    def seconds(**flags: int) -> float:
        return ours(path, 100, -np.inf, sweeps, **flags)[-1, 1]

    ways = {"workers": {}, "threads": {"workers": 1, "threads": CORES}}
    scales("20 newsgroups, K = 100", seconds, ways, runs=3)


def text() -> None:
    """Time the way from raw text to saved counts."""
    path = corpora.raw_text(sized(100_000, 300))
    with tempfile.TemporaryDirectory() as folder:
        count = partial(run, HARPIST, "corpus", path, "-o", f"{folder}/ours", "--overwrite")
        count()  # This compiles the kernels, and brings the file into the page cache.
        peer = partial(run, sys.executable, HERE / "peers/count_vectorizer.py", path, f"{folder}/x")
        seconds, theirs = medians(count, peer, runs=1, warm_up=False)
    faster("Raw text to saved counts, 100,000 documents", seconds, "CountVectorizer", theirs)


def memory() -> None:
    """Compare a worker's memory among four workers with that of a single one."""

    def peak(path: object, workers: int, topics: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            flags = "--topics", topics, "--iterations", 3, "-n", workers, "-q", "-o", folder
            return peak_memory(HARPIST, "lda", path, *flags)

    large, tiny = corpora.counts("15M generated tokens"), corpora.counts("tiny")
    for topics in sized((100, 1000), (100,)):
        # The first run on the tiny corpus may compile, which takes memory too.
        idle = {n: min(peak(tiny, n, topics) for _ in range(sized(2, 1))) for n in (1, 4)}
        one, four = (peak(large, n, topics) - idle[n] for n in idle)
        work = f"A worker's memory above idle, 4 workers, 15M generated tokens, K = {topics}"
        row(work, f"{four:.0f} MB", f"one worker {one:.0f} MB", f"{four / max(one, 1):.0%}")


if __name__ == "__main__":
    usual = [races, whole_command, quality, scaling, text]
    extra = [more_topics, more_tokens, against_mallet, more_mallet, memory]
    run_parts(usual, extra, "tomotopy", "scikit-learn", "numba")
