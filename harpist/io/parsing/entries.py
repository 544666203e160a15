"""Lines like `label index:value index:value ...`, which LIBSVM and LDA-C share."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harpist.io.parsing.numbers import Notation
from harpist.io.parsing.records import Records

BAD_LABEL = "is not a number, as a line's first field must be"
BAD_VALUE = "has a value that is not a number"


class Entries(NamedTuple):
    """The labels and the `index:value` entries of a block of lines."""

    labels: np.ndarray  # A row each; NaN where a line starts with an entry.
    offsets: np.ndarray  # Of each row's first entry.
    fields: np.ndarray  # An entry each, like the two below: its field in the records.
    indices: np.ndarray
    values: np.ndarray
    faults: dict[str, np.ndarray]  # For `Records.refuse`.

    @staticmethod
    def of(records: Records, notation: Notation) -> "Entries":
        """Parse records whose fields are separated by spaces. Fields like `qid:3` are ignored."""
        (starts, stops), firsts = records.bounds.T, records.firsts
        colons = np.flatnonzero(records.data[records.start : records.end] == ord(":"))
        colons = np.append(colons + records.start, records.end)
        colon = colons[np.searchsorted(colons, starts)]  # The first from each field's start on.
        is_label = np.zeros(len(starts), bool)
        is_label[firsts[:-1]] = colon[firsts[:-1]] >= stops[firsts[:-1]]
        is_query = (records.data[starts] == ord("q")) & (colon == starts + len("qid"))
        is_entry = ~is_label & ~is_query
        fields = np.flatnonzero(is_entry)

        labels = np.full(len(records), np.nan)
        label_fields = np.flatnonzero(is_label)
        given, bad_labels = notation.read(records, label_fields)
        labels[is_label[firsts[:-1]]] = given[:, 0]
        colon, stops = np.minimum(colon, stops)[fields], stops[fields]
        indices, _ = _read(Notation(), records, starts[fields], colon)
        values, bad_values = _read(notation, records, np.minimum(colon + 1, stops), stops)
        is_malformed = (colon + 1 >= stops) | (indices != np.floor(indices))
        faults = {
            BAD_LABEL: label_fields[bad_labels],
            "is not of the form index:value": fields[is_malformed],
            BAD_VALUE: fields[bad_values],
        }
        offsets = np.concatenate([[0], np.cumsum(is_entry)])[firsts]
        return Entries(labels, offsets, fields, indices, values, faults)


def repeated_entries(indices: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Find the entries whose index an earlier entry of the same row has too."""
    rows = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    if ((np.diff(indices) > 0) | (np.diff(rows) > 0)).all():
        return np.empty(0, np.intp)
    order = np.lexsort((indices, rows))
    return order[1:][(np.diff(indices[order]) == 0) & (np.diff(rows[order]) == 0)]


def _read(
    notation: Notation, records: Records, starts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Read the number between each start and stop, and list the positions that hold none."""
    pieces = replace(records, bounds=np.stack([starts, stops], axis=1).astype(np.int32))
    values, bad = notation.read(pieces, np.arange(len(starts)))
    return values[:, 0], bad
