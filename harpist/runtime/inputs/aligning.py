"""Deals tables that have equally many rows alike, so that features and labels line up."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from harpist.io.data.rows import Rows
from harpist.runtime import machine
from harpist.runtime.inputs.chunks import Chunks
from harpist.runtime.inputs.table_chunks import TableChunks, joined
from harpist.runtime.job.job import Job
from harpist.runtime.job.sameness import by_key
from harpist.spill import SpillStore, Stored, read_ahead

Input: TypeAlias = Rows | TableChunks

_CHUNK_CELLS = 1 << 18  # Of the widest table that is streamed.
_SPARSE_WIDTH = 256  # A wider table may be sparse, so its width says little of its size.
_HELD_BYTES = 1 << 26  # Of each streamed table, on each worker. The rest goes to disk.


def aligned(job: Job, tables: Mapping[str, Input]) -> dict[str, Rows | Chunks[Rows]]:
    """Return, by name, the tables that had to be dealt again."""
    groups: dict[int, dict[str, Input]] = {}
    for name, table in tables.items():
        count = job.allreduce(len(table)) if isinstance(table, Rows) else table.count()
        groups.setdefault(count, {})[name] = table
    dealt: dict[str, Rows | Chunks[Rows]] = {}
    for count, group in groups.items():
        widths = [len(t.columns) for t in group.values() if not isinstance(t, Rows)]
        if len(group) == 1 or not (widths or job.size > 1):
            continue
        run = -(-count // job.size)  # Worker after worker gets a run of so many rows.
        if widths:
            run = min(run, _CHUNK_CELLS // min(max(widths), _SPARSE_WIDTH))
        for name, table in group.items():
            if isinstance(table, Rows):
                owners = table.row_ids // run % job.size
                dealt[name] = by_key(job.regroup_rows(owners, table)[1])
            else:
                dealt[name] = _DealtChunks(job, table, count, run)
    machine.return_freed_memory()
    return dealt


class _DealtChunks(Chunks[Rows]):
    """A streamed table whose rows each worker has stored, so that a pass needs no other."""

    def __init__(self, job: Job, table: TableChunks, count: int, run: int) -> None:
        self._no_rows, store = table.no_rows(), SpillStore(_HELD_BYTES)
        staging = store.staging()
        read = [(int(chunk.row_ids[0]), len(chunk), staging.keep(chunk)) for chunk in table]
        firsts, lengths = np.array([entry[:2] for entry in read], np.int64).reshape(-1, 2).T
        self._chunks: list[Stored[Rows]] = []
        for start in range(0, count, stop_after := run * job.size):
            stop = start + stop_after
            touched = np.flatnonzero((firsts < stop) & (firsts + lengths > start))
            rows = self._no_rows.concatenate([self._no_rows, *(read[n][2].get() for n in touched)])
            rows = rows[(rows.row_ids >= start) & (rows.row_ids < stop)]
            if len(mine := job.regroup_rows(rows.row_ids // run, rows)[1]):
                self._chunks.append(store.keep(by_key(mine)))

    @property
    def columns(self) -> Sequence[str]:
        return self._no_rows.columns

    def __iter__(self) -> Iterator[Rows]:
        # Copies, as a plugin may change a chunk.
        return (chunk[np.arange(len(chunk))] for chunk in read_ahead(self._chunks))

    def unnumbered(self) -> Iterator[Rows]:
        for chunk in self:
            chunk.place = int(chunk.row_ids[0])
            yield chunk

    def whole(self) -> Rows:
        return joined(list(self)) if self._chunks else self._no_rows
