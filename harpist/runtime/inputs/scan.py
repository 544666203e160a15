"""The workers read the parts of an input together, in rounds.

In a round each worker reads a few blocks, and then all exchange what they found. That checks
every guess about where a row starts, and gives each block its true row and line numbers,
before any of it is used. A worker's other threads read a round while the one before it is used.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Generic, NamedTuple, NoReturn, TypeVar, cast

import numpy as np

from harpist.errors import UserError, counted
from harpist.io.formats.parts import Content, Extent, Packet, Part
from harpist.io.formats.remarks import Remarks, described, example
from harpist.runtime import faults
from harpist.runtime.inputs.changes import require_unchanged, watch
from harpist.runtime.inputs.plan import (
    FAULTY,
    NO_START,
    SOUND,
    UNREADABLE,
    Plan,
    Reports,
    before_each,
)
from harpist.runtime.job.job import Job
from harpist.tasks import Task

BLOCK_BYTES = 2_000_000  # The bounds of a larger block's fields would be mapped afresh each time.
ROUND_BLOCKS = 8  # A worker's share of a round. More evens out delays; fewer holds less memory.
_THREAD_BLOCKS = 4  # A share has at least so many for each thread.

Outcome = TypeVar("Outcome")


class Block(NamedTuple, Generic[Content]):
    """Consecutive rows that this worker read, and their place in the input."""

    part: int
    first: int  # Its first row's number within the part.
    rows: Content


class _Run(NamedTuple, Generic[Content]):
    """Consecutive blocks of one part that this worker has read."""

    part: int
    stop: int
    blocks: list[tuple[Content | None, Extent]]

    def report(self, rank: int) -> list[int]:
        """Its entry in the round's `Reports`."""
        extents = [extent for _, extent in self.blocks] or [Extent()]
        start = next((extent.start for extent in extents if extent.start is not None), NO_START)
        sums = (sum(getattr(e, name) for e in extents) for name in ("rows", "lines", "skipped"))
        state = max(UNREADABLE if e.error else FAULTY if e.fault else SOUND for e in extents)
        return [rank, self.part, self.stop, start, max(e.end for e in extents), *sums, state]


