"""A sample of the rows on its first two principal components, for the report."""

import numpy as np

from harpist import Job
from harpist.algorithms.kmeans.points import Points, as_array
from harpist.learn.svd import axes_of

_ROWS, _COLUMNS = 1500, 300


def preview(job: Job, points: Points, labels: np.ndarray) -> dict[str, object]:
    """Take evenly spaced rows. Of a wide table, only the fullest or first columns count."""
    step, width = -(-points.rows // _ROWS), len(points.columns)
    fullness = np.zeros(width) if points.is_dense else -abs(points.means)
    columns = np.argsort(fullness, kind="stable")[:_COLUMNS]
    rows, places, first = [np.empty((0, len(columns)))], [np.empty(0, int)], 0
    for piece in points.pieces:
        values = piece.get()
        chosen = np.arange(-first % step, values.shape[0], step)
        rows.append(as_array(values[chosen][:, columns]))
        places.append(first + chosen)
        first += values.shape[0]
    parts, found = job.gather((np.concatenate(rows), labels[np.concatenate(places)])), None
    if parts:
        sample, clusters = map(np.concatenate, zip(*parts, strict=True))
        sample -= sample.mean(axis=0)
        directions = axes_of(sample.T @ sample).directions[:, :2]
        placed = np.pad(sample @ directions, [(0, 0), (0, 2 - directions.shape[1])])
        found = {"points": placed.tolist(), "clusters": clusters.tolist()}
    return job.broadcast(found)
