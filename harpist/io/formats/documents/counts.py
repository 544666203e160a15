"""Documents that are already counted: LDA-C, UCI's bag of words, Harp's lists, and .npz."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import UserError
from harpist.io.data.columns import Selection
from harpist.io.data.rows import Sparse, csr
from harpist.io.formats.documents.base import MAX_WORDS, Block, DocumentFile
from harpist.io.formats.parts import Part
from harpist.io.formats.tables.csr import NpzFile
from harpist.io.formats.text_part import TextLayout, TextPart
from harpist.io.options import DocumentOptions, TableOptions
from harpist.io.parsing.entries import Entries
from harpist.io.parsing.numbers import Notation
from harpist.io.parsing.records import Records, Syntax, even_rows
from harpist.io.sniffing.head import Head
from harpist.io.sniffing.matrix_market import SYNTAX, MatrixHeader, is_matrix_market

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SYNTAX = Syntax(" ", quote="")
_MAX_COUNT = 2**31 - 1


class _CountsFile(DocumentFile):
    """A text file of word ids and counts, separated by spaces."""

    has_counts = True

    def __init__(self, head: Head, options: DocumentOptions, first: DocumentFile | None) -> None:
        super().__init__(head, options, first)
        head.require_text()
        self._layout = TextLayout.of(head, _SYNTAX, head.start)

    def parts(self, words: int | None) -> list[Part[Block]]:
        return [TextPart(self._layout, partial(self._decode, words))]

    def _decode(self, words: int | None, records: Records) -> Block:
        """Convert lines to counts, or raise `BadData` for an id or a count that is wrong."""
        raise NotImplementedError


class LdacFile(_CountsFile):
    """LDA-C, in which each line is a document: `N id:count id:count ...`, with ids from 0."""

    format, description = "ldac", "LDA-C counts"

    @staticmethod
    def recognises(head: Head, options: DocumentOptions) -> bool:
        """Say whether most of the first lines are a number and `id:count` pairs."""
        return _most_lines_match(head, rb"\s*\d+(\s+-?\d+:[-.\d]+)+\s*")

    def _decode(self, words: int | None, records: Records) -> Block:
        entries = Entries.of(records, Notation())
        miscounted = records.firsts[:-1][entries.labels != np.diff(entries.offsets)]
        records.refuse(
            {
                **entries.faults,
                **_id_faults(entries.fields, entries.indices, words, 0),
                **_count_faults(entries.fields, entries.values),
                "should be the number of id:count pairs in its line; is it cut short?": miscounted,
            }
        )
        return Block(_counts(entries.values, entries.indices, entries.offsets))


class HarpIdsFile(_CountsFile):
    """Harp's format, in which each line is `name id id ...`, with an id from 0 for each token."""

    format, description, columns = "harp", "Harp's lists of word ids", ("id",)

    @staticmethod
    def recognises(head: Head, options: DocumentOptions) -> bool:
        """Say whether most of the first lines are a name and whole numbers."""
        return _most_lines_match(head, rb"\s*[^\s,;]+([ \t]+-?\d+)+\s*")

    def _decode(self, words: int | None, records: Records) -> Block:
        fields = np.delete(np.arange(len(records.bounds)), records.firsts[:-1])
        ids = Notation().read(records, fields)[0][:, 0]
        records.refuse(_id_faults(fields, ids, words, 0))
        offsets = records.firsts - np.arange(len(records.firsts))
        names = records.texts(records.firsts[:-1])
        return Block(_counts(np.ones(len(ids)), ids, offsets), {"id": names})


