"""Which worker reads which bytes of an input, and how they check where their rows start."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from harpist.io.formats.parts import Part

NO_START = -1
SOUND, FAULTY, UNREADABLE = range(3)  # A fault in the data may be due to a wrong guess.


class Reports(NamedTuple):
    """What the workers found in a round, in the input's order. An entry is a run of one part."""

    rank: np.ndarray
    part: np.ndarray
    stop: np.ndarray  # Where the bytes that the worker was given end.
    start: np.ndarray  # Of the first row that it saw, or NO_START.
    end: np.ndarray  # Where the row after its last one starts.
    rows: np.ndarray
    lines: np.ndarray
    skipped: np.ndarray
    state: np.ndarray


class Plan:
    """The parts that can be cut, laid end to end and shared out evenly, in rounds."""

    def __init__(self, parts: Sequence[Part], workers: int, share_bytes: int) -> None:
        spans = np.array([part.span or (0, 0) for part in parts], np.int64).reshape(-1, 2)
        self._starts, self._workers = spans[:, 0], workers
        self._offsets = np.concatenate([[0], np.cumsum(spans[:, 1] - spans[:, 0])])
        # Adding these to the parts' own offsets orders the rows of all, the last line ends too.
        self._bases = np.cumsum(spans[:, 1] + 2) - (spans[:, 1] + 2)
        self._total = int(self._offsets[-1])
        self.rounds = -(-self._total // (workers * share_bytes))

    def share(self, round: int, rank: int) -> Iterator[tuple[int, int, int]]:
        """Yield each part of which a worker reads a range in this round, with that range."""
        number, shares = round * self._workers + rank, self.rounds * self._workers
        start, stop = self._total * number // shares, self._total * (number + 1) // shares
        while start < stop and rank < self._workers:
            part = int(np.searchsorted(self._offsets, start, side="right")) - 1
            until = min(stop, int(self._offsets[part + 1]))
            shift = int(self._starts[part] - self._offsets[part])
            yield part, start + shift, until + shift
            start = until

    def wrong_guesses(self, reports: Reports, ends: np.ndarray) -> dict[int, int]:
        """Find the runs to read again, by their positions, with where each must then start.

        `ends` has where each part's rows ended before this round. A run is wrong if it did not
        start where the one before it ended. It is read again once that one looks right.
        """
        bases = self._bases[reports.part]
        reached = np.concatenate([[0], np.maximum.accumulate(bases + reports.end)[:-1]]) - bases
        starts = np.maximum(ends[reports.part], reached)
        is_wrong = reports.start != np.where(starts < reports.stop, starts, NO_START)
        is_wrong &= reports.state != UNREADABLE
        # Nothing matters after a fault that is real.
        is_wrong &= ~np.logical_or.accumulate((reports.state != SOUND) & ~is_wrong)
        is_wrong[1:] &= ~is_wrong[:-1]
        return dict(zip(np.flatnonzero(is_wrong).tolist(), starts[is_wrong].tolist(), strict=True))


def before_each(parts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each run of a round, the sum of the counts of that round's earlier runs of its part."""
    sums = np.cumsum(counts) - counts
    is_first = np.diff(parts, prepend=-1) != 0
    return sums - sums[is_first][np.cumsum(is_first) - 1]
