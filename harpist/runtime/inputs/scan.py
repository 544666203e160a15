"""The workers read the parts of an input together, in rounds.

In a round each worker reads a few blocks, and then all exchange what they found. That checks
every guess about where a row starts, and gives each block its true row and line numbers,
before any of it is used.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from harpist.errors import UserError, counted
from harpist.io.formats.parts import Extent, Part
from harpist.io.parsing.records import BadData
from harpist.runtime import faults
from harpist.runtime.job.job import Job

BLOCK_BYTES = 1 << 20
ROUND_BLOCKS = 16  # A worker's share of a round. More evens out delays; fewer holds less memory.
_MOST_NOTES = 3


class Block(NamedTuple):
    part: int
    first: int  # Its first row's number within the part.
    rows: Any


class _Cut(NamedTuple):
    part: int
    start: int
    stop: int


class Scan:
    """One pass. Iterating yields this worker's blocks, and all workers must do it together."""

    def __init__(self, job: Job, parts: Sequence[Part]) -> None:
        self._job, self._parts = job, parts
        self.rows = np.zeros(len(parts), np.int64)  # In each part, so far.
        self.skipped = 0
        self._readers = max(1, job.size - faults.is_set(faults.IDLE))
        self._bad_cells, self._bad_rows, self._first_bad = 0, 0, (len(parts), "")
        self._notes = {index: part.note for index, part in enumerate(parts) if part.note}
        self._lines = [part.first_line for part in parts]
        self._ends = [part.span[0] if part.span else 0 for part in parts]

    def __iter__(self) -> Iterator[Block]:
        blocks = self._blocks()
        while True:
            with self._job.parts.clock.phase("load"):
                block = next(blocks, None)
            if block is None:
                return
            yield block

    def _blocks(self) -> Iterator[Block]:
        cut = [index for index, part in enumerate(self._parts) if part.span]
        streamed = [index for index, part in enumerate(self._parts) if not part.span]
        if cut:
            rounds = _Plan(self._parts, cut, self._readers)
            for done, shares in enumerate(rounds, 1):
                yield from self._read_round(shares + [[]] * (self._job.size - self._readers))
                self._job.parts.show_reading(done, len(rounds))
        yield from self._stream(streamed)
        for part, rows in zip(self._parts, self.rows, strict=True):
            if part.stated_rows not in (None, rows):
                raise UserError(
                    f"{part.file.path} states {part.stated_rows:,} entries but has {rows:,}"
                )
        self._tell()

    def _tell(self) -> None:
        for part, note in sorted(self._notes.items())[:_MOST_NOTES]:
            self._job.note(f"{note}, in {self._parts[part].file.path}.")
        if len(self._notes) > _MOST_NOTES:
            self._job.note(f"Likewise in {counted(len(self._notes) - _MOST_NOTES, 'more file')}.")
        if self._bad_cells:
            dropped = f", which drops {counted(self._bad_rows, 'row')}" * bool(self._bad_rows)
            self._job.note(
                f"Took {counted(self._bad_cells, 'bad cell')} as missing{dropped}. The first is in "
                f"{self._first_bad[1]}."
            )

    def _read_round(self, shares: list[list[_Cut]]) -> list[Block]:
        mine = shares[self._job.rank]
        read = self._read(mine, {})
        while True:
            extents = self._job.allgather([extent for _, extent in read])
            wrong = self._first_wrong_guess(shares, extents)
            if wrong is None:
                break
            rank, index, true_start = wrong
            if rank == self._job.rank:
                read[index:] = self._read(mine[index:], {mine[index].part: true_start})

        blocks = []
        for rank, share in enumerate(shares):
            for index, (cut, extent) in enumerate(zip(share, extents[rank], strict=True)):
                first = self._enter(cut.part, extent)
                if rank == self._job.rank and extent.rows:
                    blocks.append(Block(cut.part, first, read[index][0]))
        return blocks

    def _read(self, cuts: list[_Cut], starts: dict[int, int]) -> list[tuple[Any, Extent]]:
        """Read consecutive cuts. `starts` has where the next row of a part is known to start."""
        read = []
        for part, start, stop in cuts:
            if self._ends[part] >= start:
                starts.setdefault(part, self._ends[part])
            if starts.get(part, start) >= stop:
                read.append((None, Extent()))
                continue
            read.append(self._parts[part].read(starts.get(part, start), stop, part in starts))
            if read[-1][1].start is not None:
                starts[part] = read[-1][1].end
        return read

    def _first_wrong_guess(
        self, shares: list[list[_Cut]], extents: list[list[Extent]]
    ) -> tuple[int, int, int] | None:
        """The rank and cut that did not start where its predecessor ended, and where that was."""
        ends: dict[int, int] = {}
        for rank, share in enumerate(shares):
            for index, (cut, extent) in enumerate(zip(share, extents[rank], strict=True)):
                end = ends.get(cut.part, self._ends[cut.part])
                if extent.start != (end if end < cut.stop else None):
                    return rank, index, end
                if extent.fault:
                    return None  # It is a true one, and nothing after it matters.
                ends[cut.part] = max(end, extent.end)
        return None

    def _stream(self, parts: list[int]) -> Iterator[Block]:
        """Each part has one reader, which deals blocks to the workers that have no part."""
        job, waiting = self._job, deque(parts)
        size = min(4 * BLOCK_BYTES, 1 + sum(self._parts[part].size for part in parts) // job.size)
        readers: dict[int, int] = {}
        while readers or waiting:
            for rank in range(self._readers):
                if rank not in readers and waiting:
                    readers[rank] = waiting.popleft()
                    if rank == job.rank:
                        stream = self._parts[readers[rank]].stream(size)
                        ahead = next(stream, None)
            idle = [rank for rank in range(self._readers) if rank not in readers]
            teams = {r: [r, *idle[i :: len(readers)]] for i, r in enumerate(sorted(readers))}

            hands = {}
            for rank in teams.get(job.rank, ()):
                if ahead is not None:
                    hands[rank], ahead = ahead, next(stream, None)
            block = next(iter(job.exchange(hands).values()), None)
            part = next((readers[reader] for reader, team in teams.items() if job.rank in team), 0)
            rows, extent = (None, Extent()) if block is None else self._parts[part].unpack(block)

            reports = job.allgather((extent, job.rank in readers and ahead is None))
            firsts = {
                r: self._enter(readers[lead], reports[r][0]) for lead in teams for r in teams[lead]
            }
            readers = {rank: part for rank, part in readers.items() if not reports[rank][1]}
            job.parts.show_reading(len(parts) - len(waiting) - len(readers), len(parts))
            if extent.rows:
                yield Block(part, firsts[job.rank], rows)

    def _enter(self, part: int, extent: Extent) -> int:
        """Account for a part's next block. Returns the number of its first row."""
        if extent.fault:
            raise UserError(self._placed(part, extent.fault))
        if extent.bad:
            self._bad_cells = self._bad_cells + extent.bad.cells
            self._bad_rows = self._bad_rows + extent.bad.rows
            if part < self._first_bad[0]:
                self._first_bad = part, self._placed(part, extent.bad.first)
        if extent.note:
            self._notes[part] = extent.note
        self.rows[part] += extent.rows
        self._lines[part] += extent.lines
        self._ends[part] = max(self._ends[part], extent.end)
        self.skipped += extent.skipped
        return int(self.rows[part]) - extent.rows

    def _placed(self, part: int, fault: BadData) -> str:
        place = f"{self._parts[part].unit} {self._lines[part] + fault.line:,}"
        return f"{self._parts[part].file.path}, {place}: {fault.problem}"


class _Plan(Sequence[list[list[_Cut]]]):
    """The parts laid end to end and cut evenly: for each round, each worker's cuts."""

    def __init__(self, parts: Sequence[Part], chosen: list[int], workers: int) -> None:
        self._chosen, self._workers = chosen, workers
        self._spans = [parts[index].span or (0, 0) for index in chosen]
        self._offsets = np.cumsum([0, *(stop - start for start, stop in self._spans)])
        self._total = int(self._offsets[-1])

    def __len__(self) -> int:
        return -(-self._total // (self._workers * ROUND_BLOCKS * BLOCK_BYTES))

    def __getitem__(self, round: Any) -> Any:
        if round >= len(self):
            raise IndexError(round)
        shares = range(round * self._workers, (round + 1) * self._workers + 1)
        edges = [self._total * share // (len(self) * self._workers) for share in shares]
        return [list(self._cuts(*edges[rank : rank + 2])) for rank in range(self._workers)]

    def _cuts(self, start: int, stop: int) -> Iterator[_Cut]:
        while start < stop:
            index = int(np.searchsorted(self._offsets, start, side="right")) - 1
            until = min(stop, start + BLOCK_BYTES, int(self._offsets[index + 1]))
            shift = self._spans[index][0] - int(self._offsets[index])
            yield _Cut(self._chosen[index], start + shift, until + shift)
            start = until
