"""The workers write one file together, each having formatted its own rows."""

import io
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from harpist import tasks
from harpist.io.results.checksums import Checksum, joined, summed
from harpist.io.results.output import Output
from harpist.runtime.job.job import Job

PIECE_BYTES = 1 << 22  # What a worker puts in order at once.
_LONGEST_RUN_BYTES = 1 << 30  # S3 joins parts of up to 5 GB.
_SAMPLES_A_PIECE, _GOLDEN_RATIO = 16, 1.618034


class _Share(NamedTuple):
    """A worker's rows of one piece of a file, by ascending key."""

    keys: np.ndarray
    lengths: np.ndarray
    data: np.ndarray


class JointFile(io.RawIOBase):
    """A file of the draft, which all workers open as a context. Only the master's `write` counts.

    If the draft `is_shared`, each worker writes one run of a long file, and else the master all.
    """

    def __init__(self, job: Job, output: Output, name: str, is_shared: bool) -> None:
        self._job, self._output, self._name = job, output, name
        self._shortest_run = output.shortest_part if is_shared else math.inf
        self.checksum = summed(b"")  # It is whole on the master.
        self._starts = {0}  # Of the parts.
        self._part = ExitStack()
        self._put: Callable[[Any], object] | None = None  # Adds to the part that is open.

    def __exit__(self, *failure: Any) -> None:
        self._part.__exit__(*failure)
        if self._job.rank == 0 and failure[0] is None:
            self._output.join(self._name, sorted(self._starts), self.tell())

    def tell(self) -> int:
        """The bytes written so far."""
        return self.checksum["size"]

    def write(self, data: Any) -> int:
        """Append the master's bytes."""
        if self._job.rank == 0:
            self._put_at(self.tell(), data)
            self.checksum = joined(self.checksum, summed(data))
        return len(data)

    def write_rows(
        self, keys: np.ndarray, lengths: np.ndarray, data: Callable[[int, int], np.ndarray]
    ) -> Checksum:
        """Append everyone's rows in the order of their keys, and return the master their checksum.

        This worker's have these ascending keys and so many bytes each. `data(start, stop)` gives
        the bytes of some.
        """
        job, cuts = self._job, _piece_cuts(self._job, keys, lengths)
        sizes = job.allreduce(np.array([lengths[a:b].sum() for a, b in pairwise(cuts)], np.int64))
        starts = (job.broadcast(self.tell()) + np.append(0, sizes.cumsum())).tolist()
        runs, sums = _runs(starts, job.size, self._shortest_run), dict[int, Checksum]()

        def share(piece: int) -> _Share:
            start, stop = cuts[piece], cuts[piece + 1]
            return _Share(keys[start:stop], lengths[start:stop], data(start, stop))

        def pieces(wave: list[range]) -> Iterator[Iterable[_Share]]:
            for step in range(max(map(len, wave))):
                due = {rank: run[step] for rank, run in enumerate(wave) if step < len(run)}
                mine = {rank: share(p) for rank, p in due.items() if cuts[p] < cuts[p + 1]}
                yield job.exchange(mine).values()

        for first in range(0, len(runs), job.size):
            wave = runs[first : first + job.size]
            for text, checksum in tasks.streamed(_merged, pieces(wave), job.threads):
                if checksum["size"]:
                    self._put_at(start := starts[wave[job.rank].start], text)
                    sums[start] = joined(sums.get(start, summed(b"")), checksum)
            if len(runs) > 1:
                self._part.close()
                self._put = None
        self._starts.update(starts[run.start] for run in runs[1:])
        everyone = sorted(item for each in job.gather(sums) or () for item in each.items())
        checksum = reduce(joined, (each for _, each in everyone), summed(b""))
        self.checksum = joined(self.checksum, checksum)
        return checksum

    def _put_at(self, start: int, data: Any) -> None:
        """Add to this worker's part, after opening one that begins at `start` if it has none."""
        if not self._put:
            self._starts.add(start)
            self._put = self._part.enter_context(self._output.create_part(self._name, start))
        self._put(data)


def _piece_cuts(job: Job, keys: np.ndarray, lengths: np.ndarray) -> list[int]:
    """Cut everyone's rows, in the order of their keys, into pieces of about PIECE_BYTES.

    Returns where each piece starts among this worker's rows, and then their number.
    """
    if job.allreduce(int(lengths.sum())) <= PIECE_BYTES:
        return [0, len(keys)]
    # Each worker samples its keys evenly, from a start of its own.
    step = PIECE_BYTES / _SAMPLES_A_PIECE
    points = np.arange(step * (job.rank * _GOLDEN_RATIO % 1), lengths.sum(), step)
    samples = job.allreduce(keys[np.searchsorted(lengths.cumsum(), points, side="right")], "concat")
    edges = np.unique(np.sort(samples)[_SAMPLES_A_PIECE::_SAMPLES_A_PIECE])
    return [0, *np.searchsorted(keys, edges).tolist(), len(keys)]


def _runs(starts: list[int], workers: int, shortest: float) -> list[range]:
    """Group the pieces between these offsets into even runs, of `shortest` bytes at least."""
    even = min((starts[-1] - starts[0]) / workers, _LONGEST_RUN_BYTES)
    edges = [0]
    for piece, start in enumerate(starts if workers > 1 else ()):
        is_due = start - starts[0] >= len(edges) * even
        if is_due and min(start - starts[edges[-1]], starts[-1] - start) >= shortest:
            edges.append(piece)
    return [range(*pair) for pair in pairwise([*edges, len(starts) - 1])]


def _merged(shares: Iterable[_Share]) -> tuple[bytes | memoryview, Checksum]:
    """Put the workers' shares of a piece in the order of the keys, and sum that."""
    if len(shares := list(shares)) <= 1:
        text = shares[0].data.data if shares else b""
        return text, summed(text)
    keys, lengths, data = map(np.concatenate, zip(*shares, strict=True))
    order, ends = np.argsort(keys, kind="stable"), lengths.cumsum()
    if lengths.min() == lengths.max():
        text = data.reshape(len(keys), lengths[0])[order].reshape(-1).data
    else:  # A run of rows at a time.
        breaks, whole = np.flatnonzero(np.diff(order) != 1), data.data
        firsts, lasts = order[np.r_[0, breaks + 1]], order[np.r_[breaks, -1]]
        spans = zip((ends - lengths)[firsts].data, ends[lasts].data, strict=True)
        text = b"".join([whole[start:stop] for start, stop in spans])
    return text, summed(text)
