"""The top rows of each column of a sharded matrix, such as a topic's words or its documents."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harpist.runtime.job.job import Job

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Ranking(NamedTuple):
    """Each column's best rows, best first.

    Attributes:
        ids: The rows' ids, columns x places. An empty place has -1.
        values: Their entries. An empty place has 0.
    """

    ids: np.ndarray
    values: np.ndarray


def largest_in_columns(job: Job, matrix: csr_array, ids: np.ndarray, places: int) -> Ranking:
    """Find the largest positive entries of each column, among the rows of all workers.

    Args:
        job: Every worker calls this.
        matrix: This worker's rows.
        ids: Each row's id, ascending. A tie goes to the lower id.
        places: How many entries to list for each column.

    Returns:
        The same ranking on every worker.
    """
    from harpist.learn.nearest.kernels import merge_entries

    def best_of(*rankings: Ranking) -> Ranking:
        ids, values = (np.hstack(parts) for parts in zip(*rankings, strict=True))
        order = np.lexsort((ids, -values))[:, :places]
        return Ranking(np.take_along_axis(ids, order, 1), np.take_along_axis(values, order, 1))

    mine = Ranking(np.full((matrix.shape[1], places), -1), np.zeros((matrix.shape[1], places)))
    if places:
        columns, values = (
            matrix.indices.astype("i4", copy=False),
            matrix.data.astype("f8", copy=False),
        )
        rows = matrix.indptr.astype(np.int64), columns, values
        merge_entries(mine.values, mine.ids, rows, ids.astype(np.int64))
    return job.allreduce(best_of(mine), best_of)
