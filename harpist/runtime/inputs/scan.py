"""The workers read the parts of an input together, in rounds.

In a round each worker reads a few blocks, and then all exchange what they found. That checks
every guess about where a row starts, and gives each block its true row and line numbers,
before any of it is used. A worker's threads read a round while the one before it is used.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Generic, NamedTuple, cast

import numpy as np

from harpist.errors import UserError, counted
from harpist.io.formats.parts import Content, Part
from harpist.io.formats.remarks import Remarks, described, example
from harpist.runtime import faults
from harpist.runtime.inputs.changes import require_unchanged, watch
from harpist.runtime.inputs.plan import Outcome, Read, Reports, cut_rounds, streamed_rounds
from harpist.runtime.job.job import Job
from harpist.tasks import Task

BLOCK_BYTES = 4_000_000  # Python takes over a millisecond for a block, whatever its size.
ROUND_BLOCKS = 4  # A worker's share of a round. More evens out delays; fewer holds less memory.
_THREAD_BLOCKS = 2  # A share has at least so many for each thread.


class Block(NamedTuple, Generic[Content]):
    """Consecutive rows that this worker read, and their place in the input."""

    part: int
    first: int  # Its first row's number within the part.
    rows: Content


class Scan(Generic[Content]):
    """One pass over an input. Iterating yields this worker's blocks; all must do it together."""

    def __init__(self, job: Job, parts: Sequence[Part[Content]]) -> None:
        self._job, self._parts, self._files = job, parts, [part.file for part in parts]
        self.rows = np.zeros(len(parts), np.int64)  # In each part, so far.
        self._skipped, self._remarks = 0, Remarks()
        self._lines = np.array([part.first_line for part in parts], np.int64)
        # Where each part's next row starts.
        self._ends = np.array([part.span[0] if part.span else 0 for part in parts], np.int64)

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
        if self._skipped:
            firsts = (described(self._parts, each) for each in self._remarks.first_comment)
            comment = "".join(f" The first comment is in {first}." for first in firsts)
            self._job.note(f"Skipped {counted(self._skipped, 'blank or comment line')}.{comment}")

    def _blocks(self) -> Iterator[Block[Content]]:
        """Read the parts that can be cut, then stream the others, then check the files."""
        job, parts = self._job, self._parts
        watch(job, self._files)
        readers = max(1, job.size - faults.is_set(faults.IDLE))
        lot = job.allreduce(max(ROUND_BLOCKS, _THREAD_BLOCKS * job.threads), "max")
        rounds = chain(
            cut_rounds(job, parts, readers, BLOCK_BYTES, lot),
            streamed_rounds(job, parts, readers, BLOCK_BYTES, _THREAD_BLOCKS * job.threads),
            [[]],
        )
        for begun, coming in pairwise(map(self._begun, rounds)):
            for task in (*begun.values(), *coming.values()):  # Rather than wait, it reads on.
                if not all(each.is_done for each in begun.values()):
                    task.run()
            yield from self._settled({read: task.result() for read, task in begun.items()})
        require_unchanged(job, self._files, is_strict=True)
        for part, rows in zip(parts, self.rows, strict=True):
            if part.stated_rows not in (None, rows):
                raise UserError(
                    f"{part.file.path} states {part.stated_rows:,} entries but has {rows:,}"
                )
        for theirs in (job.gather(self._remarks) or ())[1:]:
            self._remarks.merge(theirs)
        for note in self._remarks.notes(parts) if job.rank == 0 else ():
            job.note(note)

    def _begun(self, reads: list[Read]) -> dict[Read, Task[Outcome]]:
        """Offer a round's reads to the other threads."""
        others = self._job.threads - 1
        return {read: Task(others, read.outcome, int(self._ends[read.part])) for read in reads}

    def _settled(self, outcomes: dict[Read, Outcome]) -> Iterator[Block[Content]]:
        """Read a round again wherever a guess was wrong, and yield its blocks."""
        job, gate = self._job, self._job.parts.gate
        while True:
            with gate.call("allgather of what was read"):
                reports = Reports.of_all(gate.transport, outcomes)
            places = np.flatnonzero(reports.rank == job.rank)
            mine = dict(zip(places.tolist(), outcomes, strict=True))
            if not (wrong := reports.wrong_guesses(self._ends)):
                break
            outcomes |= {mine[n]: mine[n].outcome(wrong[n]) for n in wrong.keys() & mine}
        rows = self.rows[reports.part] + reports.before(reports.rows)
        lines = self._lines[reports.part] + reports.before(reports.lines)
        if len(failed := np.flatnonzero(reports.has_fault | reports.has_error)):
            message, first = "", int(failed[0])
            if read := mine.get(first):
                message, fault = outcomes[read][1].error, outcomes[read][1].fault
                if fault:
                    message = described(self._parts, example(read.part, int(lines[first]), fault))
            require_unchanged(job, self._files, is_strict=True)  # A change may explain it.
            raise UserError(job.broadcast(message, int(reports.rank[first])))
        np.add.at(self.rows, reports.part, reports.rows)
        np.add.at(self._lines, reports.part, reports.lines)
        np.maximum.at(self._ends, reports.part, reports.end)
        self._skipped += int(reports.skipped.sum())
        for place, read in mine.items():
            content, extent = outcomes.pop(read)
            self._remarks.add(read.part, int(lines[place]), extent)
            if extent.rows:
                yield Block(read.part, int(rows[place]), cast(Content, content))
