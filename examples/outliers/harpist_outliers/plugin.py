"""The `outliers` command."""

from typing import Annotated

import numpy as np

from harpist import Dense, Job, Outputs, Range, UserError, plugin
from harpist_outliers.model import Outliers
from harpist_outliers.report import sections


@plugin(steps="iterations", model=Outliers, report=sections)
def outliers(
    job: Job,
    points: Annotated[Dense, "a table of numbers"],
    *,
    iterations: Annotated[int, "steps toward the median", Range(1)] = 30,
) -> Outputs:
    """Each row's distance from the geometric median."""
    from harpist_outliers.kernels import add_pulls

    if not np.isfinite(points.values).all():
        raise UserError("some cells are missing; leave their columns out with --exclude")
    total, count = job.allreduce((points.values.sum(axis=0), len(points)))
    state = job.state(centre=total / count)

    for _ in job.steps(iterations):
        sums = np.zeros_like(state.centre)
        weights = add_pulls(points.values, state.centre, sums)
        sums, weights = job.allreduce((sums, weights))
        job.report(shift=np.linalg.norm(sums / weights - state.centre))
        state.centre = sums / weights

    distances = np.linalg.norm(points.values - state.centre, axis=1)
    return {
        "centre": state.centre,
        "distances": points.per_row(distance=distances),
        "mean_distance": job.allreduce(distances.sum()) / count,
    }
