"""An input of documents, before anything has been decided about its words."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from harpist.errors import UserError, counted
from harpist.io.data.frame import Frame
from harpist.io.data.rows import Sparse, csr
from harpist.io.options import DocumentOptions
from harpist.io.results.output import MANIFEST
from harpist.io.storage.file import File
from harpist.runtime.inputs.probing import no_rows, probe_files
from harpist.runtime.job.job import Job
from harpist.runtime.result import Result, load

Counter = Callable[[list[bytes]], Any]  # From texts to a CSR array with a row each.

_BATCH_BYTES = 1 << 20  # Small blocks are counted together.


class Documents:
    """Raw texts, ready counts, or the folder of an earlier job. Nothing is read until `count`."""

    def __init__(self, job: Job, files: list[File], options: DocumentOptions) -> None:
        from harpist.io.formats.documents import choice as formats  # A launcher imports no kernel.

        self._job, self._files = job, files
        self.result = _earlier_result(files)  # If the input is one.
        self.has_counts, self._columns = False, ["id"]
        self.first_word = 0  # The id of the first word in ready counts.
        self._found = []
        if self.result is not None:
            return
        if formats.are_documents(files, options):
            description = "plain text, a document a file"
        else:
            self._found = probe_files(
                job, files, lambda file, first: formats.probe(file, options, first)
            )
            first = self._found[0]
            description, self._columns = first.description, list(first.columns)
            self.has_counts = first.has_counts
            self.first_word = int(first.format == "uci")
        if not set(options.keep_columns or ()) <= set(self._columns):
            raise UserError(f"--keep-columns does not apply to {description}")
        job.note(f"Reading {counted(len(files), 'file')}: {description}.")

    @classmethod
    def read(cls, job: Job, files: list[File], options: DocumentOptions) -> Documents:
        return cls(job, files, options)

    def count(self, counter: Counter | None, words: int | None = None) -> tuple[Any, Frame]:
        """This worker's counts, and their ids and kept columns, ordered by their row ids.

        `counter` turns texts into counts. Ready counts need none, and must be of `words` words
        at most. The matrix is only as wide as this worker needs.
        """
        from harpist.io.formats.documents.plain import whole_files
        from harpist.runtime.inputs.scan import Scan

        found = self._found
        parts = (
            [part for file in found for part in file.parts(words)]
            if found
            else whole_files(self._files)
        )
        scan, places, matrices, texts, size = Scan(self._job, parts), [], [], [], 0
        for part, first, block in scan:
            rows = np.arange(first, first + len(block)) if block.rows is None else block.rows
            places.append((part, rows, block.columns))
            if counter is None:
                matrices.append(block.content)
                continue
            texts += block.content
            size += sum(map(len, block.content))
            if size >= _BATCH_BYTES:
                matrices.append(counter(texts))
                texts, size = [], 0
        if counter and texts:
            matrices.append(counter(texts))
        if not scan.rows.any():
            raise no_rows(self._files)

        stated = [file.documents for file in found if file.documents is not None]
        starts = np.cumsum([0, *(stated or scan.rows)])
        row_ids = np.concatenate([starts[:0], *(starts[part] + rows for part, rows, _ in places)])
        nothing = csr(np.empty(0, np.int32), np.empty(0), np.zeros(1), 0)
        counts = Sparse.concatenate([*map(Sparse, matrices or [nothing])]).values
        if stated:
            return self._gather_lines(counts, row_ids, int(starts[-1]))
        columns: dict[str, Any] = {"id": row_ids}
        for name in self._columns:
            columns[name] = np.array([cell for *_, kept in places for cell in kept[name]], object)
        return counts, Frame(columns, order=row_ids)

    def _gather_lines(self, lines: Any, row_ids: np.ndarray, documents: int) -> tuple[Any, Frame]:
        """UCI has a line for each word of a document, so bring each document's lines together."""
        from scipy.sparse import coo_array

        job, files = self._job, list[Any](self._found)
        edges = np.arange(job.size + 1) * documents // job.size
        triples = np.stack([np.repeat(row_ids, np.diff(lines.indptr)), lines.indices, lines.data])
        owners = np.searchsorted(edges, triples[0], side="right") - 1
        arrived = job.exchange({rank: triples[:, owners == rank] for rank in range(job.size)})
        rows, ids, counts = np.concatenate(list(arrived.values()), axis=1)
        mine = np.arange(*edges[job.rank : job.rank + 2])
        shape = len(mine), max(file.words for file in files)
        matrix = coo_array((counts, (rows - edges[job.rank], ids)), shape).tocsr()
        return matrix, Frame({"id": mine + 1}, order=mine)


def _earlier_result(files: list[File]) -> Result | None:
    for file in files:
        if file.name == MANIFEST:
            folder = os.path.dirname(file.path)
            if not all(other.path.startswith(folder + os.sep) for other in files):
                raise UserError(
                    f"{folder} is a result, which cannot be read along with other files"
                )
            return load(folder)
    return None
