"""An input of documents, before anything has been decided about its words."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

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
from harpist.tasks import mapped

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from harpist.io.formats.documents.base import DocumentFile

_BATCH_BYTES = 1 << 20  # Small blocks are counted together.
_OPENING_BYTES = 240


class Openings(NamedTuple):
    """How each document that a worker read begins. They stay there, wherever the counts go."""

    documents: Frame
    texts: list[bytes]

    def of(self, row_ids: np.ndarray) -> Frame:
        """This worker's part of a table of these documents' ids and excerpts."""
        mine = np.flatnonzero(np.isin(np.asarray(self.documents.order), row_ids))
        cut = [self.texts[n] for n in mine]
        # The cut may have split the last word, or a letter of it.
        words = [text.decode(errors="ignore").split() for text in cut]
        excerpts = [
            " ".join(its if len(text) < _OPENING_BYTES else [*(its[:-1] or its), "..."])
            for text, its in zip(cut, words, strict=True)
        ]
        chosen = self.documents[mine]
        return Frame({"id": chosen["id"], "excerpt": np.array(excerpts, object)}, chosen.order)


class Documents:
    """An input of raw texts or ready counts, or an earlier job's result, that is not yet read.

    Only the heads of its files have been looked at. A table in which no text column was found is
    refused when it is first used, because `use_columns_of` may still name that column.

    Attributes:
        result: The earlier result if the input is one, or else None.
    """

    def __init__(self, job: Job, files: list[File], options: DocumentOptions) -> None:
        self._job, self._files, self._options = job, files, options
        self.result = _earlier_result(files)
        self.openings: Openings | None = None  # For the framework, once raw texts are counted.
        self._outcome = [] if self.result is not None else self._detect()
        if isinstance(self._outcome, UserError) and (
            options.text_column or isinstance(self._detect(text_column="1"), UserError)
        ):
            raise self._outcome  # Naming a text column would not help.

    @classmethod
    def read(cls, job: Job, files: list[File], options: DocumentOptions) -> Documents:
        """Look at the heads of an input's files. All workers must call this together.

        Harpist calls it for a parameter annotated `Documents`.

        Args:
            job: This worker's job.
            files: The input's files.
            options: What the user said about their format and columns.

        Returns:
            The input, ready for `count`.
        """
        return cls(job, files, options)

    @property
    def has_counts(self) -> bool:
        """Whether the files hold ready counts of words, and not texts."""
        return any(file.has_counts for file in self._detected[:1])

    @property
    def first_word(self) -> int:
        """The first word's id in ready counts: 1 in UCI, Matrix Market and .npz, or else 0."""
        return max((file.first_word for file in self._detected), default=0)

    def use_columns_of(self, model: Result) -> None:
        """Take the texts and ids from the columns that a model was trained with.

        The model's `--text-column` and `--id-column` are each used if the user gave no such flag
        now, and this input is a table with a column of that name. A note says so, or says that the
        documents are numbered for lack of ids. All workers must call this, before `count`.

        Args:
            model: The result of a job that read documents.
        """
        for option in ("text_column", "id_column"):
            name = model.options.get(option)
            if not name or getattr(self._options, option) is not None:
                continue
            flag = f"--{option.replace('_', '-')} {name}"
            if self._try_column(option, name):
                self._job.note(f"Using the model's {flag}.")
            elif option == "id_column" and any("id" not in file.columns for file in self._detected):
                self._job.note(
                    f"The model was trained with {flag}, but this input has no column of that "
                    "name, so the ids are row numbers."
                )

    def count(
        self,
        counter: Callable[[list[bytes]], csr_array] | None,
        words: int | None = None,
        threads: int = 1,
    ) -> tuple[csr_array, Frame]:
        """Read this worker's share of the documents. All workers must call this together.

        Args:
            counter: Turns a list of texts, as bytes, into a SciPy CSR array with a row for each.
                Pass None if the input `has_counts`.
            words: The size of the vocabulary of ready counts, if it is known. An id outside it is
                an error.
            threads: How many threads may call `counter` at once.

        Returns:
            A CSR array of counts, only as wide as this worker needs, and a frame of the documents'
            ids and kept columns, whose `order` holds their row ids.
        """
        from harpist.runtime.inputs.scan import Scan

        if not (found := self._detected):
            raise UserError(
                f"{os.path.dirname(self._files[0].path)} is a result, and not documents"
            )
        self._job.note(f"Reading {counted(len(self._files), 'file')}: {found[0].description}.")
        scan = Scan(self._job, [part for file in found for part in file.parts(words)])
        places, openings = [], list[bytes]()

        def batches() -> Iterator[Any]:
            texts, size = list[bytes](), 0
            for part, first, block in scan:
                rows = np.arange(first, first + len(block)) if block.rows is None else block.rows
                places.append((part, rows, block.columns))
                if counter is None:
                    yield block.content
                    continue
                texts += block.content
                openings.extend([text[:_OPENING_BYTES] for text in block.content])
                if (size := size + sum(map(len, block.content))) >= _BATCH_BYTES:
                    yield texts
                    texts, size = [], 0
            yield from filter(None, [texts])

        matrices = mapped(counter, batches(), threads) if counter else list(batches())
        if not scan.rows.any():
            raise no_rows(self._files)
        stated = [file.documents for file in found if file.documents is not None]
        starts = np.cumsum([0, *(stated or scan.rows)])
        row_ids = np.concatenate([starts[:0], *(starts[part] + rows for part, rows, _ in places)])
        nothing = csr(np.empty(0, np.int32), np.empty(0), np.zeros(1), 0)
        counts = Sparse.concatenate([*map(Sparse, matrices or [nothing])]).values
        if stated:
            return self._gather_lines(counts, row_ids, int(starts[-1]))
        columns: dict[str, np.ndarray] = {"id": row_ids}
        for name in found[0].columns:
            columns[name] = np.array([cell for *_, kept in places for cell in kept[name]], object)
        documents = Frame(columns, order=row_ids)
        self.openings = counter and Openings(documents, openings)
        return counts, documents

    @property
    def _detected(self) -> list[DocumentFile]:
        """What the files hold. This raises the error for a text column that was never found."""
        if isinstance(self._outcome, UserError):
            raise self._outcome
        return self._outcome

    def _detect(self, **changes: Any) -> list[DocumentFile] | UserError:
        """Look at the files with some options changed, and return what they hold or the error."""
        from harpist.io.formats.documents import choice, plain  # A launcher imports no kernel.

        files, options = self._files, replace(self._options, **changes)
        try:
            if choice.are_documents(files, options):
                found = [plain.whole_files(files, options.encoding)]
            else:
                found = probe_files(self._job, files, options, choice.probe)
        except UserError as error:
            return error
        if not {*(options.keep_columns or ())} <= {*found[0].columns}:
            return UserError(f"--keep-columns does not apply to {found[0].description}")
        return found

    def _try_column(self, option: str, name: Any) -> bool:
        """Set this option if the input has the named column, and tell whether it has."""
        # Naming a text column makes any file a CSV file, and a number may now mean another column.
        known = self._outcome
        if name.isdigit() or (isinstance(known, list) and not any(f.has_columns for f in known)):
            return False
        if isinstance(found := self._detect(**{option: name}), UserError):
            return False
        self._options, self._outcome = replace(self._options, **{option: name}), found
        return True

    def _gather_lines(
        self, lines: csr_array, row_ids: np.ndarray, documents: int
    ) -> tuple[csr_array, Frame]:
        """Bring each document's lines to one worker. UCI has a line for each of its words."""
        from scipy.sparse import coo_array

        job, files = self._job, self._detected
        edges = np.arange(job.size + 1) * documents // job.size
        rows, ids, counts = job.regroup_rows(
            np.repeat(row_ids, np.diff(lines.indptr)),
            lines.indices,
            lines.data.astype(np.int64),
            owner=lambda rows: np.searchsorted(edges, rows, side="right") - 1,
        )
        mine = np.arange(*edges[job.rank : job.rank + 2])
        shape = len(mine), max(file.words or 0 for file in files)
        matrix = coo_array((counts, (rows - edges[job.rank], ids)), shape).tocsr()
        return matrix, Frame({"id": mine + 1}, order=mine)


def _earlier_result(files: list[File]) -> Result | None:
    """Open the result that these files belong to, if they belong to one."""
    for file in files:
        if file.name == MANIFEST:
            folder = os.path.dirname(file.path)
            if not all(other.path.startswith(folder + os.sep) for other in files):
                raise UserError(f"{folder} is a result, which cannot be read with other files")
            return load(folder)
    return None
