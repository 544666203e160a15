"""harpist run examples/lloyd.py:lloyd points.csv --k 5"""

from typing import Annotated

import numpy as np

from harpist import Dense, Job, Outputs, Range, Table, UserError, plugin


@plugin(steps="iterations")
def lloyd(
    job: Job,
    points: Dense,
    *,
    k: Annotated[int, "number of clusters", Range(1)] = 8,
    iterations: Annotated[int, "the most iterations to run", Range(1)] = 50,
) -> Outputs:
    """Lloyd's k-means, with an allreduce of each cluster's sum and size."""
    x, total = points.values, job.allreduce(len(points))
    if total < k or not np.isfinite(x).all():
        raise UserError(f"k-means needs at least {k} rows, and no missing values")
    seeds = np.isin(points.row_ids, job.random("seeds").choice(total, k, replace=False))
    state = job.state(centres=job.allgather(Table.from_rows(points.row_ids[seeds], x[seeds])).rows)

    for _ in job.steps(iterations):
        clusters, sums = nearest(x, state.centres), np.zeros_like(state.centres)
        np.add.at(sums, clusters, x)
        sums, sizes = job.allreduce((sums, np.bincount(clusters, minlength=k)[:, None]))
        centres = np.where(sizes > 0, sums / np.maximum(sizes, 1), state.centres)
        shift, state.centres = np.abs(centres - state.centres).max(), centres
        job.report(shift=shift)
        if shift == 0:
            break

    clusters = nearest(x, state.centres)
    inertia = job.allreduce(((x - state.centres[clusters]) ** 2).sum())
    return {
        "centres": state.centres,
        "labels": points.per_row(cluster=clusters),
        "inertia": inertia,
    }


def nearest(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.argmin([((x - centre) ** 2).sum(axis=1) for centre in centres], axis=0)
