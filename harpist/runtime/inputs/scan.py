"""The workers read the parts of an input together, in rounds.

In a round each worker reads a few blocks, and then all exchange what they found. That checks
every guess about where a row starts, and gives each block its true row and line numbers,
before any of it is used.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple, NoReturn, cast

import numpy as np

from harpist.errors import UserError, counted
from harpist.io.formats.parts import Content, Extent, Packet, Part
from harpist.io.parsing.records import BadData
from harpist.runtime import faults
from harpist.runtime.inputs.changes import require_unchanged, watch
from harpist.runtime.job.job import Job

BLOCK_BYTES = 1 << 20
ROUND_BLOCKS = 16  # A worker's share of a round. More evens out delays; fewer holds less memory.
_MOST_NOTES = 3


class Block(NamedTuple, Generic[Content]):
    """Consecutive rows that this worker read, and their place in the input."""

    part: int
    first: int  # Its first row's number within the part.
    rows: Content


class _Cut(NamedTuple):
    """A range of a part's span, which one worker reads as one block."""

    part: int
    start: int
    stop: int


class Scan(Generic[Content]):
    """One pass over an input. Iterating yields this worker's blocks; all must do it together."""

    def __init__(self, job: Job, parts: Sequence[Part[Content]]) -> None:
        self._job, self._parts = job, parts
        self.rows = np.zeros(len(parts), np.int64)  # In each part, so far.
        self.skipped = 0
        self._files = [part.file for part in parts]
        self._readers = max(1, job.size - faults.is_set(faults.IDLE))
        self._bad_cells, self._bad_rows, self._first_bad = 0, 0, (len(parts), "")
        self._first_comment = len(parts), ""
        self._notes = {(index, part.note) for index, part in enumerate(parts) if part.note}
        self._lines = [part.first_line for part in parts]
        self._ends = [part.span[0] if part.span else 0 for part in parts]

    def __iter__(self) -> Iterator[Block[Content]]:
        blocks = self._blocks()
        while True:
            with self._job.parts.clock.phase("load"):
                block = next(blocks, None)
            if block is None:
                return
            yield block

    def _blocks(self) -> Iterator[Block[Content]]:
        """Read the parts that can be cut, then stream the others, then check the files."""
        watch(self._job, self._files)
        cut = [index for index, part in enumerate(self._parts) if part.span]
        streamed = [index for index, part in enumerate(self._parts) if not part.span]
        if cut:
            rounds = _Plan(self._parts, cut, self._readers)
            for done, shares in enumerate(rounds, 1):
                yield from self._read_round(shares + [[]] * (self._job.size - self._readers))
                self._job.parts.show_reading(done, len(rounds))
        yield from self._stream(streamed)
        require_unchanged(self._job, self._files, is_strict=True)
        for part, rows in zip(self._parts, self.rows, strict=True):
            if part.stated_rows not in (None, rows):
                raise UserError(
                    f"{part.file.path} states {part.stated_rows:,} entries but has {rows:,}"
                )
        self._write_notes()

    def note_skipped_lines(self) -> None:
        """After the pass, tell the user how many lines held no row, and show the first comment."""
        if self.skipped:
            first = self._first_comment[1] and f" The first comment is in {self._first_comment[1]}."
            self._job.note(f"Skipped {counted(self.skipped, 'blank or comment line')}.{first}")

    def _write_notes(self) -> None:
        """Tell the user about the footers and the bad cells that were skipped."""
        for part, note in sorted(self._notes)[:_MOST_NOTES]:
            self._job.note(f"{note}, in {self._parts[part].file.path}.")
        if len(self._notes) > _MOST_NOTES:
            self._job.note(f"Likewise in {counted(len(self._notes) - _MOST_NOTES, 'more file')}.")
        if self._bad_cells:
            dropped = f", which drops {counted(self._bad_rows, 'row')}" * bool(self._bad_rows)
            self._job.note(
                f"Took {counted(self._bad_cells, 'bad cell')} as missing{dropped}. The first is in "
                f"{self._first_bad[1]}."
            )

    def _read_round(self, shares: list[list[_Cut]]) -> list[Block[Content]]:
        """Read this worker's cuts of a round, again wherever it guessed a row's start wrongly."""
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
                first = self._record(cut.part, extent)
                if rank == self._job.rank and extent.rows:
                    blocks.append(Block(cut.part, first, cast(Content, read[index][0])))
        return blocks

    def _read(
        self, cuts: list[_Cut], starts: dict[int, int]
    ) -> list[tuple[Content | None, Extent]]:
        """Read consecutive cuts. `starts` has where the next row of a part is known to start."""
        read: list[tuple[Content | None, Extent]] = []
        for part, start, stop in cuts:
            if self._ends[part] >= start:
                starts.setdefault(part, self._ends[part])
            if starts.get(part, start) >= stop:
                read.append((None, Extent()))
                continue
            try:
                read.append(self._parts[part].read(starts.get(part, start), stop, part in starts))
            except UserError as error:
                return read + [(None, Extent(error=str(error)))] * (len(cuts) - len(read))
            if read[-1][1].start is not None:
                starts[part] = read[-1][1].end
        return read

    def _first_wrong_guess(
        self, shares: list[list[_Cut]], extents: list[list[Extent]]
    ) -> tuple[int, int, int] | None:
        """Find the rank and cut that did not start where the one before ended, and that end."""
        ends: dict[int, int] = {}
        for rank, share in enumerate(shares):
            for index, (cut, extent) in enumerate(zip(share, extents[rank], strict=True)):
                if extent.error:
                    return None
                end = ends.get(cut.part, self._ends[cut.part])
                if extent.start != (end if end < cut.stop else None):
                    return rank, index, end
                if extent.fault:
                    return None  # The fault is real, so nothing after it matters.
                ends[cut.part] = max(end, extent.end)
        return None

    def _stream(self, parts: list[int]) -> Iterator[Block[Content]]:
        """Give each part one reader, which also sends blocks to the workers that have no part."""
        job, waiting = self._job, deque(parts)
        size = min(4 * BLOCK_BYTES, 1 + sum(self._parts[part].size for part in parts) // job.size)
        readers: dict[int, int] = {}  # The part that each busy worker is reading.
        stream = _ReadAhead(iter(()))
        while readers or waiting:
            for rank in range(self._readers):
                if rank not in readers and waiting:
                    readers[rank] = waiting.popleft()
                    if rank == job.rank:
                        stream = _ReadAhead(self._parts[readers[rank]].stream(size))
            idle = [rank for rank in range(self._readers) if rank not in readers]
            recipients = {r: [r, *idle[i :: len(readers)]] for i, r in enumerate(sorted(readers))}

            outgoing = {}
            for rank in recipients.get(job.rank, ()):
                if not stream.has_ended:
                    outgoing[rank] = stream.take()
            block = next(iter(job.exchange(outgoing).values()), None)
            part = next(
                (readers[reader] for reader, ranks in recipients.items() if job.rank in ranks), 0
            )
            rows, extent = (None, Extent()) if block is None else self._parts[part].unpack(block)

            reports = job.allgather((extent, stream.has_ended, stream.error))
            firsts = {
                r: self._record(readers[reader], reports[r][0])
                for reader in recipients
                for r in recipients[reader]
            }
            if errors := [(part, reports[r][2]) for r, part in readers.items() if reports[r][2]]:
                self._fail(min(errors)[1])
            readers = {rank: part for rank, part in readers.items() if not reports[rank][1]}
            job.parts.show_reading(len(parts) - len(waiting) - len(readers), len(parts))
            if extent.rows:
                yield Block(part, firsts[job.rank], cast(Content, rows))

    def _record(self, part: int, extent: Extent) -> int:
        """Account for a part's next block, and return the number of its first row."""
        if extent.error:
            self._fail(extent.error)
        if extent.fault:
            self._fail(self._describe(part, extent.fault))
        if extent.bad:
            self._bad_cells = self._bad_cells + extent.bad.cells
            self._bad_rows = self._bad_rows + extent.bad.rows
            if part < self._first_bad[0]:
                self._first_bad = part, self._describe(part, extent.bad.first)
        if extent.note:
            self._notes.add((part, extent.note))
        if extent.comment and part < self._first_comment[0]:
            self._first_comment = part, self._describe(part, extent.comment)
        self.rows[part] += extent.rows
        self._lines[part] += extent.lines
        self._ends[part] = max(self._ends[part], extent.end)
        self.skipped += extent.skipped
        return int(self.rows[part]) - extent.rows

    def _fail(self, message: str) -> NoReturn:
        """Raise an error in the data on all workers, unless a change to a file may explain it."""
        require_unchanged(self._job, self._files, is_strict=True)
        raise UserError(message)

    def _describe(self, part: int, fault: BadData) -> str:
        """Write the message for a fault in a part's next block, with its file and line."""
        place = f"{self._parts[part].unit} {self._lines[part] + fault.line:,}"
        return f"{self._parts[part].file.path}, {place}: {fault.problem}"


class _ReadAhead:
    """A part's stream, read one block ahead so that its end, or an error, is known in time."""

    def __init__(self, stream: Iterator[Packet]) -> None:
        self._stream, self._ahead, self.error = stream, None, ""
        self.take()

    @property
    def has_ended(self) -> bool:
        """Whether no block is left to take."""
        return self._ahead is None

    def take(self) -> Packet:
        """Return the next block, and read the one after it."""
        block = self._ahead
        try:
            self._ahead = next(self._stream, None)
        except UserError as error:
            self._ahead, self.error = None, str(error)
        return block


class _Plan:
    """The parts laid end to end and cut evenly. It yields, for each round, each worker's cuts."""

    def __init__(self, parts: Sequence[Part], chosen: list[int], workers: int) -> None:
        self._chosen, self._workers = chosen, workers
        self._spans = [parts[index].span or (0, 0) for index in chosen]
        self._offsets = np.cumsum([0, *(stop - start for start, stop in self._spans)])
        self._total = int(self._offsets[-1])

    def __len__(self) -> int:
        return -(-self._total // (self._workers * ROUND_BLOCKS * BLOCK_BYTES))

    def __iter__(self) -> Iterator[list[list[_Cut]]]:
        for round in range(len(self)):
            shares = range(round * self._workers, (round + 1) * self._workers + 1)
            edges = [self._total * share // (len(self) * self._workers) for share in shares]
            yield [list(self._cuts(*edges[rank : rank + 2])) for rank in range(self._workers)]

    def _cuts(self, start: int, stop: int) -> Iterator[_Cut]:
        """Cut a range of the parts laid end to end into blocks that each lie within one part."""
        while start < stop:
            index = int(np.searchsorted(self._offsets, start, side="right")) - 1
            until = min(stop, start + BLOCK_BYTES, int(self._offsets[index + 1]))
            shift = self._spans[index][0] - int(self._offsets[index])
            yield _Cut(self._chosen[index], start + shift, until + shift)
            start = until
