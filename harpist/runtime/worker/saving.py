"""Turns what a plugin returns into metrics and files."""

import json
import math
import numbers
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, cast

import numpy as np

from harpist.collective import Table
from harpist.collective.combiners import Value
from harpist.errors import JobError, counted
from harpist.io.data.frame import Frame
from harpist.io.data.rows import Rows, Sparse
from harpist.io.results import csv_tables, matrices, parquet_parts
from harpist.io.results.checksums import Checksum, SummingWriter
from harpist.io.results.entries import FileEntry
from harpist.io.results.output import DERIVED, Output
from harpist.runtime.job.job import Job
from harpist.runtime.job.sameness import by_key, is_sharded, row_keys
from harpist.runtime.worker import returned
from harpist.runtime.worker.writing import JointFile

_NAME = re.compile(r"[^\W_][\w .@+-]{0,99}")
_PREVIEW_ROWS = 100


class Saver:
    """All workers save together, but only the master's attributes are whole afterwards."""

    def __init__(self, job: Job, output: Output, output_format: str, is_shared: bool) -> None:
        self._is_shared, self._escapes = is_shared, output_format == "csv"
        self._job, self._output, self._format = job, output, output_format
        self.metrics: dict[str, float] = {}
        self.files: dict[str, FileEntry] = {}
        self.checksums: dict[str, Checksum] = {}  # By path within the result.
        self.previews: dict[str, object] = {}  # The start of each value.

    def save(self, outputs: object) -> None:
        """Write each value into the output's draft."""
        for key, value in returned.agreed_values(self._job, outputs).items():
            if isinstance(value, numbers.Real):
                self.metrics[str(key)] = value if isinstance(value, int) else float(value)
                continue
            if not isinstance(key, str) or not _NAME.fullmatch(key):
                raise JobError(f"the result {key!r} cannot name a file: use letters, digits and _")
            name = key.removesuffix(".csv") if isinstance(value, Frame | Table) else key
            if isinstance(value, Sparse | Iterator):
                self._save_sparse(name, iter([value]) if isinstance(value, Sparse) else value)
            elif isinstance(value, Rows):
                self._save_dense(name, value)
            elif is_sharded(value):
                self._save_frame(name, value)
            elif self._job.rank == 0:
                self._save_shared(name, value)
        if self._format == "parquet":
            for checksums in self._job.gather(self.checksums) or ():
                self.checksums = self.checksums | checksums

    def _save_shared(self, name: str, value: Value) -> None:
        """Write a value that the master has whole."""
        self.previews[name] = value
        if isinstance(value, Frame):
            head, escapes = csv_tables.header(value.columns, self._escapes), 0
            with self._create(self._table_entry(name, value, len(value)), ".csv") as stream:
                for lines in chain([head], self._lines_of(value)):
                    stream.write(lines.text)
                    escapes += lines.escapes
            self._note_escapes(name, escapes)
        elif isinstance(value, np.ndarray):
            with self._create(_array_entry(name, value.shape, value.dtype), ".npy") as stream:
                stream.write(matrices.npy_header(value.shape, value.dtype))
                stream.write(matrices.bytes_of(value).data)
        elif hasattr(value, "tocsr"):
            from scipy.sparse import csr_array, save_npz

            entry = FileEntry(name=name, kind="sparse", shape=value.shape)
            with self._create(entry, ".npz") as stream:
                save_npz(stream, csr_array(value), compressed=False)
        elif isinstance(value, list) and all(map(_is_line, value)):
            with self._create(FileEntry(name=name, kind="lines"), ".txt") as stream:
                stream.write("".join(f"{line}\n" for line in value).encode())
        else:
            try:
                with self._create(FileEntry(name=name, kind="json"), ".value.json") as stream:
                    stream.write(json.dumps(value, indent=1, default=lambda a: a.tolist()).encode())
            except (TypeError, AttributeError) as error:
                raise JobError(
                    f"the result {name!r} cannot be written: return numbers, arrays, tables, "
                    "frames, text, or lists and dicts of those"
                ) from error

    def _save_frame(self, name: str, value: Frame | Table) -> None:
        """Write a table of everyone's rows, which each worker formats for itself."""
        job = self._job
        frame = returned.table_as_frame(job, name, value) if isinstance(value, Table) else value
        frame, rows = returned.agreed_frame(job, name, frame)
        if self._format == "parquet":
            self._write_parts(FileEntry(name=name, kind="table", rows=rows), [frame])
            return
        head, frame = csv_tables.header(frame.columns, self._escapes), by_key(frame)
        text, ends, row, escapes = bytearray(), np.zeros(len(frame) + 1, np.int64), 1, 0
        for lines in self._lines_of(frame):
            ends[row : row + len(lines.lengths)] = len(text) + lines.lengths.cumsum()
            text += lines.text
            row, escapes = row + len(lines.lengths), escapes + lines.escapes
        data, keys = np.frombuffer(text, np.uint8), row_keys(frame)
        with self._together(self._table_entry(name, frame, rows), ".csv") as file:
            file.write(head.text)
            file.write_rows(keys, np.diff(ends), lambda start, stop: data[ends[start] : ends[stop]])
        self.previews[name] = returned.first_rows(job, frame, _PREVIEW_ROWS)
        self._note_escapes(name, head.escapes + job.allreduce(escapes))

    def _save_dense(self, name: str, rows: Rows) -> None:
        """Write an array of everyone's rows."""
        rows, count, _ = returned.agreed_rows(self._job, name, rows)
        shape, dtype = (count, *rows.values.shape[1:]), rows.values.dtype
        if self._format == "parquet":
            entry = FileEntry(name=name, kind="array", shape=shape)
            self._write_parts(entry, [parquet_parts.matrix_as_frame(rows)])
            return
        with self._together(_array_entry(name, shape, dtype), ".npy") as file:
            file.write(matrices.npy_header(shape, dtype))
            _write_array(file, (rows := by_key(rows)).row_ids, rows.values)

    def _save_sparse(self, name: str, given: Iterator[object]) -> None:
        """Write a sparse matrix from rounds of everyone's rows, holding one round at a time."""
        rounds = returned.agreed_rounds(self._job, name, given)
        first, first_count = next(rounds)
        width, step = first.values.shape[1], -1 if first.is_transposed else 1
        entry = FileEntry(name=name, kind="sparse", transposed=first.is_transposed)

        def counting() -> Iterator[Sparse]:
            total = 0
            for rows, count in chain([(first, first_count)], rounds):
                total += count
                entry["shape"] = [total, width][::step]
                yield rows

        if self._format == "parquet":
            self._write_parts(entry, map(parquet_parts.matrix_as_frame, counting()))
        else:
            self._write_npz(entry, map(by_key, counting()), width, first.values.dtype)

    def _write_npz(
        self, entry: FileEntry, rounds: Iterable[Sparse], width: int, dtype: np.dtype
    ) -> None:
        """Write a sparse matrix. Each worker keeps its entries on disk until the last round."""
        job, index = self._job, np.dtype(np.int32 if width < 2**31 else np.int64)
        with TemporaryFile() as indices, TemporaryFile() as data:
            layouts = []
            for rows in rounds:
                matrix = rows.values
                indices.write(matrices.bytes_of(matrix.indices[: matrix.nnz].astype(index)).data)
                data.write(matrices.bytes_of(matrix.data[: matrix.nnz]).data)
                layouts.append((rows.row_ids, np.diff(matrix.indptr).astype(np.int64)))
            keys, counts = map(np.concatenate, zip(*layouts, strict=True))
            height, total = job.allreduce((len(keys), int(counts.sum())))
            in_order, ends = job.sort_rows(keys, counts)
            ends = ends.cumsum() + job.scan(int(ends.sum()))
            with self._together(entry, ".npz") as file:
                head = matrices.npy_header((height + 1,), ends.dtype) + bytes(ends.itemsize)
                arrays = {"indptr": (head, partial(_write_array, file, in_order, ends))}
                for name, spool, kind in ("indices", indices, index), ("data", data, dtype):
                    write = partial(_write_spool, file, keys, counts * kind.itemsize, spool)
                    arrays[name] = matrices.npy_header((total,), kind), write
                stream = cast(IO[bytes], file)
                matrices.write_npz(stream, arrays, (height, width), entry["transposed"])

    def _lines_of(self, frame: Frame) -> Iterator[csv_tables.Lines]:
        """Format a table's rows."""
        return csv_tables.batches_of_lines(frame, self._escapes, self._job.threads)

    def _table_entry(self, name: str, frame: Frame, rows: int) -> FileEntry:
        """Describe a CSV file for the manifest."""
        types = returned.column_types(frame)
        return FileEntry(name=name, kind="table", columns=types, rows=rows, escaped=self._escapes)

    def _note_escapes(self, name: str, escapes: int) -> None:
        """Tell the user how many cells were guarded from spreadsheets, if any."""
        if escapes:
            self._job.note(
                f"Put a ' before {counted(escapes, 'cell')} of {name}.csv, so that no spreadsheet "
                "runs them. harpist.load undoes that, and --output-format raw-csv avoids it."
            )

    def _write_parts(self, entry: FileEntry, frames: Iterable[Frame]) -> None:
        """Have each worker write its own Parquet file."""
        entry["parts"] = [f"part-{rank:05}.parquet" for rank in range(self._job.size)]
        with self._create(entry, "", f"/{entry['parts'][self._job.rank]}") as stream:
            parquet_parts.write_parquet(stream, frames)

    @contextmanager
    def _create(self, entry: FileEntry, suffix: str, part: str = "") -> Iterator[IO[bytes]]:
        """List a value's file in the manifest, and write it or one part of it."""
        file = self._listed(entry, suffix)
        with self._output.create(file + part) as stream:
            summing = SummingWriter(stream)
            yield cast(IO[bytes], summing)
        self.checksums[file + part] = summing.checksum

    @contextmanager
    def _together(self, entry: FileEntry, suffix: str) -> Iterator[JointFile]:
        """List a value's file in the manifest, and have all workers write it."""
        name = self._listed(entry, suffix)
        with JointFile(self._job, self._output, name, self._is_shared) as file:
            yield file
        self.checksums[name] = file.checksum

    def _listed(self, entry: FileEntry, suffix: str) -> str:
        """List a value's file in the manifest, and return its name."""
        name, file = entry["name"], entry["name"] + suffix
        is_taken = any(other["name"] == name for other in self.files.values())
        if is_taken or file in self.files or file in DERIVED:
            raise JobError(f"the result {name!r} would take the place of another; rename it")
        self.files[file] = entry
        return file


