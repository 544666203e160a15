"""Flocking's speed beside its own all-pairs mode.

The part `million` clusters a million documents.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    CORES,
    HARPIST,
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
    found = vectors.vectors_of(job, collection, None, None, None)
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


if __name__ == "__main__":
    run_parts([speed], [million], "numba")
