"""Cuts the users or the items into runs, without any worker holding a value for each id."""

import numpy as np

from harpist import Job, Numbering, Table


def cut_evenly(job: Job, ids: Numbering, runs: int, overhead: int = 0) -> np.ndarray:
    """Cut the numbers into runs with about equally many ratings, and return the runs' edges.

    Each id weighs as if it had `overhead` more ratings.
    """
    weights = ids.share_counts + overhead
    middles = job.scan(int(weights.sum())) + np.cumsum(weights, dtype=np.float64) - weights / 2
    run = np.minimum(middles * runs / max(1, job.allreduce(int(weights.sum()))), runs - 1)
    sizes = job.allreduce(np.bincount(run.astype(np.int64), minlength=runs))
    return np.concatenate([[0], sizes.cumsum()])


def run_of(edges: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Find each number's run. One past the last, which stands for unknown ids, is in the last."""
    return np.searchsorted(edges[1:-1], numbers, side="right")


def counts_table(ids: Numbering) -> Table:
    """Return this worker's share of the ids' numbers of ratings."""
    return Table.from_rows(np.arange(ids.share.start, ids.share.stop), ids.share_counts)


def id_of(job: Job, ids: Numbering, number: int) -> str:
    """Fetch the id that has a number from the worker that holds it."""
    mine = ids.per_id()
    return str(np.concatenate(job.allgather(mine["id"][mine.order == number]))[0])
