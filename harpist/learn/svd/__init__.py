"""The directions in which rows vary most: exactly if they are narrow, by iteration if wide."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from harpist.runtime.job.job import Job

__all__ = ["Axes", "axes_of", "leading_axes"]

_SETTLED = 1e-7  # Passes end when no size changes by this share.


class Axes(NamedTuple):
    """The right singular vectors of some rows, from the largest singular value down.

    Attributes:
        sizes: The eigenvalues of the columns' products. For a covariance, these are variances.
        directions: A unit vector for each size, as the columns of a matrix.
        change: The most that a wanted size changed in the last pass, or 0 if all had settled.
    """

    sizes: np.ndarray
    directions: np.ndarray
    change: float = 0.0


def axes_of(products: np.ndarray) -> Axes:
    """Find all the axes. Signs and ties may differ by machine, so let one worker broadcast them.

    Args:
        products: The products of every two columns, `rows.T @ rows`, or their covariance.

    Returns:
        As many axes as there are columns.
    """
    sizes, directions = np.linalg.eigh(products)
    return Axes(sizes[::-1].copy(), directions[:, ::-1].copy())


def leading_axes(
    job: Job,
    multiply: Callable[[np.ndarray], np.ndarray | None],
    start: np.ndarray,
    passes: int,
    wanted: int = 0,
) -> Axes:
    """Find the first axes of all workers' rows by subspace iteration, without their products.

    Args:
        job: Every worker calls this.
        multiply: Makes one pass over the rows. Given some directions, it returns
            `rows.T @ (rows @ directions)` summed over all workers, at least on the master.
        start: Random numbers, columns x axes, the same on every worker. Some spare axes make the
            first ones more accurate. With float32, the directions are float32 too.
        passes: The most passes to make.
        wanted: Stop sooner once so many of the first sizes have settled. With 0, make every pass.

    Returns:
        As many axes as `start` has, the same on every worker.
    """
    axes = Axes(np.zeros(start.shape[1]), start)
    del start  # It may be large.
    for _ in range(passes):
        before, image = axes.sizes, multiply(axes.directions)
        del axes
        axes = job.broadcast(None if job.rank or image is None else _left_axes(image))
        del image
        changes = abs(axes.sizes - before)[:wanted]
        if wanted and (changes <= _SETTLED * (axes.sizes[:wanted] + 1e-6 * axes.sizes[0])).all():
            return axes
    return axes._replace(change=changes.max(initial=0))


def _left_axes(image: np.ndarray) -> Axes:
    """Return a tall matrix's singular values and left singular vectors."""
    if image.dtype == np.float64:
        directions, sizes, _ = np.linalg.svd(image, full_matrices=False)
        return Axes(sizes, directions)
    # The columns' products are far quicker, and in doubles they keep what digits float32 has.
    precise = image.astype(np.float64)
    squares, turn, _ = axes_of(precise.T @ precise)
    is_kept = squares > 1e-12 * max(squares[0], 1e-6)  # The other directions become zero.
    sizes = np.sqrt(np.where(is_kept, squares, 1))
    return Axes(sizes * is_kept, (precise @ (turn * is_kept / sizes)).astype(np.float32))
