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
from harpist.io.formats.parts import Content, Extent, Part
from harpist.runtime import faults
from harpist.runtime.inputs.changes import require_unchanged, watch
from harpist.runtime.inputs.plan import Outcome, Read, Reports, cut_rounds, streamed_rounds
from harpist.runtime.job.job import Job
from harpist.tasks import Task

BLOCK_BYTES = 4_000_000  # Python takes over a millisecond for a block, whatever its size.
ROUND_BLOCKS = 4  # A worker's share of a round. More evens out delays; fewer holds less memory.
_THREAD_BLOCKS = 2  # A share has at least so many for each thread.
_MOST_NOTES = 3  # On footers.

_Remark = tuple[int, int, Extent]  # A block to tell the user of, after its part and its first line.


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
        self._skipped, self._remarks = 0, list[_Remark]()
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
        remarks = sorted(chain(*job.gather(self._remarks) or ()), key=lambda remark: remark[:2])
        for note in self._notes(remarks):
            job.note(note)

    def _notes(self, remarks: list[_Remark]) -> Iterator[str]:
        """Describe the footers, the bad cells and the lines that held no row."""
        parts = self._parts
        footers = {(part, extent.note) for part, _, extent in remarks if extent.note}
        footers |= {(number, part.note) for number, part in enumerate(parts) if part.note}
        for part, note in sorted(footers)[:_MOST_NOTES]:
            yield f"{note}, in {parts[part].file.path}."
        if len(footers) > _MOST_NOTES:
            yield f"Likewise in {counted(len(footers) - _MOST_NOTES, 'more file')}."
        if bad := [(parts[n].located(e.bad.first, line), e.bad) for n, line, e in remarks if e.bad]:
            cells, rows = sum(each.cells for _, each in bad), sum(each.rows for _, each in bad)
            dropped = f", which drops {counted(rows, 'row')}" * bool(rows)
            first = f"The first is in {bad[0][0]}."
            yield f"Took {counted(cells, 'bad cell')} as missing{dropped}. {first}"
        if self._skipped:
            comments = [parts[n].located(e.comment, line) for n, line, e in remarks if e.comment]
            first = f" The first comment is in {comments[0]}." if comments else ""
            yield f"Skipped {counted(self._skipped, 'blank or comment line')}.{first}"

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
                extent, line = outcomes[read][1], int(lines[first])
                message = read.source.located(extent.fault, line) if extent.fault else extent.error
            require_unchanged(job, self._files, is_strict=True)  # A change may explain it.
            raise UserError(job.broadcast(message, int(reports.rank[first])))
        np.add.at(self.rows, reports.part, reports.rows)
        np.add.at(self._lines, reports.part, reports.lines)
        np.maximum.at(self._ends, reports.part, reports.end)
        self._skipped += int(reports.skipped.sum())
        for place, read in mine.items():
            content, extent = outcomes.pop(read)
            if extent.bad or extent.comment or extent.note:
                self._remarks.append((read.part, int(lines[place]), extent))
            if extent.rows:
                yield Block(read.part, int(rows[place]), cast(Content, content))
