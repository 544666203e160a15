"""Which worker reads which blocks of an input, and how they check where their rows start."""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from harpist.collective.transport import Transport
from harpist.errors import UserError
from harpist.io.formats.parts import Extent, Packet, Part
from harpist.runtime.job.job import Job

Outcome = tuple[object, Extent]  # A block's rows, or None, and what it held.

_NO_START = -1


@dataclass(eq=False)
class Read:
    """A block to read: the rows that start in a range of bytes, or else a stream's packet."""

    source: Part
    part: int
    start: int  # A packet has its number here, and no stop.
    stop: int = 0
    packet: Packet = None

    def outcome(self, reached: int) -> Outcome:
        """Read it, knowing that a row of a part that is cut starts at `reached`."""
        try:
            if not self.stop:
                packet, self.packet = self.packet, None
                if isinstance(packet, UserError):
                    raise packet
                return self.source.unpack(packet)
            if reached >= self.stop:
                return None, Extent()
            return self.source.read(max(self.start, reached), self.stop, reached >= self.start)
        except UserError as error:
            return None, Extent(error=str(error))


def cut_rounds(
    job: Job, parts: Sequence[Part], readers: int, size: int, lot: int
) -> Iterator[list[Read]]:
    """Lay the parts that can be cut end to end, and give each reader about a `lot` a round."""
    spans = np.array([part.span or (0, 0) for part in parts], np.int64).reshape(-1, 2)
    offsets = np.append(0, np.cumsum(spans[:, 1] - spans[:, 0]))
    size *= max((part.bulk for part in parts if part.span), default=1)
    rounds = -(-(total := int(offsets[-1])) // (readers * lot * size))
    for round in range(rounds):
        share, reads = round * readers + job.rank, list[Read]()
        here, there = (total * n // (rounds * readers) for n in (share, share + 1))
        while here < there and job.rank < readers:
            part = int(offsets.searchsorted(here, side="right")) - 1
            start = here + int(spans[part, 0] - offsets[part])
            stop = min(int(spans[part, 1]), start + there - here)
            source, here = parts[part], here + stop - start
            reads += [Read(source, part, n, min(stop, n + size)) for n in range(start, stop, size)]
        yield reads
        job.parts.show_reading(round + 1, rounds)


def streamed_rounds(
    job: Job, parts: Sequence[Part], readers: int, size: int, lot: int
) -> Iterator[list[Read]]:
    """Give each of the other parts one reader, which shares it with those that have none left."""
    if not (streams := [number for number, part in enumerate(parts) if not part.span]):
        return
    loads, mine = np.zeros(readers), []
    for part in streams:
        loads[rank := loads.argmin()] += 1 + parts[part].size
        mine += [part] * int(rank == job.rank)
    share, bulk = 1 + int(loads.sum()) // job.size, max(parts[part].bulk for part in streams)
    size = min(bulk * size, share)
    lot = max(1, min(lot // bulk, share // size))

    # A thread reads a round ahead, so that a stream's end is known in time, too.
    ask = partial(ThreadPoolExecutor(1).submit, next, _packets(parts, mine, size), None)
    asked = deque(ask() for _ in range(lot + 1))
    while True:
        coming = asked[0].result()
        left = np.array(job.allgather(len(mine) - bisect_left(mine, coming[0]) if coming else 0))
        job.parts.show_reading(len(streams) - int(left.sum()), len(streams))
        if not (busy := np.flatnonzero(left).tolist()):
            return
        idle, lots = np.flatnonzero(left[:readers] == 0).tolist(), dict[int, list[Packet]]()
        ranks = [job.rank, *idle[busy.index(job.rank) :: len(busy)]] if coming else []
        asked.extend(ask() for _ in range(lot * len(ranks) - len(asked)))
        for rank in np.repeat(ranks, lot).tolist():
            asked.append(ask())
            lots.setdefault(rank, []).extend(filter(None, [asked.popleft().result()]))
        given = (each for lot in job.exchange(lots).values() for each in lot)
        yield [Read(parts[part], part, number, packet=packet) for part, number, packet in given]


def _packets(parts: Sequence[Part], mine: list[int], size: int) -> Iterator[Packet]:
    """Stream some parts, and give each packet its part and number. An error is the last packet."""
    number = 0
    try:
        for part in mine:
            for packet in parts[part].stream(size):
                yield part, (number := number + 1), packet
    except UserError as error:
        yield part, number + 1, UserError(str(error))


class Reports(NamedTuple):
    """What the workers found in a round, with an entry for each block, in the input's order."""

    part: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    rank: np.ndarray
    first: np.ndarray  # Where the first row that the worker saw starts.
    end: np.ndarray  # Where the row after its last one starts.
    rows: np.ndarray
    lines: np.ndarray
    skipped: np.ndarray
    has_fault: np.ndarray  # In the data, which may be due to a wrong guess.
    has_error: np.ndarray

    @staticmethod
    def of_all(transport: Transport, outcomes: Mapping[Read, Outcome]) -> Reports:
        """Exchange the reports on each worker's reads."""
        mine = np.empty((len(outcomes), len(Reports._fields)), np.int64)
        for entry, (read, (_, found)) in zip(mine, outcomes.items(), strict=True):
            first = _NO_START if found.start is None else found.start
            entry[:6] = read.part, read.start, read.stop, transport.rank, first, found.end
            entry[6:] = found.rows, found.lines, found.skipped, bool(found.fault), bool(found.error)
        everyones = transport.allgather_rows(mine)
        return Reports(*everyones[np.lexsort((everyones[:, 1], everyones[:, 0]))].T)

    def wrong_guesses(self, ends: np.ndarray) -> dict[int, int]:
        """Find the blocks to read again, by their positions, with where each must then start.

        `ends` has where each part's rows ended before this round. A block is wrong if it did not
        start where the one before it ended. It is read again once that one looks right.
        """
        bases = np.cumsum(np.diff(self.part, prepend=-1) != 0) * (self.end.max(initial=0) + 1)
        reached = np.append(0, np.maximum.accumulate(bases + self.end))[:-1] - bases
        starts = np.maximum(ends[self.part], reached)
        is_wrong = self.first != np.where(starts < self.stop, starts, _NO_START)
        is_wrong &= self.has_error == 0
        # Nothing matters after a fault that is real.
        is_wrong &= ~np.logical_or.accumulate((self.has_fault | self.has_error) & ~is_wrong)
        is_wrong[1:] &= ~is_wrong[:-1]
        return dict(zip(np.flatnonzero(is_wrong).tolist(), starts[is_wrong].tolist(), strict=True))

    def before(self, counts: np.ndarray) -> np.ndarray:
        """For each block, add up the counts of this round's earlier blocks of its part."""
        sums = np.cumsum(counts) - counts
        return sums - sums[self.part.searchsorted(self.part)]
