"""Documents that are already counted: LDA-C, UCI's bag of words, Harp's lists, and .npz."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from harpist.errors import UserError
from harpist.io.data.rows import Matrix, csr
from harpist.io.formats.documents.base import Block, DocumentFile
from harpist.io.formats.parts import Part, Streamed
from harpist.io.formats.tables.csr import NpzFile
from harpist.io.formats.text_part import TextLayout, TextPart
from harpist.io.options import TableOptions
from harpist.io.parsing.entries import Entries
from harpist.io.parsing.numbers import Notation
from harpist.io.parsing.records import Records, Syntax, even_rows
from harpist.io.sniffing.head import Head
from harpist.io.sniffing.matrix_market import SYNTAX, MatrixHeader, is_matrix_market

MAX_WORDS, _MAX_COUNT = 2**25, 2**31 - 1

_SYNTAX = Syntax(" ", quote="")
_UCI_HEADER = re.compile(rb"\s*(\d+)\s*[\r\n]\s*(\d+)\s*[\r\n]\s*(\d+)[ \t]*(\r\n?|\n|$)")
_UCI_START = re.compile(_UCI_HEADER.pattern + rb"\s*\d+[ \t]+-?\d+[ \t]")
_LINES = {"ldac": rb"\s*\d+(\s+-?\d+:[-.\d]+)+\s*", "harp": rb"\s*[^\s,;]+([ \t]+-?\d+)+\s*"}

_counts_file = partial(DocumentFile, has_counts=True)


def format_of(head: Head) -> str | None:
    """Name the format of counts that a file starts like, or that most of its first lines have."""
    if NpzFile.recognises(head):
        return "npz"
    if is_matrix_market(head) or _UCI_START.match(head.data, head.start):
        return "uci"
    lines = [line for line in head.first_lines() if len(line.split(None, 1)) > 1]  # Not empty ones.
    for name, pattern in _LINES.items():
        if sum(re.fullmatch(pattern, line) is not None for line in lines) > len(lines) / 2:
            return name
    return None


def ldac(head: Head) -> DocumentFile:
    """Open LDA-C, in which each line is a document: `N id:count id:count ...`, with ids from 0."""
    layout = TextLayout.of(head.require_text(), _SYNTAX, head.start)
    return _counts_file(head.file, "ldac", "LDA-C counts", partial(_parts, layout, _ldac_block))


def harp_ids(head: Head) -> DocumentFile:
    """Open Harp's format, in which each line is `name id id ...`, with an id from 0 a token."""
    parts = partial(_parts, TextLayout.of(head.require_text(), _SYNTAX, head.start), _harp_block)
    return _counts_file(head.file, "harp", "Harp's lists of word ids", parts, ["id"])


def uci(head: Head) -> DocumentFile:
    """Open UCI's bag of words: the numbers of documents, words and entries, then the entries.

    Each is a line `document word count`, with both ids from 1. A block has a row for each line.
    Matrix Market differs only in its header, so this reads that too.
    """
    if is_matrix_market(head.require_text()):
        header, syntax = MatrixHeader.of(head), SYNTAX
    elif found := _UCI_HEADER.match(head.data, head.start):
        lines, syntax = len(found[0].splitlines()), _SYNTAX
        header = MatrixHeader(int(found[1]), int(found[2]), int(found[3]), 3, found.end(), lines)
    else:
        raise UserError(f"{head.file.path} does not start with UCI's three lines of numbers")
    documents, words, entries = header[:3]
    if words > MAX_WORDS or documents > max(1000 * entries, 1000):
        raise UserError(
            f"{head.file.path} states {documents:,} documents and {words:,} words; "
            f"the limits are 1,000 documents an entry and {MAX_WORDS:,} words"
        )
    layout = TextLayout.of(head, syntax, header.start, header.lines + 1)
    parts = partial(_parts, replace(layout, stated_rows=entries), partial(_uci_block, header))
    told = "UCI counts" if syntax is _SYNTAX else "Matrix Market counts, a document a row"
    return _counts_file(
        head.file, "uci", told, parts, documents=documents, words=words, first_word=1
    )


