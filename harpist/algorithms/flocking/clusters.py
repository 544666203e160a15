"""Merges the flocks of one subject. It sees each flock's mean vector, and no document."""

from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array

from harpist import Job
from harpist.algorithms.flocking.embedding import unit_rows

_SMALLEST_FLOCK, _MOST_FLOCKS = 5, 3000
_USUAL_RESOLUTION, _CLEAR_GAP = 0.18, 0.1
_BATCH_CELLS = 1 << 22


class Clusters(NamedTuple):
    """Numbered from the largest down."""

    members: np.ndarray  # For each of this worker's vectors: its cluster,
    cosines: np.ndarray  # and how near it is to that one's centre.
    sizes: np.ndarray
    resolution: float


def cluster(
    job: Job, vectors: np.ndarray, flocks: np.ndarray, sizes: np.ndarray, resolution: float | None
) -> Clusters:
    """`flocks` has each vector's flock, and `sizes` each flock's size."""
    is_large = sizes >= _SMALLEST_FLOCK
    chosen = np.flatnonzero(is_large if 2 * sizes[is_large].sum() >= sizes.sum() else sizes)
    chosen = np.sort(job.random("merge").permutation(chosen)[:_MOST_FLOCKS])
    is_member = np.isin(flocks, chosen)
    sums = job.allreduce(
        summed(vectors[is_member], np.searchsorted(chosen, flocks[is_member]), len(chosen))
    )
    centres, resolution = job.broadcast(merged(sums, resolution) if job.rank == 0 else None)

    members, cosines = np.empty(len(vectors), np.int64), np.empty(len(vectors))
    step = _BATCH_CELLS // len(centres)
    for batch in (slice(first, first + step) for first in range(0, len(vectors), step)):
        nearness = vectors[batch] @ centres.T
        members[batch], cosines[batch] = nearness.argmax(axis=1), nearness.max(axis=1)
    members, sizes = numbered_by_size(job, members, len(centres))
    return Clusters(members, cosines, sizes, resolution)


def numbered_by_size(job: Job, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Everyone's groups, which are below `count`, numbered from the largest down; their sizes."""
    sizes = job.allreduce(np.bincount(groups, minlength=count))
    order = np.argsort(-sizes, kind="stable")
    return np.argsort(order)[groups], sizes[order][: np.count_nonzero(sizes)]


def merged(sums: np.ndarray, resolution: float | None) -> tuple[np.ndarray, float]:
    """The centres that average linkage leaves, when it merges down to the cosine `resolution`."""
    if len(sums) == 1:
        return unit_rows(sums), resolution or _USUAL_RESOLUTION
    directions = unit_rows(sums.astype(np.float64))
    distances = (1 - directions @ directions.T)[np.triu_indices(len(sums), 1)]
    tree = linkage(distances.clip(0), "average")
    if resolution is None:
        # A few subjects that stand well apart show as a gap between the cosines of the last merges.
        cosines = np.append(np.sort(1 - tree[:, 2]), 1).clip(max=_USUAL_RESOLUTION)
        gaps = np.flatnonzero(np.diff(cosines) >= _CLEAR_GAP)
        resolution = (
            round(float(cosines[gaps[-1] : gaps[-1] + 2].mean()), 3)
            if len(gaps)
            else _USUAL_RESOLUTION
        )
    groups = fcluster(tree, 1 - resolution, "distance") - 1
    return unit_rows(summed(sums, groups, groups.max() + 1)), resolution


def summed(rows: Any, groups: np.ndarray, count: int) -> Any:
    """The sum of each group's rows, dense or sparse as they are."""
    # With wider indices, SciPy would widen those of `rows` too.
    places = groups.astype(np.int32), np.arange(len(groups), dtype=np.int32)
    return csr_array((np.ones(len(groups), np.float32), places), (count, len(groups))) @ rows
