"""Flocking's quality beside k-means and HDBSCAN, and its speed beside its own all-pairs mode."""

import tempfile
import time
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from corpora import PUBLIC
from harness import (
    CORES,
    HARPIST,
    duration,
    faster,
    from_memory,
    generated,
    in_turns,
    peak_memory,
    row,
    run,
    run_parts,
)
from scipy.sparse import coo_array

import harpist
from harpist import Job
from harpist.algorithms.flocking.collection import Collection

SEEDS = range(5)


def documents(count: int) -> Path:
    """Of 100 tokens each: a third from one of 50 subjects, the rest by Zipf's law."""

    def write(path: Path) -> None:
        random, weights = np.random.default_rng(0), 1 / (np.arange(20_000) + 10)
        subjects = random.integers(20_000, size=(50, 300))
        with path.open("w") as file:
            for _ in range(count // 10_000):
                words = random.choice(20_000, (10_000, 100), p=weights / weights.sum())
                words[:, :33] = subjects[
                    random.integers(50, size=(10_000, 1)), random.integers(300, size=(10_000, 33))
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
    """200 generations. Both modes get the same vectors, sky and rules."""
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
    flight.fly(job, flight.start(job, found, rules, all_pairs, device), 200, found.ids[:0])
    return {"seconds": job.allreduce(time.perf_counter() - start, "max")}


def seconds(count: int, workers: int = CORES, **options: Any) -> float:
    path = documents(count)
    return harpist.run(f"{__file__}:timed", path, workers=workers, quiet=True, **options)["seconds"]


def embedded(job: Job, collection: Collection) -> dict[str, Any]:
    from harpist.algorithms.flocking.vectors import vectors_of

    found = vectors_of(job, collection, None, None, None)
    return {
        "vectors": found.values,
        "labels": collection.documents["label"][found.has_vector].tolist(),
    }


def quality() -> None:
    """The peers get our vectors.

    HDBSCAN's best size is picked by the labels, and noise joins its nearest cluster.
    """
    from sklearn.cluster import HDBSCAN, KMeans
    from sklearn.metrics import normalized_mutual_info_score as nmi
    from sklearn.neighbors import NearestCentroid

    for name, target in {"bbc": "0.82", "20news": "0.50"}.items():
        path, options = PUBLIC / f"{name}.csv.gz", {"label_column": "label", "quiet": True}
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
            ours = (
                "NMI {nmi:.3f} in {clusters:.1f} clusters; {nmi_before_merging:.3f} before "
                "merging; sky purity {sky_purity:.3f}"
            )
            peers = f"k-means told k {k_means:.3f}; HDBSCAN {max(dense):.3f}"
            row(
                f"{name}{mode}",
                ours.format(**means),
                "" if mode else peers,
                "",
                "" if mode else target,
            )


def speed() -> None:
    small, small_alone, all_pairs = in_turns(
        lambda: seconds(20_000),
        lambda: seconds(20_000, workers=1),
        lambda: seconds(20_000, all_pairs=True),
        runs=5,
    )
    large, large_alone = in_turns(
        lambda: seconds(200_000), lambda: seconds(200_000, workers=1), runs=3
    )
    faster(
        "20,000 documents, 200 generations",
        small,
        "all pairs",
        all_pairs,
        "20x",
        from_memory(small, 200 * 20_000 * (24 + 4 * 64)),
    )
    row(
        "200,000 documents",
        duration(large),
        f"20,000 {duration(small)}",
        f"{large / small:.1f}x the time",
        "within 12x",
        from_memory(large, 200 * 200_000 * (24 + 4 * 64)),
    )
    faster("Two workers, 20,000 documents", small, "one", small_alone, "1.6x")
    faster("Two workers, 200,000 documents", large, "one", large_alone, "1.6x")


def million() -> None:
    with tempfile.TemporaryDirectory() as folder:
        peak = peak_memory(HARPIST, "flock", documents(1_000_000), "-n", CORES, "-q", "-o", folder)
        result = harpist.load(folder)
        page = Path(run(HARPIST, "report", folder).strip()).stat().st_size
    found = (
        f"{duration(result.timings['total'])}, {peak:.0f} MB a worker, "
        f"{result.metrics['clusters']} clusters"
    )
    row("Whole command, a million documents on 50 subjects", found, target="under 2 GB")
    row("Its report", f"{page / 1e6:.1f} MB", target="under 10 MB")


def gpu() -> None:
    from numba import cuda

    if not cuda.is_available():
        return
    ours = seconds(1_000_000, workers=1, device="cuda")
    faster(
        "A million documents, 200 generations, one GPU",
        ours,
        "the CPU",
        seconds(1_000_000),
        "report",
    )


if __name__ == "__main__":
    run_parts([quality, speed, million, gpu], "scikit-learn", "numba")
