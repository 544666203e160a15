"""LIBSVM: a line a row, `label index:value index:value ...`."""

import re
from dataclasses import replace

import numpy as np

from harpist.errors import printable
from harpist.io.columns import Selection
from harpist.io.formats.base import MAX_SPARSE_COLUMNS, TableFile
from harpist.io.head import Head
from harpist.io.numbers import MISSING, Notation
from harpist.io.options import TableOptions
from harpist.io.parts import Part
from harpist.io.records import Records, Syntax
from harpist.io.rows import Sparse, csr
from harpist.io.text_part import TextLayout, TextPart

_SYNTAX = Syntax(" ", quote="", comment="#")
_LINE = re.compile(rb"\s*([-+.\w]+\s+)?(qid:\d+\s+)?(\d+:[^\s:,;]+(\s+|$))+(#.*)?")
_CLOCK_TIME = re.compile(rb"(\d{4}-\S+\s+)?\d\d?:\d\d\s*")


class LibsvmFile(TableFile):
    format = "libsvm"
    is_sparse = True
    first_index: int

    def __init__(self, head: Head, options: TableOptions, first: TableFile | None) -> None:
        super().__init__(head, options, first)
        head.require_text()
        if options.first_index is not None:
            self.first_index = options.first_index
        elif isinstance(first, LibsvmFile):
            self.first_index = first.first_index
        else:
            self.first_index = 0 if re.search(rb"(^|\s)0:", head.data) else 1
        self.description = f"LIBSVM with indices from {self.first_index}"
        self._notation = Notation(".", MISSING.union(options.missing or ()))
        self._layout = TextLayout.of(head, _SYNTAX, head.start)

    @staticmethod
    def recognises(head: Head) -> bool:
        lines = head.data[head.start :].splitlines()[:100]
        if not head.is_whole and lines:
            lines[-1] = lines[-1].rpartition(b" ")[0]
        # A label alone is a row of zeros, and tells nothing.
        lines = [
            line for line in lines if line[:1] != b"#" and (b":" in line or b" " in line.strip())
        ]
        fitting = [line for line in lines if _LINE.fullmatch(line)]
        return len(fitting) >= len(lines) / 2 and not all(map(_CLOCK_TIME.fullmatch, fitting))

    def parts(self, selection: Selection) -> list[Part]:
        return [TextPart(self._layout, self._decode)]

    def _decode(self, records: Records) -> Sparse:
        (starts, stops), firsts = records.bounds.T, records.firsts
        colons = np.flatnonzero(records.data[records.start : records.end] == ord(":"))
        colons = np.append(colons + records.start, records.end)
        colon = colons[np.searchsorted(colons, starts)]  # The first at or after each field's start.
        is_label = np.zeros(len(starts), bool)
        is_label[firsts[:-1]] = colon[firsts[:-1]] >= stops[firsts[:-1]]
        is_query = (records.data[starts] == ord("q")) & (colon == starts + len("qid"))
        is_entry = ~is_label & ~is_query
        entries = np.flatnonzero(is_entry)

        labels = np.full(len(records), np.nan)
        labelled, bad_labels = self._notation.read(records, np.flatnonzero(is_label))
        labels[is_label[firsts[:-1]]] = labelled[:, 0]
        colon, stops = np.minimum(colon, stops)[entries], stops[entries]
        indices, _ = _read(Notation(), records, starts[entries], colon)
        values, bad_values = _read(self._notation, records, np.minimum(colon + 1, stops), stops)
        indices -= self.first_index
        is_malformed = (colon + 1 >= stops) | (indices != np.floor(indices))

        zero_advice = ". If the columns count from 0, pass --first-index 0" * self.first_index
        faults = {
            "is not a number, as a label must be": np.flatnonzero(is_label)[bad_labels],
            "is not of the form index:value": entries[is_malformed],
            "has a value that is not a number": entries[bad_values],
            f"has an index below {self.first_index}{zero_advice}": entries[indices < 0],
            f"is past the limit of {MAX_SPARSE_COLUMNS:,} columns": entries[
                indices >= MAX_SPARSE_COLUMNS
            ],
        }
        offsets = np.concatenate([[0], np.cumsum(is_entry)])[firsts]
        faults["repeats an index of its row"] = entries[repeated_entries(indices, offsets)]
        if found := [(fields.min(), problem) for problem, fields in faults.items() if len(fields)]:
            field, problem = min(found)
            [text] = records.texts(np.array([field]))
            raise records.fault(field, f"'{printable(text)}' {problem}")
        return Sparse(
            csr(values, indices, offsets, int(indices.max(initial=-1)) + 1), labels=labels
        )


def repeated_entries(indices: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The positions of entries whose index an earlier entry of the row has too."""
    rows = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    if ((np.diff(indices) > 0) | (np.diff(rows) > 0)).all():
        return np.empty(0, np.intp)
    order = np.lexsort((indices, rows))
    return order[1:][(np.diff(indices[order]) == 0) & (np.diff(rows[order]) == 0)]


def _read(
    notation: Notation, records: Records, starts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    pieces = replace(records, bounds=np.stack([starts, stops], axis=1).astype(np.int32))
    values, bad = notation.read(pieces, np.arange(len(starts)))
    return values[:, 0], bad