def npz(head: Head) -> DocumentFile:
    """Open a SciPy matrix of documents x words, which is numbered like Matrix Market."""
    matrix, told = NpzFile(head, TableOptions(), None), "a SciPy matrix of counts"
    sizes: Any = {"documents": matrix.rows, "words": len(matrix.names), "first_word": 1}
    return _counts_file(head.file, "npz", told, partial(_npz_parts, matrix), **sizes)


def _parts(layout: TextLayout, decode: Callable[..., Block], words: int | None) -> list[Part]:
    """Give a text file as one part, whose decoder is told the vocabulary's size."""
    return [TextPart(layout, partial(decode, words))]


def _ldac_block(words: int | None, records: Records) -> Block:
    """Convert lines of LDA-C, or raise `BadData`."""
    entries = Entries.of(records, Notation())
    miscounted = records.firsts[:-1][entries.labels != np.diff(entries.offsets)]
    records.refuse(
        entries.faults
        | _id_faults(entries.fields, entries.indices, words, 0)
        | _count_faults(entries.fields, entries.values)
        | {"should be the number of id:count pairs in its line; is it cut short?": miscounted}
    )
    return Block(_counts(entries.values, entries.indices, entries.offsets))


def _harp_block(words: int | None, records: Records) -> Block:
    """Convert lines of Harp's format, or raise `BadData`."""
    fields = np.delete(np.arange(len(records.bounds)), records.firsts[:-1])
    ids = Notation().read(records, fields)[0][:, 0]
    records.refuse(_id_faults(fields, ids, words, 0))
    offsets = records.firsts - np.arange(len(records.firsts))
    names = records.texts(records.firsts[:-1])
    return Block(_counts(np.ones(len(ids)), ids, offsets), {"id": names})


def _uci_block(header: MatrixHeader, words: int | None, records: Records) -> Block:
    """Convert entries of UCI's format, or raise `BadData`."""
    firsts, ragged = even_rows(records, header.width)
    documents, ids, *given = Notation().read(records, firsts, range(header.width))[0].T
    counts = given[0] if given else np.ones(len(ids))
    is_known = (documents >= 1) & (documents <= header.rows) & (documents % 1 == 0)
    records.refuse(
        {f"is not a document from 1 to {header.rows:,}": firsts[~is_known]}
        | _id_faults(firsts + 1, ids, min(words or header.columns, header.columns), 1)
        | _count_faults(firsts + 2, counts)
    )
    if ragged:
        raise ragged
    matrix = _counts(counts, ids - 1, np.arange(len(ids) + 1))
    return Block(matrix, rows=documents.astype(np.int64) - 1)


def _npz_parts(table: NpzFile, words: int | None) -> list[Part[Block]]:
    """Give the rows of a sparse table as counts."""

    def stream(size: int) -> Iterator[Block]:
        first = 0
        for matrix in (rows.values for rows in table.stream(size)):
            rows = first + 1 + np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
            faults = _id_faults(rows, matrix.indices + 1, words, 1)
            for problem, wrong in (faults | _count_faults(rows, matrix.data)).items():
                if len(wrong):
                    raise UserError(f"{table.file.path}, row {wrong[0]:,} {problem}")
            yield Block(_counts(matrix.data, matrix.indices, matrix.indptr))
            first += matrix.shape[0]

    return [Streamed(table.file, stream)]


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


def _counts(counts: np.ndarray, ids: np.ndarray, offsets: np.ndarray) -> Matrix:
    """Build a matrix of counts, adding up any repeated ids of a row."""
    kind = np.int32 if counts.sum() < 2**31 else np.int64
    matrix = csr(counts.astype(kind), ids, offsets, int(ids.max(initial=-1)) + 1)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
