"""Held-out rows and folds. They follow from the seed and the rows, not from who holds them."""

import numpy as np

from harpist.kernels.dealing import uniform_draws
from harpist.learn.bits import ordered_bits
from harpist.runtime.job.job import Job

__all__ = ["at_random", "folds", "held_out"]

_SALT = 0x53706C697473  # Keeps these draws apart from a learner's own with the same seed.


def at_random(seed: int, share: float, *keys: np.ndarray) -> np.ndarray:
    """Hold out each row by a draw of its own. This needs no other row, so it suits a stream.

    Args:
        seed: A whole number below 2**64, such as `job.seed`.
        share: Each row's chance of being held out.
        *keys: Whole numbers that tell the rows apart, such as their ids, or a user and an item.

    Returns:
        For each row, whether it is held out.
    """
    return uniform_draws(seed, *keys) < share


def held_out(
    job: Job,
    row_ids: np.ndarray,
    share: float,
    *,
    classes: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> np.ndarray:
    """Hold out a share of all workers' rows. Every worker calls this, with all its rows.

    Some rows are always left for training. So none is held out if all are of one group or time,
    and perhaps none if there are very few.

    Args:
        job: The job, whose seed decides the draws.
        row_ids: Each row's number in the whole input.
        share: The share to hold out, from 0 to below 1.
        classes: Each row's class, numbered from 0. Every class then gives that share of its rows,
            and keeps at least one. `groups` and `times` go before this.
        groups: A whole number for each row, the same on any worker for the same group. Whole
            groups are then held out, with as near to that share of the rows as they come.
        times: A number for each row, or NaN for a row that is to stay. The latest rows are then
            held out, and those of one time stay together.

    Returns:
        For each of this worker's rows, whether it is held out.
    """
    line = _Line(job, row_ids, classes, groups, times)
    if not share or not line.sizes.any():
        return np.zeros(len(row_ids), bool)
    if groups is None and times is None:
        held = (line.sizes * share + line.roundings).astype(np.int64)
        return line.rows_from(np.maximum(1, line.sizes - held))
    rows = int(line.sizes[0])
    [cut] = line.keys_at(np.array([rows - np.ceil(rows * share)], np.int64))
    # The rows that tie at the cut go to one side together.
    choices = line.keys >= cut, line.keys > cut
    counts = job.allreduce(np.array([choice.sum() for choice in choices]))
    misses = np.where((counts > 0) & (counts < rows), abs(counts - rows * share), np.inf)
    return choices[0] if misses[0] < misses[1] else choices[1]


def folds(
    job: Job,
    row_ids: np.ndarray,
    count: int,
    *,
    classes: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> np.ndarray:
    """Deal all workers' rows into folds of equal size. Every worker calls this, with all its rows.

    A fold can be empty if there are few rows, or if one group or time has very many.

    Args:
        job: The job, whose seed decides the draws.
        row_ids: Each row's number in the whole input.
        count: The number of folds, at most 127.
        classes: As for `held_out`. Each class is spread evenly over the folds.
        groups: As for `held_out`. A group lies in one fold.
        times: As for `held_out`. The folds are periods, from the earliest to the latest.

    Returns:
        The fold of each of this worker's rows, as int8 from 0.
    """
    line, found = _Line(job, row_ids, classes, groups, times), np.zeros(len(row_ids), np.int8)
    for fold in range(1, count):
        found += line.rows_from((line.sizes * fold / count + line.roundings).astype(np.int64))
    return found


class _Line:
    """Everyone's rows lined up by a key, in a line for each class. No row leaves its worker."""

    def __init__(
        self,
        job: Job,
        row_ids: np.ndarray,
        classes: np.ndarray | None,
        groups: np.ndarray | None,
        times: np.ndarray | None,
    ) -> None:
        if times is None:
            draws = uniform_draws(job.seed ^ _SALT, row_ids if groups is None else groups)
            self.keys = (draws * 2.0**64).astype(np.uint64)
        else:
            self.keys = ordered_bits(np.fmax(times, -np.inf))
        if classes is None or groups is not None or times is not None:
            classes = np.zeros(len(row_ids), np.int32)
        self._job, self._classes = job, classes.astype(np.int32, copy=False)
        count = job.allreduce(int(self._classes.max(initial=0)), "max") + 1
        self.sizes = job.allreduce(np.bincount(self._classes, minlength=count))
        # Rounding each class's part up or down by chance is fair to many small classes.
        self.roundings = uniform_draws(job.seed ^ _SALT, np.arange(count), self.sizes)

    def rows_from(self, places: np.ndarray) -> np.ndarray:
        """Mark the rows that stand at or after a place in the line of their class."""
        is_inside = places < self.sizes
        cuts = self.keys_at(places * is_inside)
        return (self.keys >= cuts[self._classes]) & is_inside[self._classes]

    def keys_at(self, places: np.ndarray) -> np.ndarray:
        """Find the key at a place in each class's line, a byte at a time, by counting."""
        keys, classes, cuts = self.keys, self._classes, np.zeros(len(places), np.uint64)
        for shift in range(56, -1, -8):
            digits = (keys >> np.uint64(shift)).astype(np.uint8)
            mine = np.bincount(classes * 256 + digits, minlength=256 * len(places))
            counts = self._job.allreduce(mine).reshape(-1, 256)
            is_before = counts.cumsum(axis=1) <= places[:, None]
            places = places - (counts * is_before).sum(axis=1)
            found = is_before.sum(axis=1).astype(np.uint8)
            cuts |= found.astype(np.uint64) << np.uint64(shift)
            is_near = digits == found[classes]
            keys, classes = keys[is_near], classes[is_near]
        return cuts
