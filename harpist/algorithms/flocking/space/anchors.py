"""Chooses the anchors, links each to its nearest, and finds their vectors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, vstack

from harpist import Job
from harpist.algorithms.flocking.space.placing import Space, comparable, neighbour_count
from harpist.algorithms.flocking.space.reduction import Matrix, reduced, unit_rows
from harpist.algorithms.flocking.space.weights import by_coherence
from harpist.kernels.dealing import uniform_draws
from harpist.kernels.threads import one_blas_thread
from harpist.learn.nearest import Index

MOST_ANCHORS = 25_000
FEW_ANCHORS = 50  # Fewer cannot show which words matter, nor fly in flocks.
_MOST_VALUES = 1 << 22  # That all the anchors' rows hold, about.
_MOST_DENSE_ANCHORS = 10_000  # As a search among these reads them all.
_REWEIGHTINGS, _BATCH = 2, 512
_REPEAT_COSINE, _REPEAT_BUDGET = 0.9, 1000
_MANY_DIMENSIONS = 128  # With fewer, vectors are often near each other by chance.


class Anchors(NamedTuple):
    """What every worker knows of the anchors."""

    ids: np.ndarray  # Their row ids, ascending.
    repeats: np.ndarray  # The row ids of the sampled documents that are like an earlier one.
    graph: csr_array  # The cosines between near anchors, in both directions.
    space: Space


def sample(job: Job, ids: np.ndarray, size: float) -> np.ndarray:
    """Pick about `size` of all workers' ids, ascending, in a way that no worker count changes.

    Every call draws alike, so a smaller sample of the same ids is part of a larger one.
    """
    salt, count = int(job.random("sample").integers(2**63)), job.allreduce(len(ids))
    return np.sort(np.concatenate(job.allgather(ids[uniform_draws(salt, ids) < size / count])))


def anchors_of(
    job: Job, ids: np.ndarray, given: Matrix, rarity: np.ndarray | None, dimensions: int
) -> Anchors:
    """Build the space of all workers' rows: counts if words have a `rarity`, or else vectors."""
    count, values = job.allreduce((len(ids), given.size))
    most = _MOST_DENSE_ANCHORS if rarity is None else MOST_ANCHORS
    is_mine = np.isin(ids, sample(job, ids, min(most, max(1000, _MOST_VALUES * count // values))))
    order = np.argsort(ids := np.concatenate(job.allgather(ids[is_mine])))
    ids, given = ids[order], _stacked(job.allgather(given[is_mine]))[order]

    is_repeat = _repeats(job, given if rarity is None else comparable(given, rarity))
    given = given[~is_repeat]
    scaling = given.mean(axis=0) if rarity is None else rarity
    rows = comparable(given, scaling)
    graph, vectors = _linked(job, rows, dimensions)
    for _ in range(_REWEIGHTINGS):
        if rarity is None or len(vectors) < FEW_ANCHORS:
            break
        scaling = by_coherence(rarity, given, unit_rows(vectors))
        rows = comparable(given, scaling)
        graph, vectors = _linked(job, rows, dimensions)
    return Anchors(ids[~is_repeat], ids[is_repeat], graph, Space(scaling, rows, vectors))


def _repeats(job: Job, rows: Matrix) -> np.ndarray:
    """Mark the rows that are nearly the same as an earlier one."""
    index = Index(rows)
    links = _for_share(job, rows, lambda some: index.nearest(rows[some], 3, some, _REPEAT_BUDGET))
    cosines = np.concatenate(job.allgather(links.max(axis=1).toarray().ravel()))
    if not isinstance(rows, np.ndarray):
        return cosines >= _REPEAT_COSINE
    return cosines >= (0.97 if rows.shape[1] >= _MANY_DIMENSIONS else 0.99999)


def _linked(job: Job, rows: Matrix, dimensions: int) -> tuple[csr_array, np.ndarray]:
    """Link each row to its nearest. Return that graph, and reduced rows smoothed over it."""
    index, count = Index(rows), neighbour_count(rows.shape[0]) + 1
    links = _for_share(job, rows, lambda some: index.nearest(rows[some], count))
    links = _stacked(job.allgather(links))
    links = links - diags_array(links.diagonal())
    graph = csr_array(links + links.T)
    vectors = _stacked(job.allgather(reduced(job, rows[_share(job, rows)], dimensions)))
    return graph, _smoothed(graph, _smoothed(graph, vectors))


def _smoothed(graph: csr_array, vectors: np.ndarray) -> np.ndarray:
    """Give each vector the weighted mean of its neighbours', less the mean of all."""
    graph = graph + 1e-3 * eye_array(len(vectors), dtype=np.float32)  # For one without links.
    means = (graph @ vectors) / graph.sum(axis=1)[:, None]
    centred = means - means.mean(axis=0)
    return np.ascontiguousarray(centred if abs(centred).max() > 1e-4 else means, np.float32)


def _share(job: Job, rows: Matrix) -> np.ndarray:
    """The positions of the rows that this worker works on."""
    return np.array_split(np.arange(rows.shape[0]), job.size)[job.rank]


def _for_share(job: Job, rows: Matrix, search: Callable[[np.ndarray], csr_array]) -> csr_array:
    """Search for this worker's rows, given by their positions, a batch in each thread."""
    mine = _share(job, rows)
    with one_blas_thread():
        return vstack(job.map(search, np.array_split(mine, 1 + len(mine) // _BATCH)), "csr")


def _stacked(parts: list[Matrix]) -> Matrix:
    """Put dense or sparse matrices one below the other."""
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else vstack(parts, "csr")