class UciFile(_CountsFile):
    """UCI's bag of words: the numbers of documents, words and entries, then the entries.

    Each is a line `document word count`, with both ids from 1. A block has a row for each line.
    Matrix Market differs only in its header, so this reads that too.
    """

    format, description, first_word = "uci", "UCI counts", 1
    _HEADER = re.compile(rb"\s*(\d+)\s*[\r\n]\s*(\d+)\s*[\r\n]\s*(\d+)[ \t]*(\r\n?|\n|$)")
    documents: int
    words: int

    def __init__(self, head: Head, options: DocumentOptions, first: DocumentFile | None) -> None:
        super().__init__(head, options, first)
        if is_matrix_market(head):
            header, syntax = MatrixHeader.of(head), SYNTAX
            self.description = "Matrix Market counts, a document a row"
        elif found := self._HEADER.match(head.data, head.start):
            documents, words, entries = map(int, found.groups()[:3])
            lines, syntax = len(found[0].splitlines()), _SYNTAX
            header = MatrixHeader(documents, words, entries, 3, found.end(), lines)
        else:
            raise UserError(f"{head.file.path} does not start with UCI's three lines of numbers")
        self.documents, self.words, self.entries, self._width = header[:4]
        if self.words > MAX_WORDS or self.documents > max(1000 * self.entries, 1000):
            raise UserError(
                f"{head.file.path} states {self.documents:,} documents and {self.words:,} words; "
                f"the limits are 1,000 documents an entry and {MAX_WORDS:,} words"
            )
        self._layout = TextLayout.of(head, syntax, header.start, header.lines + 1)

    @staticmethod
    def recognises(head: Head, options: DocumentOptions) -> bool:
        """Say whether a file is Matrix Market, or has three lines of one number and an entry."""
        header = UciFile._HEADER.match(head.data, head.start)
        return is_matrix_market(head) or bool(
            header and re.compile(rb"\s*\d+[ \t]+-?\d+[ \t]").match(head.data, header.end())
        )

    def parts(self, words: int | None) -> list[Part[Block]]:
        """Return one part, which must have as many entries as the file states."""
        [part] = super().parts(words)
        part.stated_rows = self.entries
        return [part]

    def _decode(self, words: int | None, records: Records) -> Block:
        firsts, ragged = even_rows(records, self._width)
        documents, ids, *given = Notation().read(records, firsts, range(self._width))[0].T
        counts = given[0] if given else np.ones(len(ids))
        is_known = (documents >= 1) & (documents <= self.documents) & (documents % 1 == 0)
        records.refuse(
            {
                f"is not a document from 1 to {self.documents:,}": firsts[~is_known],
                **_id_faults(firsts + 1, ids, min(words or self.words, self.words), 1),
                **_count_faults(firsts + 2, counts),
            }
        )
        if ragged:
            raise ragged
        matrix = _counts(counts, ids - 1, np.arange(len(ids) + 1))
        return Block(matrix, rows=documents.astype(np.int64) - 1)


class NpzCounts(DocumentFile):
    """A SciPy matrix of documents x words, which is numbered like Matrix Market."""

    format, description, has_counts, first_word = "npz", "a SciPy matrix of counts", True, 1

    def __init__(self, head: Head, options: DocumentOptions, first: DocumentFile | None) -> None:
        super().__init__(head, options, first)
        self._matrix = NpzFile(head, TableOptions(), None)
        self.documents, self.words = self._matrix.rows, len(self._matrix.names)

    @staticmethod
    def recognises(head: Head, options: DocumentOptions) -> bool:
        """Say whether a file starts like .npz."""
        return NpzFile.recognises(head)

    def parts(self, words: int | None) -> list[Part[Block]]:
        """Return the file as one part."""
        return [_NpzPart(self._matrix.parts(Selection(()))[0], words)]


class _NpzPart(Part[Block]):
    """The rows of a sparse table, as counts."""

    def __init__(self, matrix: Part[Sparse], words: int | None) -> None:
        self.file, self.size, self._matrix, self._words = matrix.file, matrix.size, matrix, words

    def stream(self, size: int) -> Iterator[Block]:
        first = 0
        for matrix in (rows.values for rows in self._matrix.stream(size)):
            rows = first + 1 + np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
            faults = _id_faults(rows, matrix.indices + 1, self._words, 1)
            for problem, wrong in (faults | _count_faults(rows, matrix.data)).items():
                if len(wrong):
                    raise UserError(f"{self.file.path}, row {wrong[0]:,} {problem}")
            yield Block(_counts(matrix.data, matrix.indices, matrix.indptr))
            first += matrix.shape[0]


def _most_lines_match(head: Head, pattern: bytes) -> bool:
    """Say whether most of the first lines match, not counting those of empty documents."""
    lines = head.data[head.start :].splitlines()[:100]
    if not head.is_whole:
        lines[-1] = lines[-1].rpartition(b" ")[0]
    lines = [line for line in lines if len(line.split(None, 1)) > 1]
    return sum(re.fullmatch(pattern, line) is not None for line in lines) > len(lines) / 2


def _id_faults(
    fields: np.ndarray, ids: np.ndarray, words: int | None, first: int
) -> dict[str, np.ndarray]:
    """List the fields whose word ids are out of range, for `Records.refuse`."""
    last = (words or MAX_WORDS) - 1 + first
    where = "the vocabulary" if words else "the limit"
    is_known = (ids >= first) & (ids <= last) & (ids == np.floor(ids))
    return {f"has a word id outside {where}, {first} to {last:,}": fields[~is_known]}


def _count_faults(fields: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
    """List the fields whose counts are negative, fractional or too large, for `Records.refuse`."""
    is_whole = (counts == np.floor(counts)) & (counts <= _MAX_COUNT)
    return {
        "has a negative count": fields[counts < 0],
        f"has a count that is not a whole number up to {_MAX_COUNT:,}": fields[~is_whole],
    }


def _counts(counts: np.ndarray, ids: np.ndarray, offsets: np.ndarray) -> csr_array:
    """Build a matrix of counts, adding up any repeated ids of a row."""
    kind = np.int32 if counts.sum() < 2**31 else np.int64
    matrix = csr(counts.astype(kind), ids, offsets, int(ids.max(initial=-1)) + 1)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
