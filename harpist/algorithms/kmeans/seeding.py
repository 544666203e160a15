"""First centres by k-means||: a few rounds draw candidates, and k-means++ picks among those."""

import numpy as np

from harpist import Job, UserError
from harpist.algorithms.kmeans.kernels import GROUP
from harpist.algorithms.kmeans.nearest import finder, squared_lengths
from harpist.algorithms.kmeans.picking import picked
from harpist.algorithms.kmeans.points import Matrix, Points, stacked
from harpist.kernels.dealing import uniform_draws
from harpist.kernels.threads import ThreadPool, one_blas_thread

_ROUNDS, _MOST_ROUNDS, _DRAWS_A_CLUSTER = 5, 20, 2
_SAMPLE, _SAMPLE_A_CLUSTER = 50_000, 200  # The rows from which candidates are drawn.
_FEWEST_ROWS = 1000  # That are worth a thread.


def seeds(job: Job, points: Points, count: int, start: int) -> Matrix:
    """Choose rows as the first centres. No draw depends on the number of workers."""
    random = job.random("seeds", count, start)
    share = max(_SAMPLE, _SAMPLE_A_CLUSTER * count) / points.rows
    candidates, weights = _candidates(job, points, count, share, random)
    if len(weights) < count and share < 1:  # The sample may have missed the rare rows.
        candidates, weights = _candidates(job, points, count, 1, random)
    if len(weights) < count:
        raise UserError(f"--clusters {count}: the data has only {len(weights):,} distinct rows")
    with one_blas_thread():  # The products are too small to share.
        chosen = job.broadcast(None if job.rank else picked(candidates, weights, count, random))
    return _in_groups(candidates[chosen]) if points.is_dense else candidates[chosen]


def _candidates(
    job: Job, points: Points, count: int, share: float, random: np.random.Generator
) -> tuple[Matrix, np.ndarray]:
    """Draw distinct rows that lie far from those drawn before, with the rows nearest to each."""
    salt, *salts = random.integers(2**63, size=1 + _MOST_ROUNDS).tolist()

    def sample(piece: int) -> tuple[Matrix, np.ndarray]:
        is_taken = uniform_draws(salt, points.row_ids[piece]) < share
        return points.pieces[piece].get()[is_taken], points.row_ids[piece][is_taken]

    samples = job.map(sample, range(len(points.pieces)))
    rows = stacked([points.no_rows, *(rows for rows, _ in samples)])
    ids = np.concatenate([np.empty(0, int), *(ids for _, ids in samples)])
    del samples
    squares, labels, found = np.full(len(ids), np.inf), np.zeros(len(ids), int), points.no_rows
    for round, salt in enumerate(salts):
        draws = uniform_draws(salt, ids)
        if round == 0:
            is_drawn = draws == job.allreduce(draws.min(initial=1), "min")
        else:
            whole = job.allreduce(squares.sum())
            distinct = np.count_nonzero(job.allreduce(np.bincount(labels, None, found.shape[0])))
            if not whole or (round > _ROUNDS and distinct >= count):
                break
            is_drawn = draws * whole < _DRAWS_A_CLUSTER * count * squares
        drawn_ids, drawn = zip(*job.allgather((ids[is_drawn], rows[is_drawn])), strict=True)
        new = stacked(drawn)[np.argsort(np.concatenate(drawn_ids))]
        if new.shape[0]:
            nearest, nearer = _nearest(job, new, rows)
            labels = np.where(nearer < squares, nearest + found.shape[0], labels)
            squares, found = np.minimum(nearer, squares), stacked([found, new])
    weights = job.allreduce(np.bincount(labels, None, found.shape[0]))
    return found[weights > 0], weights[weights > 0]


def _nearest(job: Job, centres: Matrix, rows: Matrix) -> list[np.ndarray]:
    """Find each row's nearest centre, and its squared distance."""
    find = finder(centres, rows)
    found = ThreadPool(job.threads).runs(lambda run: find(rows[run]), rows.shape[0], _FEWEST_ROWS)
    return [*map(np.concatenate, zip(*found, strict=True))]


def _in_groups(centres: np.ndarray) -> np.ndarray:
    """Order the centres so that each of the kernel's groups lies close together."""
    if len(centres) <= GROUP:
        return centres
    far = centres[squared_lengths(centres - centres.mean(axis=0)).argmax()]
    other = centres[squared_lengths(centres - far).argmax()]
    centres = centres[np.argsort(((centres - far) * (other - far)).sum(axis=1), kind="stable")]
    half = -(-len(centres) // (2 * GROUP)) * GROUP
    return np.concatenate([_in_groups(centres[:half]), _in_groups(centres[half:])])
