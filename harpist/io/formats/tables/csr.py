"""Compressed sparse rows, stored as three arrays: Harp's three lines, and SciPy's .npz."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from harpist.errors import UserError, printable
from harpist.io.data.columns import NumberedColumns, Selection
from harpist.io.data.rows import Sparse, csr
from harpist.io.formats.parts import Part
from harpist.io.formats.tables.base import MAX_SPARSE_COLUMNS, TableFile
from harpist.io.formats.tables.npy import read_header
from harpist.io.options import TableOptions
from harpist.io.parsing.entries import repeated_entries
from harpist.io.parsing.numbers import Notation
from harpist.io.parsing.records import LINE_END, MAX_RECORD_BYTES, Records, Syntax
from harpist.io.sniffing.head import Head
from harpist.io.storage.file import open_text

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
        return [_CsrPart(self)]

    def fault(self, which: int, position: int, problem: str) -> UserError:
        """Make the error for a problem at a position in one of the arrays."""
        return UserError(
            f"{self.file.path}, {self.places[which]}, field {position + 1:,}: {problem}"
        )


class _CsrPart(Part[Sparse]):
    """A whole CSR file, whose three arrays are read side by side."""

    def __init__(self, table: _CsrFile) -> None:
        self.file, self.size, self._table = table.file, 4 * table.file.size, table

    def stream(self, size: int) -> Iterator[Sparse]:
        table = self._table
        indices, values, labels = (_Cursor(table, each) for each in (_INDICES, _VALUES, _LABELS))
        offsets, row = np.empty(0), 0
        for piece in table.array(_OFFSETS):
            offsets = np.concatenate([offsets[-1:], piece])
            steps = np.diff(offsets, prepend=table.base + values.position)
            is_wrong = (steps < 0) | (steps != np.floor(steps)) | (steps > MAX_SPARSE_COLUMNS)
            is_wrong[:1] |= steps[:1] != 0
            if is_wrong.any():
                problem = f"row offsets must be whole numbers that rise from {table.base}"
                raise table.fault(_OFFSETS, row + int(is_wrong.argmax()), problem)
            cost = (offsets + np.arange(len(offsets))) // max(1, size // 12)
            cuts = np.unique([0, *(np.flatnonzero(np.diff(cost)) + 1), len(offsets) - 1])
            for first, last in pairwise(cuts):
                block = self._block(offsets[first : last + 1] - offsets[first], indices, values)
                block.labels = None if table.first_index is None else labels.take(len(block))
                yield block
            row += len(offsets) - 1
        indices.require_end()
        values.require_end()

    def _block(self, offsets: np.ndarray, indices: "_Cursor", values: "_Cursor") -> Sparse:
        """Read and check the entries of the rows that have these offsets."""
        table, first, offsets = self._table, indices.position, offsets.astype(np.int64)
        columns = indices.take(offsets[-1]).astype(float) - table.base
        limit = len(table.names) or MAX_SPARSE_COLUMNS
        wrong = np.flatnonzero((columns < 0) | (columns >= limit) | (columns != np.floor(columns)))
        if len(wrong):
            problem = (
                f"a column must be a whole number from {table.base} to {limit - 1 + table.base:,}"
            )
            raise table.fault(_INDICES, first + int(wrong[0]), problem)
        width = len(table.names) or int(columns.max(initial=-1)) + 1
        matrix = csr(values.take(offsets[-1]).astype(float), columns, offsets, width)
        if len(repeats := repeated_entries(columns, offsets)):
            if not isinstance(table, NpzFile):
                raise table.fault(
                    _INDICES, first + int(repeats.min()), "the row has this column twice"
                )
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
        super().__init__(head, options, first)
        head.require_text()
        self._start, self._encoding = head.start, head.encoding
        widths = {line.strip(b", ").count(b",") for line in head.data.split()}
        if head.is_whole and len(widths) == 1 and not options.format and not first:
            raise UserError(
                f"{head.file.path} could be three rows of a table or Harp's three-line CSR. "
                "Say which with --format csv or --format csr."
            )

    @staticmethod
    def recognises(head: Head) -> bool:
        """Say whether the first lines are row offsets and column numbers that fit together."""
        lines = head.data[head.start :].strip().split(b"\n" if b"\n" in head.data else b"\r", 3)
        if not (len(lines) == 3 or (len(lines) < 3 and not head.is_whole)):
            return False
        if not head.is_whole:
            lines[-1] = lines[-1].rpartition(b",")[0]
        if not all(re.fullmatch(rb"(\s*\d{1,18}\s*(,|$))*\s*", line) for line in lines[:2]):
            return False
        offsets, *indices = (np.array(re.findall(rb"\d+", line), np.int64) for line in lines[:2])
        if len(offsets) < 2 or offsets[0] != 1 or (np.diff(offsets) < 0).any():
            return False
        if len(lines) == 3:
            return len(indices[0]) == offsets[-1] - 1 and bool(indices[0].all())
        # Offsets that count up by one are a wide table's header.
        return bool((np.diff(offsets) != 1).any()) and _lines_fit(head.resized(_WIDE_ROWS_BYTES))

    def array(self, which: int) -> Iterator[np.ndarray]:
        """Read the numbers of one line, in pieces."""
        position = 0
        for text in self._line(which):
            records = Records.of(text, Syntax(",", quote=""))
            values, bad = Notation().read(records, np.arange(len(records.bounds)))
            if len(bad):
                problem = f"'{printable(records.texts(bad[:1])[0])}' is not a number"
                raise self.fault(which, position + int(bad[0]), problem)
            position += len(values)
            yield values[:, 0]

    def _line(self, number: int) -> Iterator[bytes]:
        """Read a line in pieces of whole fields, as it may be far larger than memory."""
        with open_text(self.file, self._encoding) as stream:
            stream.read(self._start)
            line, held = 0, b""
            while more := stream.read(_PIECE_BYTES):
                while more.endswith(b"\r") and (extra := stream.read(1)):
                    more += extra
                *ended, held = LINE_END.split(held + more) if _has_line_end(more) else [held + more]
                for text in ended:
                    if line == number:
                        yield from _fields(text)
                    elif line > _VALUES and text.strip():
                        raise UserError(f"{self.file.path} has more than CSR's three lines")
                    line += 1
                if line > number != _VALUES:
                    return
                if line == number:
                    whole, _, held = held.rpartition(b",")
                    yield from [whole] if whole else []
                elif line < number:
                    held = b""
                if len(held) > MAX_RECORD_BYTES:
                    raise UserError(f"{self.file.path}, line {line + 1}: a field has no end")
            if line == number:
                yield from _fields(held)
            elif line > _VALUES and held.strip():
                raise UserError(f"{self.file.path} has more than CSR's three lines")


def _lines_fit(head: Head) -> bool:
    """Say whether the second line has as many fields as the first promises, as far as is seen."""
    lines = [line.strip(b", \t") for line in LINE_END.split(head.data[head.start :].strip(), 2)]
    if len(lines) < 3:
        return not head.is_whole
    last, widths = lines[0].rpartition(b",")[2].strip(), [line.count(b",") + 1 for line in lines]
    # Lines of different widths are no table either, and reading them as CSR says what is wrong.
    return widths[0] != widths[1] or last == b"%d" % (widths[1] + 1)


def _has_line_end(text: bytes) -> bool:
    """Say whether a text holds a line feed or a carriage return."""
    return b"\n" in text or b"\r" in text


def _fields(text: bytes) -> list[bytes]:
    """Return the end of a line as a last piece without a trailing comma, unless it is empty."""
    text = text.rstrip().removesuffix(b",")
    return [text] if text else []


class NpzFile(_CsrFile):
    """A sparse matrix that SciPy saved. Only one in CSR layout is read without holding it all.

    The pair `X, y` of a caller has a further member, `labels`.
    """

    format, description = "npz", "a SciPy sparse matrix"
    base, places = 0, ("indptr", "indices", "data", "labels")

    def __init__(self, head: Head, options: TableOptions, first: TableFile | None) -> None:
        from zipfile import BadZipFile

        super().__init__(head, options, first)
        self._require_uncompressed(head)
        try:
            with self.file.open_raw() as stream, np.load(stream) as members:
                self._is_csr = members["format"].item() in ("csr", b"csr")
                self.rows, width = map(int, members["shape"])
                self.first_index = 0 if "labels" in members else None
        except (KeyError, ValueError, TypeError, BadZipFile) as error:
            raise UserError(f"{self.file.path} is not a whole SciPy sparse matrix") from error
        if width > MAX_SPARSE_COLUMNS:
            raise UserError(f"{self.file.path} is past the limit of {MAX_SPARSE_COLUMNS:,} columns")
        self.names = NumberedColumns(width)

    @staticmethod
    def recognises(head: Head) -> bool:
        """Say whether a file is a zip archive that starts with a .npy member."""
        return head.data.startswith(b"PK\x03\x04") and b".npy" in head.data[:64]

    def array(self, which: int) -> Iterator[np.ndarray]:
        """Read one member of the archive, in pieces."""
        from zipfile import ZipFile

        from scipy.sparse import load_npz

        with self.file.open_raw() as stream:
            if not self._is_csr:  # Other layouts do not hold their rows in order.
                yield getattr(load_npz(stream).tocsr(), self.places[which])
                return
            with ZipFile(stream) as archive, archive.open(f"{self.places[which]}.npy") as member:
                _, _, dtype = read_header(member, self.file.path)
                while piece := member.read(_PIECE_BYTES):
                    yield np.frombuffer(piece, dtype)