class Scan(Generic[Content]):
    """One pass over an input. Iterating yields this worker's blocks; all must do it together."""

    def __init__(self, job: Job, parts: Sequence[Part[Content]]) -> None:
        self._job, self._parts = job, parts
        self.rows = np.zeros(len(parts), np.int64)  # In each part, so far.
        self.skipped = 0
        self._files = [part.file for part in parts]
        self._readers = max(1, job.size - faults.is_set(faults.IDLE))
        self._remarks = Remarks()
        self._lines = np.array([part.first_line for part in parts], np.int64)
        self._ends = np.array([part.span[0] if part.span else 0 for part in parts], np.int64)
        self._ready: deque[Block[Content]] = deque()  # Those of the last round.

    def __iter__(self) -> Iterator[Block[Content]]:
        blocks = self._blocks()
        while True:
            with self._job.parts.clock.phase("load"):
                block = next(blocks, None)
            if block is None:
                return
            yield block

    def note_skipped_lines(self) -> None:
        """After the pass, tell the user how many lines held no row, and show the first comment."""
        if self.skipped:
            firsts = (described(self._parts, each) for each in self._remarks.first_comment)
            comment = "".join(f" The first comment is in {first}." for first in firsts)
            self._job.note(f"Skipped {counted(self.skipped, 'blank or comment line')}.{comment}")

    def _blocks(self) -> Iterator[Block[Content]]:
        """Read the parts that can be cut, then stream the others, then check the files."""
        job = self._job
        watch(job, self._files)
        blocks = job.allreduce(max(ROUND_BLOCKS, _THREAD_BLOCKS * job.threads), "max")
        plan = Plan(self._parts, self._readers, blocks * BLOCK_BYTES)
        for round in range(plan.rounds):
            yield from self._read_round(plan, round)
            job.parts.show_reading(round + 1, plan.rounds)
        yield from self._stream([index for index, part in enumerate(self._parts) if not part.span])
        yield from self._meanwhile([])
        require_unchanged(job, self._files, is_strict=True)
        for part, rows in zip(self._parts, self.rows, strict=True):
            if part.stated_rows not in (None, rows):
                raise UserError(
                    f"{part.file.path} states {part.stated_rows:,} entries but has {rows:,}"
                )
        for theirs in (job.gather(self._remarks) or ())[1:]:
            self._remarks.merge(theirs)
        for note in self._remarks.notes(self._parts) if job.rank == 0 else ():
            job.note(note)

    def _meanwhile(
        self, tasks: Sequence[Callable[[], Outcome]]
    ) -> Generator[Block[Content], None, list[Outcome]]:
        """Yield the last round's blocks while other threads start on some tasks, then join in."""
        others = self._job.threads - 1
        begun = [Task(others, task) for task in tasks] if others else []
        while self._ready:
            yield self._ready.popleft()
        for each in begun:
            each.run()
        return [each.result() for each in begun] or [task() for task in tasks]

    def _read_round(self, plan: Plan, round: int) -> Iterator[Block[Content]]:
        """Read this worker's share of a round, again wherever it guessed a row's start wrongly."""
        rank, reads, tasks = self._job.rank, [], []
        for index, start, stop in plan.share(round, rank):
            part = self._parts[index].within(start, stop)
            step = BLOCK_BYTES if self._job.threads > 1 else stop - start
            for first in range(start, stop, step):
                reads.append(partial(_read, part, index, first, min(stop, first + step)))
                tasks.append(partial(reads[-1], int(self._ends[index])))
        runs = yield from self._meanwhile(tasks)
        while True:
            reports = Reports(*self._everyones([run.report(rank) for run in runs], 0))
            if not (wrong := plan.wrong_guesses(reports, self._ends)):
                break
            for index, position in enumerate(np.flatnonzero(reports.rank == rank).tolist()):
                if position in wrong:
                    runs[index] = reads[index](wrong[position])
        self._record(reports, runs)

    def _stream(self, parts: list[int]) -> Iterator[Block[Content]]:
        """Give each part one reader, which also sends blocks to the workers that have no part."""
        job, waiting = self._job, deque(parts)
        share = 1 + sum(self._parts[part].size for part in parts) // job.size
        bulk = max((self._parts[part].bulk for part in parts), default=1)
        size = min(bulk * BLOCK_BYTES, share)
        lot = max(1, min(_THREAD_BLOCKS * job.threads // bulk, share // size))
        readers: dict[int, int] = {}  # The part that each busy worker is reading.
        stream = _ReadAhead(iter(()), thread := ThreadPoolExecutor(1), 0)
        while readers or waiting:
            for rank in range(self._readers):
                if rank not in readers and waiting:
                    readers[rank] = waiting.popleft()
                    if rank == job.rank:
                        stream = _ReadAhead(self._parts[readers[rank]].stream(size), thread, lot)
                        yield from self._meanwhile([])
            idle = [rank for rank in range(self._readers) if rank not in readers]
            recipients = {r: [r, *idle[i :: len(readers)]] for i, r in enumerate(sorted(readers))}

            outgoing = stream.deal(recipients.get(job.rank, ()))
            part = next((readers[r] for r, ranks in recipients.items() if job.rank in ranks), 0)
            packets = [packet for lot in job.exchange(outgoing).values() for packet in lot]
            tasks = [partial(self._parts[part].unpack, packet) for packet in packets]
            run = _Run(part, 0, (yield from self._meanwhile(tasks)))

            mine = [*run.report(job.rank), stream.has_ended, bool(stream.error)]
            *columns, has_ended, has_error = self._everyones([mine], 2)
            order = [rank for ranks in recipients.values() for rank in ranks]
            self._record(Reports(*(c[order] for c in columns)), [run] * (job.rank in order))
            if failed := [(part, rank) for rank, part in readers.items() if has_error[rank]]:
                self._fail(stream.error, min(failed)[1])
            readers = {rank: part for rank, part in readers.items() if not has_ended[rank]}
            job.parts.show_reading(len(parts) - len(waiting) - len(readers), len(parts))

    def _everyones(self, reports: list[list[int]], extra: int) -> np.ndarray:
        """Share reports that have so many extra fields. Returns a row for each field."""
        gate = self._job.parts.gate
        mine = np.array(reports, np.int64).reshape(-1, len(Reports._fields) + extra)
        with gate.call("allgather of what was read"):
            return gate.transport.allgather_rows(mine).T

    def _record(self, reports: Reports, runs: list[_Run[Content]]) -> None:
        """Account for everyone's runs, and give this worker's blocks their true places."""
        rows = self.rows[reports.part] + before_each(reports.part, reports.rows)
        lines = self._lines[reports.part] + before_each(reports.part, reports.lines)
        failures, is_mine = [], reports.rank == self._job.rank
        for run, row, line in zip(
            runs, rows[is_mine].tolist(), lines[is_mine].tolist(), strict=True
        ):
            for content, extent in run.blocks:
                if extent.fault:
                    failures.append(described(self._parts, example(run.part, line, extent.fault)))
                elif extent.error:
                    failures.append(extent.error)
                elif extent.rows:
                    self._ready.append(Block(run.part, row, cast(Content, content)))
                self._remarks.add(run.part, line, extent)
                row, line = row + extent.rows, line + extent.lines
        if len(failed := reports.rank[reports.state != SOUND]):
            self._fail("".join(failures[:1]), int(failed[0]))
        np.add.at(self.rows, reports.part, reports.rows)
        np.add.at(self._lines, reports.part, reports.lines)
        np.maximum.at(self._ends, reports.part, reports.end)
        self.skipped += int(reports.skipped.sum())

    def _fail(self, message: str, rank: int) -> NoReturn:
        """Raise one worker's error on all, unless a change to a file may explain it."""
        require_unchanged(self._job, self._files, is_strict=True)
        raise UserError(self._job.broadcast(message, rank))


def _read(part: Part[Content], index: int, start: int, stop: int, reached: int) -> _Run[Content]:
    """Read a range of the part with this index in blocks. A row is known to start at `reached`."""
    run: _Run[Content] = _Run(index, stop, [])
    for first in range(start, stop, BLOCK_BYTES):
        until = min(stop, first + BLOCK_BYTES)
        if reached >= until:
            continue
        try:
            rows, extent = part.read(max(first, reached), until, reached >= first)
        except UserError as error:
            rows, extent = None, Extent(error=str(error))
        run.blocks.append((rows, extent))
        if extent.error or extent.fault:
            break
        reached = max(reached, extent.end)
    return run


class _ReadAhead:
    """A part's stream, which a thread reads a round ahead. So its end is known in time, too."""

    def __init__(self, stream: Iterator[Packet], thread: ThreadPoolExecutor, lot: int) -> None:
        self._ask, self._lot, self.error = partial(thread.submit, next, stream, None), lot, ""
        self._asked: deque[Future[Packet]] = deque(self._ask() for _ in range(lot))

    @property
    def has_ended(self) -> bool:
        """Whether no block is left to take."""
        try:
            return not self._asked or self._asked[0].result() is None
        except UserError as error:
            self.error = str(error)
            return True

    def deal(self, ranks: Sequence[int]) -> dict[int, list[Packet]]:
        """Give each rank its next lot of blocks, as far as they last."""
        self._asked.extend(self._ask() for _ in range(self._lot * len(ranks) - len(self._asked)))
        lots: dict[int, list[Packet]] = {}
        for rank in np.repeat(ranks, self._lot).tolist():
            if not self.has_ended:
                lots.setdefault(rank, []).append(self._asked.popleft().result())
                self._asked.append(self._ask())
        return lots