def _write_array(file: JointFile, keys: np.ndarray, values: np.ndarray) -> Checksum:
    """Append everyone's rows of an array."""
    lengths = np.broadcast_to(math.prod(values.shape[1:]) * values.itemsize, len(values))
    return file.write_rows(keys, lengths, lambda start, stop: matrices.bytes_of(values[start:stop]))


def _write_spool(
    file: JointFile, keys: np.ndarray, lengths: np.ndarray, spool: IO[bytes]
) -> Checksum:
    """Append everyone's rows, whose bytes each worker has in a file of its own."""
    ends = np.append(0, lengths.cumsum())

    def read(start: int, stop: int) -> np.ndarray:
        spool.seek(ends[start])
        return np.frombuffer(spool.read(ends[stop] - ends[start]), np.uint8)

    return file.write_rows(keys, lengths, read)


def _is_line(value: object) -> bool:
    """Whether a value is text that holds no line end."""
    return isinstance(value, str) and "\n" not in value and "\r" not in value


def _array_entry(name: str, shape: tuple[int, ...], dtype: np.dtype) -> FileEntry:
    """Describe a .npy file for the manifest, if the array can be written as one."""
    if dtype.hasobject:
        raise JobError(f"the result {name!r} holds Python objects, which cannot be written")
    return FileEntry(name=name, kind="array", shape=shape)
