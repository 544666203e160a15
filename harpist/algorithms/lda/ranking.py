"""The top rows of each column of a sharded matrix: a topic's words, or its documents."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from harpist import Job
from harpist.kernels import kernel


class Ranking(NamedTuple):
    """Each topic's best ids and their values, best first.

    Both arrays are topics x places. An empty place has id -1 and value 0.
    """

    ids: np.ndarray
    values: np.ndarray


def top(job: Job, matrix: csr_array, ids: np.ndarray, places: int) -> Ranking:
    """Find the largest entries of each column, among the rows of all workers.

    `matrix` has a row for each of the ascending `ids`. A tie goes to the lower id.
    """

    def merged(first: Ranking, second: Ranking) -> Ranking:
        ids, values = (np.hstack(pair) for pair in zip(first, second, strict=True))
        order = np.lexsort((ids, -values))[:, :places]
        return Ranking(np.take_along_axis(ids, order, 1), np.take_along_axis(values, order, 1))

    mine = Ranking(np.full((matrix.shape[1], places), -1), np.zeros((matrix.shape[1], places)))
    arrays = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
    _rank(*arrays, matrix.data.astype(float, copy=False), ids.astype(np.int64), mine)
    return job.allreduce(mine, merged)


@kernel
def _rank(
    offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, ids: np.ndarray, ranking: Ranking
) -> None:
    """Insert each entry of a CSR matrix into its column's ranking, if it is large enough."""
    places = ranking.ids.shape[1]
    for row, id in enumerate(ids):
        for entry in range(offsets[row], offsets[row + 1]):
            column, value, place = columns[entry], values[entry], places
            while place and ranking.values[column, place - 1] < value:
                place -= 1
                if place + 1 < places:
                    ranking.ids[column, place + 1] = ranking.ids[column, place]
                    ranking.values[column, place + 1] = ranking.values[column, place]
            if place < places:
                ranking.ids[column, place], ranking.values[column, place] = id, value
