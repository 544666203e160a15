"""Compressed sparse rows, stored as three arrays: Harp's three lines, and SciPy's .npz."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from zipfile import BadZipFile, ZipFile

import numpy as np

from harpist.errors import UserError, printable
from harpist.io.data.columns import NumberedColumns, Selection
from harpist.io.data.rows import Sparse, csr
from harpist.io.formats.parts import Part, Streamed
from harpist.io.formats.tables.base import MAX_SPARSE_COLUMNS, TOO_WIDE, TableFile
from harpist.io.formats.tables.npy import read_header
from harpist.io.options import TableOptions
from harpist.io.parsing.entries import repeated_entries
from harpist.io.parsing.numbers import Notation
from harpist.io.parsing.records import MAX_RECORD_BYTES, Records, Syntax
from harpist.io.sniffing.head import Head, open_as_text

_PIECE_BYTES = 1 << 20
_WIDE_ROWS_BYTES = 1 << 24  # Enough for two rows of the widest table of whole numbers.
_OFFSETS, _INDICES, _VALUES, _LABELS = range(4)


class _CsrFile(TableFile):
    """A file that holds row offsets, column numbers and values as three arrays."""

    is_sparse = True
    base: int  # The number of the first entry and of the first column.
    places: tuple[str, ...]  # What to call each array in a message.

    @abstractmethod
    def array(self, which: int) -> Iterator[np.ndarray]:
        """Read one of the three arrays, in pieces."""

    def parts(self, selection: Selection) -> list[Part[Sparse]]:
        return [Streamed(self.file, self.stream)]

    def fault(self, which: int, position: int | np.integer, problem: str) -> UserError:
        """Make the error for a problem at a position in one of the arrays."""
        place = f"{self.places[which]}, field {position + 1:,}"
        return UserError(f"{self.file.path}, {place}: {problem}")

    def stream(self, size: int) -> Iterator[Sparse]:
        """Read the arrays side by side, as blocks of about `size` bytes."""
        indices, values, labels = (_Cursor(self, each) for each in (_INDICES, _VALUES, _LABELS))
        offsets, row = np.empty(0), 0
        for piece in self.array(_OFFSETS):
            offsets = np.concatenate([offsets[-1:], piece])
            steps = np.diff(offsets, prepend=self.base + values.position)
            is_wrong = (steps < 0) | (steps != np.floor(steps)) | (steps > MAX_SPARSE_COLUMNS)
            is_wrong[:1] |= steps[:1] != 0
            if is_wrong.any():
                problem = f"row offsets must be whole numbers that rise from {self.base}"
                raise self.fault(_OFFSETS, row + is_wrong.argmax(), problem)
            cost = (offsets + np.arange(len(offsets))) // max(1, size // 12)
            cuts = np.unique([0, *(np.flatnonzero(np.diff(cost)) + 1), len(offsets) - 1])
            for first, last in pairwise(cuts):
                block = self._block(offsets[first : last + 1] - offsets[first], indices, values)
                block.labels = None if self.first_index is None else labels.take(len(block))
                yield block
            row += len(offsets) - 1
        indices.require_end()
        values.require_end()

    def _block(self, offsets: np.ndarray, indices: "_Cursor", values: "_Cursor") -> Sparse:
        """Read and check the entries of the rows that have these offsets."""
        first, offsets = indices.position, offsets.astype(np.int64)
        columns = indices.take(offsets[-1]) - self.base
        limit = len(self.names) or MAX_SPARSE_COLUMNS
        if (is_wrong := (columns < 0) | (columns >= limit) | (columns != np.floor(columns))).any():
            problem = (
                f"a column must be a whole number from {self.base} to {limit - 1 + self.base:,}"
            )
            raise self.fault(_INDICES, first + is_wrong.argmax(), problem)
        width = len(self.names) or int(columns.max(initial=-1)) + 1
        matrix = csr(values.take(offsets[-1]).copy(), columns, offsets, width)
        if len(repeats := repeated_entries(columns, offsets)):
            if not isinstance(self, NpzFile):
                raise self.fault(_INDICES, first + repeats.min(), "the row has this column twice")
            matrix.sum_duplicates()  # That is what they mean in SciPy.
        return Sparse(matrix)


class _Cursor:
    """A position in one of the three arrays, which is read as far as it is needed."""

    def __init__(self, table: _CsrFile, which: int) -> None:
        self._table, self._which, self._pieces = table, which, table.array(which)
        self._held, self.position = np.empty(0), 0

    def take(self, count: int) -> np.ndarray:
        """Read the next `count` numbers."""
        while len(self._held) < count:
            if (piece := next(self._pieces, None)) is None:
                problem = "it ends here, but the row offsets promise more entries"
                raise self._table.fault(self._which, self.position + len(self._held), problem)
            self._held = np.concatenate([self._held, piece])
        taken, self._held = self._held[:count], self._held[count:]
        self.position += count
        return taken

    def require_end(self) -> None:
        """Refuse an array that has numbers left over."""
        if len(self._held) or any(map(len, self._pieces)):
            problem = "there are more entries than the row offsets account for"
            raise self._table.fault(self._which, self.position, problem)


class HarpCsrFile(_CsrFile):
    """Harp's CSR: a line each of row offsets, column numbers (both from 1) and values."""

    format, description = "csr", "Harp's three-line CSR"
    base, places = 1, ("line 1", "line 2", "line 3")

    def __init__(self, head: Head, options: TableOptions, first: TableFile | None) -> None:
        self.file, self._options = head.require_text().file, options
        widths = {line.strip(b", ").count(b",") for line in head.data.split()}
        if head.is_whole and len(widths) == 1 and not options.format and not first:
            raise UserError(
                f"{head.file.path} could be three rows of a table or Harp's three-line CSR. "
                "Say which with --format csv or --format csr."
            )

    @staticmethod
    def recognises(head: Head) -> bool:
        """Say whether the first lines are row offsets and column numbers that fit together."""
        lines = _top_lines(head)
        if not (len(lines) == 3 or (len(lines) < 3 and not head.is_whole)):
            return False
        if not all(re.fullmatch(rb"(\s*\d{1,18}\s*(,|$))*", line) for line in lines[:2]):
            return False
        offsets = np.array(re.findall(rb"\d+", lines[0]), np.int64)
        if len(offsets) < 2 or offsets[0] != 1 or (np.diff(offsets) < 0).any():
            return False
        if len(lines) == 3:
            indices = [*map(int, re.findall(rb"\d+", lines[1]))]
            return len(indices) == offsets[-1] - 1 and all(indices)
        if (np.diff(offsets) == 1).all():  # They are a wide table's header.
            return False
        if len(lines := _top_lines(head := head.resized(_WIDE_ROWS_BYTES))) < 3:
            return not head.is_whole
        # Lines of different widths are no table either, and reading them as CSR says what is wrong.
        last, widths = lines[0].rpartition(b",")[2].strip(), [n.count(b",") + 1 for n in lines]
        return widths[0] != widths[1] or last == b"%d" % (widths[1] + 1)

    def array(self, which: int) -> Iterator[np.ndarray]:
        """Read the numbers of one line, in pieces."""
        position = 0
        for text in filter(str.strip, self._line(which)):
            records = Records.of(text.encode(), Syntax(",", quote=""))
            values, bad = Notation().read(records, np.arange(len(records.bounds)))
            if len(bad):
                problem = f"'{printable(records.texts(bad[:1])[0])}' is not a number"
                raise self.fault(which, position + bad[0], problem)
            position += len(values)
            yield values[:, 0]

    def _line(self, number: int) -> Iterator[str]:
        """Read a line in pieces of whole fields, as it may be far larger than memory."""
        line, held = 0, ""
        with open_as_text(self.file, self._options) as stream:
            while not line > number != _VALUES and (piece := stream.readline(_PIECE_BYTES)):
                if line == number:
                    whole, _, held = (held + piece).rpartition(",")
                    yield whole
                if line > _VALUES and piece.strip():
                    raise UserError(f"{self.file.path} has more than CSR's three lines")
                if len(held) > MAX_RECORD_BYTES:
                    raise UserError(f"{self.file.path}, line {line + 1}: a field has no end")
                line += piece.endswith("\n")
        yield held


