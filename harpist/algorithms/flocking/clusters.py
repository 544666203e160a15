"""Merges the flocks of one subject. It sees each flock's mean vector, and no document."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array

from harpist import Job
from harpist.algorithms.flocking.embedding import Matrix, unit_rows

_SMALLEST_FLOCK, _MOST_FLOCKS = 5, 3000
_USUAL_RESOLUTION, _CLEAR_GAP = 0.18, 0.1
_BATCH_CELLS = 1 << 22


class Clusters(NamedTuple):
    """The final clusters, numbered from the largest down."""

    members: np.ndarray  # The cluster of each of this worker's vectors.
    cosines: np.ndarray  # Each vector's cosine with its cluster's centre.
    sizes: np.ndarray  # Each cluster's documents, over all workers.
    resolution: float  # The cosine down to which flocks were merged.


def cluster(
    job: Job, vectors: np.ndarray, flocks: np.ndarray, sizes: np.ndarray, resolution: float | None
) -> Clusters:
    """Merge the larger flocks into clusters, and assign each vector to the nearest one.

    `flocks` has each vector's flock, and `sizes` each flock's size.
    """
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
        similarities = vectors[batch] @ centres.T
        members[batch], cosines[batch] = similarities.argmax(axis=1), similarities.max(axis=1)
    members, sizes = numbered_by_size(job, members, len(centres))
    return Clusters(members, cosines, sizes, resolution)


def numbered_by_size(job: Job, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Renumber all workers' groups from the largest down, and return them with their sizes.

    The old numbers must be below `count`.
    """
    sizes = job.allreduce(np.bincount(groups, minlength=count))
    order = np.argsort(-sizes, kind="stable")
    return np.argsort(order)[groups], sizes[order][: np.count_nonzero(sizes)]


def merged(sums: np.ndarray, resolution: float | None) -> tuple[np.ndarray, float]:
    """Merge flocks by average linkage, down to the cosine `resolution` or one chosen here.

    `sums` has the sum of each flock's vectors. Returns the clusters' centres and the resolution.
    """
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


def summed(rows: Matrix, groups: np.ndarray, count: int) -> Matrix:
    """Sum the rows of each of `count` groups. The result is sparse if the rows are."""
    # With wider indices, SciPy would widen those of `rows` too.
    places = groups.astype(np.int32), np.arange(len(groups), dtype=np.int32)
    return csr_array((np.ones(len(groups), np.float32), places), (count, len(groups))) @ rows
