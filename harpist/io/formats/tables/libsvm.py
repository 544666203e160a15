"""LIBSVM, in which each line is a row: `label index:value index:value ...`."""

import re

import numpy as np

from harpist.errors import printable
from harpist.io.data.columns import Selection
from harpist.io.data.rows import Sparse, csr
from harpist.io.formats.parts import BadCells, Part
from harpist.io.formats.tables.base import MAX_SPARSE_COLUMNS, TOO_WIDE, TableFile
from harpist.io.formats.text_part import TextLayout, TextPart
from harpist.io.options import TableOptions
from harpist.io.parsing.entries import BAD_LABEL, BAD_VALUE, Entries, repeated_entries
from harpist.io.parsing.numbers import MISSING, Notation
from harpist.io.parsing.records import Records, Syntax
from harpist.io.sniffing.head import Head

_SYNTAX = Syntax(" ", quote="", comment="#")
_LINE = re.compile(rb"\s*([-+.\w]+\s+|\d+(,\d+)+\s+)?(qid:\d+\s+)?(\d+:[^\s:,;]+(\s+|$))+(#.*)?")
_LABELS = re.compile(rb"(?<![^\r\n])\d+(,\d+)+\s")
_CLOCK_TIME = re.compile(rb"(\d{4}-\S+\s+)?\d\d?:\d\d\s*")


class LibsvmFile(TableFile):
    """A LIBSVM file, whose indices count from `first_index`."""

    format = "libsvm"
    is_sparse = True
    first_index: int

    def __init__(self, head: Head, options: TableOptions, first: TableFile | None) -> None:
        self.file, like = head.require_text().file, first if isinstance(first, LibsvmFile) else None
        usual = like.first_index if like else 0 if re.search(rb"(^|\s)0:", head.data) else 1
        self.first_index = usual if options.first_index is None else options.first_index
        self.has_label_lists: bool = bool(
            _LABELS.search(head.data[head.start :]) or (like and like.has_label_lists)
        )
        self.description = f"LIBSVM with indices from {self.first_index}"
        if self.has_label_lists:
            self.description = f"multi-label {self.description}, without its labels"
        self._notation = Notation(".", MISSING.union(options.missing or ()))
        self._is_lenient = options.bad_values == "missing"
        self._layout = TextLayout.of(head, _SYNTAX, head.start)

    @staticmethod
    def recognises(head: Head) -> bool:
        """Say whether most of the first lines hold `index:value` entries that are not times."""
        # A label alone is a row of zeros, and tells nothing.
        lines = [line for line in head.first_lines() if re.match(rb"(?!#).*(:|\S +\S)", line)]
        fitting = [line for line in lines if _LINE.fullmatch(line)]
        return len(fitting) >= len(lines) / 2 and not all(map(_CLOCK_TIME.fullmatch, fitting))

    def parts(self, selection: Selection) -> list[Part[Sparse]]:
        """Return the file as one part, with all its columns."""
        return [TextPart(self._layout, self._decode, keeps_text=False)]

    def _decode(self, records: Records) -> Sparse:
        """Convert lines to sparse rows, or raise `BadData` for an entry that is wrong."""
        entries = Entries.of(records, self._notation)
        if self.has_label_lists:
            odd = entries.faults[BAD_LABEL]
            is_list = [bool(_LABELS.match(text + b" ")) for text in records.raw_texts(odd)]
            entries.faults[BAD_LABEL], entries.labels[:] = odd[~np.array(is_list, bool)], np.nan
        fields, indices = entries.fields, entries.indices - self.first_index
        advice = ". If the columns count from 0, pass --first-index 0" * self.first_index
        bad = entries.faults.pop(BAD_VALUE) if self._is_lenient else fields[:0]
        records.refuse(
            entries.faults
            | {f"has an index below {self.first_index}{advice}": fields[indices < 0]}
            | {TOO_WIDE: fields[indices >= MAX_SPARSE_COLUMNS]}
            | {"repeats an index of its row": fields[repeated_entries(indices, entries.offsets)]}
        )
        matrix = csr(entries.values, indices, entries.offsets, int(indices.max(initial=-1)) + 1)
        rows = Sparse(matrix, labels=entries.labels)
        if len(bad):
            first = records.fault(bad[0], f"'{printable(records.texts(bad[:1])[0])}'")
            rows.bad = BadCells(len(bad), 0, first)
        return rows
