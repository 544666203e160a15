"""Flocking's quality beside k-means and HDBSCAN, and its speed beside its own all-pairs mode.

The parts `million` and `gpu` cluster a million documents.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from corpora import texts
from harness import (
    CORES,
    HARPIST,
    IS_SMOKE_RUN,
    duration,
    faster,
    generated,
    in_turns,
    peak_memory,
    row,
    run,
    run_parts,
    sized,
)
from scipy.sparse import coo_array

import harpist
from harpist import Job
from harpist.algorithms.flocking.collection import Collection

SEEDS = range(sized(3, 1))
BATCH = sized(10_000, 50)  # So many documents are written for each 10,000 that are asked for.


def documents(count: int) -> Path:
    """Return a file of documents of 100 tokens, of which a third are on one of 50 subjects."""

    def write(path: Path) -> None:
        random, weights = np.random.default_rng(0), 1 / (np.arange(20_000) + 10)
        subjects = random.integers(20_000, size=(50, 300))
        with path.open("w") as file:
            for _ in range(count // 10_000):
                words = random.choice(20_000, (BATCH, 100), p=weights / weights.sum())
                words[:, :33] = subjects[
                    random.integers(50, size=(BATCH, 1)), random.integers(300, size=(BATCH, 33))
                ]
                counts = coo_array(
                    (np.ones(words.size, int), (np.arange(words.size) // 100, words.ravel()))
                ).tocsr()
                pairs = list(map("{}:{}".format, counts.indices.tolist(), counts.data.tolist()))
                for start, stop in zip(counts.indptr, counts.indptr[1:], strict=False):
                    file.write(f"{stop - start} {' '.join(pairs[start:stop])}\n")

    return generated(f"documents-{count}.ldac", write)


def timed(
    job: Job, collection: Collection, *, all_pairs: bool = False, device: str = "cpu"
) -> dict[str, float]:
    """Time 200 generations. Both modes get the same vectors, sky and rules."""
    from harpist.algorithms.flocking import vectors
    from harpist.algorithms.flocking.flight import generations as flight
    from harpist.algorithms.flocking.flight.gpu import select_gpu
    from harpist.algorithms.flocking.flight.rules import default_rules

    if device == "cuda":
        select_gpu(job)
    found = vectors.vectors_of(job, collection, None, None, 64)
    rules = default_rules(job.allreduce(len(found.ids)))._replace(
        similar=vectors.similar_cosine(job, found)
    )
    flight.start(job, found, rules, all_pairs, device).advance(0)  # Load the kernels.
    job.barrier()
    start = time.perf_counter()
    flight.fly(
        job, flight.start(job, found, rules, all_pairs, device), sized(200, 5), found.ids[:0]
    )
    return {"seconds": job.allreduce(time.perf_counter() - start, "max")}


def seconds(count: int, workers: int = CORES, **options: Any) -> float:
    """Run `timed` as a job on so many documents, and return its seconds."""
    path = documents(count)
    return harpist.run(f"{__file__}:timed", path, workers=workers, quiet=True, **options)["seconds"]


def embedded(job: Job, collection: Collection) -> dict[str, Any]:
    """Return the vectors that flocking would use, and their labels."""
    from harpist.algorithms.flocking.vectors import vectors_of

    found = vectors_of(job, collection, None, None, None)
    return {
        "vectors": found.values,
        "labels": collection.documents["label"][found.has_vector].tolist(),
    }


def labelled(name: str) -> Path:
    """Return a public corpus with labels or, in a smoke run, 300 of its documents."""
    import pandas

    path = texts(f"{name}.csv.gz")
    if not IS_SMOKE_RUN:
        return path
    return generated(
        f"{name}.csv",
        lambda to: pandas.read_csv(path).sample(300, random_state=0).to_csv(to, index=False),
    )


def quality() -> None:
    """Score the clusters against the labels, beside peers that get our vectors.

    HDBSCAN's best size is picked by the labels, and noise joins its nearest cluster.
    """
    from sklearn.cluster import HDBSCAN, KMeans
    from sklearn.metrics import normalized_mutual_info_score as nmi
    from sklearn.neighbors import NearestCentroid

    for name, title in {"bbc": "BBC", "20news": "20 newsgroups"}.items():
        path, options = labelled(name), {"label_column": "label", "quiet": True}
        data = harpist.run(f"{__file__}:embedded", path, workers=1, **options)
        vectors, labels = data["vectors"], data["labels"]
        k_means = mean(
            nmi(labels, KMeans(len(set(labels)), random_state=s).fit_predict(vectors))
            for s in SEEDS
        )
        dense = [0.0]
        for size in (15, 50, 100):
            found = HDBSCAN(size, min_samples=5, copy=True).fit_predict(vectors)
            if found.max() > 0:
                centres = NearestCentroid().fit(vectors[found >= 0], found[found >= 0])
                dense.append(nmi(labels, np.where(found >= 0, found, centres.predict(vectors))))
        for mode, flags in {
            "": {},
            ", zero generations": {"generations": 0},
            ", `--all-pairs`": {"all_pairs": True},
        }.items():
            runs = [
                harpist.run("flock", path, seed=seed, **options, **flags).metrics for seed in SEEDS
            ]
            means = {key: mean(run[key] for run in runs) for key in runs[0]}
            ours = "NMI {nmi:.3f}, {clusters:.1f} clusters, sky purity {sky_purity:.3f}"
            peers = f"k-means {k_means:.3f}, HDBSCAN {max(dense):.3f}"
            row(f"{title}{mode}", ours.format(**means), "" if mode else peers)


def speed() -> None:
    """Compare the flight with all pairs, with one worker, and with ten times the documents."""
    small, alone = in_turns(lambda: seconds(20_000), lambda: seconds(20_000, workers=1), runs=3)
    faster("20,000 documents", small, "all pairs", seconds(20_000, all_pairs=True))
    faster("Two workers, 20,000 documents", small, "one", alone)
    large = seconds(200_000)
    ratio = f"{large / small:.1f}x the time"
    row("200,000 documents", duration(large), f"a tenth of them {duration(small)}", ratio)


def million() -> None:
    """Measure the whole command's time and memory, and the size of its report."""
    with tempfile.TemporaryDirectory() as folder:
        peak = peak_memory(HARPIST, "flock", documents(1_000_000), "-n", CORES, "-q", "-o", folder)
        result = harpist.load(folder)
        page = Path(run(HARPIST, "report", folder).strip()).stat().st_size
    found = (
        f"{duration(result.timings['total'])}, {peak:.0f} MB a worker, "
        f"{result.metrics['clusters']} clusters"
    )
    row("Whole command, a million documents on 50 subjects", found)
    row("Its report", f"{page / 1e6:.1f} MB")


def gpu() -> None:
    """Compare the flight on one GPU with that on the CPU."""
    from numba import cuda

    if not cuda.is_available():
        sys.exit("The part `gpu` needs a GPU, and none was found.")
    ours = seconds(1_000_000, workers=1, device="cuda")
    faster("A million documents, one GPU", ours, "the CPU", seconds(1_000_000))


if __name__ == "__main__":
    run_parts([quality, speed], [million, gpu], "scikit-learn", "numba")