def _top_lines(head: Head) -> list[bytes]:
    """Split off the first three lines and any rest, without a field that the head's end cuts."""
    text = head.data[head.start :].strip()
    text = text if head.is_whole else text.rpartition(b",")[0]
    return [line.strip(b", \t\r") for line in text.split(b"\n" if b"\n" in text else b"\r", 3)]


class NpzFile(_CsrFile):
    """A sparse matrix that SciPy saved. Only one in CSR layout is read without holding it all.

    The pair `X, y` of a caller has a further member, `labels`.
    """

    format, description = "npz", "a SciPy sparse matrix"
    base, places = 0, ("indptr", "indices", "data", "labels")

    def __init__(self, head: Head, options: TableOptions, first: TableFile | None) -> None:
        self.file = head.require_uncompressed(self.description).file
        try:
            with self.file.open_raw() as stream, np.load(stream) as members:
                self._is_csr = members["format"].item() in ("csr", b"csr")
                self.rows, width = map(int, members["shape"])
                self.first_index = 0 if "labels" in members else None
        except (KeyError, ValueError, TypeError, BadZipFile) as error:
            raise UserError(f"{self.file.path} is not a whole SciPy sparse matrix") from error
        if width > MAX_SPARSE_COLUMNS:
            raise UserError(f"{self.file.path} {TOO_WIDE}")
        self.names = NumberedColumns(width)

    @staticmethod
    def recognises(head: Head) -> bool:
        """Say whether a file is a zip archive that starts with a .npy member."""
        return head.data.startswith(b"PK\x03\x04") and b".npy" in head.data[:64]

    def array(self, which: int) -> Iterator[np.ndarray]:
        """Read one member of the archive, in pieces."""
        from scipy.sparse import load_npz

        with self.file.open_raw() as stream:
            if not self._is_csr:  # Other layouts do not hold their rows in order.
                yield getattr(load_npz(stream).tocsr(), self.places[which])
                return
            with ZipFile(stream) as archive, archive.open(f"{self.places[which]}.npy") as member:
                _, _, dtype = read_header(member, self.file.path)
                while piece := member.read(_PIECE_BYTES):
                    yield np.frombuffer(piece, dtype)
